import numpy as np
import pytest
from PIL import Image

from digitlab import DigitlabError, load_data
from digitlab.data.readers.folders import is_bitmap, read_bitmap
from tests.helpers import write_bitmaps


@pytest.fixture
def by_class(sample):
    order = np.argsort(sample[1], kind="stable")
    return sample[0][order], sample[1][order]


def write_pictures(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(image).convert("RGB" if number % 2 else "L")
        picture.save(folder / str(label) / f"{number}.PNG")
    (folder / "0" / "Thumbs.db").write_bytes(b"\0")
    (folder / "0" / "._0.png").write_bytes(b"\0")


def test_bitmap_folders(by_class, tmp_path):
    for name in "trainingDigits", "testDigits":
        write_bitmaps(tmp_path / "unzipped" / name, *by_class)
    bits = by_class[0] // 128, by_class[1]
    assert load_data(tmp_path).fingerprint == load_data((bits, bits)).fingerprint


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_bitmap_may_have_any_line_ending(end, tmp_path):
    (path := tmp_path / "3_1.txt").write_bytes(end.join([b"0110", b"1001"]))
    assert is_bitmap(path)
    assert read_bitmap(path).tolist() == [[0, 1, 1, 0], [1, 0, 0, 1]]


@pytest.mark.parametrize(("content", "cause"), [("0000\n000\n", "line 2: 3 pixels"), ("", "empty")])
def test_a_broken_bitmap_is_named(content, cause, by_class, tmp_path):
    write_bitmaps(tmp_path / "digits", *by_class)
    (tmp_path / "digits" / "3_99.txt").write_text(content)
    with pytest.raises(DigitlabError, match=f"3_99.txt.*{cause}"):
        load_data(tmp_path / "digits")


def test_class_folders_with_and_without_a_test_part(by_class, tmp_path):
    for name in "Train", "Test":
        write_pictures(tmp_path / name, *by_class)
    assert load_data(tmp_path / "Train").fingerprint == load_data(by_class).fingerprint
    assert load_data(tmp_path).fingerprint == load_data((by_class, by_class)).fingerprint


def test_pictures_of_several_sizes_need_a_shape(by_class, tmp_path):
    write_pictures(tmp_path, *by_class)
    Image.new("L", (50, 40)).save(tmp_path / "7" / "large.jpg")
    with pytest.raises(DigitlabError, match=r"large\.jpg is 40x50.*--image-shape"):
        load_data(tmp_path)
    assert load_data(tmp_path, image_shape=(14, 14)).image_shape == (14, 14)


def test_kaggles_unlabelled_test_file_is_not_a_test_part(sample, tmp_path, reads_as_sample):
    rows = sample[0].reshape(60, -1)
    np.savetxt(tmp_path / "train.csv", np.c_[sample[1], rows], "%d", ",")
    np.savetxt(tmp_path / "test.csv", rows, "%d", ",")
    (tmp_path / "sample_submission.csv").write_text("ImageId,Label\n1,0\n")
    assert reads_as_sample(tmp_path)


def test_two_training_files_are_not_guessed_between(tmp_path):
    for name in "a_train.csv", "b_train.csv":
        (tmp_path / name).touch()
    with pytest.raises(DigitlabError, match=r"a_train\.csv and b_train\.csv"):
        load_data(tmp_path)
