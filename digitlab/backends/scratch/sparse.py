"""A matrix product that skips the paper: four fifths of an MNIST image."""

from typing import Any, NamedTuple

from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, ndarray

from digitlab.backends.scratch.lanes import WORD, add_scaled, add_to, differing, zeros
from digitlab.compiler import inlined, subroutine

TILE = 112  # the most columns whose sums fit the registers of every common processor


class Listing(NamedTuple):
    """The entries of a matrix that are worth visiting: in row r, `columns[r, :counts[r]]`."""

    columns: ndarray
    counts: ndarray


@subroutine
def list_ink(inputs: ndarray, paper: float32, by_image: Listing, by_pixel: Listing) -> None:
    """List the entries that differ from `paper`, for `inputs` and for its transpose."""
    images, pixels = inputs.shape
    by_pixel.counts[:] = 0
    for image in range(images):
        count = 0
        for start in range(0, pixels - WORD + 1, WORD):
            bits = differing(inputs, image, start, paper)
            while bits:
                by_image.columns[image, count] = start + trailing_zeros(bits)
                count += 1
                bits &= bits - 1
        for pixel in range(pixels - pixels % WORD, pixels):
            by_image.columns[image, count] = pixel
            count += inputs[image, pixel] != paper
        by_image.counts[image] = count
        for k in range(count):
            pixel = by_image.columns[image, k]
            by_pixel.columns[pixel, by_pixel.counts[pixel]] = image
            by_pixel.counts[pixel] += 1


@subroutine
def add_product(
    out: ndarray, scale: float32, left: ndarray, paper: float32, listing: Listing, right: ndarray
) -> None:
    """out += scale * (left - paper) @ right, over the listed entries of `left`.

    It works on a tile of columns at a time, so that the sums stay in registers and the tile of
    `right` stays in cache.
    """
    for column in range(0, out.shape[1], TILE):
        job = out, scale, left, paper, listing, right, column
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
    out, scale, left, paper, listing, right, column = job
    for row in range(len(out)):
        total = nothing
        for k in range(min(listing.counts[row], len(right))):
            inner = listing.columns[row, k]
            total = add_scaled(total, left[row, inner] - paper, right, inner, column)
        add_to(out, row, column, scale, total)
