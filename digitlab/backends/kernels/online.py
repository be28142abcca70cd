"""The compiled training loop for plain SGD on one image at a time.

The step for image s adds -rate * outer(x_s, delta_s) to the first layer, and so changes the sums
of a later image t by -rate * (x_t . x_s) * delta_s. A block can therefore start from the old
weights, correct each image's sums for the steps before it, and update the weights once at its
end. The result is the same, and the weights are written far less often.

The upper layers are trained in their transposed form, a row for each node.
"""

from typing import Any

from numpy import float32, ndarray

from digitlab.backends.kernels.compiler import inlined, kernel
from digitlab.backends.kernels.nodes import activate, apply_slope, output_loss, to_outputs
from digitlab.backends.kernels.products import add_product, find_nonzero, transpose_mask
from digitlab.backends.kernels.rows import ONE, ZERO, add_row, copy, fill, sum_rows, transpose
from digitlab.backends.kernels.scalars import add_unordered
from digitlab.backends.kernels.state import GRADIENT, OFFSET, VALUE, layer_at

BLOCK = 48  # images that share one pass over the first layer


@kernel
def train(
    ink: ndarray,
    labels: ndarray,
    targets: ndarray,
    rate: float,
    record: ndarray,
    table: ndarray,
    transposed: ndarray,
    overlaps: ndarray,
) -> float:
    """Take one step for each image, and return the summed loss.

    `transposed` is room for a block's transpose, and `overlaps` for its products and its totals.
    """
    settings, layer, loss = record[0], layer_at(table, 0), 0.0
    paper, pixels, weights = settings.paper, ink.shape[1], layer.weights[:, :]
    everything, by_row, totals = layer.by_row[:0, :], layer.by_row[:, :], overlaps[BLOCK]
    # The paper moves every pixel's row alike. That is kept as one row, `owed`, until the end.
    bias, owed = layer.bias[VALUE], layer.gradient[0]
    summed, on_paper = layer.bias[GRADIENT], layer.bias[OFFSET]
    sum_rows(layer.bias, OFFSET, paper, layer.weights)
    fill(owed, ZERO)
    for start in range(0, len(ink), BLOCK):
        block = ink[start : start + BLOCK]
        sums, steps = layer.values[: len(block), :], layer.deltas[: len(block), :]
        for t in range(len(block)):
            total = ZERO
            for pixel in range(pixels):
                total = add_unordered(total, block[t, pixel])
            totals[t], row = total, layer.values[t]
            for i in range(len(row)):
                row[i] = bias[i] + on_paper[i] + total * owed[i]
        is_dense = find_nonzero(block, pixels, layer.by_row)
        add_product(sums, block[:, :], by_row, is_dense, weights)

        # overlaps = x @ x.T + bias, since a bias is one more input that is always 1.
        for t in range(len(block)):
            shared = paper * (totals[t] + paper * float32(pixels)) + float32(settings.bias)
            for s in range(BLOCK):
                overlaps[t, s] = shared + paper * totals[s]
        transpose(transposed[:, :], block[:, :])
        add_product(overlaps[: len(block), :], block[:, :], by_row, is_dense, transposed[:, :])

        for t in range(len(block)):
            add_product(sums[t : t + 1], overlaps[t : t + 1, :t], everything, True, steps[:t])
            loss += _learn(t, targets[labels[start + t]], float32(-rate), settings, table)

        transpose_mask(layer.by_column, layer.by_row, len(block))
        add_product(weights, transposed[:, :], layer.by_column[:, :], is_dense, steps)
        if paper:
            for t in range(len(block)):
                add_row(on_paper, paper * (totals[t] + paper * float32(pixels)), layer.deltas[t])
        sum_rows(layer.bias, GRADIENT, ONE, layer.deltas[: len(block)])
        add_row(bias, float32(settings.bias), summed)
        add_row(owed, paper, summed)
    if paper:
        for pixel in range(pixels):
            add_row(layer.weights[pixel], ONE, owed)
    for index in range(1, len(table)):
        upper = layer_at(table, index)
        transpose(upper.weights[:, :], upper.transposed[:, : len(upper.weights)])
    return loss


@inlined
def _learn(t: int, target: ndarray, step: float32, settings: Any, table: ndarray) -> float:
    """From one image's first sums, train the upper layers, and leave the first layer's step."""
    top = len(table) - 1
    for index in range(1, top + 1):
        below, layer = layer_at(table, index - 1), layer_at(table, index)
        inputs = below.values[t]
        activate(settings.activation, inputs)
        fill(inputs[len(layer.weights) :], ZERO)
        for node in range(len(layer.transposed)):
            total, weights = layer.bias[VALUE, node], layer.transposed[node]
            for i in range(len(inputs)):
                total = add_unordered(total, weights[i] * inputs[i])
            layer.values[t, node] = total

    layer = layer_at(table, top)
    to_outputs(settings.softmax, layer.values[t : t + 1], len(target))
    loss = output_loss(settings.loss, (layer.values[t], target, layer.deltas[t]))
    for i in range(len(target)):
        layer.errors[t, i] = layer.values[t, i] - target[i]

    for index in range(top, 0, -1):
        below, layer = layer_at(table, index - 1), layer_at(table, index)
        inputs, error = below.values[t], below.deltas[t]
        fill(error, ZERO)
        for node in range(len(layer.transposed)):
            weights, change = layer.transposed[node], step * layer.deltas[t, node]
            delta = layer.errors[t, node] if settings.raw_error else layer.deltas[t, node]
            delta *= step if index == 1 else ONE
            for i in range(len(inputs)):
                error[i] += delta * weights[i]
                weights[i] += change * inputs[i]
            layer.bias[VALUE, node] += float32(settings.bias) * change
        if index > 1:
            copy(below.errors[t], error)
        apply_slope(settings.activation, error, inputs, ONE)
    return loss
