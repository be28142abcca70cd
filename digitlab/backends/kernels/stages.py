"""A stage of convolution, max-pooling and the activation: its arrays, laid out for the kernels."""

import math

import numpy as np
from numpy import float32, int32, ndarray
from numpy.lib.stride_tricks import as_strided

from digitlab.backends.kernels import convolution
from digitlab.backends.kernels.convolution import GROUP
from digitlab.backends.kernels.lanes import LANES
from digitlab.backends.kernels.products import ROWS
from digitlab.backends.kernels.state import GRADIENT, VALUE, aligned, padded
from digitlab.backends.kernels.team import Shared, Team
from digitlab.model.layers import Conv, pooled_side


class Stage:
    """Images are flat rows, with the channels of a pixel side by side."""

    def __init__(
        self, start: Conv, shape: tuple[int, ...], block: int, team: Team, passes_errors: bool
    ) -> None:
        size, _, channels, filters = start.weights.shape
        self.padding, self.passes_errors = start.padding, passes_errors
        self.shape = tuple(pooled_side(side, size, start.padding) for side in shape)
        self.frame = *(side + 2 * start.padding for side in shape), channels
        stride, line = self.frame[1] * channels, size * channels
        length = math.prod(self.shape) * filters
        self._forward = Shared(convolution.forward, team, block)
        self._backward = Shared(convolution.backward, team, block)

        # Where each patch starts: the pools' first corners, then their second, and so on.
        corner, y, x = np.indices((4, *self.shape)).reshape(3, -1)
        starts = (2 * y + corner // 2) * stride + (2 * x + corner % 2) * channels
        # From there, where each weight's input lies, and where each piece of a patch's lines does.
        lines = np.arange(size)[:, None] * stride
        offsets, pieces = ((lines + np.arange(0, line, step)).ravel() for step in (1, LANES))
        self.pieces = np.pad(pieces, (0, -len(pieces) % GROUP))
        by_sum = np.repeat(starts, filters).reshape(4, -1).astype(int32)
        self.tables = np.pad(starts, (0, ROWS)), offsets, by_sum

        framed = block, padded(math.prod(self.frame)) + LANES
        self.inputs, self.errors, self.values = aligned(framed, framed, (block, length))
        self.winners = np.zeros((block, length), int32)  # where each pool's best patch starts
        # Forward, the weights have a row for each input. Backward, they have one for each filter.
        self.by_input, self.tiled_bias = aligned((size * line, padded(filters)), (length,))
        self.by_filter, self.gradient = aligned(*[(filters, len(self.pieces) * LANES)] * 2)
        [self.bias_gradient] = aligned((filters, LANES))  # threads must not share a cache line
        [sums] = aligned((team.limit, padded(4 * length) + 2 * LANES))
        # Rows that overlap by their padding, so that the sums lie as compact as the outputs.
        by_place = team.limit, len(starts), padded(filters) + 1
        self.sums = sums, as_strided(sums, by_place, (sums.strides[0], 4 * filters, 4))
        # Room for a filter's nonzero deltas.
        self.active = np.zeros((team.limit, length + LANES), np.uint32)
        # The values, the optimiser's two memories and the gradient.
        self.weights = np.zeros((4, *start.weights.shape), float32)
        self.bias = np.zeros((4, filters), float32)
        self.weights[VALUE], self.bias[VALUE] = start.weights, start.bias
        self._lay_out()

    def forward(self, inputs: ndarray, record: ndarray) -> ndarray:
        inside = self._inside(self.inputs[: len(inputs)])
        inside[:] = inputs.reshape(inside.shape)
        values = self.values[: len(inputs)]
        given = self.inputs, self.by_input, self.tiled_bias, *self.tables
        self._forward(len(inputs), values, self.winners, *given, *self.sums, record)
        return values

    def backward(self, errors: ndarray, rate: float, record: ndarray) -> tuple[ndarray, float]:
        """Learn from the errors of its output. Return those of its input, and the L2 penalty."""
        below = self.errors[: len(errors) if self.passes_errors else 0]
        given = errors, self.inputs, self.values, self.winners, self.by_filter, self.pieces
        found = self.gradient, self.bias_gradient, below
        self._backward(len(errors), *found, *given, self.active, record)
        self.weights[GRADIENT] = self._as_weights(self.gradient)
        self.bias[GRADIENT] = self.bias_gradient[:, 0]
        penalty = convolution.update(
            self.weights.reshape(4, -1), self.bias, len(errors), rate, record
        )
        self._lay_out()
        if self.padding:
            inside = self._inside(below)
            below = inside.copy().reshape(len(below), math.prod(inside.shape[1:]))
        return below, penalty

    def _inside(self, rows: ndarray) -> ndarray:
        """A view of the images within their frames."""
        inner = slice(self.padding, -self.padding or None)
        return rows[:, : math.prod(self.frame)].reshape(len(rows), *self.frame)[:, inner, inner]

    def _as_weights(self, by_filter: ndarray) -> ndarray:
        """A view in the shape that a Network has."""
        size, _, channels, filters = self.weights.shape[1:]
        lines = by_filter[:, : size * padded(size * channels)].reshape(filters, size, -1)
        return lines[:, :, : size * channels].reshape(filters, size, size, -1).transpose(1, 2, 3, 0)

    def _lay_out(self) -> None:
        filters = self.bias.shape[1]
        self.by_input[:, :filters] = self.weights[VALUE].reshape(-1, filters)
        self.tiled_bias.reshape(-1, filters)[:] = self.bias[VALUE]
        if self.passes_errors:
            self._as_weights(self.by_filter)[:] = self.weights[VALUE]
