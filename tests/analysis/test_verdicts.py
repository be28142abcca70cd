"""Seeded simulations of whole verdicts, with the further seeds that an open one gets."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from digitlab.analysis.statistics import Sample, estimates
from digitlab.analysis.verdicts import Verdict, compare_with_baseline, compare_with_best
from digitlab.analysis.wording import percent
from tests.analysis.simulation import SKEWED, TOLERANCE, WORSE, World

IMAGES = 10_000
WORLDS = {
    "mnist": World(),
    "two seeds": World(seeds=2),
    "256 at 90%": World(256, 0.9),
    "256 at 90%, two seeds": World(256, 0.9, seeds=2),
    "256 at 99.7%": World(256, 0.997),
    "2,000 at 90%": World(2_000, 0.9),
    "2,000 at 99.7%": World(2_000, 0.997),
    "10,000 at 90%": World(score=0.9),
    "10,000 at 99.7%": World(score=0.997),
    "5 folds of 300": World(1_500, 0.9, folds=5),
    "unequal scatter": World(scatter=0.005),
    "unequal scatter, two seeds": World(scatter=0.005, seeds=2),
    **{
        f"{metric} on {images}": World(images, 0.9, metric=metric, shares=SKEWED)
        for metric in ("balanced_accuracy", "macro_f1")
        for images in (256, 2_000)
    },
}


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_false_verdicts_are_rare_and_intervals_cover(world):
    for settings in [2, 8] if world.images < IMAGES else [3]:
        rates = world.rates(100, settings)
        assert max(rates["worse"], rates["equivalent"]) <= 0.05
        assert rates["covered"] >= 0.9


def test_rare_bad_seeds_are_not_taken_for_equivalence():
    """Its good seeds are level with the best, and its mean is 0.3 points behind."""
    found = World(bad_seeds=0.15).studies([0, 0.003], 300)
    assert np.mean([gaps[1].verdict == Verdict.EQUIVALENT for gaps in found]) <= 0.05


def test_among_sixteen_equal_groups_none_is_called_worse():
    found = World(2_000).studies([0] * 16, 100)
    assert np.mean([any(x.verdict in WORSE for x in gaps) for gaps in found]) <= 0.05


@pytest.mark.parametrize("equals", [1, 15])
def test_a_gap_of_half_a_point_is_found(equals):
    found = World().studies([0] * equals + [0.005], 40)
    assert np.mean([gaps[-1].verdict in WORSE for gaps in found]) >= 0.9


def networks(random, error_rate, seeds=15):
    """As MNIST's wide networks: most images are easy, some hard for all, and a few a toss-up.

    The seeds scatter by 0.07 points. Half of the toss-ups lean one way for this setting.
    """
    correct = np.ones((seeds, IMAGES))
    correct[:, : round(error_rate * IMAGES) - 100] = 0
    chance = 0.5 + random.choice([-0.15, 0, 0, 0.15], 200)
    correct[:, -200:] = random.random((seeds, 200)) < chance
    return sample(correct)


def sample(correct):
    return Sample(correct.mean(axis=1), correct * 1.0, 1 / correct.shape[1])


def test_equal_settings_are_mostly_shown_to_be_equivalent():
    random, found = np.random.default_rng(0), []
    for _ in range(100):
        best, other = sorted(
            [networks(random, 0.017) for _ in "ab"], key=lambda x: -x.scores.mean()
        )
        found.append(compare_with_best([sample(best.influence[:6]), other], TOLERANCE)[1].verdict)
    assert found.count(Verdict.EQUIVALENT) > 80


def test_the_interval_beside_a_verdict_decided_it_and_compare_agrees():
    random, seen = np.random.default_rng(0), set()
    for _ in range(60):
        samples = [networks(random, x) for x in random.uniform(0.017, 0.021, 2)]
        best, other = sorted(samples, key=lambda x: -x.scores.mean())
        gap = compare_with_best([best, other], TOLERANCE)[1]
        expected = Verdict.WORSE if gap.low > 0 else Verdict.OPEN
        assert gap.verdict == (Verdict.EQUIVALENT if gap.high < TOLERANCE else expected)
        assert gap.low < gap.mean < gap.high
        [pair] = compare_with_baseline(best, [other], TOLERANCE)
        assert (pair.low, pair.high) == pytest.approx((gap.low, gap.high), abs=1e-4)
        assert pair.verdict == gap.verdict or abs(gap.high - TOLERANCE) < 1e-4
        seen.add((gap.verdict, gap.low > 0))
    assert {(Verdict.EQUIVALENT, True), (Verdict.WORSE, True), (Verdict.EQUIVALENT, False)} <= seen


def test_identical_takes_the_same_losses_and_one_seed_shows_no_equivalence():
    flawless = replace(sample(np.ones((3, 256))), losses=np.array([0.1, 0.2, 0.1]))
    lookalike = replace(flawless, losses=2 * flawless.losses)
    gaps = compare_with_best([flawless, flawless, lookalike], TOLERANCE)
    assert [x.verdict for x in gaps[1:]] == [Verdict.IDENTICAL, Verdict.OPEN]
    single = [networks(np.random.default_rng(seed), 0.017, 1) for seed in (0, 1)]
    assert compare_with_best(single, 1)[1].verdict == Verdict.OPEN


def test_an_erratic_setting_is_no_tie_and_widens_no_other_gap():
    random = np.random.default_rng(0)
    erratic = sample(random.random((3, IMAGES)) < [[0.88], [0.3], [0.68]])
    samples = [networks(random, 0.017, 6), networks(random, 0.0175, 6), erratic]
    best, second, wild = estimates([x.scores for x in samples])
    assert max(best.margin, second.margin) < 0.001
    assert percent(wild).endswith(f"(seeds {wild.lowest:.1%} to {wild.highest:.1%})")
    gaps = compare_with_best(samples, TOLERANCE)
    assert (gaps[1].high < 0.003, gaps[2].verdict) == (True, Verdict.WORSE_ON_EVERY_SEED)


def test_two_single_runs_get_the_paired_interval_over_images():
    random = np.random.default_rng(0)
    one, other = (replace(networks(random, x, 1), is_seedless=True) for x in (0.017, 0.03))
    [gap] = compare_with_baseline(one, [other], TOLERANCE)
    interval = stats.ttest_rel(one.influence[0], other.influence[0]).confidence_interval()
    assert (gap.low, gap.high) == pytest.approx(interval, abs=3e-5)


def test_folds_widen_what_the_choice_of_images_adds():
    random = np.random.default_rng(0)
    one, other = networks(random, 0.017), networks(random, 0.03)
    plain, folded = (compare_with_baseline(one, [other], 0, folds)[0] for folds in (None, 5))
    assert 1.3 < (folded.high - folded.low) / (plain.high - plain.low) < 1.5
