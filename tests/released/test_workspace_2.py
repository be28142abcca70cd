"""A workspace as commit f7985b2 left it must open whole in every later release.

The archive holds four studies, single runs (corrected data, a convolution, a fine-tuning and a
refit), two champions, and the leaderboards and scores that the release gave. It was made on another
path, and its reports were left out. Never make it again with newer code.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution

from digitlab import Config, Study, compare, load_network, open_report
from digitlab.search.rules import log2_inputs
from digitlab.tracking.workspace import Workspace
from tests.helpers import command
from tests.stores import children, finished

TUNE = {"learning_rate": FloatDistribution(0.01, 0.2, log=True)}
PRUNER = optuna.pruners.PercentilePruner(25, n_startup_trials=2)
STUDIES = [
    Study("small", Config(epochs=4, batch_size=16), {"hidden": [log2_inputs, 12, 24]}, TUNE, 2, 2),
    Study(
        "folded", Config(epochs=4, hidden=12), {"activation": ["relu", "sigmoid"]}, seeds=2, folds=2
    ),
    Study("pruned", Config(epochs=6, hidden=10), tune=TUNE, trials=6, seeds=2, pruner=PRUNER),
]


@pytest.fixture
def released(empty_folder):
    with tarfile.open(Path(__file__).with_name("workspace-2.tar.xz")) as archive:
        archive.extractall(empty_folder, filter="data")
    return empty_folder


@pytest.mark.parametrize("study", STUDIES, ids=lambda x: x.name)
def test_a_study_keeps_its_figures_and_names_its_rule(study, released, digits):
    before = finished(study.name)
    report = study.run(digits, name=study.name, workers=1)
    assert (report.ranking.study.name, finished(study.name)) == (study.name, before)
    facts = "run_id", "seeds", "mean_validation_accuracy", "margin"
    stored = json.loads(Path("leaderboards.json").read_text())[study.name]
    for then, now in zip(stored, report.table().to_dict("records"), strict=True):
        assert [now[x] for x in facts] == pytest.approx([then[x] for x in facts])
    assert "ranked by that maximum" in report.method[0]
    assert any("on the images that chose that epoch" in x for x in report.cautions)


def test_further_seeds_follow_the_rule_of_their_study(released, digits):
    report = STUDIES[0].run(digits, name="small", seeds=3, workers=1)
    runs = report.ranking.best.runs
    assert len(runs) >= 3
    assert [x.score for x in runs] == [x.validation_accuracy for x in runs]
    new = STUDIES[0].run(digits, name="new", workers=1)
    assert "cross-fitted" in new.method[0]
    assert "A is not cross-fitted" in str(compare("small", "new"))


def test_a_deleted_run_leaves_its_study_incomplete(released):
    run_id = json.loads(Path("leaderboards.json").read_text())["small"][0]["run_id"]
    Workspace().client.delete_run(run_id)
    assert command("report", "small").refused("incomplete: 1 of the runs", "its script")


def test_its_description_holds_one_answer(released):
    command("report", "small")
    note = Workspace().client.get_experiment_by_name("small").tags["mlflow.note.content"]
    assert all(x.endswith("-->") for x in note.split("\n\n"))


def test_its_opened_test_set_stays_open(released):
    assert len(open_report("small").test.records()) == 3
    assert open_report("folded").test is None


def test_its_runs_rerun(released):
    run_ids = [x["run_id"] for x in command("runs", "train", "--json").json]
    run_ids += [children(name)[0].info.run_id for name in ("small", "folded", "arrays")]
    assert [command("rerun", x, "--json").json["matches"] for x in run_ids] == [True] * 7


def test_its_models_give_the_same_scores(released, digits):
    conv = command("runs", "train", "--json").json[1]["run_id"]
    for name, model in ("champion", "models:/digits@champion"), ("conv", conv):
        scores = load_network(model).scores(digits.test.pixels[:20])
        np.testing.assert_allclose(scores, np.load("scores.npz")[name], atol=1e-5)


def test_its_champion_meets_a_new_model_under_the_same_name(released):
    done = command("train", "--data", "digits", "--epochs", 60, "--register", "--json").json
    assert [done["registered"][x] for x in ("name", "version", "champion")] == ["digits", 3, True]
