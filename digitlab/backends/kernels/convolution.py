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
from digitlab.backends.kernels.state import GRADIENT, SQUARE, VALUE, VELOCITY
from digitlab.backends.kernels.team import Member, finish, share, takes_task, task_of

GROUP = 5  # the pieces of a filter's gradient that are summed in registers at once


@kernel
def forward(
    board: ndarray,
    number: int,
    size: int,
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
    """`sums` and `sum_rows` are two views of the room that each thread has for one image."""
    member, length = Member(board, number, size), values.shape[1]
    while takes_task(member, len(values)):
        image = task_of(member)
        pieces = weights.shape[1] // LANES
        # A row's padding runs into the next row, so the last tile of columns is written first.
        for tiles in range(-(-pieces // SHORT), 0, -1):
            width = pieces // tiles
            pieces -= width
            job = sum_rows[number], inputs[image], starts, offsets, weights, pieces * LANES
            if SHORT == 1 or width == 1:
                _convolve(zeros(ROWS, 1), job)
            elif width == 2:
                _convolve(zeros(ROWS, 2), job)
            else:
                _convolve(zeros(ROWS, 3), job)

        pooled, places = values[image], winners[image]
        for corner in range(4):
            rivals, where = sums[number, corner * length :], starts_by_sum[corner]
            for i in range(length):
                rival, best, place, own = rivals[i] + bias[i], pooled[i], places[i], where[i]
                wins = (corner == 0) | (rival > best)
                pooled[i], places[i] = rival if wins else best, own if wins else place
        activate(record[0].activation, pooled)
    finish(member)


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
    board: ndarray,
    number: int,
    size: int,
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
    """Fill in the two gradients and, if `below` has rows, the errors of the inputs.

    The gradients sum over images, and the errors over filters. So a team splits the former by
    filters and the latter by images, while a lone thread does both in one pass.
    """
    member, images, filters = Member(board, number, size), len(errors), len(weights)
    while takes_task(member, size):
        rows = share(images, task_of(member), size, 1)
        for image in range(rows.start, rows.stop):
            apply_slope(record[0].activation, errors[image, : values.shape[1]], values[image], ONE)

    nothing, room = zeros(1, GROUP), active[number]
    error_tasks = 4 * size if size > 1 and len(below) else 0
    while takes_task(member, size + error_tasks):
        task = task_of(member)
        is_gradient = task < size
        is_errors = len(below) > 0 and (size == 1 or not is_gradient)
        rows, columns = slice(0, images), slice(0, filters)
        if is_gradient:
            columns = share(filters, task, size, 1)
            fill(flat(gradient[columns]), ZERO)
            fill(flat(bias_gradient[columns]), ZERO)
        else:
            rows = share(images, task - size, error_tasks, 1)
        for image in range(rows.start, rows.stop):
            deltas, starts = errors[image, : values.shape[1]], winners[image]
            if is_errors:
                fill(below[image], ZERO)
            for own in range(columns.start, columns.stop):
                count, summed = uint64(0), ZERO
                for i in range(uint64(own), uint64(len(deltas)), uint64(filters)):
                    room[count] = i  # kept only if it counts, which needs no branch
                    count += uint64(deltas[i] != 0)
                    summed += deltas[i]
                if is_gradient:
                    bias_gradient[own, 0] += summed
                for first in range(0, len(pieces), GROUP):
                    total, column = nothing, first * LANES
                    a, b, c, d, e = pieces[first : first + GROUP]
                    for n in range(count):
                        delta, at = (deltas[room[n]],), starts[room[n]]
                        patch = at + a, at + b, at + c, at + d, at + e
                        if is_gradient:
                            total = add_outer(total, delta, inputs, image, patch)
                        if is_errors:
                            passed = add_outer(nothing, delta, weights, own, column)
                            add_to(below, image, patch, passed)
                    if is_gradient:
                        add_to(gradient, own, column, total)
    finish(member)


@kernel
def update(weights: ndarray, bias: ndarray, images: int, rate: float, record: ndarray) -> float:
    """Step both, each given as its values, two memories and gradient. Return the L2 penalty."""
    settings = record[0]
    if images == 0:
        return 0.0
    if settings.bias:
        arrays = bias[VALUE], bias[VELOCITY], bias[SQUARE], bias[GRADIENT]
        step(arrays, images, rate, False, settings)
    arrays = weights[VALUE], weights[VELOCITY], weights[SQUARE], weights[GRADIENT]
    return settings.l2 / 2 * step(arrays, images, rate, True, settings)
