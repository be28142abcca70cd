import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from digitlab import DigitlabError, load_data
from digitlab.data.images import DataWarning
from digitlab.data.readers.folders import is_bitmap, read_bitmap
from tests.data.helpers import first_readings, same_images, save_pictures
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


def test_pictures_of_any_size_get_one_shape_and_a_bad_one_is_named(by_class, tmp_path):
    write_pictures(tmp_path, *by_class)
    Image.new("L", (3000, 2000)).save(tmp_path / "7" / "large.jpg")
    (tmp_path / "3" / "empty.png").touch()
    dataset = load_data(tmp_path)
    assert (dataset.full_shape, len(dataset.train) + len(dataset.test)) == ((28, 28, 1), 61)
    assert ["empty.png" in dataset.remarks[0], "to 28x28" in dataset.remarks[1]] == [True, True]
    assert load_data(tmp_path, image_shape=(14, 14)).image_shape == (14, 14)
    with pytest.raises(DigitlabError, match="the limit is 1024x1024"):
        load_data(tmp_path, image_shape=(100_000, 100_000))


def test_a_test_folder_beside_the_classes_is_the_test_part(sample, tmp_path):
    x, y = sample
    save_pictures(tmp_path, x, [f"{'test/' * (n >= 40)}{y[n]}/{n}.png" for n in range(60)])
    assert (len((dataset := load_data(tmp_path)).classes), len(dataset.test)) == (10, 20)


def test_folders_keep_names_that_are_no_whole_numbers(sample, tmp_path):
    names = np.array(["0.0", "0.5", "1.0", "NaN"])[sample[1] % 4]
    save_pictures(tmp_path, sample[0], [f"{name}/{n}.png" for n, name in enumerate(names)])
    assert same_images(load_data(tmp_path), sample[0], names)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_zips_names_are_right_or_in_doubt(encoding, sample, tmp_path):
    names = np.array(["零", "一"])[sample[1] % 2]
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        for n, image in enumerate(sample[0]):
            Image.fromarray(image).save(file := io.BytesIO(), "png")
            mark = "QZ"[sample[1][n] % 2] * len("零".encode(encoding))
            archive.writestr(f"all\\~{mark}~\\{n}.png", file.getvalue())
    content = path.read_bytes()
    for mark, name in zip("QZ", "零一", strict=True):
        raw = name.encode(encoding)
        content = content.replace(f"~{mark * len(raw)}~".encode(), b"~" + raw + b"~")
    path.write_bytes(content)
    dataset = load_data(path)
    if encoding == "utf-8":
        assert same_images(dataset, sample[0], np.array([f"~{x}~" for x in names]))
    assert any("encoding" in remark for remark in dataset.remarks) == (encoding == "gbk")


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


ODD_CLASSES = "train", "character_35_tra", "~", "license_plate", "readme", "__", "a", "b", "c", "d"
PLACES = {
    "levels above": lambda n, y: f"all/Set{n % 3}/{y}/{n}.png",
    "writers above": lambda n, y: f"{('ann', 'bo')[n % 2]}/{y}/{n}.png",
    "numbered writers above": lambda n, y: f"{20 + n % 2}/{y}/{n}.png",
    "levels below": lambda n, y: f"{y}/{('ann', 'bo')[n % 2]}/{n}.png",
    "one class's files deeper": lambda n, y: f"{y}/{'more/' * (y == 3)}{n}.png",
    "one class twice": lambda n, y: f"{y}/{'3/' * (y == 3)}{n}.png",
    "one class deeper": lambda n, y: f"{'more/' * (y == 3)}{y}/{n}.png",
    "parts below": lambda n, y: f"{y}/{'test' if n > 30 else 'train'}/{n}.png",
    "other names": lambda n, y: f"{y}/license_{n}.{('jfif', 'ppm')[n % 2]}",
    "label first": lambda n, y: f"batch{n % 2}/{y}_{n}.png",
    "label marked": lambda n, y: f"id_{n}_writer_{n % 3}_label_{y}.png",
    "label first, under writers": lambda n, y: f"{('ann', 'bo')[n % 2]}/{y}_{n}.png",
    "part and label in the name": lambda n, y: f"{'test' if n > 30 else 'train'}_{y}_{n}.png",
    "label after num": lambda n, y: f"{n:06}-num{y}.png",
    "label last": lambda n, y: f"img-{n}-{y}.png",
    "label after a serial number": lambda n, y: f"{n}_{y}.png",
}


