"""Means, intervals and comparisons with the best. docs/statistics.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import special  # scipy.stats takes most of a second to load

ALPHA = 0.05
LOOKS = 2  # verdicts are drawn once on the first seeds, and once more after further ones
POOL_WIDTH = 2  # settings share their variance if their error rates are within this factor
VARIANCE_POWER = 1.8  # variance grows with the error rate: a count's by 1, a ratio's by 2
BLOCKS = 5  # a learning curve is compared in this many parts


class Verdict(StrEnum):
    BEST = "best"
    IDENTICAL = "identical"
    EQUIVALENT = "equivalent"
    OPEN = "no clear difference"
    WORSE = "clearly worse"
    WORSE_ON_EVERY_SEED = "worse on every seed"


@dataclass(frozen=True, eq=False)
class Sample:
    """One setting's results."""

    scores: np.ndarray  # (seeds,) accuracies
    correct: np.ndarray | None = None  # (seeds, images): which were read correctly, if known


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the width of its 95% interval; None for a single seed
    count: int
    lowest: float  # of the seeds
    highest: float


@dataclass(frozen=True)
class Gap:
    """How far a setting falls below another, with the interval that decided the verdict."""

    mean: float
    low: float | None
    high: float | None
    verdict: Verdict


def estimates(scores: Sequence[np.ndarray], images: float = np.inf) -> list[Estimate]:
    """Student's t interval for each setting's mean, with the variance pooled where it can be."""
    found = []
    for x, variance, freedom in zip(scores, *pooled_variances(scores), strict=True):
        variance = max(variance, 1 / (12 * images**2))  # whole counts can tie by chance
        margin = _critical(freedom, ALPHA / 2) * (variance / len(x)) ** 0.5 if freedom else None
        extremes = float(x.min()), float(x.max())
        found.append(Estimate(float(x.mean()), margin and float(margin), len(x), *extremes))
    return found


