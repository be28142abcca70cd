from dataclasses import replace

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from digitlab import Config, DigitlabError, Study
from tests.helpers import SMALL_STUDY, command, small_study
from tests.stores import assert_whole, children, finished, mlflow_runs, optuna_trials


def test_every_trial_is_a_child_run_with_its_origin(studied, digits):
    assert_whole("small")
    [parent] = [run for run in mlflow_runs("small") if "mlflow.parentRunId" not in run.data.tags]
    for run in children("small"):
        tags, params = run.data.tags, run.data.params
        assert tags["mlflow.parentRunId"] == parent.info.run_id
        assert tags.get("rule") == ("log2(in)" if params["hidden"] == "6" else None)
        assert (params["seed"] == "0") == (tags["phase"] == "tune")
        assert run.inputs.dataset_inputs[0].dataset.digest == digits.fingerprint
        assert {"version.numpy", "model_id"} <= tags.keys()
        assert {"validation_accuracy", "epoch_validation_accuracy"} <= run.data.metrics.keys()
        assert not any("test" in name for name in run.data.metrics)


def test_only_repeats_are_ranked_and_open_verdicts_get_further_seeds(studied, digits):
    ranking = SMALL_STUDY.run(digits, name="small").ranking
    assert len(ranking.trials) == 3 * 3
    seeds = {x.label: [run.config.seed for run in x.runs] for x in ranking.settings}
    assert all(x in ([1, 2, 3], [1, 2, 3, 4, 5, 6]) for x in seeds.values())
    assert seeds["hidden=40"] == seeds["hidden=80"] == [1, 2, 3, 4, 5, 6]
    assert ranking.best.accuracy.mean == max(x.accuracy.mean for x in ranking.settings)


def test_a_clear_verdict_gets_no_further_seeds(workspace, digits):
    study = Study("s", Config(epochs=12, activation="tanh"), {"hidden": [1, 100, 200]}, seeds=3)
    table = study.run(digits, workers=1).table().set_index("hidden")
    assert table.seeds.to_dict() == {"1": 3, "100": 6, "200": 6}


def test_run_again_it_trains_nothing_and_more_budget_extends_it(studied):
    before = finished("small")
    again = small_study("--name", "small", "--json").json
    assert finished("small") == before
    assert again["best"]["run_id"] in before
    more = small_study("--name", "small", "--seeds", 4, "--trials", 5, "--json").json
    assert more["best"]["seeds"] >= 4
    assert len(command("runs", "small", "--json").json) == 3
    after = finished("small")
    assert len(after) >= 3 * (4 + 4)
    assert before < after
    assert_whole("small")


def test_another_seed_shares_none_with_the_first(studied):
    assert small_study("--seed", 1, "--json").json["study"] == "small-digits-seed-1"
    first, second = (
        {run.data.params["seed"] for run in children(x)} for x in ("small", "small-digits-seed-1")
    )
    assert second
    assert not first & second


def test_folds_validate_on_every_image_and_rerun(workspace, digits):
    study = Study("s", Config(epochs=3), {"hidden": [3, 60]}, seeds=2)
    report = study.run(digits, folds=3, workers=1)
    seeds = report.table().seeds
    assert report.ranking.best.sample.influence.shape == (seeds[0], len(digits.train))
    assert report.table().verdict.str.contains("worse").tolist() == [False, True]
    assert sorted(report.runs().fold) == sorted([0, 1, 2] * seeds.sum())
    assert command("rerun", report.ranking.best.runs[1].id, "--json").json["matches"]


def test_the_result_does_not_depend_on_the_number_of_workers(studied, digits):
    one, two = (SMALL_STUDY.run(digits, name=name, workers=2) for name in ("small", "two"))
    assert one.findings == two.findings