@pytest.mark.parametrize("place", PLACES)
def test_the_class_is_found_wherever_it_stands(place, sample, tmp_path):
    x, y = sample
    save_pictures(tmp_path, x, [PLACES[place](n, label) for n, label in enumerate(y.tolist())])
    assert same_images(dataset := load_data(tmp_path), x, y)
    assert not any("left out" in remark for remark in dataset.remarks)


def test_no_name_hides_a_class(sample, tmp_path):
    names = np.array(ODD_CLASSES)[sample[1]]
    save_pictures(tmp_path, sample[0], [f"{name}/{n}.png" for n, name in enumerate(names)])
    assert same_images(load_data(tmp_path), sample[0], names)


def test_two_likely_fields_need_the_option(sample, tmp_path):
    x, y = sample
    save_pictures(tmp_path, x, [f"img_{n // 10}_{label}_{n % 10}.png" for n, label in enumerate(y)])
    with pytest.raises(DigitlabError, match="give --label-column"):
        load_data(tmp_path)
    assert same_images(load_data(tmp_path, label_column=3), x, y)


def test_folders_of_number_words_outrank_counted_files(sample, tmp_path):
    names = np.array(["zero", "one", "two"])[sample[1] % 3]
    save_pictures(tmp_path, sample[0], [f"{x}/{n % 10}_{n}.png" for n, x in enumerate(names)])
    assert same_images(load_data(tmp_path), sample[0], names)


def test_two_likely_levels_need_the_option(sample, tmp_path):
    names = np.array(["cat", "dog"])[sample[1] % 2]
    places = [f"{('ann', 'bo')[n % 2]}/{name}/{n}.png" for n, name in enumerate(names)]
    save_pictures(tmp_path, sample[0], places)
    with pytest.raises(DigitlabError, match="could be ann or cat: give --label-column"):
        load_data(tmp_path)
    assert same_images(load_data(tmp_path, label_column=2), sample[0], names)


@pytest.mark.parametrize("row", ["images/{}.png,{}", "{};{}", "C:\\scans\\{}.png {}"])
@pytest.mark.parametrize("header", [[], ["file", "digit"]])
def test_pictures_with_a_table_of_labels(row, header, sample, tmp_path):
    x, y = sample
    save_pictures(tmp_path, [*x, x[0]], [f"images/{n}.png" for n in range(61)])
    rows = [row.format(n, label) for n, label in [*enumerate(y), (99, 0)]]
    (tmp_path / "train.csv").write_text("\n".join([row[-3].join(header), *rows[::-1]]))
    assert same_images(dataset := load_data(tmp_path), x, y)
    assert ["99" in dataset.remarks[0], "60.png" in dataset.remarks[1]] == [True, True]


def test_what_is_not_used_is_reported(by_class, tmp_path):
    write_pictures(tmp_path, *by_class)
    (tmp_path / "3" / "scan.svg").write_text("<svg/>")
    Image.new("L", (9, 9)).save(tmp_path / "cover.png")
    with pytest.warns(DataWarning, match=r"left out.*3/scan\.svg, cover\.png"):
        assert same_images(load_data(tmp_path), *by_class)


def test_a_table_of_notes_does_not_overrule_class_folders(sample, tmp_path):
    x, y = sample
    names = [f"train/{label}/{n}.png" for n, label in enumerate(y[:40])]
    save_pictures(tmp_path, x, [*names, *(f"test/{n}.png" for n in range(40, 60))])
    notes = [f"{name},{n % 3}" for n, name in enumerate(names)]
    (tmp_path / "notes.csv").write_text("\n".join(["file,writer", *notes]))
    (tmp_path / "test.csv").write_text("\n".join(f"{n}.png,{y[n]}" for n in range(40, 60)))
    assert same_images(dataset := load_data(tmp_path), x, y)
    assert len(dataset.test) == 20


def test_symbols_beside_digits_under_writers(sample, tmp_path):
    names = np.array(["0", "1", "plus", "minus", "person"])[sample[1] % 5]
    places = [f"{('ann', 'bo')[n % 2]}/{name}/{n}.png" for n, name in enumerate(names)]
    save_pictures(tmp_path, sample[0], places)
    assert same_images(load_data(tmp_path), sample[0], names)


def test_a_run_of_the_first_release_keeps_its_reading(sample, tmp_path):
    """It took the class named train for the training part, and read labels from the names."""
    x, y = sample
    folders, prefixes = np.array(["train", "bus", "car"])[y % 3], np.array(list("ab"))[y % 2]
    save_pictures(tmp_path, x, map("{}/{}_{}.png".format, folders, prefixes, range(60)))
    assert same_images(load_data(tmp_path), x, folders)
    assert same_images(first_readings(tmp_path)[0], x[y % 3 == 0], prefixes[y % 3 == 0])
