"""Means and their intervals, over seeds and over images. docs/statistics.md has the method."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special  # scipy.stats takes most of a second to load

from digitlab.model.scoring import Counts, Metric

ALPHA = 0.05
POOL_WIDTH = 2  # settings share their variance if their error rates are within this factor
VARIANCE_POWER = 1.8  # variance grows with the error rate: a count's by 1, a ratio's by 2
HIDDEN_SCATTER = 0.05  # seeds that scatter more widely than this would not pass for steady
BLOCKS = 5  # a learning curve is compared in this many parts


@dataclass(frozen=True, eq=False)
class Sample:
    """One setting's results on one set of images."""

    scores: np.ndarray  # (seeds,)
    influence: np.ndarray  # (seeds, images): jackknife pseudo-values; for accuracy, 1 or 0
    step: float  # the most that one image can move a score
    losses: np.ndarray | None = None  # (seeds,); they tell the same model from a lookalike
    is_seedless: bool = False  # another seed would change nothing

    @classmethod
    def of(cls, metric: Metric, labels: np.ndarray, predicted: np.ndarray) -> Self:
        """From (images,) labels and (seeds, images) predictions."""
        scores = np.array([metric(labels, row) for row in predicted])
        influence = np.array([_pseudo_values(metric, labels, row) for row in predicted])
        # The worst single mistake takes an image of the rarest class for one of the next rarest.
        rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
        one_wrong, others = labels.copy(), labels[rarity][labels[rarity] != labels[rarity[0]]]
        one_wrong[rarity[0]] = others[0] if len(others) else labels.max() + 1
        return cls(scores, influence, 1 - metric(labels, one_wrong))


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None  # half the width of its 95% interval over seeds; None for a single seed
    count: int
    lowest: float  # of the seeds
    highest: float


class Differences:
    """How far each of some samples lies below each other one, as matrices over the pairs."""

    def __init__(self, samples: Sequence[Sample], folds: int | None = None) -> None:
        means = np.array([x.scores.mean() for x in samples])
        self.behind = means - means[:, None]  # [i, j]: how far i is below j
        lowest, highest = np.array([(x.scores.min(), x.scores.max()) for x in samples]).T
        self.lead = lowest - highest[:, None]  # the same, for their nearest seeds
        self.step = max(x.step for x in samples)

        # The variance of each mean over seeds: on its own, and pooled with its rivals.
        seeds, images = np.array([len(x.scores) for x in samples]), samples[0].influence.shape[1]
        is_seedless = np.array([x.is_seedless for x in samples])
        self.seeds = seeds
        self.own_df = np.where(is_seedless, np.inf, seeds - 1)
        self.own = np.array([x.scores.var() for x in samples]) / np.maximum(seeds - 1, 1)
        pooled, df = pooled_variances([x.scores for x in samples])
        self.own[is_seedless] = pooled[is_seedless] = 0
        pooled /= seeds

        by_image = np.array([x.influence.mean(axis=0) for x in samples])
        by_image -= by_image.mean(axis=1, keepdims=True)
        covariance = by_image @ by_image.T / max(images - 1, 1) / images
        self.over_images = covariance.diagonal()  # of each sample alone
        paired = np.maximum(_pairs(self.over_images) - 2 * covariance, 0)
        # An image that only some seeds get right shows in both parts, and must count once.
        noise = np.array([x.influence.var(axis=0).mean() for x in samples]) / images
        shared = np.minimum(_pairs(noise / np.maximum(seeds - 1, 1) * ~is_seedless), paired)
        overlap = 1 + folds / (folds - 1) if folds else 1  # Nadeau and Bengio's correction
        self.by_images = overlap * (paired - shared)
        self.variance = np.maximum(_pairs(pooled), shared) + self.by_images
        # Satterthwaite's rule, with the two variances taken to come from one pool.
        unsteadiness = _pairs(pooled / np.sqrt(np.maximum(df, 1)))
        self.df = ((self.variance + 1e-18) / (unsteadiness + 1e-21)).clip(1, 1e3) ** 2

    def always_behind(self, alpha: float, tolerance: float) -> np.ndarray:
        """Whether each seed of i is further below each seed of j than images can explain."""
        variance = _pairs(self.over_images + self.step**2)
        return self.lead > np.maximum(critical(np.inf, alpha) * np.sqrt(variance), tolerance)

    def half_widths(self, alpha: float, own_alpha: float) -> np.ndarray:
        """How far a difference may be off on one side, with this chance. NaN for a single seed."""
        pooled = critical(self.df, alpha) ** 2 * self.variance
        # A few seeds can't show that a setting scatters more than the pool does. So no interval is
        # narrower than Banerjee's at `own_alpha`, which trusts each setting's own seeds alone.
        z = critical(np.inf, own_alpha)
        by_seeds = critical(self.own_df, own_alpha) ** 2 * self.own
        by_seeds = np.minimum(by_seeds, (z * HIDDEN_SCATTER) ** 2 / self.seeds)
        own = _pairs(by_seeds) + z**2 * self.by_images
        return np.sqrt(np.maximum(pooled, own) + _unseen(self.step, alpha) ** 2)


