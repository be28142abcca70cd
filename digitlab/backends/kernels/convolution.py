"""The compiled convolution and max-pooling. `stages` lays out and explains their arrays.

Forward, a table of offsets tells where each weight's input lies, so no patch is copied. Backward,
only the winner of each pool has a delta, and behind ReLU about half of those are zero.
"""

from typing import Any

from numpy import ndarray, uint64

from digitlab.backends.kernels.batches import step
from digitlab.backends.kernels.compiler import inlined, kernel
from digitlab.backends.kernels.lanes import LANES, add_outer, add_to, flat, store, take, zeros
from digitlab.backends.kernels.nodes import activate, apply_slope
from digitlab.backends.kernels.products import ROWS, SHORT
from digitlab.backends.kernels.rows import ONE, ZERO, fill

GROUP = 5  # the pieces of a filter's gradient that are summed in registers at once


@kernel
def forward(
    values: ndarray,
    winners: ndarray,
    inputs: ndarray,
    weights: ndarray,
    bias: ndarray,
    starts: ndarray,
    offsets: ndarray,
    starts_by_sum: ndarray,
    sums: ndarray,
    sum_rows: ndarray,
    record: ndarray,
) -> None:
    length = values.shape[1]
    for image in range(len(values)):
        pieces = weights.shape[1] // LANES
        # A row's padding runs into the next row, so the last tile of columns is written first.
        for tiles in range(-(-pieces // SHORT), 0, -1):
            width = pieces // tiles
            pieces -= width
            job = sum_rows, inputs[image], starts, offsets, weights, pieces * LANES
            if SHORT == 1 or width == 1:
                _convolve(zeros(ROWS, 1), job)
            elif width == 2:
                _convolve(zeros(ROWS, 2), job)
            else:
                _convolve(zeros(ROWS, 3), job)

        pooled, places = values[image], winners[image]
        for corner in range(4):
            rivals, where = sums[corner * length :], starts_by_sum[corner]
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
def backward(
    gradient: ndarray,
    bias_gradient: ndarray,
    below: ndarray,
    errors: ndarray,
    inputs: ndarray,
    values: ndarray,
    winners: ndarray,
    weights: ndarray,
    pieces: ndarray,
    active: ndarray,
    record: ndarray,
) -> None:
    """Fill in the two gradients and, if `below` has rows, the errors of the inputs."""
    fill(flat(gradient), ZERO)
    fill(bias_gradient, ZERO)
    nothing = zeros(1, GROUP)
    for image in range(len(errors)):
        deltas = errors[image, : values.shape[1]]
        apply_slope(record[0].activation, deltas, values[image], ONE)
        starts = winners[image]
        if len(below):
            fill(below[image], ZERO)
        for own in range(len(weights)):
            count, summed = uint64(0), ZERO
            for i in range(uint64(own), uint64(len(deltas)), uint64(len(weights))):
                active[count] = i  # kept only if it counts, which needs no branch
                count += uint64(deltas[i] != 0)
                summed += deltas[i]
            bias_gradient[own] += summed
            for first in range(0, len(pieces), GROUP):
                total, column = nothing, first * LANES
                a, b, c, d, e = pieces[first : first + GROUP]
                for n in range(count):
                    delta, at = (deltas[active[n]],), starts[active[n]]
                    patch = at + a, at + b, at + c, at + d, at + e
                    total = add_outer(total, delta, inputs, image, patch)
                    if len(below):
                        add_to(below, image, patch, add_outer(nothing, delta, weights, own, column))
                add_to(gradient, own, column, total)


@kernel
def update(weights: ndarray, bias: ndarray, images: int, rate: float, record: ndarray) -> float:
    """Step both, each given as its values, two memories and gradient. Return the L2 penalty."""
    settings = record[0]
    if images == 0:
        return 0.0
    if settings.bias:
        step((bias[0], bias[1], bias[2], bias[3]), images, rate, False, settings)
    arrays = weights[0], weights[1], weights[2], weights[3]
    return settings.l2 / 2 * step(arrays, images, rate, True, settings)
