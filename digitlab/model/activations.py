"""The functions that nodes apply to their sums. This file travels with each logged model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

LEAK = 0.01  # the slope of leaky_relu below zero

Function = Callable[[np.ndarray], np.ndarray]


class Activation(NamedTuple):
    function: Function  # a = f(z)
    slope: Function  # f'(z), written in terms of a


def sigmoid(z: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # 1 / infinity is the right answer
        return 1 / (1 + np.exp(-z))


def softmax(z: np.ndarray) -> np.ndarray:
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


ACTIVATIONS = {
    "relu": Activation(lambda z: np.maximum(z, 0), lambda a: a > 0),
    "leaky_relu": Activation(
        lambda z: np.maximum(z, LEAK * z), lambda a: np.where(a > 0, 1, LEAK).astype(a.dtype)
    ),
    "sigmoid": Activation(sigmoid, lambda a: a * (1 - a)),
    "tanh": Activation(np.tanh, lambda a: 1 - a**2),
}
OUTPUTS: dict[str, Function] = {"softmax": softmax, "sigmoid": sigmoid}


@dataclass(frozen=True, eq=False)
class Curve:
    """A user's own activation as a table of its values, so that no model holds their code."""

    values: np.ndarray  # at the knots; between them it is linear

    # Exactly zero in the middle, 0.0005 apart near it, and reaching 240,000 either way.
    KNOTS = np.sinh(np.arange(-26_200, 26_201) / 2_000)

    @classmethod
    def of(cls, function: Function) -> Self:
        with np.errstate(all="ignore"):
            values = np.asarray(function(cls.KNOTS[:, None].copy()), float).ravel()
        finite = np.isfinite(values)  # a plain formula may overflow far from zero
        return cls(np.interp(cls.KNOTS, cls.KNOTS[finite], values[finite]))

    def __call__(self, z: np.ndarray) -> np.ndarray:
        place = np.nan_to_num(np.arcsinh(z, dtype=float) * 2_000) + len(self.KNOTS) // 2
        left = place.clip(0, len(self.KNOTS) - 2).astype(int)
        slopes = np.diff(self.values) / np.diff(self.KNOTS)
        return (self.values[left] + slopes[left] * (z - self.KNOTS[left])).astype(z.dtype)


def function_of(activation: str | Curve) -> Function:
    if isinstance(activation, Curve):
        return activation
    return OUTPUTS.get(activation) or ACTIVATIONS[activation].function
