import numpy as np
import pytest
from scipy import stats

from digitlab.analysis.statistics import estimate, sampling_error, shortfall


@pytest.mark.parametrize("seeds", [3, 10])
def test_intervals_cover_the_true_mean_95_times_in_100(seeds):
    found = map(estimate, np.random.default_rng(0).normal(0.97, 0.002, (2000, seeds)))
    assert np.mean([abs(x.mean - 0.97) <= x.margin for x in found]) == pytest.approx(
        0.95, abs=0.015
    )


def test_the_sampling_error_covers_the_true_accuracy():
    measured = np.random.default_rng(0).binomial(10_000, 0.97, 400) / 10_000
    covered = [abs(x - 0.97) <= sampling_error(x, 10_000) for x in measured]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def networks(random, error_rate):
    """Three seeds on 5,000 images. Some images are hard for every seed of this setting."""
    hard = random.random(5000) < error_rate / 2
    return ~hard & (random.random((3, 5000)) > error_rate / 2)


def test_equal_settings_are_seldom_told_apart_and_unequal_ones_mostly():
    random = np.random.default_rng(0)

    def share_clear(error_rate):
        pairs = ((networks(random, 0.03), networks(random, error_rate)) for _ in range(300))
        return np.mean([shortfall(*pair).is_clear for pair in pairs])

    assert share_clear(0.03) < 0.05
    assert share_clear(0.06) > 0.9


def test_the_comparison_is_scipys_paired_test():
    random = np.random.default_rng(0)
    winner, other = networks(random, 0.03), networks(random, 0.04)
    low, high = stats.ttest_rel(winner.mean(axis=1), other.mean(axis=1)).confidence_interval()
    gap = shortfall(winner, other).seeds
    assert (gap.mean - gap.margin, gap.mean + gap.margin) == pytest.approx((low, high))


def test_one_seed_has_no_interval():
    assert estimate([0.9]).margin is None


def test_a_wide_interval_does_not_make_a_ruined_setting_a_tie():
    random = np.random.default_rng(0)
    gap = shortfall(networks(random, 0.03), random.random((3, 5000)) < [[0.1], [0.4], [0.8]])
    assert (gap.is_clear, gap.is_tie, gap.verdict) == (False, False, "worse on every seed")
