"""The compiled dense layers, for any optimiser and batch size: the mathematics of `reference`.

The first layer's inputs are split as x = paper + ink. The ink is sparse, and the paper is the
same for every pixel, so it costs one shared row.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, ndarray

from digitlab.backends.kernels.compiler import inlined, kernel, subroutine
from digitlab.backends.kernels.lanes import WORD, flat
from digitlab.backends.kernels.nodes import (
    activate,
    apply_slope,
    bias_correction,
    descend,
    output_loss,
    to_outputs,
)
from digitlab.backends.kernels.products import add_product, find_nonzero, transpose_mask
from digitlab.backends.kernels.rows import (
    ONE,
    ZERO,
    add_row,
    copy,
    copy_rows,
    fill,
    sum_rows,
    transpose,
)
from digitlab.backends.kernels.state import (
    DELTAS,
    GRADIENT,
    INPUTS,
    OFFSET,
    SQUARE,
    VALUE,
    VELOCITY,
    Layer,
    layer_at,
)
from digitlab.backends.kernels.team import Member, finish, share, takes_task, task_of

GROUP = 8  # rows that stay in one task, since a product sums pairs of rows together


@kernel
def run(
    board: ndarray,
    number: int,
    size: int,
    ink: ndarray,
    labels: ndarray,
    kept: ndarray,
    targets: ndarray,
    rate: float,
    record: ndarray,
    table: ndarray,
    input_errors: ndarray,
) -> None:
    """Go forward through each batch, and backward if there are labels, adding to the record's loss.

    One kernel serves training and inference, since each kernel compiles all that it calls.
    """
    member, settings = Member(board, number, size), record[0]
    block = settings.block if len(labels) else max(len(ink), 1)
    for start in range(0, len(ink), block):
        batch = ink[start : start + block]
        _forward(member, batch, kept[start:], targets.shape[1], settings, table)
        if len(labels):
            while takes_task(member, 1):
                _compare(layer_at(table, len(table) - 1), labels[start:][:block], targets, settings)
            _backward(member, batch, kept[start:], rate, settings, table, input_errors)
    finish(member)


@inlined
def _forward(
    member: Member, batch: ndarray, kept: ndarray, classes: int, settings: Any, table: ndarray
) -> None:
    """Fill in each layer's values = activation((paper + inputs) @ weights + bias)."""
    inputs, paper, first_node = batch, settings.paper, 0
    tasks = _row_tasks(member, len(batch))
    for index in range(len(table)):
        layer = layer_at(table, index)
        while takes_task(member, 1):
            sum_rows(layer.bias, OFFSET, paper, layer.weights if paper else layer.weights[:0])
            add_row(layer.bias[OFFSET], ONE, layer.bias[VALUE])
            layer.is_dense[0, INPUTS] = find_nonzero(inputs, len(layer.weights), layer.by_row)
        while takes_task(member, tasks):
            rows = share(len(batch), task_of(member), tasks, GROUP)
            sums, mask = layer.values[rows], layer.by_row[:, rows.start :]
            copy_rows(sums, layer.bias, OFFSET)
            is_dense = layer.is_dense[0, INPUTS] == 1
            add_product(sums[:, :], inputs[rows, :], mask, is_dense, layer.weights[:, :])
            if index == len(table) - 1:
                to_outputs(settings.softmax, sums, classes)
            else:
                activate(settings.activation, flat(sums))
                _drop(sums, kept[rows], first_node, len(layer.transposed), settings.dropout)
        inputs, paper = layer.values[: len(batch)], ZERO
        first_node += len(layer.transposed)


@inlined
def _compare(top: Layer, labels: ndarray, targets: ndarray, settings: Any) -> None:
    """From the outputs to the last layer's deltas."""
    for image in range(len(labels)):
        outputs, target = top.values[image], targets[labels[image]]
        settings.summed_loss += output_loss(settings.loss, (outputs, target, top.deltas[image]))
        if settings.raw_error:
            for i in range(len(target)):
                top.errors[image, i] = outputs[i] - target[i]
    settings.steps += 1


