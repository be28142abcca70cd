"""A matrix product that skips the paper: four fifths of an MNIST image.

The entries worth visiting are marked in words of bits: `marks[band, row]` has bit i set for the
entry in column `band * WORD + i`.
"""

from typing import Any

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int64, ndarray, uint64

from digitlab.backends.kernels.compiler import inlined, subroutine
from digitlab.backends.kernels.lanes import WORD, add_scaled, add_to, differing, zeros

TILE = 112  # the most columns whose sums fit the registers of every common processor


@subroutine
def mark_ink(inputs: ndarray, paper: float32, by_image: ndarray, by_pixel: ndarray) -> None:
    """Mark the entries that differ from `paper`, for `inputs` and for its transpose."""
    images, pixels = inputs.shape
    whole = pixels // WORD
    for image in range(images):
        for band in range(whole):
            by_image[band, image] = differing(inputs, image, band * WORD, paper)
        rest = int64(0)
        for i in range(pixels % WORD):
            rest |= int64(inputs[image, whole * WORD + i] != paper) << i
        by_image[whole, image] = rest
    for across in range(whole + 1):
        for down in range(-(-images // WORD)):
            square = by_pixel[down, across * WORD : (across + 1) * WORD]
            for i in range(WORD):
                square[i] = by_image[across, down * WORD + i] if down * WORD + i < images else 0
            _transpose(square)


@inlined
def _transpose(square: ndarray) -> None:
    """Mirror 64 x 64 bits, by swapping ever smaller corners."""
    size, corner = WORD // 2, 0xFFFFFFFF
    while size:
        for start in range(0, WORD, 2 * size):
            for i in range(start, start + size):
                swap = (square[i] >> size ^ square[i + size]) & corner
                square[i] ^= swap << size
                square[i + size] ^= swap
        size //= 2
        corner ^= corner << size


@subroutine
def add_product(
    out: ndarray, scale: float32, left: ndarray, paper: float32, marks: ndarray, right: ndarray
) -> None:
    """out += scale * (left - paper) @ right, over the marked entries of `left`.

    A tile of columns at a time keeps the sums in registers. A band of `right`'s rows at a time
    keeps those in the L1 cache, while every row of `left` passes over them.
    """
    for column in range(0, out.shape[1], TILE):
        job = out, scale, left, paper, marks, right, column
        width = out.shape[1] - column
        if width == 16:
            _add_tile(zeros(16), job)
        elif width == 32:
            _add_tile(zeros(32), job)
        elif width == 48:
            _add_tile(zeros(48), job)
        elif width == 64:
            _add_tile(zeros(64), job)
        elif width == 80:
            _add_tile(zeros(80), job)
        elif width == 96:
            _add_tile(zeros(96), job)
        else:
            _add_tile(zeros(TILE), job)


@inlined
def _add_tile(nothing: Any, job: Any) -> None:
    out, scale, left, paper, marks, right, column = job
    for start in range(0, len(right), WORD):
        present = -1 if len(right) - start >= WORD else (1 << len(right) - start) - 1
        words, band = marks[start // WORD], right[start:]
        for row in range(len(out)):
            bits, values = words[row] & present, left[row, start:]
            if bits:
                total = nothing
                while bits:
                    i = uint64(trailing_zeros(bits))  # unsigned, so that it is not checked for < 0
                    total = add_scaled(total, values[i] - paper, band, i, column)
                    bits &= bits - 1
                add_to(out, row, column, scale, total)
