import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from digitlab import load_data
from digitlab.data.pictures import open_picture
from tests.data.helpers import same_images


def grey(path):
    return np.asarray(open_picture(path, path.name).convert("L"), int)


@pytest.fixture
def picture(sample):
    return Image.fromarray(sample[0][0, :, :20])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["p.tif", "p.png"])
def test_a_picture_is_turned_as_its_tag_says(name, orientation, picture, tmp_path):
    picture.getexif()[0x112] = orientation
    picture.save(tmp_path / name, exif=picture.getexif())
    assert np.array_equal(grey(tmp_path / name), ImageOps.exif_transpose(picture))


def test_a_mistyped_exif_tag_does_no_harm(picture, tmp_path):
    turned, text_for_a_number = (0x112, 3, 1, b"\x06\0\0\0"), (0x11A, 2, 3, b"72\0\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (turned, text_for_a_number))
    picture.save(tmp_path / "p.png", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4))
    assert np.array_equal(grey(tmp_path / "p.png"), np.rot90(picture, -1))


def test_twelve_bits_and_heic_keep_their_shades(picture, tmp_path):
    Image.fromarray(np.asarray(picture, np.uint16) * 16).save(tmp_path / "p.png")
    picture.save(tmp_path / "p.heic", quality=-1)
    for path in tmp_path.iterdir():
        assert np.abs(grey(path) - picture).max() <= 2


def test_each_page_of_a_tiff_is_an_image(sample, tmp_path):
    for label in range(10):
        first, *others = map(Image.fromarray, sample[0][sample[1] == label])
        (tmp_path / str(label)).mkdir()
        first.save(tmp_path / str(label) / "all.tif", save_all=True, append_images=others)
    assert same_images(load_data(tmp_path), *sample)
