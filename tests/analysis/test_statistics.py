"""Seeded simulations of whole verdicts, with the further seeds that an open one gets."""

import numpy as np
import pytest
from scipy import stats

from digitlab.analysis.findings import overfitting
from digitlab.analysis.statistics import (
    Sample,
    Verdict,
    compare_with_best,
    estimates,
    paired_difference,
    sampling_error,
    wilson_interval,
)
from digitlab.analysis.wording import percent

IMAGES, TOLERANCE = 10_000, 0.0025
WORSE = Verdict.WORSE, Verdict.WORSE_ON_EVERY_SEED


def networks(random, error_rate, seeds=6):
    """As MNIST's wide networks: most images are easy, some hard for all, and a few a toss-up.

    The seeds scatter by 0.07 points. Half of the toss-ups lean one way for this setting.
    """
    correct = np.ones((seeds, IMAGES), bool)
    correct[:, : round(error_rate * IMAGES) - 100] = False
    chance = 0.5 + random.choice([-0.15, 0, 0, 0.15], 200)
    correct[:, -200:] = random.random((seeds, 200)) < chance
    return correct


def verdicts(tables):
    """Each table's verdict, from three seeds and then from six for those still open."""
    seeds = np.full(len(tables), 3)
    while True:
        samples = [Sample(x[:n].mean(axis=1), x[:n]) for x, n in zip(tables, seeds, strict=True)]
        order = np.argsort([-x.scores.mean() for x in samples])
        gaps = compare_with_best([samples[i] for i in order], IMAGES, TOLERANCE)
        found = np.array([gap.verdict for gap in gaps])[np.argsort(order)]
        more = np.isin(found, [Verdict.OPEN, Verdict.BEST]) & (seeds == 3)
        if Verdict.OPEN not in found or not more.any():
            return found
        seeds[more] = 6


def studies(error_rates, count):
    random = np.random.default_rng(0)
    return np.array([verdicts([networks(random, x) for x in error_rates]) for _ in range(count)])


def test_among_sixteen_equal_groups_none_is_called_worse():
    assert np.isin(studies([0.017] * 16, 200), WORSE).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("others", [1, 7])
def test_a_setting_just_beyond_the_tolerance_is_not_called_equivalent(others):
    found = studies([0.017] + [0.0196] * others, 200)
    assert (found[:, 1:] == Verdict.EQUIVALENT).any(axis=1).mean() <= 0.05


@pytest.mark.parametrize("equals", [1, 15])
def test_a_gap_of_half_a_point_is_found(equals):
    assert np.isin(studies([0.017] * equals + [0.022], 100)[:, -1], WORSE).mean() >= 0.9


def test_equal_settings_are_mostly_shown_to_be_equivalent():
    assert (studies([0.017] * 2, 100) == Verdict.EQUIVALENT).any(axis=1).mean() > 0.8


def test_the_interval_beside_a_verdict_is_the_one_that_decided_it():
    random, seen = np.random.default_rng(0), set()
    for _ in range(60):
        tables = [networks(random, x, 3) for x in random.uniform(0.017, 0.022, 4)]
        samples = sorted(
            (Sample(x.mean(axis=1), x) for x in tables), key=lambda x: -x.scores.mean()
        )
        for gap in compare_with_best(samples, IMAGES, TOLERANCE)[1:]:
            expected = Verdict.WORSE if gap.low > 0 else Verdict.OPEN
            assert gap.verdict == (Verdict.EQUIVALENT if gap.high < TOLERANCE else expected)
            assert gap.low < gap.mean < gap.high
            seen.add(gap.verdict)
    assert len(seen) == 3


def test_identical_scores_are_called_identical_and_one_seed_shows_no_equivalence():
    random = np.random.default_rng(0)
    table = networks(random, 0.017, 3)
    assert compare_with_best([Sample(table.mean(axis=1), table)] * 2, IMAGES, 1)[1].verdict == (
        Verdict.IDENTICAL
    )
    single = [Sample(x[None].mean(axis=1), x[None]) for x in table[:2]]
    assert compare_with_best(single, IMAGES, 1)[1].verdict == Verdict.OPEN


def test_an_erratic_setting_keeps_its_variance_to_itself_and_is_no_tie():
    scores = [np.array(x) for x in ([0.92, 0.921, 0.919], [0.91, 0.913, 0.911], [0.88, 0.3, 0.68])]
    best, second, erratic = estimates(scores)
    assert max(best.margin, second.margin) < 0.003
    assert percent(erratic) == "62.00% (seeds 30.0% to 88.0%)"
    gaps = compare_with_best([Sample(x) for x in scores], IMAGES, TOLERANCE)
    assert gaps[2].verdict == Verdict.WORSE_ON_EVERY_SEED


def test_an_erratic_setting_widens_no_other_gap():
    random = np.random.default_rng(0)
    tables = (
        networks(random, 0.017),
        networks(random, 0.0175),
        random.random((2, IMAGES)) < [[0.1], [0.8]],
    )
    samples = [Sample(x.mean(axis=1), x) for x in tables]
    assert compare_with_best(samples, IMAGES, TOLERANCE)[1].high < 0.003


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


def test_two_single_runs_get_the_paired_interval_over_images():
    one, other = networks(np.random.default_rng(0), 0.017, 2)[:, None]
    difference, margin = paired_difference(
        *(Sample(x.mean(axis=1), x) for x in (one, other)), IMAGES
    )
    interval = stats.ttest_rel(one[0] * 1.0, other[0] * 1.0).confidence_interval()
    assert (difference - margin, difference + margin) == pytest.approx(interval, abs=1e-5)


def test_folds_widen_what_the_choice_of_images_adds():
    random = np.random.default_rng(0)
    samples = [Sample(x.mean(axis=1), x) for x in (networks(random, 0.017), networks(random, 0.03))]
    plain, folded = (paired_difference(*samples, IMAGES, folds)[1] for folds in (None, 5))
    assert 1.3 < folded / plain < 1.5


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
