"""The arrays that the kernels work on, laid out for speed."""

from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray

from digitlab.backends.kernels.lanes import LANES, WORD
from digitlab.model.config import Config
from digitlab.model.network import Network

ONLINE_BLOCK = 48  # images that share one pass over the first layer at batch size 1
GRADIENT_ROWS = 16  # gradients are used a few rows at a time, while they are in the L1 cache

ACTIVATIONS = "relu", "sigmoid", "tanh"
LOSSES = "cross_entropy", "binary_cross_entropy", "squared_error"
RELU, SIGMOID, TANH = range(3)
CROSS_ENTROPY, BINARY_CROSS_ENTROPY, SQUARED_ERROR = range(3)


class Settings(NamedTuple):
    """A Config in types that Numba knows."""

    activation: int
    loss: int
    raw_error: bool
    adam: bool
    online: bool  # plain SGD on one image at a time, which has a faster way
    block: int
    momentum: float32
    l2: float32
    bias: float32  # 1, or 0 for none
    paper: float32  # the input where there is no ink
    wrong: float32  # the two targets
    right: float32


class Model(NamedTuple):
    """Parameters, padded with zeros. Axis 0 holds the value, then the optimiser's two memories."""

    sizes: ndarray  # the nodes in each layer above the inputs
    widths: ndarray  # the same, padded
    first: ndarray  # (3, pixels, width): a row for each pixel, so that paper can be skipped
    upper: ndarray  # (3, layers - 1, nodes, width): a row for each node
    biases: ndarray  # (3, layers, width)
    steps: ndarray  # (1,): the updates so far


class Scratchpad(NamedTuple):
    """Room for one block of images."""

    activations: ndarray  # (layers, block, width)
    errors: ndarray
    deltas: ndarray
    gradient: ndarray  # (rows, width)
    shared: ndarray  # (width,)
    owed: ndarray  # (width,); this and the next four serve batch size 1
    on_paper: ndarray  # (width,): the first sums of a blank image, without the bias
    totals: ndarray  # (ONLINE_BLOCK,): the sum of each image's inputs
    transposed: ndarray  # (pixels, ONLINE_BLOCK)
    overlaps: ndarray  # (ONLINE_BLOCK, ONLINE_BLOCK)
    by_image: ndarray  # the marks of the ink
    by_pixel: ndarray  # the same, for the transpose
    everything: ndarray  # all marks set, for dense matrices


def settings_for(config: Config) -> Settings:
    adam = config.optimizer == "adam"
    online = config.batch_size == 1 and not (adam or config.momentum or config.l2)
    return Settings(
        ACTIVATIONS.index(config.activation),
        LOSSES.index(config.loss),
        config.backprop == "raw_error",
        adam,
        online,
        ONLINE_BLOCK if online else config.batch_size,
        *map(float32, (config.momentum, config.l2, config.bias, config.input_range[0])),
        *map(float32, config.targets),
    )


def model_for(network: Network) -> Model:
    sizes = np.array([len(bias) for bias in network.biases], np.int64)
    widths = -(-sizes // LANES) * LANES
    model = Model(
        sizes,
        widths,
        first=_aligned(3, len(network.weights[0]), widths[0]),
        upper=_aligned(3, len(sizes) - 1, sizes[1:].max(), widths[:-1].max()),
        biases=_aligned(3, len(sizes), widths.max()),
        steps=np.zeros(1, np.int64),
    )
    weights, biases = unpadded(model)
    for view, values in zip(weights + biases, network.weights + network.biases, strict=True):
        view[:] = values
    return model


def unpadded(model: Model) -> tuple[list[ndarray], list[ndarray]]:
    """Views of the weights and biases, in the shapes that a Network has."""
    sizes = model.sizes
    upper = [each[: sizes[i + 1], : sizes[i]].T for i, each in enumerate(model.upper[0])]
    biases = [each[:size] for each, size in zip(model.biases[0], sizes, strict=True)]
    return [model.first[0, :, : sizes[0]], *upper], biases


def scratchpad_for(model: Model, block: int) -> Scratchpad:
    _, layers, width = model.biases.shape
    pixels = model.first.shape[1]
    longest = max(block, pixels, width)
    return Scratchpad(
        activations=_aligned(layers, block, width),
        errors=_aligned(layers, block, width),
        deltas=_aligned(layers, block, width),
        gradient=_aligned(GRADIENT_ROWS, width),
        shared=_aligned(width),
        owed=_aligned(width),
        on_paper=_aligned(width),
        totals=_aligned(ONLINE_BLOCK),
        transposed=_aligned(pixels, ONLINE_BLOCK),
        overlaps=_aligned(ONLINE_BLOCK, ONLINE_BLOCK),
        by_image=_marks(block, pixels),
        by_pixel=_marks(pixels, block),
        everything=_marks(longest, longest) - 1,
    )


def _marks(rows: int, columns: int) -> ndarray:
    return np.zeros((columns // WORD + 1, rows + WORD), np.int64)


def _aligned(*shape: int) -> ndarray:
    """Zeros that start on a cache line."""
    size = int(np.prod(shape))
    buffer = np.zeros(size + LANES, float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + size].reshape(shape)
