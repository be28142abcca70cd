"""The sentences follow the runs: each case here is built to have a known answer."""

import numpy as np
import pytest
from optuna.distributions import FloatDistribution

from digitlab import Config, Study


def text(report):
    return " ".join(report.findings + report.cautions)


def test_a_starved_network_is_clearly_worse_and_an_edge_is_flagged(workspace, digits):
    def starved(inputs, outputs):
        return 1

    tune = {"learning_rate": FloatDistribution(1e-4, 2e-3, log=True)}
    study = Study("s", Config(epochs=12), {"hidden": [starved, 2, 100]}, tune, trials=4, seeds=4)
    report = study.run(digits, workers=1)
    gap = 100 * (report.ranking.best.accuracy.mean - report.ranking.settings[-1].accuracy.mean)
    assert text(report).count("clearly worse.") == 2
    assert "The best result comes with 100 hidden nodes" in text(report)
    assert f"{gap:.2f}" in text(report)
    assert "The rule starved gives 1 nodes" in text(report)
    assert "no overfitting that hurts" in text(report)
    assert "The best value of hidden, 100, lies at the upper edge" in text(report)
    assert "The best value of learning_rate" in text(report)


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
    assert "no clear difference" in text(report)
