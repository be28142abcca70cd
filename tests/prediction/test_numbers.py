import re
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont, ImageOps

from digitlab import Config, DigitlabError, predict, train_evaluate
from digitlab.prediction.finetuning import labelled_pictures
from digitlab.prediction.reading import rejects_non_digits
from tests.helpers import ROOT, command
from tests.prediction.handwriting import enlarged, form, number, photographed, write

pytestmark = pytest.mark.xdist_group("handwriting")


@pytest.fixture(scope="module")
def network(mnist):
    """The handwriting recipe, cut short."""
    recipe = Config.from_toml(ROOT / "experiments" / "handwriting.toml")
    config = recipe.replace(conv=(16, 32), train_size=10_000, epochs=6, batch_size=32)
    return train_evaluate(config.replace(learning_rate=0.003), mnist).network


def text(readings):
    rows = {x.row: "" for x in readings}
    for x in readings:
        rows[x.row] += f"{x.separator}{x.label}"
    return " / ".join(rows.values())


def strokes(*lines, size=(500, 300)):
    picture = Image.new("L", size, 255)
    for line in lines:
        ImageDraw.Draw(picture).line(line, 0, 8, "curve")
    return picture


def test_ways_of_writing_that_mnist_lacks(network):
    upstroke, stem = (110, 150, 200, 50), (200, 50, 195, 250)
    assert text(predict(strokes(upstroke, stem), network)) == "1"
    assert text(predict(strokes(upstroke, stem, (130, 250, 260, 250)), network)) == "1"
    assert (
        text(predict(strokes((100, 50, 230, 50, 150, 250), (130, 150, 250, 150)), network)) == "7"
    )


def test_the_network_decides_what_to_join(network):
    assert (
        text(predict(strokes((140, 50, 100, 170, 205, 170), (225, 60, 220, 250)), network)) == "4"
    )
    ImageDraw.Draw(ten := strokes((200, 50, 195, 250))).ellipse((215, 140, 300, 250), None, 0, 8)
    assert text(predict(ten, network)) == "10"


def test_touching_pairs_are_cut(network, mnist):
    pairs = [mnist.test[i : i + 2] for i in range(0, 80, 2)]
    right = [text(predict(number(x.pixels), network)) == "{}{}".format(*x.labels) for x in pairs]
    assert np.mean(right) >= 0.75


@pytest.mark.parametrize("tilt", [0, 2])
@pytest.mark.parametrize("drop", [0, 28], ids=["inside", "on the line"])
@pytest.mark.parametrize("kind", ["boxes", "comb", "open comb", "underline"])
def test_printed_fields_are_no_digits(kind, drop, tilt, network):
    picture = form(write("27415", (820, 240), 85, 6, (55, 45 + drop), pitch=120), kind, 6, 120)
    assert text(predict(picture.rotate(tilt, Image.BICUBIC, fillcolor="white"), network)) == "27415"


def test_a_table_on_a_sheet_on_a_desk(network):
    sheet = write("2741 5072 4150", (560, 400), 60, 4, (60, 50), pitch=120, leading=110)
    for top in 25, 135, 245:
        form(sheet, "comb", 4, 120, 2, (25, top), 110)
    desk = photographed((110, 80, 50)).resize((1000, 800))
    desk.paste(turned := sheet.rotate(4, Image.BICUBIC, expand=True), (200, 150), turned)
    readings = predict(desk, network)
    assert text(readings) == "2741 / 5072 / 4150"
    assert readings[0].box == pytest.approx((263, 232, 309, 295), abs=8)


@pytest.mark.parametrize("reach", [slice(150, 450), slice(None)], ids=["sheet", "desk too"])
def test_a_shadow_on_a_sheet_is_not_taken_for_the_desk(reach, network):
    desk = Image.new("L", (1100, 600), 90)
    desk.paste(write("27415", (700, 300), 90, 7, (60, 100), pitch=120).convert("L"), (200, 150))
    shades = np.array(desk, float)
    shades[reach, 480 : 900 if reach.start else None] *= 0.48
    assert text(predict(shades.astype(np.uint8), network)) == "27415"


def test_writing_at_the_very_edge_of_a_sheet(network):
    sheet = write("2704", (1000, 600), 50, 4, (12, 12), pitch=55)
    sheet = write("5202", height=50, pen=4, at=(786, 537), paper=sheet, pitch=55)
    desk = photographed((110, 80, 50)).resize((1700, 1300))
    desk.paste(turned := sheet.rotate(3, Image.BICUBIC, expand=True), (300, 300), turned)
    assert text(predict(desk, network)) == "2704 / 5202"


