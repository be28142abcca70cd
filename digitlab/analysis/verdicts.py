"""What the gaps between settings show, and which of them need more seeds to show it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np

from digitlab.analysis.statistics import ALPHA, Differences, Sample

LOOKS = 2  # verdicts are drawn once on the first seeds, and once more after further ones
# If one seed in seven is bad, this many show it nine times in ten.
CONFIRMING_SEEDS = 15
BAD_SEEDS_COST = 0.0025  # of the mean; a wider tolerance has room for them, and needs fewer


class Verdict(StrEnum):
    BEST = "best"
    BASELINE = "baseline"
    BETTER = "clearly better"
    BETTER_ON_EVERY_SEED = "better on every seed"
    IDENTICAL = "identical"
    EQUIVALENT = "equivalent"
    OPEN = "no clear difference"
    WORSE = "clearly worse"
    WORSE_ON_EVERY_SEED = "worse on every seed"


AS_GOOD = Verdict.BEST, Verdict.IDENTICAL, Verdict.EQUIVALENT
ON_EVERY_SEED = Verdict.WORSE_ON_EVERY_SEED, Verdict.BETTER_ON_EVERY_SEED  # these give no interval


@dataclass(frozen=True)
class Gap:
    """How far a setting falls below another, with the interval that decided the verdict."""

    mean: float
    low: float | None
    high: float | None
    verdict: Verdict
    lacks_seeds: bool = False  # it would be equivalent, but so few seeds may hide a bad one


def judge(
    one: Sample, other: Sample, interval: tuple[float, float], are_apart: bool, tolerance: float
) -> Gap:
    """The one rule for every verdict, from the interval of how far `one` lies below `other`.

    `are_apart` says that all seeds of the one lie far from all seeds of the other.
    """
    mean = float(other.scores.mean() - one.scores.mean())
    low, high = np.clip(interval, -1, 1).tolist()  # NaN for a single seed
    if _are_identical(one, other):
        return Gap(mean, None, None, Verdict.IDENTICAL)
    if -tolerance < low and high < tolerance:
        doubted = [one] if mean >= 0 else [one, other]
        if all(x.is_seedless or len(x.scores) >= confirming_seeds(tolerance) for x in doubted):
            return Gap(mean, low, high, Verdict.EQUIVALENT)
        return Gap(mean, low, high, Verdict.OPEN, lacks_seeds=True)
    if low > 0 or high < 0:
        return Gap(mean, low, high, Verdict.WORSE if low > 0 else Verdict.BETTER)
    if are_apart:  # an erratic setting has an interval wide enough to hide any loss
        each = other.scores.mean() - one.scores
        verdict = Verdict.WORSE_ON_EVERY_SEED if mean > 0 else Verdict.BETTER_ON_EVERY_SEED
        return Gap(mean, float(each.min()), float(each.max()), verdict)
    if math.isnan(low + high):
        return Gap(mean, None, None, Verdict.OPEN)
    return Gap(mean, low, high, Verdict.OPEN)


def compare_with_best(
    samples: Sequence[Sample], tolerance: float, folds: int | None = None
) -> list[Gap]:
    """Each sample's gap to the best, which must come first. All verdicts hold together at 95%."""
    differences, count = Differences(samples, folds), len(samples)
    always_behind = differences.always_behind(ALPHA / LOOKS / count**2, tolerance)[:, 0]

    def bounds(side: int, comparisons: int, rivals: np.ndarray) -> np.ndarray:
        # An upper bound decides only on the confirming seeds, so it needs no second look there.
        own_alpha = ALPHA / 2 if side > 0 else ALPHA / 2 / LOOKS
        half_widths = differences.half_widths(ALPHA / LOOKS / comparisons, own_alpha)
        ends = differences.behind + side * half_widths
        return np.max(ends, axis=1, where=rivals & ~np.eye(count, dtype=bool), initial=-np.inf)

    # Holm's steps: any of the settings still standing could have come first, so every pair of
    # them counts. Each one that is shown to be worse leaves fewer pairs.
    standing = max(count, 2)
    while True:
        low = bounds(-1, standing * (standing - 1), ~always_behind)
        left = max(int(np.sum(~(low > 0))), 2)
        if left >= standing:
            break
        standing = left
    # Hsu's bound: to be equivalent is to be close to all that may be best, so each counts once.
    may_be_best = ~(low > 0) & ~always_behind
    high = bounds(+1, max(int(np.sum(~(low > tolerance))) - 1, 2), may_be_best)

    return [Gap(0, None, None, Verdict.BEST)] + [
        judge(samples[i], samples[0], (low[i], high[i]), always_behind[i], tolerance)
        for i in range(1, count)
    ]


def compare_with_baseline(
    baseline: Sample, others: Sequence[Sample], tolerance: float, folds: int | None = None
) -> list[Gap]:
    """How far each lies below the baseline. By Bonferroni, all verdicts hold together at 95%."""
    differences = Differences([baseline, *others], folds)
    looks = 1 if all(x.is_seedless for x in (baseline, *others)) else LOOKS
    alpha = ALPHA / 2 / looks
    half_widths = differences.half_widths(alpha / max(len(others), 1), alpha)
    low, high = differences.behind - half_widths, differences.behind + half_widths
    behind = differences.always_behind(alpha / max(len(others), 1), tolerance)
    return [
        judge(sample, baseline, (low[i, 0], high[i, 0]), behind[i, 0] or behind[0, i], tolerance)
        for i, sample in enumerate(others, 1)
    ]


def confirming_seeds(tolerance: float) -> int:
    """How many seeds a setting needs before it can be called equivalent."""
    return math.ceil(CONFIRMING_SEEDS * BAD_SEEDS_COST / max(tolerance, BAD_SEEDS_COST) - 1e-9)


def seeds_due(
    gaps: Sequence[Gap], seeds: Sequence[int], costs: Sequence[Any], first: int, tolerance: float
) -> list[int]:
    """How many seeds each setting should have next. Once that is what they have, all is said.

    Those whose verdict is open get twice the `first` number, and so does the best or baseline.
    Then the cheapest that look as good are confirmed, since one of them will be recommended.
    """
    unsettled = Verdict.OPEN, *ON_EVERY_SEED
    due = list(seeds)
    [reference] = [i for i, x in enumerate(gaps) if x.verdict in (Verdict.BEST, Verdict.BASELINE)]
    if any(gap.verdict in unsettled for gap in gaps) or max(seeds) > first:
        for i, gap in enumerate(gaps):
            if i == reference or gap.verdict in (*unsettled, Verdict.IDENTICAL):
                due[i] = max(seeds[i], 2 * first)
    if due == list(seeds):
        close = [i for i, gap in enumerate(gaps) if gap.lacks_seeds or gap.verdict in AS_GOOD]
        cheapest = min(costs[i] for i in [reference, *close])
        for i in close:
            if gaps[i].lacks_seeds and costs[i] == cheapest:
                for doubted in [i] if gaps[i].mean >= 0 else [i, reference]:
                    due[doubted] = max(seeds[doubted], confirming_seeds(tolerance))
    return due


def _are_identical(one: Sample, other: Sample) -> bool:
    """The same images right on every seed. That alone may be chance, if nearly all are right."""
    if one.losses is None or other.losses is None:
        return False
    seeds = slice(min(len(one.scores), len(other.scores)))
    same_images = np.array_equal(one.influence[seeds], other.influence[seeds])
    return same_images and np.allclose(one.losses[seeds], other.losses[seeds], rtol=1e-3, atol=0)
