"""Joins, rows and doubts, with the shipped reader and with a user's network."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from digitlab import Config, DigitlabError, predict
from digitlab.prediction.examples import examples_for
from digitlab.workflows.finetuning import rejects_non_digits
from tests.helpers import command
from tests.prediction.handwriting import enlarged, number, text, write

pytestmark = pytest.mark.xdist_group("handwriting")


@pytest.fixture(params=["reader", "own"])
def model(request):
    return "reader" if request.param == "reader" else request.getfixturevalue("network")


def strokes(*lines, size=(500, 300)):
    picture = Image.new("L", size, 255)
    for line in lines:
        ImageDraw.Draw(picture).line(line, 0, 8, "curve")
    return picture


def test_ways_of_writing_that_mnist_lacks(model):
    upstroke, stem = (110, 150, 200, 50), (200, 50, 195, 250)
    assert text(predict(strokes(upstroke, stem), model)) == "1"
    assert text(predict(strokes(upstroke, stem, (130, 250, 260, 250)), model)) == "1"
    assert text(predict(strokes((100, 50, 230, 50, 150, 250), (130, 150, 250, 150)), model)) == "7"


def test_strokes_that_belong_together_are_joined(model):
    assert text(predict(strokes((140, 50, 100, 170, 205, 170), (225, 60, 220, 250)), model)) == "4"
    ImageDraw.Draw(ten := strokes((200, 50, 195, 250))).ellipse((215, 140, 300, 250), None, 0, 8)
    assert text(predict(ten, model)) == "10"


def test_touching_pairs_are_parted(model, mnist):
    pairs = [mnist.test[i : i + 2] for i in range(0, 80, 2)]
    right = [text(predict(number(x.pixels), model)) == "{}{}".format(*x.labels) for x in pairs]
    assert np.mean(right) >= 0.75


def test_widely_spaced_digits_stay_in_their_sloping_rows(model):
    picture = write("27415 50724", (1300, 400), 60, 5, (60, 90), pitch=260, leading=110)
    turned = picture.rotate(11, Image.BICUBIC, expand=True, fillcolor="white")
    assert text(predict(turned, model)).replace(" ", "") == "27415/50724"


def test_an_a4_page_loses_no_digit(model, mnist):
    page, places = Image.new("L", (2480, 3508), 250), []
    for i, pixels in enumerate(mnist.test.pixels[:300]):
        places.append((200 + 75 * (i % 15) + 250 * (i % 15 // 5), 150 + 160 * (i // 15)))
        page.paste(130 * (i % 30 >= 25), places[-1], Image.fromarray(enlarged(pixels, 2)))
    readings = predict(page, model)
    distances = np.abs(np.array([x.box[:2] for x in readings])[:, None] - places).max(axis=2)
    assert distances.min(axis=0).max() <= 25
    nearest = [readings[i] for i in distances.argmin(axis=0)]
    assert np.mean([x.label for x in nearest] == mnist.test.labels[:300]) > 0.95
    assert len(readings) == 300
    assert len({(x.row, x.number) for x in readings}) == 60


def test_what_is_no_digit_is_unsure(model):
    marked = {}
    for character in "AEFHKMNRWXkmx?-+#":  # in Pillow's own font, which training does not use
        picture = Image.new("L", (200, 200), 255)
        ImageDraw.Draw(picture).text((40, 20), character, 0, ImageFont.load_default(120))
        marked[character] = any(x.unsure or x.problem for x in predict(picture, model))
    assert marked["M"] and marked["?"] and marked["-"] and np.mean([*marked.values()]) > 0.8
    assert not any(x.unsure for x in predict(write("2057", (800, 300), 150, 9, (40, 40)), model))


def test_a_smiley_is_no_sure_zero(model):
    pen = ImageDraw.Draw(face := Image.new("L", (300, 300), 255))
    pen.ellipse((50, 50, 250, 250), None, 0, 7)
    pen.arc((95, 110, 205, 210), 20, 160, 0, 7)
    for x in 105, 180:
        pen.ellipse((x, 110, x + 15, 128), 0)
    assert all(x.unsure or x.problem for x in predict(face, model))


def test_small_zeros_are_kept(model):
    picture = write("5", (500, 260), 150, 7, (50, 50))
    picture = write("00", height=70, pen=7, at=(170, 60), paper=picture, pitch=65)
    assert text(predict(picture, model)) == "500"


def test_a_network_that_disagrees_with_the_reader_is_unsure(network):
    shifted = replace(network, classes=(*range(1, 10), 0))
    readings = predict(write("42", (700, 400)), shifted)
    assert [(x.label, x.unsure) for x in readings] == [(5, True), (3, True)]


def test_unsure_readings_hold_most_mistakes(model, mnist):
    test = mnist.test[:3000]
    readings = predict(test.pixels, model)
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


def test_a_bold_digit_with_no_margin(model):
    picture = write("2", pen=60).convert("L")
    inverted = picture.point(lambda x: 255 - x)
    crops = [x.crop(inverted.getbbox()) for x in (picture, inverted)]
    assert [x.label for x in predict(crops, model)] == [2, 2]


def test_the_command_prints_boxes_and_doubts(network, empty_folder):
    network.save("model.npz")
    strokes((100, 50, 100, 250), (200, 50, 330, 250), (330, 50, 200, 250)).save("p.png")
    [one] = command("predict", "p.png", "--model", "model.npz", "--json").json
    assert one["box"] == pytest.approx([96, 50, 104, 250], abs=6)
    assert one["unsure"]  # nothing explains the cross beside it
    outcome = command("predict", "p.png", "--model", "model.npz", "--preview")
    assert "% unsure" in outcome.out
    assert "model.npz" in outcome.err and "handwriting.toml" not in outcome.err
    assert sorted(x.name for x in empty_folder.iterdir()) == ["model.npz", "p.png", "preview.png"]


def test_labelled_pictures_for_training(network, tmp_path, mnist):
    for name, digits in {"7_a": "7", "4_a": "4", "0_a": "0", "2_a": "25", "5_a": ""}.items():
        write(digits, (700, 400)).save(tmp_path / f"{name}.png")
    with pytest.warns(UserWarning, match="2_a.png is not read as one digit"):
        examples = examples_for(network, tmp_path)
    assert examples.labels.tolist() == ["0", "4", "7"]
    assert network.predict(examples.pixels).tolist() == [0, 4, 7]
    network.save(model := tmp_path / "model.npz")
    printed = command("predict", tmp_path / "4_a.png", tmp_path / "2_a.png", "--model", model).out
    assert "(1 of 2)\nWrong, as not read as one digit" in printed


def test_fine_tuning_keeps_the_doubt_about_non_digits(network, empty_folder, mnist):
    network.save("model.npz")
    (folder := empty_folder / "mine").mkdir()
    for i, label in enumerate(mnist.train.labels[:60]):
        number(mnist.train.pixels[[i]]).save(folder / f"{label}_{i}.png")
    run = command("train", "--start-from", "model.npz", "--data", folder, "--json").json["run_id"]
    assert "--start-from" in command("export", run, "tuned.toml").err
    assert rejects_non_digits(network)
    assert Config.from_toml("tuned.toml").non_digits > 0


def test_small_writing_beside_large_is_kept(model):
    picture = write("27", (1200, 800), 300, 14, (50, 30))
    both = write("4052", height=50, pen=4, at=(60, 600), paper=picture, pitch=55)
    assert text(predict(both, model)) == "27 / 4052"


def test_a_small_digit_in_a_column_keeps_its_own_row(model):
    picture = write("2", (300, 600), 65, 5, (100, 30))
    picture = write("4 7 0", height=100, pen=5, at=(90, 118), paper=picture, leading=150)
    assert text(predict(picture, model)) == "2 / 4 / 7 / 0"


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
