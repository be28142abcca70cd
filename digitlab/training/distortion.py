"""Random affine and elastic distortions, folded with deskewing into one resampling."""

import math

import numpy as np
from numpy import float32, int32, ndarray, uint32, uint64
from numpy.lib.stride_tricks import as_strided

from digitlab.backends.kernels.compiler import inlined, kernel
from digitlab.backends.kernels.lanes import (
    LANES,
    add_outer,
    copy_pair,
    down,
    prefetch,
    store,
    zeros,
)
from digitlab.backends.kernels.products import ROWS, SHORT
from digitlab.backends.kernels.rows import ONE, ZERO
from digitlab.backends.kernels.state import aligned

# Standard deviations at strength 1. Lengths are shares of the image's side.
TURN = 0.1  # radians
STRETCH = 0.06
SHEAR = 0.06
SHIFT = 0.02
BEND = 0.03
KNOTS = 6  # the elastic field is a smooth blend of KNOTS x KNOTS random pulls
PIECES = min(SHORT, 2)  # of a product's rows, which are summed at once
TILE = PIECES * LANES
AHEAD = 6  # images are fetched from memory this far ahead


class Warper:
    """Reads images through fresh random warps. At strength 0 it only straightens.

    Where a new pixel is read from is `down @ field @ across` for each axis. Those two hold the
    knots' weights along a side, and then 1 and the place itself, which carry the affine part.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        affine: float = 0,
        elastic: float = 0,
        random: np.random.Generator | None = None,
    ) -> None:
        (height, width), self.random = shape, random
        self.strengths = np.array([affine, elastic], float32)
        wide, pixels = -(-width // TILE) * TILE, height * width
        self.sides = (
            np.ascontiguousarray(_basis(height).T),
            np.pad(_basis(width), ((0, 0), (0, wide - width))),
        )
        field, blended, places, frame, neighbours = aligned(
            (KNOTS + 2, KNOTS + 2),
            (KNOTS + 2, wide),  # field @ across
            (2, pixels + TILE),
            ((height + 3) * width + 3,),  # the image between blank rows
            (2, 2 * pixels),  # each place's two upper and two lower neighbours in there
        )
        by_row = as_strided(places, (2, height, wide + 1), (places.strides[0], 4 * width, 4))
        corners = np.zeros(pixels, uint32)  # where the first of those lies
        self.room = field, blended, places, by_row, frame, corners, neighbours

    def warp(
        self, inputs: ndarray, pixels: ndarray, rows: ndarray, scale: ndarray, slants: ndarray
    ) -> None:
        draws = self._draws(len(inputs))
        _warp(inputs, pixels, rows, scale, slants, draws, self.strengths, *self.sides, *self.room)

    def warp_photos(self, inputs: ndarray, pixels: ndarray, rows: ndarray) -> None:
        draws = self._draws(len(inputs))
        _warp_photos(inputs, pixels, rows, draws, self.strengths, *self.sides, *self.room[:4])

    def _draws(self, images: int) -> ndarray:
        """An image after another, so that the size of a backend's blocks changes nothing."""
        size = images, 6 + 2 * KNOTS**2
        return (
            self.random.standard_normal(size, float32) if self.random else np.zeros(size, float32)
        )


def _basis(length: int) -> ndarray:
    """Bell-shaped weights of the knots, scaled to keep the variance at 1; then 1, and the place."""
    distance = np.linspace(0, KNOTS - 1, length) - np.arange(KNOTS)[:, None]
    weights = np.exp(-(distance**2))
    line = np.ones(length), np.arange(length) - (length - 1) / 2
    return np.vstack([weights / np.linalg.norm(weights, axis=0), *line]).astype(float32)


@kernel
def rescale(inputs: ndarray, pixels: ndarray, rows: ndarray, scale: ndarray) -> None:
    paper, gain, low = scale[0], scale[1], scale[2]
    for sample in range(len(inputs)):
        _fetch_ahead(pixels, rows, sample)
        new, old = inputs[sample], pixels[rows[sample]]
        for i in range(len(old)):
            new[i] = (float32(old[i]) - paper) * gain + low


@kernel
def _warp(
    inputs: ndarray,
    pixels: ndarray,
    rows: ndarray,
    scale: ndarray,
    slants: ndarray,
    draws: ndarray,
    strengths: ndarray,
    downward: ndarray,
    across: ndarray,
    field: ndarray,
    blended: ndarray,
    places: ndarray,
    place_rows: ndarray,
    frame: ndarray,
    corners: ndarray,
    neighbours: ndarray,
) -> None:
    """Like `rescale`, but reading each image through its warp, with bilinear interpolation."""
    paper, gain, low = scale[0], scale[1], scale[2]
    height, width = len(downward), pixels.shape[1] // len(downward)
    image, next_row, last = frame[width + 1 :], frame[width:], float32(width)
    for sample in range(len(inputs)):
        prefetch(slants, rows[min(sample + AHEAD, len(rows) - 1)], 0)
        new, old = inputs[sample], pixels[rows[sample]]
        for i in range(len(old)):
            image[i] = float32(old[i]) - paper

        slant = slants[rows[sample], 0], slants[rows[sample], 1], slants[rows[sample], 2]
        room = downward, across, field, blended, place_rows
        _find_places(draws[sample], strengths, slant, width, room)
        ys, xs, upper, lower = places[0], places[1], neighbours[0], neighbours[1]
        for i in range(len(new)):
            row = min(max(ys[i], float32(0)), float32(height + 1))
            column = min(max(xs[i], float32(0)), float32(width + 1))
            top, left = np.floor(row), np.floor(column)
            ys[i], xs[i] = row - top, column
            corners[i] = int32(top * last + left)
        _fetch_ahead(pixels, rows, sample)  # here, where the wait overlaps other work
        for i, corner in enumerate(corners):
            copy_pair(upper, 2 * i, frame, corner)
            copy_pair(lower, 2 * i, next_row, corner)
        for i in range(len(new)):
            # Beyond a row's ends lies paper, where the frame has the rows beside it.
            left = np.floor(xs[i])
            a, b, share = float32((left > 0) & (left <= last)), float32(left < last), xs[i] - left
            a, b = a * (ONE - share), b * share
            above = a * upper[2 * i] + b * upper[2 * i + 1]
            below = a * lower[2 * i] + b * lower[2 * i + 1]
            new[i] = (above + (below - above) * ys[i]) * gain + low


