"""The matrix product, which skips zeros: the paper of an image, and the nodes that ReLU silences.

A mask tells the entries worth visiting: `mask[band, row]` has bit i set for the entry in column
`band * WORD + i`. An empty mask stands for all of them.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int64, ndarray, uint64

from digitlab.backends.kernels.compiler import inlined, subroutine
from digitlab.backends.kernels.lanes import (
    LANES,
    ROOMY,
    add_outer,
    add_to,
    down,
    nonzero_bits,
    rows_of,
    zeros,
)

WORD = 64
# The blocks of sums that fit the registers, in rows and pieces. One long row skips the most
# zeros. Several short ones load less, and keep the processor busy where the result is narrow.
FEW, LONG = 2 if ROOMY else 1, 7
ROWS, SHORT = (8, 3) if ROOMY else (6, 1)
NARROW = 3 if ROOMY else 1
DENSE = 0.6 if ROOMY else 0.7  # the share of nonzero entries past which skipping does not pay


@subroutine
def find_nonzero(matrix: ndarray, columns: int, by_row: ndarray) -> bool:
    """Fill in the mask of a matrix's first columns. Return whether most of them are nonzero."""
    whole, count = columns // LANES * LANES, 0
    for row in range(len(matrix)):
        for band in range(-(-columns // WORD)):
            start, word = band * WORD, int64(0)
            if start + WORD <= whole:
                for column in range(0, WORD, LANES):
                    word |= nonzero_bits(matrix, row, start + column) << column
            else:
                for column in range(start, whole, LANES):
                    word |= nonzero_bits(matrix, row, column) << column - start
                for column in range(whole, columns):
                    word |= int64(matrix[row, column] != 0) << column - start
            by_row[band, row] = word
            count += _count_bits(word)
    return count > DENSE * len(matrix) * columns


@subroutine
def transpose_mask(by_column: ndarray, by_row: ndarray, rows: int) -> None:
    for across in range(len(by_row)):
        for band in range(-(-rows // WORD)):
            square = by_column[band, across * WORD : (across + 1) * WORD]
            for i in range(WORD):
                square[i] = by_row[across, band * WORD + i] if band * WORD + i < rows else 0
            # Mirror the 64 x 64 bits, by swapping ever smaller corners.
            _swap_corners(square, 32, 0x00000000FFFFFFFF)
            _swap_corners(square, 16, 0x0000FFFF0000FFFF)
            _swap_corners(square, 8, 0x00FF00FF00FF00FF)
            _swap_corners(square, 4, 0x0F0F0F0F0F0F0F0F)
            _swap_corners(square, 2, 0x3333333333333333)
            _swap_corners(square, 1, 0x5555555555555555)


@inlined
def _swap_corners(square: ndarray, size: int, corner: int) -> None:
    for start in range(0, WORD, 2 * size):
        for i in range(start, start + size):
            swap = (square[i] >> size ^ square[i + size]) & corner
            square[i] ^= swap << size
            square[i + size] ^= swap


@inlined
def _count_bits(word: int) -> int:
    count = 0
    while word:  # LLVM knows this loop as one instruction
        word, count = word & word - 1, count + 1
    return count


@subroutine
def add_product(out: ndarray, left: ndarray, mask: ndarray, is_dense: bool, right: ndarray) -> None:
    """out += left @ right, where `mask` holds the nonzero entries of `left`.

    A tile of columns at a time keeps the sums in registers. A band of `right`'s rows at a time
    keeps those in the L1 cache, while every row of `left` passes over them.
    """
    pieces, done = out.shape[1] // LANES, 0
    in_blocks = len(out) > 2 and (is_dense or pieces <= NARROW)
    for tiles in range(-(-pieces // (SHORT if in_blocks else LONG)), 0, -1):
        job = out, left, mask, right, done * LANES
        width = -(-(pieces - done) // tiles)
        done += width
        if in_blocks:
            if SHORT == 1 or width == 1:
                _add_tile(zeros(ROWS, 1), job)
            elif width == 2:
                _add_tile(zeros(ROWS, 2), job)
            else:
                _add_tile(zeros(ROWS, 3), job)
        elif width == 1:
            _add_tile(zeros(FEW, 1), job)
        elif width == 2:
            _add_tile(zeros(FEW, 2), job)
        elif width == 3:
            _add_tile(zeros(FEW, 3), job)
        elif width == 4:
            _add_tile(zeros(FEW, 4), job)
        elif width == 5:
            _add_tile(zeros(FEW, 5), job)
        elif width == 6:
            _add_tile(zeros(FEW, 6), job)
        else:
            _add_tile(zeros(FEW, LONG), job)


@inlined
def _add_tile(nothing: Any, job: Any) -> None:
    out, left, mask, right, column = job
    rows, height = len(out), rows_of(nothing)
    for start in range(0, len(right), WORD):
        present = -1 if len(right) - start >= WORD else (1 << len(right) - start) - 1
        scales, band = left[:rows, start:], right[start:]
        for row in range(0, rows, height):
            bits = present
            if len(mask):
                bits = 0
                for i in range(height):  # masks have spare rows at their end
                    bits |= mask[uint64(start // WORD), uint64(row + i)]
                bits &= present
            if bits:
                total = nothing
                while bits:
                    i = trailing_zeros(bits)
                    total = add_outer(total, down(total, scales, row, i), band, i, column)
                    bits &= bits - 1
                add_to(out, row, column, total)
