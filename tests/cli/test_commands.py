import os
import re
import signal
import socket
import subprocess
import sys

import pytest
from PIL import Image
from playwright.sync_api import expect

from digitlab.cli import COMMANDS
from digitlab.tracking.workspace import Workspace
from tests.helpers import ROOT, background, command, contents, is_gone, python, until
from tests.stores import children

TRAIN = "train", "--data", "digits", "--epochs", 2


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example(name):
    assert re.search(rf"example:\n  digitlab {name}", command(name, "--help").out)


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
    assert (run.params["hidden"], run.params["backprop"]) == ("9,9", "raw_error")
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


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize("backend", ["scratch", "sklearn", "keras"])
def test_a_rerun_matches_exactly(backend, workspace):
    run_id = command(*TRAIN, "--backend", backend, "--elastic", 1, "--json").json["run_id"]
    same = command("rerun", run_id, "--json").json
    assert (same["matches"], same["same"]["weights"]) == (True, True)


def test_a_rerun_notices_a_difference_and_refuses_changed_data(workspace):
    command("data", "digits", "--export", "d.csv")
    run_id = command(*TRAIN, "--data", "d_train.csv", "--json").json["run_id"]
    Workspace().client.log_metric(run_id, "epoch_train_loss", 0.5, step=3)
    assert "It differs in losses" in command("rerun", run_id).out
    with (workspace / "d_train.csv").open("a") as file:
        file.write("1" + ",0" * 64)
    assert command("rerun", run_id).refused("data has changed")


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
    assert len(list(studied.rglob("network.npz"))) == 9 + 1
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


def test_the_ui_opens_on_the_runs_and_leaves_nothing_behind(studied, page):
    program = sys.executable, "-m", "digitlab", "ui", "--no-browser", "--port", 0
    with background(*program, stdout=subprocess.PIPE) as server:
        page.goto(server.stdout.readline().split()[-1])
        expect(page.get_by_role("row").get_by_text("small").first).to_be_visible(timeout=60_000)
        family = server.children(recursive=True)
        listening = [x for each in family for x in each.net_connections() if x.status == "LISTEN"]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        page.goto("about:blank")
        server.send_signal(signal.SIGTERM)
        until(lambda: all(map(is_gone, family)))


@pytest.mark.parametrize("name", ["ui", "draw"])
def test_a_port_in_use_is_named(name, champion):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert command(name, "--no-browser", "--port", port).refused(f"port {port} is in use")
