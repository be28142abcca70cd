import csv
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from digitlab import predict
from digitlab.tracking.loading import load_network
from digitlab.tracking.workspace import Workspace
from tests.helpers import ROOT, command, python
from tests.prediction.handwriting import STROKES, photographed, ruled, write

CLEAR = 0, 0, 0, 0
KINDS = {
    "plain": {},
    "chalk": {"ink": "white", "paper": "darkgreen"},
    "hairline": {"pen": 1},
    "marker": {"pen": 40},
    "pale yellow": {"ink": "yellow"},
    "red on green": {"ink": (200, 60, 60), "paper": (60, 140, 60)},
    "transparent": {"paper": CLEAR},
    "white on transparent": {"ink": "white", "paper": CLEAR},
    "small in a corner": {"size": (3000, 2000), "height": 120, "pen": 6, "at": (2700, 100)},
    "thumbnail": {"size": (20, 24), "height": 18, "pen": 2, "at": (3, 3)},
    "cropped tight": {"size": (180, 246), "at": (4, 3), "pen": 8},
    "shadow": {"paper": photographed(shadow=True), "ink": (30, 30, 70), "pen": 5},
    "ruled": {"paper": ruled((110, 130, 190), tilt=15), "pen": 5},
    "squared": {"paper": ruled((100, 100, 100), squared=True), "ink": "navy", "pen": 5},
    "ruled in ink": {"paper": ruled("black"), "pen": 6},
}


@pytest.fixture(params=["reader", "models:/mnist@champion"])
def read(champion, request):
    network = load_network(request.param)

    def labels(picture, name="p.png", **options):
        picture.save(name, **options)
        return [reading.problem or reading.label for reading in predict(name, network)]

    return labels


@pytest.mark.parametrize("kind", KINDS)
def test_pictures_need_no_editing(kind, read):
    assert [read(write(str(x), **KINDS[kind])) for x in STROKES] == [[x] for x in STROKES]


def test_formats_depths_and_exif(read):
    picture = write("4").convert("RGB")
    for name in "p.jpg", "p.bmp", "p.webp", "p.GIF":
        assert read(picture, name) == [4]
    assert read(picture.convert("CMYK"), "p.jpg") == [4]
    assert read(Image.fromarray(np.asarray(picture.convert("L"), np.uint16) * 200 + 9000)) == [4]
    (exif := Image.Exif())[0x112] = 6
    assert read(picture.rotate(90), "p.jpg", exif=exif) == [4]


def test_several_digits_are_read_in_order(read):
    assert read(write("2057 1415", (800, 600), 110, 6, (40, 40))) == [2, 0, 5, 7, 1, 4, 1, 5]
    assert "p.png reads 2057 / 1415" in command("predict", "p.png").out


@pytest.mark.parametrize(
    "paper",
    ["white", "black", CLEAR, photographed(), photographed(shadow=True), ruled("grey", True)],
)
def test_bare_paper_is_blank(paper, read):
    assert read(write("", paper=paper)) == ["blank"]


def test_a_training_image_is_read_as_it_is(champion, mnist):
    for pixels in mnist.test.pixels[:5].reshape(-1, 28, 28):
        [reading] = predict(Image.fromarray(255 - pixels), load_network())
        np.testing.assert_allclose(reading.pixels, pixels, atol=0.01)


def test_a_bitmap_of_another_size_is_redrawn(champion):
    bits = np.asarray(write("2", (32, 32), 28, 4, (6, 2)).convert("L")) < 128
    np.savetxt("2_0.txt", bits, "%d", "")
    assert "Accuracy: 100.00% (1 of 1)" in command("predict", "2_0.txt").out


def test_bad_files_are_named_and_stop_nothing(champion):
    (folder := champion / "scans").mkdir()
    write("7").save(folder / "good.png")
    png = (folder / "good.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 13_000, 13_000) + png[24:29]
    huge = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    for name, content in {"cut.png": png[:200], "huge.png": huge, "text.jpg": b"no"}.items():
        (folder / name).write_bytes(content)
    outcome = command("predict", folder, "missing.png", "--json")
    assert [x["label"] for x in outcome.json] == [None, 7, None, None, None]
    assert outcome.code == 1
    for phrase in "cut.png", "huge.png is too large", "text.jpg is no picture", "missing.png":
        assert phrase in outcome.err


def test_tables_get_kaggles_form_and_labelled_ones_an_accuracy(champion, mnist):
    test = mnist.test[:40]
    expected = load_network().predict(test.pixels)
    lines = ["ImageId,Label", *(f"{n},{label}" for n, label in enumerate(expected, 1))]
    for pixels in test.pixels, test.pixels / 255, 255 - test.pixels:
        np.savetxt("t.csv", pixels, "%.7g", ",")
        assert command("predict", "t.csv", "--csv").out.split() == lines
    np.savetxt("t.csv", np.c_[test.labels, test.pixels], "%d", ",")
    assert f"Accuracy: {np.mean(expected == test.labels):.2%}" in command("predict", "t.csv").out


def test_the_preview_is_drawn_but_never_over_a_picture(champion):
    write("5").save("mine.png")
    write("2").save("other.png")
    before = (champion / "mine.png").read_bytes()
    assert command("predict", "mine.png", "--preview").code == 0
    assert np.asarray(Image.open("preview.png")).std() > 10
    assert command("predict", "--preview", "mine.png", "other.png").refused("mine.png")
    assert (champion / "mine.png").read_bytes() == before


def test_the_reader_needs_no_workspace_and_no_compiler(empty_folder):
    write("42", (700, 400)).save("七.png")
    write("").save("blank.png")
    code = "import sys; sys.modules.update(numba=None, mlflow=None); import digitlab.__main__"
    arguments = "predict", "*.png", "--csv", "--by", "picture"
    done = python("-c", code, *arguments, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    blank, number = csv.DictReader(done.out.splitlines())
    assert (number["file"], number["text"], number["unsure"]) == ("七.png", "42", "False")
    assert 0.9 < float(number["confidence"]) <= 1 and blank["problem"] == "blank"
    assert done.err.strip() == "Using the shipped reader."
    assert len(list(empty_folder.iterdir())) == 2


def test_pictures_go_to_the_reader_unless_the_champion_learnt_other_data(champion, mnist):
    write("4").save("p.png")
    np.savetxt("t.csv", mnist.test.pixels[:3], "%d", ",")
    assert "shipped reader" in command("predict", "p.png").err
    assert "mnist@champion" in command("predict", "t.csv").err
    Workspace().client.delete_registered_model("mnist")
    command("train", "--data", "digits", "--register")
    assert "digits@champion" in command("predict", "p.png").err


@pytest.mark.keras
def test_the_reader_can_be_trained_again(workspace):
    pytest.importorskip("tensorflow")
    assert python(ROOT / "experiments" / "train_reader.py", "--steps", 12).code == 0
    trained = load_network("reader.npz").weights
    assert {k: x.shape for k, x in trained.items()} == {
        k: x.shape for k, x in load_network("reader").weights.items()
    }
    assert all(np.isfinite(x).all() for x in trained.values())
    [run] = Workspace().client.search_runs("1")
    assert run.data.metrics["class_loss"] > 0
