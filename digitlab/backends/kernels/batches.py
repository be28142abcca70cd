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
from digitlab.backends.kernels.state import Layer, layer_at


@kernel
def run(
    ink: ndarray,
    labels: ndarray,
    kept: ndarray,
    targets: ndarray,
    rate: float,
    record: ndarray,
    table: ndarray,
    out: ndarray,
) -> float:
    """Take one step for each batch, and return the summed loss.

    `out`, if it has rows, gets the last batch's derivative by its inputs. With no labels, nothing
    is learnt, and it gets the outputs.
    """
    settings, loss, top = record[0], 0.0, len(table) - 1
    block = settings.block if len(labels) else len(ink)
    for start in range(0, len(ink), max(block, 1)):
        batch, images = ink[start : start + block], min(block, len(ink) - start)
        inputs, first, dense = batch, 0, 0  # dense has a bit for each layer
        for index in range(top + 1):
            layer = layer_at(table, index)
            dense |= _add_sums(layer, inputs, settings.paper * float32(index == 0)) << index % 63
            inputs = layer.values[:images]
            if index < top:
                activate(settings.activation, flat(inputs))
                _drop(inputs, kept[start:], first, len(layer.transposed), settings.dropout)
                first += len(layer.transposed)
        to_outputs(settings.softmax, inputs, targets.shape[1])
        if len(labels) == 0:
            for image in range(images):
                copy(out[image], inputs[image, : out.shape[1]])
            break

        for image in range(images):
            target = targets[labels[start + image]]
            loss += output_loss(settings.loss, (inputs[image], target, layer.deltas[image]))
            for i in range(len(target) * settings.raw_error):
                layer.errors[image, i] = inputs[image, i] - target[i]
        settings.steps += 1
        for index in range(top, -1, -1):
            layer, below = layer_at(table, index), layer_at(table, max(index - 1, 0))
            error = below.deltas[:images] if index else out[:images]
            _hand_down(layer, error, settings.raw_error)
            if index:
                first -= len(below.transposed)
                _drop(error, kept[start:], first, len(below.transposed), settings.dropout)
                if settings.raw_error:
                    copy(flat(below.errors), flat(error))
                apply_slope(
                    settings.activation, flat(error), flat(below.values), ONE - settings.dropout
                )
            inputs, paper = (below.values[:images], ZERO) if index else (batch, settings.paper)
            squares = _update(layer, inputs, dense >> index % 63 & 1 == 1, paper, rate, settings)
            loss += settings.l2 / 2 * squares
    return loss


@inlined
def step(arrays: Any, images: int, rate: float, is_weights: bool, settings: Any) -> float:
    """`descend`, with the factors that follow from the settings."""
    correction = bias_correction(
        settings.optimizer, (float(settings.steps), float(settings.momentum))
    )
    shrink = float32(1 - rate * settings.weight_decay * is_weights)
    factors = ONE / float32(images), settings.l2 * float32(is_weights), shrink
    return descend(
        settings.optimizer, arrays, float32(rate * correction), settings.momentum, factors
    )


@inlined
def _add_sums(layer: Layer, inputs: ndarray, paper: float32) -> bool:
    """values = (paper + inputs) @ weights + bias. Return whether the inputs are dense."""
    sums = layer.values[: len(inputs)]
    sum_rows(layer.bias, 4, paper, layer.weights[: len(layer.weights) if paper else 0])
    add_row(layer.bias[4], ONE, layer.bias[0])
    copy_rows(sums, layer.bias, 4)
    is_dense = find_nonzero(inputs, len(layer.weights), layer.by_row)
    add_product(sums[:, :], inputs[:, :], layer.by_row[:, :], is_dense, layer.weights[:, :])
    return is_dense


@subroutine
def _drop(values: ndarray, kept: ndarray, first: int, nodes: int, dropout: float32) -> None:
    scale = ONE / (ONE - dropout)
    for image in range(len(values) if kept.shape[1] else 0):
        row, flags = values[image], kept[image, first:]
        for i in range(nodes):
            row[i] *= scale * float32(flags[i])


@inlined
def _hand_down(layer: Layer, error: ndarray, raw_error: bool) -> None:
    """error = deltas @ weights.T"""
    blame = layer.errors[: len(error)] if raw_error else layer.deltas[: len(error)]
    fill(flat(error), ZERO)
    is_dense = find_nonzero(blame, len(layer.transposed), layer.delta_mask)
    add_product(error[:, :], blame[:, :], layer.delta_mask[:, :], is_dense, layer.transposed[:, :])


@inlined
def _update(
    layer: Layer, inputs: ndarray, is_dense: bool, paper: float32, rate: float, settings: Any
) -> float:
    """Step a layer's parameters. Return the sum of its squared weights before the step."""
    images, squares, bias = len(inputs), 0.0, layer.bias
    deltas, summed = layer.deltas[:images], bias[3]
    sum_rows(bias, 3, ONE, deltas)
    transpose_mask(layer.by_column, layer.by_row, images)
    for start in range(0, len(layer.weights), WORD):
        stop = min(start + WORD, len(layer.weights))
        gradient, weights = layer.gradient[: stop - start], layer.weights[start:stop]
        for row in range(len(gradient) if paper else 0):
            add_row(gradient[row], paper, summed)
        left, mask = inputs[:, start:stop].T, layer.by_column[:, start:]
        add_product(gradient[:, :], left, mask, is_dense, deltas[:, :])
        # An input that has always been zero, as in an image's corners, has moved no weight yet.
        moving = -1 if paper or settings.l2 or settings.weight_decay else _fed(layer, start, images)
        while moving:  # a run of its bits at a time
            first = trailing_zeros(moving)
            last = min(first + trailing_zeros(~(moving >> first)), len(weights))
            rows = slice(first, last)
            memories = flat(layer.velocity[start:][rows]), flat(layer.square[start:][rows])
            arrays = flat(weights[rows]), memories[0], memories[1], flat(gradient[rows])
            squares += step(arrays, images, rate, True, settings)
            moving = moving >> last << last if last < len(weights) else 0
        if layer.transposed.shape[1]:
            transpose(layer.transposed[:, start:], weights[:, : len(layer.transposed)])
    if settings.bias:
        step((bias[0], bias[1], bias[2], summed), images, rate, False, settings)
    return squares


@inlined
def _fed(layer: Layer, start: int, images: int) -> int:
    """Of the inputs from `start`, a word of those that were nonzero in this batch or before."""
    word, masks = layer.ever_fed[start // WORD, 0], layer.by_row[start // WORD]
    for image in range(images):
        word |= masks[image]
    layer.ever_fed[start // WORD, 0] = word
    return word
