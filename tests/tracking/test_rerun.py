import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from digitlab import Config, load_data, train_evaluate
from digitlab.backends import own
from digitlab.tracking.loading import load_network
from digitlab.tracking.single import SingleRuns
from digitlab.tracking.workspace import Workspace
from digitlab.workflows.registration import register
from digitlab.workflows.rerun import rerun
from tests.helpers import ROOT, command

CALM = Config(hidden=20, epochs=5)
WILD = Config(epochs=30, learning_rate=0.3, batch_size=16)


def stored(result, digits):
    return SingleRuns(Workspace(), digits).record(result, "run").id


def stored_as(config, digits, **truth):
    """A run whose params say `config`, though it was trained with `truth`."""
    return stored(replace(train_evaluate(config.replace(**truth), digits), config=config), digits)


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize("backend", ["scratch", "sklearn", "keras"])
def test_a_rerun_matches_exactly(backend, workspace, digits):
    result = train_evaluate(Config(backend=backend, epochs=2, elastic=1), digits)
    found = command("rerun", stored(result, digits), "--json").json
    assert (found["verdict"], found["matches"]) == ("matches exactly", True)
    assert found["same"]["weights"]


@pytest.mark.parametrize("config", [CALM, WILD], ids=["calm", "wild"])
def test_sums_in_another_order_agree_within_rounding(config, workspace, digits):
    outcome = command("rerun", stored_as(config, digits, compiled=False))
    assert (outcome.code, outcome.out.splitlines()[0]) == (0, "It agrees within rounding.")
    assert "the weights by" in outcome.out


@pytest.mark.parametrize("config", [CALM, WILD], ids=["calm", "wild"])
@pytest.mark.parametrize("truth", [{"seed": 1}, {"momentum": 0.88}, {"l2": 0.1}], ids=str)
def test_another_training_differs(config, truth, workspace, digits):
    outcome = command("rerun", stored_as(config, digits, learning_rate=config.rate, **truth))
    assert (outcome.code, outcome.out[:13]) == (1, "It differs in")


def test_other_weights_or_a_further_epoch_differ(workspace, digits):
    result = train_evaluate(CALM, digits)
    other = train_evaluate(CALM.replace(seed=1), digits).network
    assert not rerun(stored(replace(result, network=other), digits)).matches
    longer = *result.history, replace(result.history[-1], number=6)
    assert not rerun(stored(replace(result, history=longer), digits)).matches


def test_a_run_that_an_earlier_rule_called_diverged(workspace, digits):
    """That rule stopped a training in the first epoch after which it only guessed."""
    for config, matches in (CALM.replace(learning_rate=1e-7), True), (CALM, False):
        early = train_evaluate(config, digits)
        cut = replace(early, ending="diverged", cause="diverged", history=early.history[:3])
        assert rerun(stored(cut, digits)).matches == matches


def test_changed_data_is_refused(workspace):
    command("data", "digits", "--export", "d.csv")
    run_id = command("train", "--data", "d_train.csv", "--epochs", 1, "--json").json["run_id"]
    with (workspace / "d_train.csv").open("a") as file:
        file.write("1" + ",0" * 64)
    assert command("rerun", run_id).refused("data has changed")


def test_a_fine_tuning_reruns_and_refits_from_the_same_start(workspace, digits):
    start = train_evaluate(CALM.replace(epochs=20), digits).network
    few = digits.train[digits.train.labels >= 7]
    data = load_data((few.pixels, few.labels))
    result = train_evaluate(CALM.replace(epochs=1, learning_rate=1e-6), data, start_from=start)
    assert rerun(run_id := stored(result, data)).verdict == "matches exactly"
    assert register(run_id, refit=True).test_accuracy > 0.8
    assert load_network().classes == start.classes


def test_a_users_backend_is_logged_and_never_run_from_the_store(workspace, digits, monkeypatch):
    shutil.copy(ROOT / "experiments" / "my_network.py", "mine.py")
    run_id = stored(train_evaluate(CALM.replace(backend="mine.py"), digits), digits)
    [logged] = workspace.glob(f"mlruns/**/{run_id}/artifacts/code/mine.py")
    assert logged.read_text("utf-8") == Path("mine.py").read_text("utf-8")
    monkeypatch.setattr(own, "SOURCES", {})
    assert rerun(run_id).verdict == "matches exactly"

    outside = shutil.copy("mine.py", workspace.parent)
    digest = Workspace().client.get_run(run_id).data.params["backend"].partition("@")[2]
    for path in logged.relative_to(workspace).as_posix(), outside:
        with closing(sqlite3.connect("mlflow.db")) as database, database:
            database.execute(
                "UPDATE params SET value = ? WHERE key = 'backend'", [f"{path}@{digest}"]
            )
        assert command("rerun", run_id).refused("only files of your own")
        assert command("register", run_id, "--refit").refused("only files of your own")