def pooled_variances(scores: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each setting's variance over seeds, and its degrees of freedom.

    Settings of like accuracy share theirs. One that an F test finds erratic keeps its own.
    """
    error = np.array([1 - x.mean() for x in scores]).clip(1e-3, 1 - 1e-3)
    freedom = np.array([len(x) - 1.0 for x in scores])
    scale = (error * (1 - error)) ** VARIANCE_POWER
    squares = np.array([x.var() * len(x) for x in scores]) / scale
    odds = np.log(error / (1 - error))
    peers = np.abs(odds - odds[:, None]) < np.log(POOL_WIDTH)
    np.fill_diagonal(peers, False)
    with np.errstate(invalid="ignore", divide="ignore"):
        while True:
            ratio = (squares / freedom) / (peers @ squares / (peers @ freedom))
            chance = np.nan_to_num(special.fdtrc(freedom, peers @ freedom, ratio), nan=1)
            if chance.min() >= ALPHA / 5 / len(scores):
                break
            peers[chance.argmin()] = peers[:, chance.argmin()] = False
    freedom = freedom + peers @ freedom
    return scale * (squares + peers @ squares) / np.maximum(freedom, 1), freedom


def compare_with_best(
    samples: Sequence[Sample], images: int, tolerance: float, folds: int | None = None
) -> list[Gap]:
    """Each sample's gap to the best, which must come first. All verdicts hold together at 95%."""
    means = np.array([x.scores.mean() for x in samples])
    behind = means - means[:, None]  # [i, j]: how far i is below j
    error, freedom = _standard_errors(samples, images, folds)
    # An erratic setting has an interval wide enough to hide any loss. That is no tie.
    always_behind = np.array(
        [
            means[0] - x.scores.max()
            > max(tolerance, _chance_gap(x.scores.max(), images, len(means)))
            for x in samples
        ]
    )

    def bounds(side: int, comparisons: int, rivals: np.ndarray) -> np.ndarray:
        reach = _critical(freedom, ALPHA / LOOKS / max(comparisons, 1)) * error
        others = rivals & ~np.eye(len(samples), dtype=bool)
        return np.max(behind + side * reach, axis=1, where=others, initial=-np.inf)

    # Holm's steps: any of the settings still standing could have come first, so every pair of
    # them counts. Each one that is shown to be worse leaves fewer pairs.
    standing = len(samples)
    while True:
        low = bounds(-1, standing * (standing - 1), ~always_behind)
        if (left := max(int(np.sum(~(low > 0))), 2)) >= standing:
            break
        standing = left
    # Hsu's bound: to be equivalent is to be close to all that may be best, so each counts once.
    may_be_best = ~(low > 0) & ~always_behind
    high = np.minimum(
        bounds(+1, max(int(np.sum(~(low > tolerance))) - 1, 2), may_be_best), 1 - means
    )
    gaps = [Gap(0, None, None, Verdict.BEST)]
    for i, sample in enumerate(samples[1:], 1):
        interval = (float(low[i]), float(high[i])) if freedom[i, 0] else (None, None)
        each = means[0] - sample.scores
        if _identical(sample, samples[0]):
            verdict, interval = Verdict.IDENTICAL, (None, None)
        elif high[i] < tolerance:
            verdict = Verdict.EQUIVALENT
        elif low[i] > 0:
            verdict = Verdict.WORSE
        elif always_behind[i]:
            verdict, interval = Verdict.WORSE_ON_EVERY_SEED, (each.min(), each.max())
        else:
            verdict = Verdict.OPEN
        gaps.append(Gap(float(behind[i, 0]), interval[0], interval[1], verdict))
    return gaps


def paired_difference(
    one: Sample, other: Sample, images: int, folds: int | None = None
) -> tuple[float, float]:
    """The mean of `one` less that of `other`, and the margin of its 95% interval.

    Where either has a single seed, the interval covers the choice of images alone.
    """
    error, freedom = (x[0, 1] for x in _standard_errors([one, other], images, folds))
    margin = _critical(freedom or np.inf, ALPHA / 2) * error
    return float(one.scores.mean() - other.scores.mean()), float(margin)


def late_rise(curves: np.ndarray, tests: int = 1) -> tuple[float, float, float]:
    """How far the last fifth of (seeds, epochs) curves lies above their lowest earlier fifth.

    Returns the rise and its 95% bounds, which allow for having picked that fifth and for `tests`
    such questions in all.
    """
    blocks = np.stack([x.mean(axis=1) for x in np.array_split(curves, BLOCKS, axis=1)], axis=1)
    rises = blocks[:, -1:] - blocks[:, :-1]
    mean, error = rises.mean(axis=0), rises.std(axis=0, ddof=1) / len(curves) ** 0.5
    reach = _critical(len(curves) - 1, ALPHA / 2 / tests / (BLOCKS - 1)) * error
    return float(mean.max()), float((mean - reach).max()), float((mean + reach).max())


def wilson_interval(correct: int, images: int) -> tuple[float, float]:
    z = float(special.ndtri(1 - ALPHA / 2))
    middle = (correct + z**2 / 2) / (images + z**2)
    reach = z * (correct * (images - correct) / images + z**2 / 4) ** 0.5 / (images + z**2)
    return max(middle - reach, 0), min(middle + reach, 1)


def sampling_error(accuracy: float, images: int) -> float:
    """How far a set of this many images can misjudge one network."""
    low, high = wilson_interval(round(accuracy * images), images)
    return (high - low) / 2


def _standard_errors(
    samples: Sequence[Sample], images: int, folds: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Of the difference of each pair, over seeds and images; and its degrees of freedom."""
    variance, freedom = pooled_variances([x.scores for x in samples])
    variance = variance / [len(x.scores) for x in samples]
    by_seeds = variance + variance[:, None]
    tables = [x.correct for x in samples if x.correct is not None]
    if len(tables) == len(samples):
        covariance = np.atleast_2d(np.cov([x.mean(axis=0) for x in tables]))
        own = covariance.diagonal()
        by_images = np.maximum(own + own[:, None] - 2 * covariance, 0) / images
        # An image that only some seeds get right shows in both parts, and must count once.
        noise = np.array([x.var(axis=0).mean() / max(len(x) - 1, 1) for x in tables]) / images
        shared = np.minimum(noise + noise[:, None], by_images)
    else:  # without the pairing, each setting may as well have had images of its own
        own = np.array([x.scores.mean() * (1 - x.scores.mean()) for x in samples]) / images
        by_images, shared = own + own[:, None], np.zeros_like(by_seeds)
    overlap = 1 + folds / (folds - 1) if folds else 1  # Nadeau and Bengio's correction
    total = np.maximum(by_seeds, shared) + overlap * (by_images - shared) + 1 / (12 * images**2)
    # Satterthwaite's rule, with the two variances taken to come from one pool.
    with np.errstate(invalid="ignore", divide="ignore"):
        doubt = variance / np.sqrt(freedom)
        joint = np.minimum(total / (doubt + doubt[:, None]), 1e3) ** 2
    return np.sqrt(total), np.where(np.outer(freedom, freedom) > 0, joint, 0)


def _critical(freedom: float | np.ndarray, chance: float) -> np.ndarray:
    """The t that is passed with this chance; NaN with no degrees of freedom."""
    return -special.stdtrit(freedom, chance)


def _chance_gap(accuracy: float, images: int, settings: int) -> float:
    """The widest gap that the choice of images opens among so many equal networks."""
    variance = 2 * max(accuracy * (1 - accuracy), 1 / images) / images
    return float(_critical(np.inf, ALPHA / LOOKS / settings**2) * variance**0.5)


def _identical(one: Sample, other: Sample) -> bool:
    """The same images right on every seed. Equal means alone may be chance."""
    if one.correct is None or other.correct is None:
        return False
    return np.array_equal(one.correct, other.correct)