def test_a_sheet_is_found_on_a_desk_that_is_half_in_shadow(network):
    desk = Image.new("L", (1100, 600), 100)
    desk.paste(write("27415", (700, 300), 90, 7, (60, 100), pitch=120).convert("L"), (200, 150))
    shades = np.array(desk, float)
    shades[:, 600:] *= np.where(shades[:, 600:] == 100, 0.2, 0.5)
    assert text(predict(shades.astype(np.uint8), network)) == "27415"


@pytest.mark.parametrize("digits", ["7", "2704"])
def test_the_edge_of_a_sheet_on_a_light_desk_is_no_digit(digits, network):
    sheet = write(digits, (700, 500), 45, 4, (260, 220), paper=(232, 230, 224), pitch=50)
    turned, desk = sheet.rotate(5, Image.BICUBIC, expand=True), Image.new("L", (1000, 800), 215)
    desk.paste(130, (126, 107), turned)
    desk.paste(turned, (120, 100), turned)
    assert text(predict(desk, network)) == digits


def test_a_tight_crop_with_dark_corners(network):
    y, x = np.mgrid[-1:1:280j, -1:1:220j]
    shades = np.array(write("2", (220, 280), 240, 24, (25, 20)).convert("L"))
    assert text(predict(shades * (1 - 0.35 * (x * x + y * y)), network)) == "2"


def test_a_narrow_shadow_is_no_stroke(network):
    shades = np.array(write("27415", (700, 300), 90, 4, (60, 100), pitch=120).convert("L"), float)
    shades[:, 250:400] *= 0.45
    assert text(predict(shades.astype(np.uint8), network)) == "27415"


def test_small_boxes_in_a_large_picture(network):
    boxes = form(write("27415", (820, 240), 85, 6, (55, 45), pitch=120), "boxes", 5, 120, 5)
    page = Image.new("RGB", (2000, 500), "white")
    page.paste(boxes.reduce(2), (300, 200))
    assert text(predict(page, network)) == "27415"


def test_widely_spaced_digits_stay_in_their_sloping_rows(network):
    picture = write("27415 50724", (1300, 400), 60, 5, (60, 90), pitch=260, leading=110)
    turned = picture.rotate(11, Image.BICUBIC, expand=True, fillcolor="white")
    assert text(predict(turned, network)).replace(" ", "") == "27415/50724"


