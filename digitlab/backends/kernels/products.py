"""The matrix product, which skips zeros: the paper of an image, and the nodes that ReLU silences.

A mask tells the entries worth visiting: `mask[band, row]` has bit i set for the entry in column
`band * WORD + i`. An empty mask stands for all of them.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int64, ndarray, uint64

from digitlab.backends.kernels.compiler import inlined, subroutine, switch
from digitlab.backends.kernels.lanes import (
    LANES,
    ROOMY,
    WORD,
    add_outer,
    add_to,
    down,
    flat,
    nonzero_bits,
    transpose_bits,
    zeros,
)
from digitlab.backends.kernels.rows import fill

# The sums that fit the registers, in pieces. Long rows, each on its own, skip the most zeros.
# A block of short ones loads less, and keeps the processor busy where the result is narrow.
LONG = 10 if ROOMY else 7
ROWS, SHORT = (8, 3) if ROOMY else (6, 1)
NARROW = 3 if ROOMY else 1
DENSE = 0.6 if ROOMY else 0.7  # the share of nonzero entries past which skipping does not pay


@subroutine
def find_nonzero(matrix: ndarray, columns: int, by_row: ndarray) -> bool:
    """Fill in the mask of a matrix's first columns. Return whether most of them are nonzero."""
    whole, count = columns // LANES * LANES, 0
    for row in range(len(matrix)):
        if row == ROWS and count == row * columns:  # as behind a sigmoid: look no further
            fill(flat(by_row), -1)
            return True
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
            transpose_bits(by_column[band, across * WORD :], by_row[across, band * WORD :])


@inlined
def _count_bits(word: int) -> int:
    count = 0
    while word:  # LLVM knows this loop as one instruction
        word, count = word & word - 1, count + 1
    return count


@subroutine
def add_product(out: ndarray, left: ndarray, mask: ndarray, is_dense: bool, right: ndarray) -> None:
    """out += left @ right, where `mask` holds the nonzero entries of `left`.

    A band of `right`'s rows and a tile of its columns stay in the L1 cache, while every row of
    `left` passes over them with its sums in registers.
    """
    pieces = out.shape[1] // LANES
    in_blocks = len(out) > 2 and (is_dense or pieces <= NARROW)
    for start in range(0, len(right), WORD):
        scales, band, done = left[: len(out), start:], right[start : start + WORD], 0
        for tiles in range(-(-pieces // (SHORT if in_blocks else LONG)), 0, -1):
            job = out, scales, mask[start // WORD :], band, done * LANES
            width = -(-(pieces - done) // tiles)
            done += width
            if in_blocks:
                _in_blocks(width - 1, (job,))
            else:
                _by_rows(width - 1, (job,))


@inlined
def _add_blocks(nothing: Any, job: Any) -> None:
    """A block of rows visits every entry that one of them needs."""
    out, scales, mask, band, column = job
    for row in range(0, len(out), ROWS):
        bits = 0
        for i in range(ROWS):  # masks have spare rows at their end
            bits |= _word(mask, row + i, len(band))
        if bits:
            add_to(out, row, column, _summed(nothing, bits, scales, band, row, column))


@inlined
def _add_rows(nothing: Any, job: Any) -> None:
    """Each row visits its own entries. Two rows share the loads for those that both have."""
    out, scales, mask, band, column = job
    for row in range(0, len(out), 2):
        first = _word(mask, row, len(band))
        second = _word(mask, row + 1, len(band)) if row + 1 < len(out) else 0
        bits = shared = first & second if ROOMY else 0
        upper = lower = nothing
        while bits:
            i = trailing_zeros(bits)
            upper = add_outer(upper, down(upper, scales, row, i), band, i, column)
            lower = add_outer(lower, down(lower, scales, row + 1, i), band, i, column)
            bits &= bits - 1
        if first:
            add_to(out, row, column, _summed(upper, first ^ shared, scales, band, row, column))
        if second:
            add_to(
                out, row + 1, column, _summed(lower, second ^ shared, scales, band, row + 1, column)
            )


@inlined
def _word(mask: ndarray, row: int, columns: int) -> int:
    present = -1 if columns == WORD else (1 << columns) - 1
    return mask[0, uint64(row)] & present if len(mask) else present


@inlined
def _summed(total: Any, bits: int, scales: ndarray, band: ndarray, row: int, column: int) -> Any:
    while bits:
        i = trailing_zeros(bits)
        total = add_outer(total, down(total, scales, row, i), band, i, column)
        bits &= bits - 1
    return total


def _tiles(add: Any, rows: int, widest: int) -> Any:
    """A switch over the widths, since a block's size must be known when it is compiled."""

    def of_width(pieces: int) -> Any:
        return subroutine(lambda job: add(zeros(rows, pieces), job))

    return switch(map(of_width, range(1, widest + 1)))


_in_blocks, _by_rows = _tiles(_add_blocks, ROWS, SHORT), _tiles(_add_rows, 1, LONG)
