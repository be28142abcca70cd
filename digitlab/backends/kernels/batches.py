"""The compiled training loop for any optimiser and batch size."""

import math

from numpy import float32, ndarray

from digitlab.backends import ADAM_BETA_2
from digitlab.backends.kernels.compiler import inlined, kernel
from digitlab.backends.kernels.layers import add_ink_sums, forward_and_back
from digitlab.backends.kernels.nodes import descend
from digitlab.backends.kernels.rows import ONE, ZERO, add_row, copy, fill, sum_rows
from digitlab.backends.kernels.sparse import add_product
from digitlab.backends.kernels.state import GRADIENT_ROWS, Model, Scratchpad, Settings


@kernel
def train(
    inputs: ndarray, labels: ndarray, rate: float, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """Take one step for each batch, and return the summed loss."""
    loss, width = 0.0, model.widths[0]
    for start in range(0, len(inputs), settings.block):
        batch = inputs[start : start + settings.block]
        pixels = inputs.shape[1] if settings.paper else 0
        blank = sum_rows(pad.shared[:width], settings.paper, model.first[0, :pixels])
        add_row(blank, ONE, model.biases[0, 0])
        for image in range(len(batch)):
            copy(pad.activations[0, image], blank)
        add_ink_sums(batch, settings, model, pad)
        loss += forward_and_back(0, len(batch), labels[start:], settings, model, pad)

        model.steps[0] += 1
        steps, bias_correction = float(model.steps[0]), 1.0
        if settings.adam:
            bias_correction = math.sqrt(1 - ADAM_BETA_2**steps) / (
                1 - float(settings.momentum) ** steps
            )
        squares = _descend_all(batch, float32(rate * bias_correction), settings, model, pad)
        loss += float(settings.l2) / 2 * squares
    return loss


@inlined
def _descend_all(
    inputs: ndarray, rate: float32, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """Step every parameter, and return the sum of the squared weights before the step."""
    images, squares = len(inputs), 0.0
    mean = ONE / float32(images)
    for layer in range(len(model.sizes)):
        size, deltas = model.sizes[layer], pad.deltas[layer, :images]
        summed = sum_rows(pad.shared[: model.widths[layer]], mean, deltas)
        if settings.bias:
            bias = model.biases
            descend(
                bias[0, layer, :size], bias[1, layer], bias[2, layer], summed, ZERO, rate, settings
            )

        # The gradient is left @ right, for either layout of the weights.
        if layer == 0:
            value, velocity, square = model.first[0], model.first[1], model.first[2]
            left, paper, marks = inputs[:, :].T, settings.paper, pad.by_pixel
            right = deltas[:, : model.widths[0]]
        else:
            upper, below = model.upper, layer - 1
            value, velocity, square = upper[0, below], upper[1, below], upper[2, below]
            left, paper, marks = deltas[:, :size].T, ZERO, pad.everything
            right = pad.activations[below, :images, : model.widths[below]]
        width, decay = right.shape[1], settings.l2 * mean
        for start in range(0, len(left), GRADIENT_ROWS):
            rows = min(GRADIENT_ROWS, len(left) - start)
            for row in range(rows):
                fill(pad.gradient[row, :width], ZERO)
                if paper:
                    add_row(pad.gradient[row, :width], paper, summed)
            gradient = pad.gradient[:rows, :width]
            add_product(gradient, mean, left[start:], paper, marks[:, start:], right)
            for row in range(start, start + rows):
                state = value[row, :width], velocity[row], square[row]
                squares += descend(*state, pad.gradient[row - start], decay, rate, settings)
    return squares
