"""A workspace as commit 89433cb left it must open whole in every later release.

The archive holds two studies, two single runs, a champion and that champion's test scores. It was
made on another path, and its reports were left out. Never make it again with newer code.
"""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from optuna.distributions import FloatDistribution

from digitlab import Config, Study, predict
from digitlab.search.rules import log2_inputs
from digitlab.tracking.database import PATH_COLUMNS
from digitlab.tracking.workspace import Workspace
from tests.helpers import command, contents
from tests.stores import children, collect_garbage, finished, parents


@pytest.fixture
def released(empty_folder):
    with tarfile.open(Path(__file__).with_name("workspace-1.tar.xz")) as archive:
        archive.extractall(empty_folder, filter="data")
    return empty_folder


def test_its_studies_are_listed_and_their_reports_rebuilt(released):
    listed = {x["study"]: (x["runs"], x["state"]) for x in command("runs", "--json").json}
    assert listed == {
        "joint": (9, "finished"),
        "small": (18, "finished"),
        "train": (2, "single runs"),
    }
    for name, hidden, accuracy in ("small", "40", 0.9362), ("joint", "18", 0.8941):
        report = command("report", name, "--json").json
        assert report["best"]["hidden"] == hidden
        assert report["best"]["mean_validation_accuracy"] == pytest.approx(accuracy, abs=1e-4)
        assert "Confusion matrix" in Path(report["report"]).read_text("utf-8")


def test_its_runs_rerun(released):
    run_ids = [x["run_id"] for x in command("runs", "train", "--json").json]
    run_ids += [children(name)[0].info.run_id for name in ("small", "joint")]
    assert [command("rerun", x, "--json").json["matches"] for x in run_ids] == [True] * 4


def test_its_champion_gives_the_same_scores(released):
    command("data", "digits", "--export", "digits.npz")
    readings, expected = predict("digits.npz"), np.load("champion_scores.npy")
    assert [reading.label for reading in readings] == expected.argmax(axis=1).tolist()
    np.testing.assert_allclose([reading.scores for reading in readings], expected, atol=1e-5)


def test_its_script_resumes_the_same_study(released, digits):
    before = finished("small")
    tune = {"learning_rate": FloatDistribution(0.01, 0.2, log=True)}
    study = Study("small", Config(epochs=4, batch_size=16), {"hidden": [log2_inputs, 20, 40]}, tune)
    report = study.run(digits, name="small", trials=3, seeds=4, workers=1)
    assert report.ranking.study.name == "small"
    assert before < finished("small")


def test_once_opened_a_copy_of_it_is_safe(released, tmp_path):
    with closing(sqlite3.connect("mlflow.db")) as database, database:  # as if it was made here
        for table, column in (*PATH_COLUMNS, ("digitlab", "artifacts")):
            new = f"replace({column}, 'file:///tmp/lab', ?)"
            database.execute(f"UPDATE {table} SET {column} = {new}", [released.as_uri()])
    command("runs")
    before = contents(released)
    collect_garbage(copy := shutil.copytree(released, tmp_path / "copy"), "small")
    assert contents(released) == before
    assert len(contents(copy)) < len(before)


def test_its_description_is_kept_and_its_study_found_under_a_new_name(released):
    client, [parent] = Workspace().client, parents("small")
    client.set_tag(parent.info.run_id, "mlflow.note.content", "An old answer.\n\nMy note.")
    client.rename_experiment(parent.info.experiment_id, "renamed")
    answer = command("report", "small", "--json").json["findings"][0]
    note = parents("renamed")[0].data.tags["mlflow.note.content"]
    assert answer in note.partition("\n")[0]
    assert note.endswith("**Earlier description**\n\nAn old answer.\n\nMy note.")


def test_its_champion_meets_a_new_model_under_the_same_name(released):
    run_id = command("train", "--data", "digits", "--epochs", 60, "--json").json["run_id"]
    done = command("register", run_id, "--json").json
    assert (done["name"], done["version"], done["champion"]) == ("digits", 2, True)
