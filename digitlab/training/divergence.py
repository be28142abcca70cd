"""Whether a run has diverged, judged alike on every backend."""

import math
from typing import Any

import numpy as np

EXPLODED_WEIGHT = 1e4


class Watch:
    """Numbers that blow up end a run at once. A collapse to guessing is judged only at its end,
    since a network can recover from a wild start. A model here is anything that has `weights`."""

    def __init__(self, start: Any, untrained_loss: float, labels: np.ndarray) -> None:
        self.start, self.untrained_loss = start, untrained_loss
        sizes = np.bincount(labels)
        self.chance = 1 / np.count_nonzero(sizes)
        self.shares = self.chance / sizes[labels]  # each class counts alike
        self.epochs, self.guessing, self.overshot, self.exploded = 0, 0, False, False

    def explodes(self, network: Any, loss: float) -> bool:
        bounded = all(max(x.max(), -x.min()) < EXPLODED_WEIGHT for x in network.weights)
        self.exploded = not (bounded and math.isfinite(loss))
        return self.exploded

    def note(self, loss: float, is_right: np.ndarray) -> None:
        is_guessing = self.shares @ is_right < self.chance + (1 - self.chance) / 10
        self.guessing = self.guessing + 1 if is_guessing else 0
        self.overshot |= loss > 1.1 * self.untrained_loss
        self.epochs += 1

    def verdict(self, last: Any) -> str:
        """How the run diverged, or nothing."""
        if self.exploded:
            return f"diverged in epoch {self.epochs + 1}"
        if self.guessing >= min(2, self.epochs) and (self.overshot or self._moved_far(last)):
            return f"diverged, and only guessed from epoch {self.epochs - self.guessing + 1}"
        return ""

    def _moved_far(self, last: Any) -> bool:
        """This tells a collapse from a rate that was too low to learn anything."""
        pairs = zip(self.start.weights, last.weights, strict=True)
        kernels = ((old, new) for old, new in pairs if old.ndim > 1)  # a bias starts from nothing
        return any(np.linalg.norm(new - old) > np.linalg.norm(old) for old, new in kernels)
