"""A user's own file as a backend. tests/test_docs.py follows its page as well."""

from pathlib import Path

import numpy as np
import pytest

from digitlab import Config, DigitlabError, Study, backends, check_gradients, load_network
from digitlab import train_evaluate as train
from tests.backends.cases import problem
from tests.helpers import ROOT, command, python

FILE = "mine.py"


@pytest.fixture
def edit(empty_folder):
    """Start from the supplied file. Each call replaces some of its text."""
    Path(FILE).write_bytes((ROOT / "experiments" / "my_network.py").read_bytes())

    def replace(old, new):
        text = Path(FILE).read_text("utf-8")
        assert old in text
        Path(FILE).write_text(text.replace(old, new), "utf-8")

    return replace


@pytest.mark.parametrize("more", [{}, {"conv": (3,), "dropout": 0.2}])
def test_the_stored_network_computes_what_the_code_does(more, edit):
    start, inputs, labels = problem(config := Config(backend=FILE, **more))
    (trainer := backends.load(config)(config, start)).train(inputs, labels, 0.1)
    stored, trainer.config = trainer.network(), config.replace(dropout=0)
    for scale in 1, 30:
        own = trainer.forward(scale * inputs, None)
        np.testing.assert_allclose(stored.forward(scale * inputs), own, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("a + sigmoid(z) * (1 - a)", "sigmoid(z)", "hidden layer 2 .*`slope`"),
        (
            "super().loss(outputs, targets)",
            "(outputs - targets) ** 2",
            "output layer .*`output_delta`",
        ),
    ],
)
def test_the_gradient_check_names_the_layer_at_fault(old, new, place, edit):
    assert check_gradients(backends.load(Config(backend=FILE))) < 1e-6
    edit(old, new)
    with pytest.raises(DigitlabError, match=place):
        check_gradients(backends.load(Config(backend=FILE)))


def test_an_edit_takes_effect_at_once_and_never_mixes_with_earlier_runs(edit, workspace, digits):
    study = Study("s", Config(epochs=2), {"backend": ["scratch", FILE]}, seeds=1)
    first = study.run(digits, name="s", workers=1).table().set_index("backend")
    edit("past, rate)  #", "past, rate / 100)  #")
    edit("a + sigmoid(z) * (1 - a)", "sigmoid(z)")
    report = study.run(digits, name="s", workers=1)
    assert any("gradient is first wrong" in sentence for sentence in report.cautions)
    assert report.ranking.study.name == "s-2"
    assert (
        report.table().mean_validation_accuracy.min() < 0.5 < first.mean_validation_accuracy.min()
    )
    backends.own.SOURCES.clear()  # as in a new process
    assert command("rerun", first.run_id.drop("scratch").item()).refused("has been edited")


def test_its_model_is_registered_and_served_without_its_code(edit, workspace, digits):
    arguments = "--backend", FILE, "--data", "digits", "--register", "--json"
    assert command("train", *arguments).json["registered"]["test_accuracy"] > 0.9
    Path(FILE).unlink()
    np.save("x.npy", digits.test.pixels)
    code = """import sys; sys.modules["digitlab"] = None
import mlflow, numpy as np
print(mlflow.pyfunc.load_model("models:/digits@champion").predict(np.load("x.npy")).tolist())"""
    assert python("-c", code).out.strip() == str(
        load_network().predict(digits.test.pixels).tolist()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def activation(", "def activaton(", "did you mean activation"),
        ("super().update(parameter, gradient, past, rate)", "past['x'] = 1", r"mine.py, line \d+"),
        ("super().update(parameter, gradient, past, rate)", "return parameter - 1", "no weight"),
        ("class Trainer(", "class Other(", "needs a `class Trainer"),
        ("import numpy as np", "import numpy as", "can't be loaded.*line"),
        (
            "return z * sigmoid(z)",
            "return z - 3 * z.mean(axis=1, keepdims=True) + z.max()",
            "sum alone",
        ),
    ],
)
def test_a_file_that_cannot_work_is_explained(old, new, message, edit, digits):
    edit(old, new)
    with pytest.raises(DigitlabError, match=message):
        train(Config(backend=FILE, epochs=1, learning_rate=1e-4), digits)
