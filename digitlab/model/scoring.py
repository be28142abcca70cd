"""The metrics that rank models, from labels and predictions. They equal scikit-learn's."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from digitlab.errors import DigitlabError

AT_CHANCE = "is at chance"


class Counts(NamedTuple):
    """Images for each class, on the last axis. Leading axes hold many results at once."""

    correct: np.ndarray
    labelled: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, predicted: np.ndarray) -> Self:
        classes = int(max(labels.max(initial=0), predicted.max(initial=0))) + 1
        parts = labels[labels == predicted], labels, predicted
        return cls(*(np.bincount(part, minlength=classes) for part in parts))

    @classmethod
    def of_confusion(cls, confusion: np.ndarray) -> Self:
        return cls(confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0))

    @property
    def ignored(self) -> int:
        """How many classes have images, and none of them classified correctly."""
        return int(np.sum((self.labelled > 0) & (self.correct == 0)))

    @property
    def is_at_chance(self) -> bool:
        """Whether Cohen's kappa is under 0.1, or under 0.5 and within two standard errors of 0."""
        images = max(int(self.labelled.sum()), 1)
        by_luck = float(self.labelled @ self.predicted) / images**2
        gain, standard_error = accuracy(self) - by_luck, (by_luck * (1 - by_luck) / images) ** 0.5
        return bool(gain < np.clip(2 * standard_error, 0.1 * (1 - by_luck), 0.5 * (1 - by_luck)))

    @property
    def warning(self) -> str:
        """What a single figure would hide, or nothing."""
        if self.is_at_chance and np.count_nonzero(self.predicted) > 1:
            return AT_CHANCE
        if not self.ignored:
            return ""
        if np.count_nonzero(self.predicted) == 1:
            is_commonest = self.labelled[self.predicted.argmax()] == self.labelled.max()
            return f"always answers {'the commonest' if is_commonest else 'the same'} class"
        return f"no image right in {self.ignored} of {np.count_nonzero(self.labelled)} classes"


def accuracy(counts: Counts) -> np.ndarray:
    return counts.correct.sum(axis=-1) / np.maximum(counts.labelled.sum(axis=-1), 1)


def balanced_accuracy(counts: Counts) -> np.ndarray:
    """The mean recall of the classes that have images."""
    return _mean_share(counts.correct, counts.labelled)


def macro_f1(counts: Counts) -> np.ndarray:
    """The mean F1 of the classes that have images or are predicted."""
    return _mean_share(2 * counts.correct, counts.labelled + counts.predicted)


def _mean_share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    classes = np.count_nonzero(whole, axis=-1)
    return (part / np.maximum(whole, 1)).sum(axis=-1) / np.maximum(classes, 1)


class Metric(NamedTuple):
    of_counts: Callable[[Counts], np.ndarray]  # from 0 to 1, and higher is better
    title: str

    def __call__(self, labels: np.ndarray, predicted: np.ndarray) -> float:
        return float(self.of_counts(Counts.of(labels, predicted)))


METRICS = {
    "accuracy": Metric(accuracy, "accuracy"),
    "balanced_accuracy": Metric(balanced_accuracy, "balanced accuracy"),
    "macro_f1": Metric(macro_f1, "macro F1"),
}


def metric_name(given: object) -> str:
    """A key of METRICS, as a user may type it."""
    name = str(given).strip().lower().replace("-", "_").replace(" ", "_")
    if name not in METRICS:
        raise DigitlabError(f"metric can't be {given!r}: choose from {', '.join(METRICS)}")
    return name


def all_scores(counts: Counts) -> dict[str, float]:
    return {name: float(metric.of_counts(counts)) for name, metric in METRICS.items()}


def typical(results: list[Counts]) -> Counts:
    """The median one, by the classes that it ignores."""
    return sorted(results, key=lambda counts: counts.ignored)[len(results) // 2]


def says_chance(warning: str) -> bool:
    return warning == AT_CHANCE or warning.startswith("always")
