"""Means and their intervals."""

import numpy as np
import pytest
from scipy import stats

from digitlab.analysis.findings import overfitting
from digitlab.analysis.statistics import (
    Sample,
    estimates,
    interval,
    sampling_error,
    wilson_interval,
)
from digitlab.model.scoring import METRICS


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("images", "miss"), [(256, 0.003), (256, 0.1), (2000, 0.1)])
def test_the_interval_of_a_test_score_covers_the_images(metric, images, miss):
    random = np.random.default_rng(0)

    def sample(count):
        labels = random.choice(4, count, p=[0.7, 0.2, 0.05, 0.05])
        hardness = random.random(count) / np.where(labels > 1, 2, 1)
        is_missed = hardness * random.uniform(0.8, 1.2, (3, count)) < miss
        return Sample.of(METRICS[metric], labels, (labels + is_missed) % 4)

    truth = sample(400_000).scores.mean()
    low, high = np.array([interval(sample(images)) for _ in range(200)]).T
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93


@pytest.mark.parametrize("metric", METRICS)
def test_pseudo_values_give_the_bootstraps_standard_error(metric):
    random, score = np.random.default_rng(0), METRICS[metric]
    labels = random.choice(3, 1500, p=[0.8, 0.15, 0.05])
    predicted = np.where(random.random(1500) < 0.8, labels, random.integers(3, size=1500))
    draws = [score(labels[x], predicted[x]) for x in random.integers(1500, size=(1000, 1500))]
    influence = Sample.of(score, labels, predicted[None]).influence
    assert influence.std() / 1500**0.5 == pytest.approx(np.std(draws), rel=0.1)


def test_pooled_intervals_are_alike_and_cover_the_true_mean():
    random, truth = np.random.default_rng(0), np.array([0.93, 0.96, 0.963, 0.975, 0.98, 0.983])
    spread = 0.037 * (1 - truth)  # as measured on MNIST
    found = [estimates(list(random.normal(truth, spread, (3, 6)).T)) for _ in range(500)]
    means, margins = (
        np.array([[getattr(x, k) for x in y] for y in found]) for k in ("mean", "margin")
    )
    assert np.mean(np.abs(means - truth) <= margins, axis=0) == pytest.approx([0.95] * 6, abs=0.04)
    # Unpooled, one study in twenty would have these two a factor of four apart.
    assert np.percentile(np.abs(np.log(margins[:, -1] / margins[:, -2])), 95) < np.log(2)


def test_a_lone_setting_gets_students_interval():
    [found] = estimates([scores := np.array([0.9, 0.92, 0.93])])
    assert found.mean + found.margin == pytest.approx(
        stats.ttest_1samp(scores, 0).confidence_interval()[1]
    )
    assert estimates([scores[:1]])[0].margin is None


@pytest.mark.parametrize("seeds", [3, 5])
@pytest.mark.parametrize("memory", [0, 0.9])
def test_flat_curves_seldom_show_overfitting_and_rising_ones_do(seeds, memory):
    random = np.random.default_rng(0)
    noise = random.normal(0, 0.005 * (1 - memory**2) ** 0.5, (1000, seeds, 100))
    for epoch in range(1, 100):
        noise[..., epoch] += memory * noise[..., epoch - 1]

    def share(rise):
        curves = 0.1 + noise[..., 50:] + np.linspace(0, rise, 50)
        return np.mean(["Overfitting appears" in overfitting(x, 1 - x) for x in curves])

    assert share(0) <= 0.05
    assert share(0.05) > 0.9


def test_wilsons_interval_is_scipys_and_covers_the_true_accuracy():
    assert wilson_interval(7, 9) == pytest.approx(
        stats.binomtest(7, 9).proportion_ci(0.95, "wilson")
    )
    measured = np.random.default_rng(0).binomial(10_000, 0.97, 400) / 10_000
    covered = [abs(x - 0.97) <= sampling_error(x, 10_000) for x in measured]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
