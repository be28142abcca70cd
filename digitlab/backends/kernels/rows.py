"""Whole-row operations as plain loops, since Numba's array expressions allocate."""

from typing import Any

from numpy import float32, ndarray

from digitlab.backends.kernels.compiler import inlined, subroutine
from digitlab.backends.kernels.lanes import LANES, SQUARE, add_outer, store, transpose_square, zeros

ZERO, ONE, TWO = float32(0), float32(1), float32(2)


@inlined
def add_row(total: ndarray, scale: float32, row: ndarray) -> None:
    for i in range(len(total)):
        total[i] += scale * row[i]


@inlined
def copy(out: ndarray, row: ndarray) -> None:
    for i in range(len(row)):
        out[i] = row[i]


@inlined
def fill(row: ndarray, value: float32) -> None:
    for i in range(len(row)):
        row[i] = value


@subroutine
def sum_rows(out: ndarray, at: int, scale: float32, matrix: ndarray) -> None:
    """out[at] = scale * matrix.sum(axis=0)"""
    whole = out.shape[1] - out.shape[1] % (4 * LANES)
    for column in range(0, whole, 4 * LANES):
        store(out, at, column, _summed(zeros(1, 4), scale, matrix, column))
    for column in range(whole, out.shape[1], LANES):
        store(out, at, column, _summed(zeros(1, 1), scale, matrix, column))


@inlined
def _summed(total: Any, scale: float32, matrix: ndarray, column: int) -> Any:
    for row in range(len(matrix)):
        total = add_outer(total, (scale,), matrix, row, column)
    return total


@subroutine
def copy_rows(out: ndarray, matrix: ndarray, at: int) -> None:
    """out[:] = matrix[at]"""
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            store(out, row, column, add_outer(zeros(1, 1), (ONE,), matrix, at, column))


@subroutine
def transpose(out: ndarray, matrix: ndarray) -> None:
    rows, columns = matrix.shape
    for column in range(0, columns - SQUARE + 1, SQUARE):
        for row in range(0, rows - SQUARE + 1, SQUARE):
            transpose_square(out, matrix, row, column)
    for column in range(columns):
        done = rows - rows % SQUARE if column < columns - columns % SQUARE else 0
        for row in range(done, rows):
            out[column, row] = matrix[row, column]