@inlined
def _backward(
    member: Member,
    batch: ndarray,
    kept: ndarray,
    rate: float,
    settings: Any,
    table: ndarray,
    input_errors: ndarray,
) -> None:
    """Backpropagate and step each layer. `input_errors`, if it has rows, gets the batch's."""
    images, tasks, first_node = len(batch), _row_tasks(member, len(batch)), kept.shape[1]
    for index in range(len(table) - 1, -1, -1):
        layer, below = layer_at(table, index), layer_at(table, max(index - 1, 0))
        inputs, paper = (below.values[:images], ZERO) if index else (batch, settings.paper)
        errors = below.deltas[:images] if index else input_errors[:images]
        deltas = layer.errors[: len(errors)] if settings.raw_error else layer.deltas[: len(errors)]
        first_node -= len(below.transposed)
        while takes_task(member, 2):
            if task_of(member) == 0:
                sum_rows(layer.bias, GRADIENT, ONE, layer.deltas[:images])
            else:
                transpose_mask(layer.by_column, layer.by_row, images)
                nodes = len(layer.transposed)
                layer.is_dense[0, DELTAS] = find_nonzero(deltas, nodes, layer.delta_mask)

        while takes_task(member, tasks if len(errors) else 0):
            rows = share(images, task_of(member), tasks, GROUP)
            own, mask = errors[rows], layer.delta_mask[:, rows.start :]
            fill(flat(own), ZERO)
            is_dense = layer.is_dense[0, DELTAS] == 1
            add_product(own[:, :], deltas[rows, :], mask, is_dense, layer.transposed[:, :])
            if index:
                _drop(own, kept[rows], first_node, len(below.transposed), settings.dropout)
                if settings.raw_error:
                    copy(flat(below.errors[rows]), flat(own))
                values = flat(below.values[rows])
                apply_slope(settings.activation, flat(own), values, ONE - settings.dropout)

        bands = layer.squares.shape[1]
        while takes_task(member, bands):
            band = task_of(member)
            layer.squares[0, band] = _update(layer, band, member, inputs, paper, rate, settings)
        while takes_task(member, 1):
            for band in range(bands):
                settings.summed_loss += settings.l2 / 2 * layer.squares[0, band]
            if settings.bias:
                bias = layer.bias
                arrays = bias[VALUE], bias[VELOCITY], bias[SQUARE], bias[GRADIENT]
                step(arrays, images, rate, False, settings)


@inlined
def _row_tasks(member: Member, rows: int) -> int:
    return max(min(member.of, rows // GROUP), 1)


@inlined
def step(arrays: Any, images: int, rate: float, is_weights: bool, settings: Any) -> float:
    """`descend`, with the factors that follow from the settings."""
    correction = bias_correction(
        settings.optimizer, (float(settings.steps), float(settings.momentum))
    )
    shrink = float32(1 - rate * settings.weight_decay) if is_weights else ONE
    factors = ONE / float32(images), settings.l2 * float32(is_weights), shrink
    return descend(
        settings.optimizer, arrays, float32(rate * correction), settings.momentum, factors
    )


@subroutine
def _drop(values: ndarray, kept: ndarray, first: int, nodes: int, dropout: float32) -> None:
    if kept.shape[1] == 0:
        return
    scale = ONE / (ONE - dropout)
    for image in range(len(values)):
        row, flags = values[image], kept[image, first:]
        for i in range(nodes):
            row[i] *= scale * float32(flags[i])


@inlined
def _update(
    layer: Layer,
    band: int,
    member: Member,
    inputs: ndarray,
    paper: float32,
    rate: float,
    settings: Any,
) -> float:
    """Step a band of a layer's weights. Return the sum of their squares before the step."""
    images, start, squares = len(inputs), band * WORD, 0.0
    weights = layer.weights[start : start + WORD]
    gradient = layer.gradient[member.number * WORD :][: len(weights)]
    if paper:
        for row in range(len(gradient)):
            add_row(gradient[row], paper, layer.bias[GRADIENT])
    left, mask = inputs[:, start : start + len(weights)].T, layer.by_column[:, start:]
    add_product(
        gradient[:, :], left, mask, layer.is_dense[0, INPUTS] == 1, layer.deltas[:images, :]
    )
    # An input that has always been zero, as in an image's corners, has moved no weight yet.
    moving = -1 if paper or settings.l2 or settings.weight_decay else _fed(layer, start, images)
    while moving:  # a run of its bits at a time
        first = trailing_zeros(moving)
        last = min(first + trailing_zeros(~(moving >> first)), len(weights))
        rows = slice(first, last)
        velocity, square = flat(layer.velocity[start:][rows]), flat(layer.square[start:][rows])
        arrays = flat(weights[rows]), velocity, square, flat(gradient[rows])
        squares += step(arrays, images, rate, True, settings)
        moving = moving >> last << last if last < len(weights) else 0
    if layer.transposed.shape[1]:
        transpose(layer.transposed[:, start:], weights[:, : len(layer.transposed)])
    return squares


@inlined
def _fed(layer: Layer, start: int, images: int) -> int:
    """Of the inputs from `start`, a word of those that were nonzero in this batch or before."""
    word, masks = layer.ever_fed[start // WORD, 0], layer.by_row[start // WORD]
    for image in range(images):
        word |= masks[image]
    layer.ever_fed[start // WORD, 0] = word
    return word
