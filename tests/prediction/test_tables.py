import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from digitlab import Config, predict, train_evaluate
from digitlab.data.images import DataWarning
from tests.helpers import command

GRAIN = np.random.default_rng(0).normal(0, 3, (100, 784))
FORMS = {
    "0 to 1": lambda x: x / 255,
    "dark ink": lambda x: 255 - x,
    "grey paper": lambda x: np.round(70 + 0.6 * x + GRAIN),
    "pencil": lambda x: np.round(200 - 0.4 * x + GRAIN),
    "a stray value": lambda x: np.where(np.arange(78400).reshape(100, -1) == 9, 9999, x / 255),
    "standardised": lambda x: (x / 255 - 0.1307) / 0.3081,
    "on their side": lambda x: x.reshape(-1, 28, 28).swapaxes(1, 2).reshape(-1, 784),
}


@pytest.fixture(scope="module")
def network(mnist):
    return train_evaluate(Config(epochs=3), (mnist.test.pixels, mnist.test.labels)).network


@pytest.fixture
def rows(mnist):
    return mnist.train.pixels[:100]


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_brought_to_the_models_form(form, rows, network, tmp_path):
    np.savetxt(tmp_path / "t.csv", FORMS[form](rows), "%.7g", ",")
    read = [reading.label for reading in predict(tmp_path / "t.csv", network)]
    assert np.mean(read == network.predict(rows)) > 0.95


def test_a_model_of_grey_paper_gets_grey_paper(mnist, rows, tmp_path):
    grey = (100 + 0.6 * mnist.test.pixels).astype("u1")
    network = train_evaluate(Config(epochs=3), (grey, mnist.test.labels)).network
    np.save(tmp_path / "t.npy", grey[:100])
    assert [x.label for x in predict(tmp_path / "t.npy", network)] == list(
        network.predict(grey[:100])
    )


def test_shifted_labels_are_matched(mnist, rows, network, tmp_path):
    np.savez(tmp_path / "t.npz", x=rows, y=mnist.train.labels[:100] + 1)
    with pytest.warns(DataWarning, match="taking 1"):
        truths = [reading.truth for reading in predict(tmp_path / "t.npz", network)]
    assert truths == mnist.train.labels[:100].tolist()


@pytest.mark.parametrize("digit", range(10))
def test_one_class_is_never_turned_into_another(digit, mnist, network, tmp_path):
    rows = mnist.train.pixels[mnist.train.labels == digit][:50].reshape(-1, 28, 28)[:, ::-1, ::-1]
    np.savez(tmp_path / "t.npz", x=rows, y=[digit] * 50)
    found = [(x.label, x.truth) for x in predict(tmp_path / "t.npz", network)]
    assert found == [(label, digit) for label in network.predict(rows)]


def test_an_archive_and_each_page_of_a_tiff_are_read(rows, network, empty_folder):
    first, *others = map(Image.fromarray, rows[1:4].reshape(-1, 28, 28))
    (empty_folder / "scans").mkdir()
    first.save("scans/pages.tif", save_all=True, append_images=others)
    shutil.make_archive("scans", "gztar", "scans")
    network.save("model.npz")
    outcome = command("predict", "scans.tar.gz", "--model", "model.npz", "--json", "--preview")
    found = [(x["file"], x["row"], x["label"]) for x in outcome.json]
    assert found == [(str(Path("scans.tar.gz", "pages.tif")), *x) for x in enumerate([0, 4, 1], 1)]
    assert outcome.code == 0
