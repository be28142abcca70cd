"""The update rules: each moves one array of parameters downhill, in place."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

ADAM_BETA_2 = 0.999
ADAM_EPSILON = 1e-8


@dataclass
class Memory:
    """What an optimiser remembers of one array's past gradients."""

    velocity: np.ndarray
    square: np.ndarray
    steps: int = 0  # this one included


def sgd(
    parameter: np.ndarray, gradient: np.ndarray, past: Memory, rate: float, momentum: float
) -> None:
    """A ball on a slope: it keeps some of its speed, and gains more downhill."""
    past.velocity[:] = momentum * past.velocity - rate * gradient
    parameter += past.velocity


def adam(
    parameter: np.ndarray, gradient: np.ndarray, past: Memory, rate: float, momentum: float
) -> None:
    """Divide the running mean of each gradient by its running size."""
    past.velocity += (1 - momentum) * (gradient - past.velocity)
    past.square += (1 - ADAM_BETA_2) * (gradient**2 - past.square)
    # Both averages start at zero, and this makes up for it.
    bias_correction = (1 - ADAM_BETA_2**past.steps) ** 0.5 / (1 - momentum**past.steps)
    parameter -= rate * bias_correction * past.velocity / (np.sqrt(past.square) + ADAM_EPSILON)


class Optimizer(NamedTuple):
    update: Callable[[np.ndarray, np.ndarray, Memory, float, float], None]
    default_rate: Callable[[float, int], float]  # from the momentum and the batch size


OPTIMIZERS = {
    # Momentum lengthens each step, and a small batch takes more of them.
    "sgd": Optimizer(sgd, lambda momentum, batch: round((1 - momentum) * min(batch, 64) / 128, 9)),
    "adam": Optimizer(adam, lambda momentum, batch: 0.002),
}