def estimates(scores: Sequence[np.ndarray], images: float = np.inf) -> list[Estimate]:
    """Student's t interval for each setting's mean, with the variance pooled where it can be."""
    found = []
    for x, variance, df in zip(scores, *pooled_variances(scores), strict=True):
        variance = max(variance, 1 / (12 * images**2))  # whole counts can tie by chance
        margin = None
        if len(x) > 1:
            margin = float(critical(df, ALPHA / 2) * (variance / len(x)) ** 0.5)
        found.append(Estimate(float(x.mean()), margin, len(x), float(x.min()), float(x.max())))
    return found


def pooled_variances(scores: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each setting's variance over seeds, and its degrees of freedom.

    Settings of like accuracy share theirs. One that an F test finds erratic keeps its own.
    """
    error = np.array([1 - x.mean() for x in scores]).clip(1e-3, 1 - 1e-3)
    df = np.array([len(x) - 1.0 for x in scores])
    scale = (error * (1 - error)) ** VARIANCE_POWER
    squares = np.array([x.var() * len(x) for x in scores]) / scale
    odds = np.log(error / (1 - error))
    peers = np.abs(odds - odds[:, None]) < np.log(POOL_WIDTH)
    np.fill_diagonal(peers, False)
    with np.errstate(invalid="ignore", divide="ignore"):
        while True:
            ratio = (squares / df) / (peers @ squares / (peers @ df))
            p_value = np.nan_to_num(special.fdtrc(df, peers @ df, ratio), nan=1)
            if p_value.min() >= ALPHA / 5 / len(scores):
                break
            peers[p_value.argmin()] = peers[:, p_value.argmin()] = False
    df = df + peers @ df
    return scale * (squares + peers @ squares) / np.maximum(df, 1), df


def interval(sample: Sample, alpha: float = ALPHA / 2) -> tuple[float, float]:
    """Of one setting's mean, over images and any seeds. Each end is passed with chance `alpha`."""
    mean, seeds = float(sample.scores.mean()), len(sample.scores)
    variance = critical(np.inf, alpha) ** 2 * Differences([sample]).over_images[0]
    if seeds > 1:
        variance += critical(seeds - 1, alpha) ** 2 * sample.scores.var(ddof=1) / seeds
    # As in Wilson's interval, it reaches further on the side that faces one half.
    unseen = _unseen(sample.step, alpha) / 2
    half_width, shift = float((variance + unseen**2) ** 0.5), unseen * (1 - 2 * mean)
    return max(mean - half_width + min(shift, 0), 0), min(mean + half_width + max(shift, 0), 1)


def late_rise(curves: np.ndarray, tests: int = 1) -> tuple[float, float, float]:
    """How far the last fifth of (seeds, epochs) curves lies above their lowest earlier fifth.

    Returns the rise and its 95% bounds, which allow for having picked that fifth and for `tests`
    such questions in all.
    """
    blocks = np.stack([x.mean(axis=1) for x in np.array_split(curves, BLOCKS, axis=1)], axis=1)
    rises = blocks[:, -1:] - blocks[:, :-1]
    mean, standard_error = rises.mean(axis=0), rises.std(axis=0, ddof=1) / len(curves) ** 0.5
    half_width = critical(len(curves) - 1, ALPHA / 2 / tests / (BLOCKS - 1)) * standard_error
    return float(mean.max()), float((mean - half_width).max()), float((mean + half_width).max())


def wilson_interval(correct: int, images: int) -> tuple[float, float]:
    z = float(special.ndtri(1 - ALPHA / 2))
    middle = (correct + z**2 / 2) / (images + z**2)
    half_width = z * (correct * (images - correct) / images + z**2 / 4) ** 0.5 / (images + z**2)
    return max(middle - half_width, 0), min(middle + half_width, 1)


def sampling_error(accuracy: float, images: int) -> float:
    """How far a set of this many images can misjudge one network."""
    low, high = wilson_interval(round(accuracy * images), images)
    return (high - low) / 2


def critical(df: float | np.ndarray, alpha: float) -> np.ndarray:
    """The t that is passed with this chance; NaN with no degrees of freedom."""
    return -special.stdtrit(df, alpha)


def _unseen(step: float, alpha: float) -> float:
    """The effect of mistakes so rare that these images may hold none of them."""
    return float(critical(np.inf, alpha) ** 2 * step)


def _pairs(values: np.ndarray) -> np.ndarray:
    return values + values[:, None]


def _pseudo_values(metric: Metric, labels: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """What each image adds to a score, found by leaving it out.

    Their mean varies from one set of images to another as the score does, whatever the metric.
    """
    counts = Counts.of(labels, predicted)
    classes = np.arange(len(counts.correct))
    cells, which = np.unique(labels * len(classes) + predicted, return_inverse=True)
    is_label, is_predicted = (x[:, None] == classes for x in np.divmod(cells, len(classes)))
    without = Counts(
        counts.correct - (is_label & is_predicted),
        counts.labelled - is_label,
        counts.predicted - is_predicted,
    )
    values = len(labels) * metric.of_counts(counts) - (len(labels) - 1) * metric.of_counts(without)
    return values[which]
