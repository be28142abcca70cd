"""Means and differences with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the interval's width; None for a single value
    count: int

    @property
    def is_positive(self) -> bool:
        """The whole interval is above zero."""
        return self.margin is not None and self.mean > self.margin


@dataclass(frozen=True)
class Shortfall:
    """How far a setting falls below the winner, against each of the two kinds of chance."""

    seeds: Estimate  # other seeds, the same validation images
    images: Estimate  # other validation images, the same networks
    on_every_seed: bool  # each of its networks, taken alone, is clearly behind the winner's

    @property
    def is_clear(self) -> bool:
        return self.images.is_positive and self.seeds.is_positive

    @property
    def is_tie(self) -> bool:
        """An erratic setting has an interval wide enough to hide any loss. That is no tie."""
        return not (self.is_clear or self.on_every_seed)

    @property
    def verdict(self) -> str:
        if self.is_tie:
            return "no clear difference"
        return "clearly worse" if self.is_clear else "worse on every seed"


def estimate(values: Sequence[float] | np.ndarray) -> Estimate:
    """Student's t interval for the mean."""
    count, margin = len(values), None
    if count > 1:
        margin = float(stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * stats.sem(values))
    return Estimate(float(np.mean(values)), margin, count)


def shortfall(winner: np.ndarray, other: np.ndarray) -> Shortfall:
    """Compare two (seeds, images) tables that say which images were read correctly."""
    gain = winner.astype(float) - other
    on_every_seed = all(estimate(row).is_positive for row in gain)
    return Shortfall(estimate(gain.mean(axis=1)), estimate(gain.mean(axis=0)), on_every_seed)


def wilson_interval(correct: int, images: int) -> tuple[float, float]:
    interval = stats.binomtest(int(correct), images).proportion_ci(CONFIDENCE, "wilson")
    return float(interval.low), float(interval.high)


def sampling_error(accuracy: float, images: int) -> float:
    """How far a validation set of this size can misjudge one network."""
    low, high = wilson_interval(round(accuracy * images), images)
    return (high - low) / 2
