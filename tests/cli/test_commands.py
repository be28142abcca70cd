import os
import re

import pytest
from PIL import Image

from digitlab.cli import COMMANDS
from digitlab.tracking.workspace import Workspace
from tests.helpers import ROOT, command, contents, python
from tests.stores import children

TRAIN = "train", "--data", "digits", "--epochs", 2


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    assert re.search(rf"example:\n  digitlab {name}", command(name, "--help").out)


def test_the_version_is_the_changelog_s():
    name, version = command("--version").out.split()
    assert name == "digitlab" and f"## {version}\n" in (ROOT / "CHANGELOG.md").read_text("utf-8")


def test_a_kind_of_run_that_has_none_yet_is_an_empty_list(workspace):
    command(*TRAIN)
    assert command("runs", "recipes", "--json").json == []


def test_help_loads_no_library():
    code = """import atexit, sys
atexit.register(lambda: print("loaded:", *{"numpy", "mlflow", "pydantic"} & set(sys.modules)))
from digitlab.cli import main
main(["--help"])"""
    assert python("-c", code).out.endswith("loaded:\n")


@pytest.mark.xdist_group("backends")
def test_options_override_a_recipe(workspace):
    recipe = ROOT / "experiments" / "scratch_book.toml"
    result = command(*TRAIN, recipe, "--hidden", "9,9", "--hold-out", "--json").json
    run = Workspace().client.get_run(result["run_id"]).data
    assert (run.params["hidden"], run.params["backprop"]) == ("9x9", "raw_error")
    assert result["validation_accuracy"] == run.metrics["validation_accuracy"]
    assert result["test_accuracy"] is None


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("--backend torch", "'scratch', 'sklearn' or 'keras'"),
        ("--hidden 0", "greater than 0"),
        ("--learning-rate -1", "learning_rate can't be '-1'"),
        ("--backend sklearn --no-bias", "lacks bias False"),
        ("missing.toml", "missing.toml"),
        ("--colour red", "--colour"),
    ],
)
def test_bad_input_creates_nothing(arguments, phrase, empty_folder):
    assert command(*TRAIN, *arguments.split()).refused(phrase)
    assert not list(empty_folder.iterdir())


def test_divergence_is_an_error(workspace):
    assert command(*TRAIN, "--learning-rate", 1e4).refused("diverged in epoch 1")


def test_keras_is_quiet_and_any_console_will_do(workspace):
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    outcome = python("-m", "digitlab", *TRAIN, "--backend", "keras", env=ascii_only)
    assert [line.split(":")[0] for line in outcome.err.splitlines()] == ["epoch 1", "epoch 2"]


def test_data_says_how_a_file_was_read(empty_folder):
    command("data", "digits", "--export", "d.csv")
    arguments = "d_train.csv", "--test-data", "d_train.csv", "--preview", "p.png"
    facts = command("data", *arguments, "--json").json
    assert (facts["samples"], facts["image_shape"]) == (2 * 1541, [8, 8])
    assert (facts["in_train_and_test"], sum(facts["class_counts"].values())) == (1541, 2 * 1541)
    assert "labels in column 1" in command("data", *arguments).out
    assert Image.open("p.png").width > 500


def test_clean_keeps_finalists_and_registered_models(studied):
    trials = [run.info.run_id for run in children("small") if run.data.tags["phase"] == "tune"]
    command("register", trials[0])
    before, leaders = contents(studied), command("runs", "small").out
    assert "Nothing was removed" in command("clean").out
    assert contents(studied) == before
    assert "Removed 8 models" in command("clean", "--yes").out
    assert len(list(studied.rglob("network.npz"))) == len(children("small")) - 8
    assert command("runs", "small").out == leaders
    assert command("register", "--force").code == 0
    assert command("register", trials[1]).refused("`digitlab clean` removed it")
    assert command("rerun", trials[1], "--json").json["matches"]


def test_init_copies_the_starters_and_overwrites_nothing(empty_folder):
    (mine := empty_folder / "new" / "studies" / "depth.py").parent.mkdir(parents=True)
    mine.write_text("mine")
    assert "Kept your studies" in command("init", "new").out
    assert mine.read_text() == "mine"
    for name in "studies/hidden_size.py", "experiments/record.toml", "mlruns/README.md":
        assert (empty_folder / "new" / name).read_bytes() == (ROOT / name).read_bytes()
    assert not list(empty_folder.rglob("benchmark*"))
