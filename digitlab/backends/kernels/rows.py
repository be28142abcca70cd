"""Whole-row operations as plain loops, since Numba's array expressions allocate."""

from numpy import float32, ndarray

from digitlab.backends.kernels.compiler import inlined
from digitlab.backends.kernels.lanes import SQUARE, transpose_square

ZERO, ONE, TWO = float32(0), float32(1), float32(2)


@inlined
def add_row(total: ndarray, scale: float32, row: ndarray) -> None:
    for i in range(len(total)):
        total[i] += scale * row[i]


@inlined
def sum_rows(total: ndarray, scale: float32, matrix: ndarray) -> ndarray:
    fill(total, ZERO)
    for row in range(len(matrix)):
        add_row(total, scale, matrix[row])
    return total


@inlined
def fill(row: ndarray, value: float32) -> None:
    for i in range(len(row)):
        row[i] = value


@inlined
def copy(row: ndarray, source: ndarray) -> None:
    for i in range(len(source)):
        row[i] = source[i]


@inlined
def transpose(out: ndarray, matrix: ndarray) -> None:
    rows, columns = matrix.shape
    for column in range(0, columns - SQUARE + 1, SQUARE):
        for row in range(0, rows - SQUARE + 1, SQUARE):
            transpose_square(out, matrix, row, column)
    for row in range(rows):
        done = columns - columns % SQUARE if row < rows - rows % SQUARE else 0
        for column in range(done, columns):
            out[column, row] = matrix[row, column]
