"""A compiled stage of convolution, max-pooling and the activation. Images are flat rows.

Forward, a table of offsets tells where each weight's input lies, so no patch is copied. Backward,
only the winner of each pool has a delta, and behind ReLU about half of those are zero.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int32, ndarray, uint64
from numpy.lib.stride_tricks import as_strided

from digitlab.backends.kernels.batches import step
from digitlab.backends.kernels.compiler import inlined, kernel
from digitlab.backends.kernels.lanes import (
    LANES,
    add_outer,
    add_to,
    flat,
    nonzero_bits,
    store,
    take,
    zeros,
)
from digitlab.backends.kernels.nodes import activate, apply_slope
from digitlab.backends.kernels.products import ROWS, SHORT
from digitlab.backends.kernels.rows import ONE, ZERO, fill
from digitlab.backends.kernels.state import aligned, padded
from digitlab.model.layers import Conv, pooled_side


class Stage:
    def __init__(
        self, start: Conv, shape: tuple[int, ...], block: int, passes_errors: bool
    ) -> None:
        size, _, channels, self.filters = start.weights.shape
        self.padding, self.passes_errors = start.padding, passes_errors
        self.shape = tuple(pooled_side(side, size, start.padding) for side in shape)
        self.frame = height, width, _ = *(side + 2 * start.padding for side in shape), channels
        self.inner = shape[0] * shape[1] * channels  # the length of its input
        self.length = self.shape[0] * self.shape[1] * self.filters  # of its output

        # Where each patch starts: the pools' first corners, then their second, and so on.
        corner, y, x = np.indices((4, *self.shape)).reshape(3, -1)
        starts = ((2 * y + corner // 2) * width + 2 * x + corner % 2) * channels
        self.starts = np.append(starts, np.zeros(ROWS, int))
        self.starts_by_sum = np.repeat(starts, self.filters).reshape(4, -1).astype(int32)
        lines, line = np.arange(size)[:, None] * width * channels, size * channels
        self.offsets = (lines + np.arange(line)).ravel()  # of each weight in a patch
        self.piece_offsets = (lines + np.arange(0, line, LANES)).ravel()
        self.filter_of = np.arange(padded(self.length), dtype=int32) % self.filters

        # Backward, a filter is one row, in which each of its lines is padded.
        by_filter = self.filters, size * padded(line)
        framed, output = (block, padded(height * width * channels) + LANES), (block, self.length)
        self.inputs, self.errors, self.by_filter, self.gradient = aligned(
            *[framed] * 2, *[by_filter] * 2
        )
        self.by_input, self.values, self.deltas, self.sums = aligned(
            (size * line, padded(self.filters)),
            output,
            (1, padded(self.length)),
            (4 * self.length + 64,),
        )
        rows = len(starts), padded(self.filters) + 1  # overlapping, so that the sums lie compact
        self.sum_rows = as_strided(self.sums, rows, (4 * self.filters, 4))
        self.winners = np.zeros(output, int32)
        # The values, the optimiser's two memories and the gradient.
        self.weights, self.bias = (
            np.zeros((4, *x.shape), float32) for x in (start.weights, start.bias)
        )
        self.weights[0], self.bias[0] = start.weights, start.bias
        self._lay_out()

    def compile(self, record: ndarray) -> None:
        """Run each kernel on no images."""
        self.backward(self.forward(self.inputs[:0], record), 0.0, record)

    def forward(self, inputs: ndarray, record: ndarray) -> ndarray:
        count = len(inputs)
        inside = self._inside(self.inputs, count)
        inside[:] = inputs.reshape(inside.shape)
        tables = self.starts, self.offsets, self.starts_by_sum
        arrays = self.by_input, self.tiled_bias, self.sums, self.sum_rows, self.values, self.winners
        _forward(self.inputs[:count], *tables, *arrays, record)
        return self.values[:count]

    def backward(self, errors: ndarray, rate: float, record: ndarray) -> tuple[ndarray, float]:
        """Learn from the errors of its output. Return those of its input, and the L2 penalty."""
        count, below = len(errors), self.errors[: len(errors) * self.passes_errors]
        state = (
            self.inputs,
            self.values,
            self.winners,
            self.deltas,
            self.filter_of,
            self.piece_offsets,
        )
        _backward(errors, *state, self.by_filter, self.gradient, self.bias[3], below, record)
        self.weights[3] = self._as_weights(self.gradient)
        penalty = _update(self.weights.reshape(4, -1), self.bias, count, rate, record)
        self._lay_out()
        if self.padding and self.passes_errors:
            return self._inside(self.errors, count).copy().reshape(count, self.inner), penalty
        return below, penalty

    def _inside(self, rows: ndarray, count: int) -> ndarray:
        """A view of the images within their frames."""
        (height, width, channels), inner = self.frame, slice(self.padding, -self.padding or None)
        return rows[:count, : height * width * channels].reshape(count, *self.frame)[
            :, inner, inner
        ]

    def _as_weights(self, by_filter: ndarray) -> ndarray:
        size, _, channels, filters = self.weights.shape[1:]
        lines = by_filter.reshape(filters, size, -1)[:, :, : size * channels]
        return lines.reshape(filters, size, size, channels).transpose(1, 2, 3, 0)

    def _lay_out(self) -> None:
        self.by_input[:, : self.filters] = self.weights[0].reshape(-1, self.filters)
        self.tiled_bias = self.bias[0].take(self.filter_of)
        if self.passes_errors:
            self._as_weights(self.by_filter)[:] = self.weights[0]


@kernel
def _forward(
    inputs: ndarray,
    starts: ndarray,
    offsets: ndarray,
    starts_by_sum: ndarray,
    weights: ndarray,
    bias: ndarray,
    room: ndarray,
    sums: ndarray,
    values: ndarray,
    winners: ndarray,
    record: ndarray,
) -> None:
    length = values.shape[1]
    for image in range(len(inputs)):
        pieces = weights.shape[1] // LANES
        # A row's padding runs into the next row, so the last tile of columns is written first.
        for tiles in range(-(-pieces // SHORT), 0, -1):
            width = pieces // tiles
            pieces -= width
            job = sums, inputs[image], starts, offsets, weights, pieces * LANES
            if SHORT == 1 or width == 1:
                _convolve(zeros(ROWS, 1), job)
            elif width == 2:
                _convolve(zeros(ROWS, 2), job)
            else:
                _convolve(zeros(ROWS, 3), job)

        pooled, places = values[image], winners[image]
        for corner in range(4):
            rivals, where = room[corner * length :], starts_by_sum[corner]
            for i in range(length):
                rival, best, place, own = rivals[i] + bias[i], pooled[i], places[i], where[i]
                wins = (corner == 0) | (rival > best)
                pooled[i], places[i] = rival if wins else best, own if wins else place
        activate(record[0].activation, pooled)


@inlined
def _convolve(nothing: Any, job: Any) -> None:
    sums, image, starts, offsets, weights, column = job
    for place in range(0, len(sums), ROWS):
        total, own = nothing, starts[place:]
        for i in range(len(offsets)):
            total = add_outer(total, take(total, image, own, offsets[i]), weights, i, column)
        store(sums, place, column, total)


@kernel
def _backward(
    errors: ndarray,
    inputs: ndarray,
    values: ndarray,
    winners: ndarray,
    deltas: ndarray,
    filter_of: ndarray,
    offsets: ndarray,
    weights: ndarray,
    gradient: ndarray,
    bias_gradient: ndarray,
    below: ndarray,
    record: ndarray,
) -> None:
    fill(flat(gradient), ZERO)
    fill(bias_gradient, ZERO)
    length, nothing = values.shape[1], zeros(1, 1)
    for image in range(len(errors)):
        apply_slope(record[0].activation, deltas[0, :length], errors[image], values[image], ONE)
        if len(below):
            fill(below[image], ZERO)
        for first in range(0, length, 4 * LANES):
            bits = 0
            for column in range(first, min(first + 4 * LANES, length), LANES):
                bits |= nonzero_bits(deltas, 0, column) << column - first
            while bits:
                i, bits = uint64(first + trailing_zeros(bits)), bits & bits - 1
                delta, own, start = (deltas[0, i],), uint64(filter_of[i]), winners[image, i]
                bias_gradient[own] += delta[0]
                for piece in range(len(offsets)):
                    place, column = start + offsets[piece], piece * LANES
                    add_to(gradient, own, column, add_outer(nothing, delta, inputs, image, place))
                    if len(below):
                        add_to(below, image, place, add_outer(nothing, delta, weights, own, column))


@kernel
def _update(weights: ndarray, bias: ndarray, images: int, rate: float, record: ndarray) -> float:
    settings = record[0]
    if images == 0:
        return 0.0
    if settings.bias:
        step((bias[0], bias[1], bias[2], bias[3]), images, rate, False, settings)
    arrays = weights[0], weights[1], weights[2], weights[3]
    return settings.l2 / 2 * step(arrays, images, rate, True, settings)
