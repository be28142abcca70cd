"""The writer, and the thread that keeps it out of the workers' way."""

import threading

import numpy as np
import pytest
from optuna.distributions import FloatDistribution

from digitlab import Config, Study, train_evaluate
from digitlab.data import loading
from digitlab.data.atomic import atomic_write
from digitlab.data.dataset import Split
from digitlab.search import coordinator, recording
from digitlab.tracking import runs
from digitlab.tracking.single import SingleRuns
from digitlab.tracking.workspace import Workspace
from tests.helpers import SMALL_STUDY, command, python
from tests.stores import assert_whole, children, mlflow_runs


def test_a_half_written_run_counts_for_nothing_and_is_discarded(workspace, digits, monkeypatch):
    single, client = SingleRuns(Workspace(), digits), Workspace().client
    monkeypatch.setattr(runs, "write_model", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        single.record(train_evaluate(Config(epochs=1), digits), "killed")
    [run] = mlflow_runs("train")
    assert command("register", run.info.run_id).refused("not one finished training")
    SingleRuns(Workspace(), digits)
    assert not mlflow_runs("train")
    assert not client.search_logged_models([single.experiment_id])


def test_a_whole_study_trains_while_the_store_takes_no_run(studied, digits, monkeypatch):
    all_trained, step = threading.Event(), coordinator.Coordinator._step

    def write_when_all_trained(*given):
        assert all_trained.wait(120)
        return runs.write_run(*given)

    def step_and_tell(self, *given):
        step(self, *given)
        if not self.running:
            all_trained.set()

    monkeypatch.setattr(recording, "write_run", write_when_all_trained)
    monkeypatch.setattr(coordinator.Coordinator, "_step", step_and_tell)
    report = SMALL_STUDY.run(digits, name="held", workers=1)
    assert report.findings == command("report", "small", "--json").json["findings"]
    assert_whole("held")


def test_runs_of_different_finalists_have_different_names(workspace, digits):
    tune = {"learning_rate": FloatDistribution(0.01, 0.1)}
    Study("s", Config(epochs=1), tune=tune, trials=3, finalists=2, seeds=1).run(digits, name="s")
    assert len({run.info.run_name for run in children("s")}) == 5


def test_a_run_keeps_its_split_and_corrections_when_the_rules_change(workspace, mnist, monkeypatch):
    images = mnist.train[:700]
    np.savez("f.npz", x=images.pixels.reshape(-1, 28, 28).swapaxes(1, 2), y=images.labels + 1)
    trained = command("train", "--data", "f.npz", "--epochs", 1, "--json")
    assert "is corrected" in trained.err
    monkeypatch.setattr(loading, "find_corrections", lambda *_: ())
    monkeypatch.setattr(Split, "held_out", lambda *_: np.arange(50))
    assert command("rerun", trained.json["run_id"], "--json").json["verdict"] == "matches exactly"


def test_the_draft_of_a_killed_export_goes_with_the_next_one(tmp_path):
    code = """import os, pathlib; from digitlab.data.atomic import atomic_write
with atomic_write(pathlib.Path("a.onnx")): os._exit(9)"""
    assert python("-c", code, cwd=tmp_path).code == 9
    with atomic_write(tmp_path / "b.onnx"), atomic_write(tmp_path / "c.onnx"):
        assert len(list(tmp_path.iterdir())) == 2
    assert sorted(x.name for x in tmp_path.iterdir()) == ["b.onnx", "c.onnx"]