def test_an_a4_page_loses_no_digit(network, mnist):
    page, places = Image.new("L", (2480, 3508), 250), []
    for i, pixels in enumerate(mnist.test.pixels[:300]):
        places.append((200 + 75 * (i % 15) + 250 * (i % 15 // 5), 150 + 160 * (i // 15)))
        page.paste(130 * (i % 30 >= 25), places[-1], Image.fromarray(enlarged(pixels, 2)))
    readings = predict(page, network)
    distances = np.abs(np.array([x.box[:2] for x in readings])[:, None] - places).max(axis=2)
    assert distances.min(axis=0).max() <= 25
    nearest = [readings[i] for i in distances.argmin(axis=0)]
    assert np.mean([x.label for x in nearest] == mnist.test.labels[:300]) > 0.95
    # Depending on the processor's rounding, so short a training may cut a 4 in two.
    assert len(readings) <= 303
    assert len({(x.row, x.number) for x in readings}) == 60


@pytest.mark.parametrize(
    ("sign", "numbers"),
    [
        ((228, 136, 236, 136), ["12.50"]),
        ((234, 128, 226, 162), ["12,50"]),
        ((215, 90, 250, 90), ["12-50"]),
        (None, ["12", "50"]),
    ],
)
def test_numbers_keep_their_signs_and_gaps(sign, numbers, network):
    picture = write("12", (600, 200), 100, 8, (40, 40), pitch=85)
    picture = write("50", height=100, pen=8, at=(265 if sign else 330, 40), paper=picture, pitch=90)
    if sign:
        ImageDraw.Draw(picture).line(sign, "black", 8)
    assert list(dict.fromkeys(x.number for x in predict(picture, network))) == numbers


@pytest.mark.parametrize("lean", [10, 30])
@pytest.mark.parametrize("tilt", [0, 5, -5, 10, -10])
def test_commas_on_sloping_rows(tilt, lean, network):
    picture = Image.new("RGB", (1100, 460), "white")
    for top in 60, 250:
        for left, digits in (50, "27"), (260, "45"), (600, "20"), (810, "57"):
            picture = write(digits, height=100, pen=8, at=(left, top), paper=picture, pitch=85)
        for left in 240, 790:
            ImageDraw.Draw(picture).line((left, top + 92, left - lean, top + 135), "black", 8)
    turned = picture.rotate(tilt, Image.BICUBIC, expand=True, fillcolor="white")
    assert text(predict(turned, network)) == "27,45 20,57 / 27,45 20,57"


def test_evenly_set_digits_need_only_a_small_space(network):
    picture = Image.new("L", (900, 200), 255)
    font = ImageFont.load_default(100)
    for left, digits in (30, "2053"), (295, "3820"), (560, "5032"):
        ImageDraw.Draw(picture).text((left, 40), digits, 0, font)
    assert text(predict(picture, network)) == "2053 3820 5032"


def typed(lines, family="DejaVu Sans"):
    picture, font = Image.new("L", (800, 360), 255), ImageFont.truetype(findfont(family), 64)
    ImageDraw.Draw(picture).multiline_text((40, 30), "\n".join(lines), 0, font, spacing=40)
    return picture


@pytest.mark.parametrize("line", ["(555) 20", "45%", "(45.00)"])
def test_brackets_and_percent_signs_raise_a_doubt(line, network):
    assert any(x.unsure for x in predict(typed([line]), network))


@pytest.mark.parametrize("lines", [["72.50"], ["-24", "305.7"], ["20 -5 -3"]])
def test_a_screenshot_with_a_margin_of_one_pixel(lines, network):
    ink = ImageOps.invert(picture := typed(lines)).getbbox()
    picture = picture.crop(np.add(ink, (-1, -1, 1, 1)).tolist())
    readings = predict(picture, network)
    assert text(readings) == " / ".join(lines)
    boxes = np.array([x.box for x in readings])
    assert boxes.min() >= 0 and (boxes <= picture.size * 2).all()


@pytest.mark.parametrize(("length", "pen"), [(30, 6), (45, 3), (110, 3)])
def test_a_minus_of_any_length_and_weight(length, pen, network):
    picture = write("42", (500, 220), 100, 7, (170, 60), pitch=90)
    ImageDraw.Draw(picture).line((150 - length, 113, 150, 110), "black", pen)
    assert text(predict(picture, network)) == "-42"


def test_a_pale_1_beside_a_bold_minus_is_kept(network):
    picture = write("1", (600, 240), 60, 5, (105, 80), ink=(70, 70, 70), pitch=0)
    ImageDraw.Draw(picture).line((70, 110, 102, 110), "black", 7)
    assert text(predict(picture, network)) == "-1"


@pytest.mark.parametrize("family", ["DejaVu Sans", "DejaVu Serif", "STIXGeneral"])
def test_printed_numbers_keep_their_spaces_and_signs(family, network):
    lines = ["12.50 7 386", "-45 3,14 10:30", "2024 0.75 91"]
    found = text(predict(typed(lines, family), network))
    assert re.sub(r"\d", "0", found) == re.sub(r"\d", "0", " / ".join(lines))


def test_a_mark_between_digits_that_is_no_sign_raises_a_doubt(network):
    picture = write("27", (600, 200), 100, 8, (40, 40), pitch=85)
    picture = write("50", height=100, pen=8, at=(275, 40), paper=picture, pitch=90)
    assert not any(x.unsure for x in predict(picture, network))
    ImageDraw.Draw(picture).ellipse((230, 88, 242, 100), "black")
    assert [x.label for x in predict(picture, network) if x.unsure] == [5]


def test_what_is_no_digit_is_unsure(network):
    marked = {}
    for character in "AEFHKMNRWXkmx?-+#":  # in Pillow's own font, which training does not use
        picture = Image.new("L", (200, 200), 255)
        ImageDraw.Draw(picture).text((40, 20), character, 0, ImageFont.load_default(120))
        marked[character] = any(x.unsure for x in predict(picture, network))
    assert marked["M"] and marked["?"] and marked["-"] and np.mean([*marked.values()]) > 0.8
    assert not any(x.unsure for x in predict(write("2057", (800, 300), 150, 9, (40, 40)), network))


def test_unsure_readings_hold_most_mistakes(network, mnist):
    test = mnist.test[:3000]
    readings = predict(test.pixels, network)
    unsure, wrong = (
        np.array([x.unsure for x in readings]),
        [x.label for x in readings] != test.labels,
    )
    assert unsure.mean() < 0.1 and unsure[wrong].mean() > 0.6
    assert np.mean([x.confidence for x in readings]) == pytest.approx(1 - wrong.mean(), abs=0.01)


def test_arrays_and_pil_images(network, mnist):
    rows, picture = mnist.test.pixels[:3], write("42", (700, 400))
    images, grey = rows.reshape(3, 28, 28), np.asarray(picture.convert("L"))
    for given in rows, rows / 255, images, images[..., None], list(images), rows.tolist():
        assert [x.label for x in predict(given, network)] == [7, 2, 1]
    for given in rows[0], images[0], 1 - images[0] / 255, Image.fromarray(images[0]):
        assert [x.label for x in predict(given, network)] == [7]
    for given in picture, np.asarray(picture), grey, grey / 255, grey < 128:
        assert text(predict(given, network)) == "42"
    for given in np.zeros(5), np.full((9, 9), np.nan), None, np.zeros((0, 0)), [[1, 2], [3]]:
        with pytest.raises(DigitlabError):
            predict(given, network)


def test_a_bold_digit_with_no_margin(network):
    picture = write("2", pen=60).convert("L")
    inverted = picture.point(lambda x: 255 - x)
    crops = [x.crop(inverted.getbbox()) for x in (picture, inverted)]
    assert [x.label for x in predict(crops, network)] == [2, 2]


def test_the_command_prints_boxes_and_doubts(network, empty_folder):
    network.save("model.npz")
    strokes((100, 50, 100, 250), (200, 50, 330, 250), (330, 50, 200, 250)).save("p.png")
    one, *others = command("predict", "p.png", "--model", "model.npz", "--json").json
    assert one["box"] == pytest.approx([96, 50, 104, 250], abs=6) and not one["unsure"]
    assert others and all(x["unsure"] for x in others)
    outcome = command("predict", "p.png", "--model", "model.npz", "--preview")
    assert "% unsure" in outcome.out
    assert "model.npz" in outcome.err and "handwriting.toml" not in outcome.err
    assert sorted(x.name for x in empty_folder.iterdir()) == ["model.npz", "p.png", "preview.png"]


def test_labelled_pictures_for_training(network, tmp_path, mnist):
    (tmp_path / "7/writer").mkdir(parents=True)
    for name, digits in {"7/writer/a": "7", "4_a": "4", "2_a": "25", "5_a": "", "b": "1"}.items():
        write(digits, (700, 400)).save(tmp_path / f"{name}.png")
    number(mnist.test.pixels[[1, 3]]).save(cut := tmp_path / "8_cut.png")
    assert len(predict(cut, network)) == 2
    pixels, labels, notes = labelled_pictures(tmp_path, network)
    assert labels.tolist() == [4, 7, 8]
    assert network.predict(pixels[:2]).tolist() == [4, 7]
    for note, phrase in zip(notes, ["2 digits", "blank", "label"], strict=True):
        assert phrase in note
    network.save(model := tmp_path / "model.npz")
    printed = command("predict", tmp_path / "4_a.png", cut, "--model", model).out
    assert "(1 of 1)\nNot counted" in printed


def test_fine_tuning_keeps_the_doubt_about_non_digits(network, empty_folder, mnist):
    network.save("model.npz")
    (folder := empty_folder / "mine").mkdir()
    for i, label in enumerate(mnist.train.labels[:60]):
        number(mnist.train.pixels[[i]]).save(folder / f"{label}_{i}.png")
    run = command("train", "--start-from", "model.npz", "--data", folder, "--json").json["run_id"]
    assert "--start-from" in command("export", run, "tuned.toml").err
    assert rejects_non_digits(network)
    assert Config.from_toml("tuned.toml").non_digits > 0


def test_small_writing_beside_large_is_kept(network):
    picture = write("27", (1200, 800), 300, 14, (50, 30))
    both = write("4052", height=50, pen=4, at=(60, 600), paper=picture, pitch=55)
    assert text(predict(both, network)) == "27 / 4052"


def test_a_small_digit_in_a_column_keeps_its_own_row(network):
    picture = write("2", (300, 600), 65, 5, (100, 30))
    picture = write("4 7 0", height=100, pen=5, at=(90, 118), paper=picture, leading=150)
    assert text(predict(picture, network)) == "2 / 4 / 7 / 0"


def test_word_labels_do_not_run_together(network):
    words = replace(network, classes=tuple(f"no{x}" for x in network.classes))
    assert text(predict(write("42", (700, 400)), words)) == "no4 no2"


def test_large_inputs_are_read_as_small_ones_are(network, mnist, tmp_path, monkeypatch):
    for i, pixels in enumerate(rows := mnist.test.pixels[:5]):
        number([pixels]).save(tmp_path / f"{i}.png")
    plain = predict([tmp_path, rows], network)
    monkeypatch.setattr("digitlab.prediction.reading.SHARED_WORK", 0)
    monkeypatch.setattr("digitlab.prediction.scoring.MANY", 2)
    for one, other in zip(plain, predict([tmp_path, rows], network), strict=True):
        assert (one.file, one.box) == (other.file, other.box)
        np.testing.assert_allclose(one.scores, other.scores, atol=1e-5)
