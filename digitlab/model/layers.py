"""The two kinds of layer, as plain arrays. This file travels with each logged model."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .activations import Curve, function_of  # relative, since a copy's package has another name


@dataclass(frozen=True, eq=False)
class Dense:
    weights: np.ndarray = field(repr=False)  # (inputs, outputs), float32
    bias: np.ndarray = field(repr=False)
    activation: str | Curve

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        sums = inputs.reshape(len(inputs), len(self.weights)) @ self.weights
        sums += self.bias
        return function_of(self.activation)(sums)


@dataclass(frozen=True, eq=False)
class Conv:
    """A convolution, 2x2 max-pooling and the activation, on (N, height, width, channels)."""

    weights: np.ndarray = field(repr=False)  # (size, size, channels in, channels out), float32
    bias: np.ndarray = field(repr=False)
    activation: str | Curve
    padding: int = 0  # zeros around the input

    def __call__(self, images: np.ndarray) -> np.ndarray:
        filters = self.weights.reshape(-1, len(self.bias))
        windows = patches(images, len(self.weights), self.padding)
        sums = (windows.reshape(-1, len(filters)) @ filters).reshape(*windows.shape[:3], -1)
        a, b, c, d = corners(sums)
        pooled = np.maximum(np.maximum(a, b), np.maximum(c, d))
        return function_of(self.activation)(pooled + self.bias)


Layer = Dense | Conv


def patches(images: np.ndarray, size: int, padding: int) -> np.ndarray:
    """A view of the square that a filter sees at each place: (N, y, x, size, size, channels)."""
    if padding:
        images = np.pad(images, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    return np.moveaxis(sliding_window_view(images, (size, size), axis=(1, 2)), 3, -1)


def corners(maps: np.ndarray) -> list[np.ndarray]:
    """Views of the four places in each 2x2 pool. An odd last row or column is left out."""
    height, width = maps.shape[1] // 2 * 2, maps.shape[2] // 2 * 2
    return [maps[:, y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)]


def pooled_side(side: int, size: int, padding: int) -> int:
    """The height or width of a convolution stage's output."""
    return (side + 2 * padding - size + 1) // 2
