"""What stands between digits: spaces, signs, and marks that are neither."""

import re

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from digitlab import predict
from tests.prediction.handwriting import text, typed, write


@pytest.mark.parametrize(
    ("sign", "numbers"),
    [
        ((228, 136, 236, 136), ["12.50"]),
        ((234, 128, 226, 162), ["12,50"]),
        ((215, 90, 250, 90), ["12-50"]),
        (None, ["12", "50"]),
    ],
)
def test_numbers_keep_their_signs_and_gaps(sign, numbers):
    picture = write("12", (600, 200), 100, 8, (40, 40), pitch=85)
    picture = write("50", height=100, pen=8, at=(265 if sign else 330, 40), paper=picture, pitch=90)
    if sign:
        ImageDraw.Draw(picture).line(sign, "black", 8)
    assert list(dict.fromkeys(x.number for x in predict(picture, "reader"))) == numbers


@pytest.mark.parametrize("lean", [10, 30])
@pytest.mark.parametrize("tilt", [0, 5, -5, 10, -10])
def test_commas_on_sloping_rows(tilt, lean):
    picture = Image.new("RGB", (1100, 460), "white")
    for top in 60, 250:
        for left, digits in (50, "27"), (260, "45"), (600, "20"), (810, "57"):
            picture = write(digits, height=100, pen=8, at=(left, top), paper=picture, pitch=85)
        for left in 240, 790:
            ImageDraw.Draw(picture).line((left, top + 92, left - lean, top + 135), "black", 8)
    turned = picture.rotate(tilt, Image.BICUBIC, expand=True, fillcolor="white")
    assert text(predict(turned, "reader")) == "27,45 20,57 / 27,45 20,57"


def test_evenly_set_digits_need_only_a_small_space():
    picture = Image.new("L", (900, 200), 255)
    font = ImageFont.load_default(100)
    for left, digits in (30, "2053"), (295, "3820"), (560, "5032"):
        ImageDraw.Draw(picture).text((left, 40), digits, 0, font)
    assert text(predict(picture, "reader")) == "2053 3820 5032"


@pytest.mark.parametrize("line", ["(555) 20", "45%", "(45.00)", "50l", "12kg"])
def test_brackets_percent_signs_and_units_raise_a_doubt(line):
    assert any(x.unsure for x in predict(typed([line]), "reader"))


@pytest.mark.parametrize("line", ["3/4", "1 1 1", "12/05/2027", "1,250", "-7"])
def test_slashes_spaces_and_small_signs_are_kept(line):
    assert text(predict(typed([line]), "reader")) == line


@pytest.mark.parametrize("lines", [["72.50"], ["-24", "305.7"], ["20 -5 -3"]])
def test_a_screenshot_with_a_margin_of_one_pixel(lines):
    ink = ImageOps.invert(picture := typed(lines)).getbbox()
    picture = picture.crop(np.add(ink, (-1, -1, 1, 1)).tolist())
    readings = predict(picture, "reader")
    assert text(readings) == " / ".join(lines)
    boxes = np.array([x.box for x in readings])
    assert boxes.min() >= 0 and (boxes <= picture.size * 2).all()


@pytest.mark.parametrize(("length", "pen"), [(30, 6), (45, 3), (110, 3)])
def test_a_minus_of_any_length_and_weight(length, pen):
    picture = write("42", (500, 220), 100, 7, (170, 60), pitch=90)
    ImageDraw.Draw(picture).line((150 - length, 113, 150, 110), "black", pen)
    assert text(predict(picture, "reader")) == "-42"


def test_a_pale_1_beside_a_bold_minus_is_kept():
    picture = write("1", (600, 240), 60, 5, (105, 80), ink=(70, 70, 70), pitch=0)
    ImageDraw.Draw(picture).line((70, 110, 102, 110), "black", 7)
    assert text(predict(picture, "reader")) == "-1"


@pytest.mark.parametrize("family", ["DejaVu Sans", "DejaVu Serif", "STIXGeneral"])
def test_printed_numbers_keep_their_spaces_and_signs(family):
    lines = ["12.50 7 386", "-45 3,14 10:30", "2024 0.75 91"]
    found = text(predict(typed(lines, family), "reader"))
    assert re.sub(r"\d", "0", found) == re.sub(r"\d", "0", " / ".join(lines))


def test_a_mark_between_digits_that_is_no_sign_raises_a_doubt():
    picture = write("27", (600, 200), 100, 8, (40, 40), pitch=85)
    picture = write("50", height=100, pen=8, at=(275, 40), paper=picture, pitch=90)
    assert not any(x.unsure for x in predict(picture, "reader"))
    ImageDraw.Draw(picture).ellipse((230, 88, 242, 100), "black")
    assert [x.label for x in predict(picture, "reader") if x.unsure] == [5]
