"""Which epoch a run keeps, and a score that owes nothing to that choice."""

import numpy as np

from digitlab.data.dataset import Split
from digitlab.model.scoring import METRICS, Counts


class EpochSelection:
    """The best of many epochs is partly lucky on the images that chose it, and more so the longer
    and noisier a training is. So each half of the validation images also chooses an epoch, whose
    predictions count for the other half alone. That is cross-fitting.
    """

    def __init__(self, images: Split, classes: int, metric: str, later_wins_ties: bool) -> None:
        self.labels, self.halves, self.classes = images.labels, images.halves, classes
        self.metric, self.later_wins_ties = METRICS[metric], later_wins_ties
        self.labelled = self._tally(self.labels)
        self.highest = np.full(3, -np.inf)  # on each half, and on all images
        self.chosen = [self.labels] * 3  # the predictions that reached those scores

    def add(self, predicted: np.ndarray) -> tuple[float, bool]:
        """Note an epoch's predictions. Return its score, and whether it is the one to keep."""
        correct = self._tally(self.labels, predicted == self.labels)
        scores = self.metric.of_counts(Counts(correct, self.labelled, self._tally(predicted)))
        wins = scores >= self.highest if self.later_wins_ties else scores > self.highest
        for part in np.flatnonzero(wins):
            self.highest[part], self.chosen[part] = scores[part], predicted
        return float(scores[2]), bool(wins[2])

    @property
    def cross_fitted(self) -> np.ndarray:
        return np.where(self.halves == 0, self.chosen[1], self.chosen[0])

    def _tally(self, classes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """(3, classes): how often each class occurs in each half, and in all."""
        places = classes + self.classes * self.halves
        counts = np.bincount(places, weights, 2 * self.classes).reshape(2, -1)
        return np.vstack([counts, counts.sum(axis=0)])
