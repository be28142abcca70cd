"""Whether a run has diverged, judged alike on every backend."""

import math

import numpy as np

from digitlab.model.network import Network

EXPLODED_WEIGHT = 1e4


class Watch:
    """Numbers that blow up end a run at once. A collapse to guessing is judged only at its end,
    since a network can recover from a wild start."""

    def __init__(self, start: Network, untrained_loss: float) -> None:
        self.start, self.untrained_loss = start, untrained_loss
        self.epochs, self.guessing, self.overshot, self.exploded = 0, 0, False, False

    def explodes(self, network: Network, loss: float) -> bool:
        bounded = all(max(x.max(), -x.min()) < EXPLODED_WEIGHT for x in network.weights)
        self.exploded = not (bounded and math.isfinite(loss))
        return self.exploded

    def note(self, loss: float, predicted: np.ndarray, labels: np.ndarray) -> None:
        sizes = np.bincount(labels)
        recall = np.bincount(labels, predicted == labels)[sizes > 0] / sizes[sizes > 0]
        # Less than a tenth of the way from chance, with each class counting alike.
        self.guessing = self.guessing + 1 if recall.mean() < 0.1 + 0.9 / len(recall) else 0
        self.overshot |= loss > 1.1 * self.untrained_loss
        self.epochs += 1

    def verdict(self, last: Network) -> str:
        """How the run diverged, or nothing."""
        if self.exploded:
            return f"diverged in epoch {self.epochs + 1}"
        if self.guessing >= min(2, self.epochs) and (self.overshot or self._moved_far(last)):
            return f"diverged, and only guessed from epoch {self.epochs - self.guessing + 1}"
        return ""

    def _moved_far(self, last: Network) -> bool:
        """This tells a collapse from a rate that was too low to learn anything."""
        pairs = zip(self.start.weights, last.weights, strict=True)
        return any(np.linalg.norm(new - old) > np.linalg.norm(old) for old, new in pairs)
