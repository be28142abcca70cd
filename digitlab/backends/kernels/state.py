"""The arrays that the kernels work on, laid out for speed."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32, ndarray

from digitlab.backends.kernels.lanes import LANES, WORD, make_array
from digitlab.backends.kernels.nodes import ACTIVATIONS, LOSSES, OPTIMIZERS
from digitlab.model.config import Config
from digitlab.model.layers import Dense

HUGE_PAGE = 2**19  # floats
# The rows of a bias. Its offset is what each sum starts from: the bias and the paper's share.
VALUE, VELOCITY, SQUARE, GRADIENT, OFFSET = range(5)
INPUTS, DELTAS = range(2)  # the places in `Layer.is_dense`
MASKS = 5  # the last fields of a Layer, which hold integers


def settings_for(config: Config) -> ndarray:
    """A Config as one record, which Numba takes far more quickly than a tuple."""
    whole = {
        "activation": list(ACTIVATIONS).index(config.activation),
        "loss": list(LOSSES).index(config.loss),
        "optimizer": list(OPTIMIZERS).index(config.optimizer),
        "softmax": config.output == "softmax",
        "raw_error": config.backprop == "raw_error",
        "bias": config.bias,
        "block": min(config.batch_size, 2**40),
        "steps": 0,  # the updates so far
    }
    real = {name: getattr(config, name) for name in ("momentum", "l2", "weight_decay", "dropout")}
    real["paper"] = 0 if config.conv else config.input_range[0]  # the input where there is no ink
    kinds = [(name, np.int64) for name in whole] + [(name, float32) for name in real]
    return np.array([(0, *whole.values(), *real.values())], [("summed_loss", float), *kinds])


class Layer(NamedTuple):
    """One dense layer's matrices. Their rows are padded with zeros to whole cache lines."""

    weights: ndarray  # (inputs, nodes): a row for each input, so that zeros can be skipped
    velocity: ndarray  # this and the next are the optimiser's memories
    square: ndarray
    gradient: ndarray  # WORD rows for each thread: a band at a time stays in the cache
    transposed: ndarray  # (nodes, inputs), for the way back; no columns if errors end here
    bias: ndarray  # (5, nodes), with the rows named above
    values: ndarray  # (block, nodes): the sums, and then the activations
    errors: ndarray  # the derivative of the loss by the activations, for `raw_error`
    deltas: ndarray  # its derivative by the sums
    squares: ndarray  # (1, bands): the sum of each band's squared weights
    by_row: ndarray  # the mask of its nonzero inputs
    by_column: ndarray  # the same, for the transpose
    delta_mask: ndarray
    ever_fed: ndarray  # a mask of one row: the inputs that have ever been nonzero
    is_dense: ndarray  # (1, 2): whether most inputs are nonzero, and most deltas


def layer_for(start: Dense, block: int, threads: int, passes_errors: bool) -> Layer:
    inputs, nodes = start.weights.shape
    width = _row_length(nodes)
    matrices = aligned(
        *[(inputs, width)] * 3,
        (threads * WORD, width),
        (nodes, _row_length(inputs) if passes_errors else 0),
        (5, width),
        *[(block, width)] * 3,
        (1, -(-inputs // WORD)),
    )
    masks = mask(block, inputs), mask(inputs, block), mask(block, nodes), mask(1, inputs)
    layer = Layer._make([*matrices, *masks, np.zeros((1, 2), np.int64)])
    layer.weights[:, :nodes], layer.bias[VALUE, :nodes] = start.weights, start.bias
    if passes_errors:
        layer.transposed[:, :inputs] = start.weights.T
    return layer


def table_of(layers: list[Layer]) -> ndarray:
    """Each matrix's address and shape. With this, one compiled kernel serves every depth."""
    return np.array([[(x.ctypes.data, *x.shape) for x in layer] for layer in layers], np.int64)


@intrinsic
def layer_at(typing: Any, table: Any, index: Any) -> Any:
    """The Layer that `table_of` put at this index. Its owner must keep it alive."""
    kinds = [types.float32[:, ::1]] * (len(Layer._fields) - MASKS) + [types.int64[:, ::1]] * MASKS
    result = types.BaseTuple.from_types(kinds, Layer)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, integer = context.make_array(table)(context, builder, args[0]), args[1].type
        start = builder.gep(source.data, [builder.mul(args[1], integer(3 * len(kinds)))])
        matrices = []
        for i, kind in enumerate(kinds):
            places = (cgutils.gep(builder, start, 3 * i + j) for j in range(3))
            address, *shape = map(builder.load, places)
            data = builder.inttoptr(address, context.get_data_type(kind.dtype).as_pointer())
            matrices.append(make_array(context, builder, kind, data, shape))
        return context.make_tuple(builder, result, matrices)

    return result(table, types.intp), emit


def padded(length: int) -> int:
    return -(-length // LANES) * LANES


def _row_length(nodes: int) -> int:
    """Rows a multiple of 2 KB apart would crowd a few sets of the cache."""
    return padded(nodes) + LANES * (padded(nodes) % 512 == 0)


def mask(rows: int, columns: int) -> ndarray:
    return np.zeros((-(-columns // WORD), rows + 2 * WORD), np.int64)


def aligned(*shapes: tuple[int, ...]) -> list[ndarray]:
    """Arrays of zeros that start on cache lines, in one piece of memory: large ones get huge pages.

    The gaps keep arrays that are walked together from competing for the same places in the cache.
    """
    sizes = [int(np.prod(shape)) for shape in shapes]
    starts = np.cumsum([0, *(padded(size) + 5 * LANES for size in sizes)])
    unit = HUGE_PAGE if starts[-1] > HUGE_PAGE // 4 else LANES
    memory = np.zeros(starts[-1] + 2 * unit, float32)  # so that the first and last unit are whole
    memory = memory[-memory.ctypes.data // memory.itemsize % unit :]
    return [memory[i : i + n].reshape(x) for i, n, x in zip(starts, sizes, shapes, strict=False)]
