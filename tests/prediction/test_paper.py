"""What lies around the writing: printed fields, sheets, desks and shadows."""

import numpy as np
import pytest
from PIL import Image

from digitlab import predict
from tests.prediction.handwriting import form, photographed, text, write


@pytest.mark.parametrize("tilt", [0, 2])
@pytest.mark.parametrize("drop", [0, 28], ids=["inside", "on the line"])
@pytest.mark.parametrize("kind", ["boxes", "comb", "open comb", "underline"])
def test_printed_fields_are_no_digits(kind, drop, tilt):
    picture = form(write("27415", (820, 240), 85, 6, (55, 45 + drop), pitch=120), kind, 6, 120)
    assert (
        text(predict(picture.rotate(tilt, Image.BICUBIC, fillcolor="white"), "reader")) == "27415"
    )


def test_a_table_on_a_sheet_on_a_desk():
    sheet = write("2741 5072 4150", (560, 400), 60, 4, (60, 50), pitch=120, leading=110)
    for top in 25, 135, 245:
        form(sheet, "comb", 4, 120, 2, (25, top), 110)
    desk = photographed((110, 80, 50)).resize((1000, 800))
    desk.paste(turned := sheet.rotate(4, Image.BICUBIC, expand=True), (200, 150), turned)
    readings = predict(desk, "reader")
    assert text(readings) == "2741 / 5072 / 4150"
    assert readings[0].box == pytest.approx((263, 232, 309, 295), abs=8)


@pytest.mark.parametrize("reach", [slice(150, 450), slice(None)], ids=["sheet", "desk too"])
def test_a_shadow_on_a_sheet_is_not_taken_for_the_desk(reach):
    desk = Image.new("L", (1100, 600), 90)
    desk.paste(write("27415", (700, 300), 90, 7, (60, 100), pitch=120).convert("L"), (200, 150))
    shades = np.array(desk, float)
    shades[reach, 480 : 900 if reach.start else None] *= 0.48
    assert text(predict(shades.astype(np.uint8), "reader")) == "27415"


def test_writing_at_the_very_edge_of_a_sheet():
    sheet = write("2704", (1000, 600), 50, 4, (12, 12), pitch=55)
    sheet = write("5202", height=50, pen=4, at=(786, 537), paper=sheet, pitch=55)
    desk = photographed((110, 80, 50)).resize((1700, 1300))
    desk.paste(turned := sheet.rotate(3, Image.BICUBIC, expand=True), (300, 300), turned)
    assert text(predict(desk, "reader")) == "2704 / 5202"


def test_a_sheet_is_found_on_a_desk_that_is_half_in_shadow():
    desk = Image.new("L", (1100, 600), 100)
    desk.paste(write("27415", (700, 300), 90, 7, (60, 100), pitch=120).convert("L"), (200, 150))
    shades = np.array(desk, float)
    shades[:, 600:] *= np.where(shades[:, 600:] == 100, 0.2, 0.5)
    assert text(predict(shades.astype(np.uint8), "reader")) == "27415"


@pytest.mark.parametrize("digits", ["7", "2704"])
def test_the_edge_of_a_sheet_on_a_light_desk_is_no_digit(digits):
    sheet = write(digits, (700, 500), 45, 4, (260, 220), paper=(232, 230, 224), pitch=50)
    turned, desk = sheet.rotate(5, Image.BICUBIC, expand=True), Image.new("L", (1000, 800), 215)
    desk.paste(130, (126, 107), turned)
    desk.paste(turned, (120, 100), turned)
    assert text(predict(desk, "reader")) == digits


def test_a_tight_crop_with_dark_corners():
    y, x = np.mgrid[-1:1:280j, -1:1:220j]
    shades = np.array(write("2", (220, 280), 240, 24, (25, 20)).convert("L"))
    assert text(predict(shades * (1 - 0.35 * (x * x + y * y)), "reader")) == "2"


def test_a_narrow_shadow_is_no_stroke():
    shades = np.array(write("27415", (700, 300), 90, 4, (60, 100), pitch=120).convert("L"), float)
    shades[:, 250:400] *= 0.45
    assert text(predict(shades.astype(np.uint8), "reader")) == "27415"


def test_small_boxes_in_a_large_picture():
    boxes = form(write("27415", (820, 240), 85, 6, (55, 45), pitch=120), "boxes", 5, 120, 5)
    page = Image.new("RGB", (2000, 500), "white")
    page.paste(boxes.reduce(2), (300, 200))
    assert text(predict(page, "reader")) == "27415"


def test_numbers_in_a_tables_cells_stay_apart():
    sheet = Image.new("RGB", (760, 190), "white")
    for left, digits in (55, "27"), (285, "45"), (515, "20"):
        sheet = write(digits, height=85, pen=6, at=(left, 45), paper=sheet, pitch=85)
    assert text(predict(form(sheet, "comb", 3, 230), "reader")) == "27 45 20"


def test_a_picture_of_specks_gives_no_digit_that_counts():
    shades = np.full((3000, 3000), 255, np.uint8)
    for y, x in np.random.default_rng(0).integers(0, 2995, (26_000, 2)):
        shades[y : y + 4, x : x + 4] = 0
    readings = predict(shades, "reader")
    assert len(readings) < 10 and all(x.unsure or x.problem for x in readings)


def test_too_many_marks_are_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("digitlab.prediction.marks.MOST_MARKS", 3)
    write("27415 50724", (800, 400), 90, 7, (60, 40), pitch=120).save(tmp_path / "p.png")
    assert "too many marks" in predict(tmp_path / "p.png", "reader")[0].problem
