"""The sentences follow the runs: each case here is built to have a known answer."""

import numpy as np
import pytest
from optuna.distributions import FloatDistribution
from sklearn.metrics import f1_score

from digitlab import Config, Study, load_data
from tests.helpers import command


def text(report):
    return " ".join(report.findings + report.cautions)


def test_a_starved_network_is_clearly_worse_and_an_edge_is_flagged(workspace, digits):
    def starved(inputs, outputs):
        return 1

    tune = {"learning_rate": FloatDistribution(1e-4, 2e-3, log=True)}
    study = Study("s", Config(epochs=12), {"hidden": [starved, 2, 100]}, tune, trials=4, seeds=4)
    report = study.run(digits, workers=1)
    gap = 100 * (report.ranking.best.accuracy.mean - report.ranking.settings[-1].accuracy.mean)
    assert text(report).count("best: clearly worse") == 2
    assert "The best result comes with 100 hidden nodes" in text(report)
    assert f"{gap:.2f}" in text(report)
    assert "The rule starved gives 1 nodes" in text(report)
    assert "no sign that size hurts" in text(report)
    assert "The best value of hidden, 100, lies at the upper edge" in report.findings[0]
    assert "The best value of learning_rate" in report.findings[0]


def test_a_clear_gap_within_the_tolerance_is_not_called_too_close(workspace, digits):
    study = Study("s", Config(hidden=50), {"epochs": [1, 30]}, seeds=4, tolerance=40)
    report = study.run(digits, workers=1)
    assert report.ranking.gaps[report.ranking.settings[1]].low > 0
    assert "The best results come with" in text(report) and "too close" not in text(report)


@pytest.mark.parametrize(
    ("noise", "verdict"), [(0.5, "Overfitting appears"), (0, "does not appear")]
)
def test_overfitting_is_found_where_labels_are_noisy(noise, verdict, workspace, digits):
    random, labels = np.random.default_rng(0), digits.train.labels
    labels = np.where(random.random(len(labels)) < noise, random.permutation(labels), labels)
    config = Config(hidden=200, epochs=60, learning_rate=0.1 if noise else 0.003)
    report = Study("s", config, seeds=3).run((digits.train.pixels, labels), workers=1)
    assert verdict in text(report)


def test_settings_that_change_nothing_are_not_told_apart(workspace, digits):
    report = Study("s", Config(epochs=2), {"compiled": [True, False]}).run(digits, workers=1)
    assert "are identical" in report.findings[0]
    assert "best result" not in text(report)


def test_identical_settings_get_the_same_further_seeds(workspace, digits):
    study = Study("s", Config(epochs=8), {"compiled": [True, False], "hidden": [60, 61]}, seeds=2)
    table = study.run(digits, workers=1).table()
    assert "identical" in table.verdict.tolist()
    assert table.seeds.tolist() == [4] * 4


def test_the_rate_study_says_where_learning_collapses(workspace, digits):
    base = Config(hidden=300, activation="sigmoid", epochs=7)
    study = Study("s", base, {"learning_rate": [0.1, 0.3, 3]}, seeds=2)
    assert "learning collapses at 3" in text(study.run(digits, workers=1))


def test_the_headline_says_when_it_holds_only_for_the_budget(workspace, digits):
    study = Study("s", Config(epochs=3), {"hidden": [20, 60, 200]}, seeds=2)
    headline = study.run(digits, workers=1).findings[0]
    assert "only for a budget of 3 epochs: 3 of the 3 finalists were still improving" in headline
    noisy = digits.train.pixels, np.random.default_rng(0).permutation(digits.train.labels)
    overfit = Study("long", Config(epochs=40, hidden=200, optimizer="adam"), seeds=3)
    assert "budget" not in overfit.run(noisy, workers=1).findings[0]


def test_on_skewed_data_the_metric_decides_and_ignored_classes_are_named(workspace, digits):
    labels = digits.train.labels
    rows = (labels < 2) | (np.arange(len(labels)) % 10 == 0)
    data = load_data((digits.train.pixels[rows], labels[rows]))
    base = Config(epochs=4, hidden=30, learning_rate=0.03)
    study = Study("s", base, {"class_weight": [None, "balanced"]}, seeds=2)
    plain, balanced = (study.run(data, metric=x, workers=1) for x in ("accuracy", "Macro-F1"))
    for report in plain, balanced:
        table = report.table().set_index(report.table().class_weight.fillna("none"))
        assert "no image right in" in table.warning["none"]
        assert "no image right in" in command("runs", report.ranking.study.name).out
    assert balanced.ranking.study.name == "s-arrays-macro-f1"
    best = balanced.ranking.best
    assert best.config.class_weight == "balanced"
    stored = [balanced.ranking.details.predictions(run) for run in best.runs]
    expected = np.mean([f1_score(x.labels, x.predicted, average="macro") for x in stored])
    assert balanced.table().mean_validation_macro_f1[0] == pytest.approx(expected)
    assert balanced.figures["curves"].axes[0].get_ylabel() == "macro F1 (%)"
    assert "macro F1" in command("register").out
