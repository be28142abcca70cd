"""The compiled training loop: the mathematics of `reference`, in an order that suits the cache.

Nearly all the work is in the first layer. Its inputs are split as x = paper + ink. The ink is
sparse, and the paper is the same for every pixel, so it costs one shared row.
"""

import math

from numpy import float32, ndarray

from digitlab.backends import ADAM_BETA_2
from digitlab.backends.scratch.nodes import (
    ONE,
    ZERO,
    activate,
    add_row,
    apply_slope,
    descend,
    judge,
)
from digitlab.backends.scratch.sparse import Listing, add_product, list_ink
from digitlab.backends.scratch.state import GRADIENT_ROWS, Model, Scratchpad, Settings
from digitlab.compiler import inlined, kernel, subroutine


@kernel
def train_batches(
    inputs: ndarray, labels: ndarray, rate: float, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """Take one step of any optimiser for each batch, and return the summed loss."""
    loss = 0.0
    for start in range(0, len(inputs), settings.block):
        batch = inputs[start : start + settings.block]
        _first_sums(batch, settings, model, pad)
        loss += _forward_and_back(0, len(batch), labels[start:], settings, model, pad)

        model.steps[0] += 1
        step = float32(rate)
        if settings.adam:
            steps = float(model.steps[0])
            step = float32(
                rate * math.sqrt(1 - ADAM_BETA_2**steps) / (1 - settings.momentum**steps)
            )
        loss += settings.l2 / 2 * _descend_all(batch, step, settings, model, pad)
    return loss


@kernel
def train_online(
    inputs: ndarray, labels: ndarray, rate: float, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """Take one plain SGD step for each image, and return the summed loss.

    The step for image s adds -rate * outer(x_s, delta_s) to the first layer, and so changes the
    sums of a later image t by -rate * (x_t . x_s) * delta_s. A block can therefore start from
    the old weights, correct each image's sums for the steps before it, and update the weights
    once at its end. The result is the same, and the weights are written far less often.
    """
    loss, step, width = 0.0, float32(-rate), model.widths[0]
    for start in range(0, len(inputs), settings.block):
        block = inputs[start : start + settings.block]
        _first_sums(block, settings, model, pad)
        _overlaps(block, settings, pad)
        sums, deltas = pad.activations[0, :, :width], pad.deltas[0, : len(block), :width]

        for t in range(len(block)):
            earlier = pad.overlaps[t : t + 1, :t]
            add_product(sums[t : t + 1], step, earlier, ZERO, pad.everything, deltas[:t])
            loss += _forward_and_back(t, t + 1, labels[start:], settings, model, pad)
            for layer in range(1, len(model.sizes)):
                size, below = model.sizes[layer], pad.activations[layer - 1, t : t + 1, :]
                weights = model.upper[0, layer - 1, :size, : model.widths[layer - 1]]
                delta = pad.deltas[layer, t : t + 1, :size].T
                add_product(weights, step, delta, ZERO, pad.everything, below)
                add_row(model.biases[0, layer, :size], step * settings.bias, pad.deltas[layer, t])

        add_product(model.first[0, :, :], step, block[:, :].T, settings.paper, pad.by_pixel, deltas)
        summed = _sum_rows(pad.shared[:width], ONE, pad.deltas[0, : len(block)])
        add_row(model.biases[0, 0, :width], step * settings.bias, summed)
        if settings.paper:
            for pixel in range(inputs.shape[1]):
                add_row(model.first[0, pixel], step * settings.paper, summed)
    return loss


@subroutine
def _first_sums(inputs: ndarray, settings: Settings, model: Model, pad: Scratchpad) -> None:
    """activations[0] = inputs @ first + bias"""
    images, width = len(inputs), model.widths[0]
    list_ink(inputs, settings.paper, pad.by_image, pad.by_pixel)
    rows = inputs.shape[1] if settings.paper else 0
    shared = _sum_rows(pad.shared[:width], settings.paper, model.first[0, :rows])
    add_row(shared, ONE, model.biases[0, 0])
    for image in range(images):
        _copy(pad.activations[0, image], shared)
    sums = pad.activations[0, :images, :width]
    add_product(sums, ONE, inputs[:, :], settings.paper, pad.by_image, model.first[0, :, :])


@subroutine
def _overlaps(inputs: ndarray, settings: Settings, pad: Scratchpad) -> None:
    """overlaps = inputs @ inputs.T + bias, since a bias is one more input that is always 1."""
    images, pixels = inputs.shape
    paper, listing = settings.paper, pad.by_image
    for pixel in range(pixels):
        _fill(pad.transposed[pixel], paper)
    for image in range(images):
        total = paper * float32(pixels)
        for k in range(listing.counts[image]):
            pixel = listing.columns[image, k]
            pad.transposed[pixel, image] = inputs[image, pixel]
            total += inputs[image, pixel] - paper
        pad.overlaps[0, image] = paper * total + settings.bias
    for image in range(1, images):
        _copy(pad.overlaps[image], pad.overlaps[0])
    add_product(pad.overlaps[:images, :], ONE, inputs[:, :], paper, listing, pad.transposed[:, :])


@subroutine
def _forward_and_back(
    first: int, last: int, labels: ndarray, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """From the first layer's sums for some images, find their loss and every layer's deltas."""
    values, errors, deltas, top = pad.activations, pad.errors, pad.deltas, len(model.sizes) - 1
    for layer in range(top):
        size, width = model.sizes[layer], model.widths[layer]
        for image in range(first, last):
            activate(values[layer, image, :width], settings.activation)
            _fill(values[layer, image, size:width], ZERO)
        for node in range(model.sizes[layer + 1]):
            weights = model.upper[0, layer, node]
            for image in range(first, last):
                total, below = model.biases[0, layer + 1, node], values[layer, image]
                for i in range(width):
                    total += weights[i] * below[i]
                values[layer + 1, image, node] = total

    loss = 0.0
    for image in range(first, last):
        sums = values[top, image, : model.sizes[top]]
        loss += judge(sums, labels[image], errors[top, image], deltas[top, image], settings)

    blame = errors if settings.raw_error else deltas
    for layer in range(top - 1, -1, -1):
        above, width = model.sizes[layer + 1], model.widths[layer]
        for image in range(first, last):
            _fill(errors[layer, image, :width], ZERO)
        error, weights = errors[layer, first:last, :width], model.upper[0, layer, :above, :]
        add_product(error, ONE, blame[layer + 1, first:last, :], ZERO, pad.everything, weights)
        for image in range(first, last):
            delta = deltas[layer, image, :width]
            apply_slope(delta, errors[layer, image], values[layer, image], settings.activation)
    return loss


@subroutine
def _descend_all(
    inputs: ndarray, rate: float32, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """Step every parameter, and return the sum of the squared weights before the step."""
    images, squares = len(inputs), 0.0
    mean = ONE / float32(images)
    for layer in range(len(model.sizes)):
        size, deltas = model.sizes[layer], pad.deltas[layer, :images]
        summed = _sum_rows(pad.shared[: model.widths[layer]], mean, deltas)
        if settings.bias:
            bias = model.biases
            descend(
                bias[0, layer, :size], bias[1, layer], bias[2, layer], summed, ZERO, rate, settings
            )

        # The gradient is left @ right, for either layout of the weights.
        if layer == 0:
            value, velocity, square = model.first[0], model.first[1], model.first[2]
            left, paper, listing = inputs[:, :].T, settings.paper, pad.by_pixel
            right = deltas[:, : model.widths[0]]
        else:
            upper, below = model.upper, layer - 1
            value, velocity, square = upper[0, below], upper[1, below], upper[2, below]
            left, paper, listing = deltas[:, :size].T, ZERO, pad.everything
            right = pad.activations[below, :images, : model.widths[below]]
        width, decay = right.shape[1], settings.l2 * mean
        for start in range(0, len(left), GRADIENT_ROWS):
            rows = min(GRADIENT_ROWS, len(left) - start)
            for row in range(rows):
                _fill(pad.gradient[row, :width], ZERO)
                if paper:
                    add_row(pad.gradient[row, :width], paper, summed)
            listed = Listing(listing.columns[start:], listing.counts[start:])
            add_product(pad.gradient[:rows, :width], mean, left[start:], paper, listed, right)
            for row in range(start, start + rows):
                state = value[row, :width], velocity[row], square[row]
                squares += descend(*state, pad.gradient[row - start], decay, rate, settings)
    return squares


@inlined
def _sum_rows(total: ndarray, scale: float32, matrix: ndarray) -> ndarray:
    _fill(total, ZERO)
    for row in range(len(matrix)):
        add_row(total, scale, matrix[row])
    return total


@inlined
def _fill(row: ndarray, value: float32) -> None:
    for i in range(len(row)):
        row[i] = value


@inlined
def _copy(row: ndarray, source: ndarray) -> None:
    for i in range(len(source)):
        row[i] = source[i]
