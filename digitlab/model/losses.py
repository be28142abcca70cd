"""How wrong a network's outputs are, and in which direction."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TINY = float(np.finfo(np.float32).eps)  # outputs are clipped to this before a logarithm
NO_CLASS = -1  # the label of a training image that belongs to no class


class Loss(NamedTuple):
    output: str  # the activation of the last layer
    value: Callable[[np.ndarray, np.ndarray], np.ndarray]  # for each output y and its target t
    delta: Callable[[np.ndarray, np.ndarray], np.ndarray]  # its derivative by the last layer's sums


def _log(probability: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probability, TINY))


# With a cross-entropy, the output's slope cancels against the logarithm's.
LOSSES = {
    "cross_entropy": Loss("softmax", lambda y, t: -t * _log(y), lambda y, t: y - t),
    "binary_cross_entropy": Loss(
        "sigmoid", lambda y, t: -t * _log(y) - (1 - t) * _log(1 - y), lambda y, t: y - t
    ),
    "squared_error": Loss(
        "sigmoid", lambda y, t: (y - t) ** 2 / 2, lambda y, t: (y - t) * y * (1 - y)
    ),
}