def test_a_changed_design_goes_under_a_new_name(studied):
    before = finished("small")
    options = "--name", "small", "--hidden", "5,7x7", "--trials", 1, "--seeds", 1, "--json"
    first, second = small_study(*options), small_study(*options)
    assert first.json["study"] == second.json["study"] == "small-2"
    assert "small has other data or settings" in first.err
    assert {run.data.params["hidden"] for run in children("small-2")} == {"5", "7x7"}
    assert finished("small") == before


def test_a_joint_search_prunes_and_repeats_its_finalists(workspace, digits):
    tune = {
        "hidden": IntDistribution(1, 20),
        "learning_rate": FloatDistribution(1e-4, 0.1, log=True),
    }
    study = Study("joint", Config(epochs=5), tune=tune, trials=16, seeds=1, finalists=2, prune=True)
    report = study.run(digits, name="joint", workers=1)
    pruned = [run for run in children("joint") if run.data.tags["ending"] == "pruned"]
    assert pruned
    assert all(x.info.status == "FINISHED" and "pruned" in x.info.run_name for x in pruned)
    assert sum(trial.state == TrialState.PRUNED for trial in optuna_trials("joint")) == len(pruned)
    assert len(report.ranking.settings) == 2
    assert_whole("joint", 16 + 2)
    assert command("rerun", pruned[0].info.run_id, "--json").json["matches"]


def test_a_timeout_ends_the_tuning_but_not_the_finals(workspace, digits):
    report = replace(SMALL_STUDY, trials=10_000).run(digits, timeout=0.01, workers=1)
    assert len(report.ranking.trials) < 10
    assert any("The timeout ended tuning" in sentence for sentence in report.cautions)
    assert [len(setting.runs) >= 3 for setting in report.ranking.settings] == [True] * 3


def test_a_small_space_is_not_tried_twice(workspace, digits):
    tune = {"hidden": CategoricalDistribution([4, 8, "4x4"])}
    Study("few", Config(epochs=1), tune=tune, trials=9, seeds=1).run(digits, name="few")
    assert_whole("few", 3 + 1)


def test_divergence_is_recorded_and_the_study_goes_on(workspace, digits):
    study = Study("rates", Config(epochs=2), {"learning_rate": [0.01, 0.1, 1e4]}, seeds=2)
    report = study.run(digits, name="rates")
    assert any(
        "collapses at 10000, and training first diverges there" in sentence
        for sentence in report.findings
    )
    lost = [run for run in children("rates") if run.info.status == "FAILED"]
    assert [run.data.tags["cause"] for run in lost] == ["diverged in epoch 1"] * 2
    assert command("register", lost[0].info.run_id).refused("no model: diverged")


def test_if_all_trials_diverge_it_stops_early(workspace, digits):
    study = replace(SMALL_STUDY, tune={"learning_rate": FloatDistribution(1e4, 1e5)}, trials=100)
    with pytest.raises(DigitlabError, match="lower the learning rate"):
        study.run(digits, name="doomed")
    assert len(children("doomed")) < 20


def test_if_training_raises_it_shows_the_cause(workspace, monkeypatch):
    (shadow := workspace / "broken").mkdir()
    (shadow / "numba.py").write_text("raise ImportError('numba is broken')")
    monkeypatch.syspath_prepend(shadow)
    assert small_study("--name", "again").refused("numba is broken")
    assert not children("again")


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("--backend torch", "'torch'"),
        ("--hidden 0", "hidden can't be '0'"),
        ("--hidden 5 5,5", "ambiguous"),
        ("--trials 1000000000", "give 1 to 100,000"),
        ("--seeds 100000000", "give 1 to 400"),
        ("--folds 1", "give 2 to 20"),
        ("--tolerance nan", "tolerance can't be nan"),
        ("--workers 0", "workers can't be 0"),
        ("--data missing.csv", "does not exist"),
    ],
)
def test_bad_flags_create_nothing(arguments, phrase, empty_folder):
    assert small_study(*arguments.split()).refused(phrase)
    assert not list(empty_folder.iterdir())