@kernel
def _warp_photos(
    inputs: ndarray,
    pixels: ndarray,
    rows: ndarray,
    draws: ndarray,
    strengths: ndarray,
    downward: ndarray,
    across: ndarray,
    field: ndarray,
    blended: ndarray,
    places: ndarray,
    place_rows: ndarray,
) -> None:
    """Like `_warp`, but for any channels, unscaled, and with the edge going on beyond a photo."""
    height, width = len(downward), place_rows.strides[1] // 4
    channels = pixels.shape[1] // (height * width)
    for sample in range(len(inputs)):
        room = downward, across, field, blended, place_rows
        _find_places(draws[sample], strengths, (ZERO, ZERO, ZERO), width, room)
        new, old = inputs[sample], pixels[rows[sample]]
        for i in range(height * width):
            y = min(max(places[0, i] - ONE, ZERO), float32(height - 1))
            x = min(max(places[1, i] - ONE, ZERO), float32(width - 1))
            top, left = uint32(y), uint32(x)
            lower, right = uint32(top + 1 < height) * width, uint32(left + 1 < width)
            y, x = y - float32(top), x - float32(left)
            for channel in range(channels):
                at = (top * width + left) * channels + channel
                a, b = float32(old[uint64(at)]), float32(old[uint64(at + right * channels)])
                at += lower * channels
                c, d = float32(old[uint64(at)]), float32(old[uint64(at + right * channels)])
                above, below = a + (b - a) * x, c + (d - c) * x
                new[i * channels + channel] = above + (below - above) * y


@inlined
def _find_places(draws: ndarray, strengths: ndarray, slant: tuple, width: int, room: tuple) -> None:
    """Fill in where each new pixel is read from, with the image's first row and column at 1."""
    downward, across, field, blended, place_rows = room
    maps = _affine_maps(draws, strengths[0], slant, len(downward), width)
    for axis in range(2):
        side, pulls = width if axis else len(downward), draws[6 + axis * KNOTS**2 :]
        for y in range(KNOTS):
            for x in range(KNOTS):
                field[y, x] = pulls[y * KNOTS + x] * float32(strengths[1] * BEND * side)
        field[KNOTS + 1, KNOTS], field[KNOTS, KNOTS + 1], shift = maps[axis]
        field[KNOTS, KNOTS] = shift + (side + 1) / 2
        _multiply(blended[:, :], field, across)
        _multiply(place_rows[axis], downward, blended)


@inlined
def _fetch_ahead(pixels: ndarray, rows: ndarray, sample: int) -> None:
    later = rows[min(sample + AHEAD, len(rows) - 1)]
    for column in range(0, pixels.shape[1], 64 // pixels.itemsize):
        prefetch(pixels, later, column)
    prefetch(pixels, later, pixels.shape[1] - 1)  # a row starts anywhere in a cache line


@inlined
def _affine_maps(draws: ndarray, strength: float, slant: tuple, height: int, width: int) -> tuple:
    """For the old y and the old x: how it follows the new y and x, and its shift."""
    turn, shear = TURN * strength * draws[0], SHEAR * strength * draws[1]
    tall, wide = math.exp(STRETCH * strength * draws[2]), math.exp(STRETCH * strength * draws[3])
    y = tall * math.cos(turn), -wide * math.sin(turn), SHIFT * height * strength * draws[4]
    x = tall * math.sin(turn) + shear, wide * math.cos(turn), SHIFT * width * strength * draws[5]
    centre_y, centre_x, lean = slant
    return (y[0], y[1], y[2] + centre_y), (
        x[0] + lean * y[0],
        x[1] + lean * y[1],
        x[2] + lean * y[2] + centre_x,
    )


@inlined
def _multiply(out: ndarray, left: ndarray, right: ndarray) -> None:
    """out = left @ right. Rows of `out` may overlap by their padding, so its end comes first."""
    for column in range(right.shape[1] - TILE, -1, -TILE):
        for row in range(0, len(out), ROWS):
            total = zeros(ROWS, PIECES)
            for i in range(KNOTS + 2):
                total = add_outer(total, down(total, left, row, i), right, i, column)
            store(out, row, column, total)
