"""Random affine and elastic distortions, folded with deskewing into one resampling."""

from typing import NamedTuple

import numpy as np
from numpy import float32, ndarray, uint32

from digitlab.backends.kernels.compiler import kernel

# Standard deviations at strength 1. Lengths are shares of the image's side.
TURN = 0.1  # radians
STRETCH = 0.06
SHEAR = 0.06
SHIFT = 0.02
BEND = 0.03
KNOTS = 6  # the elastic field is a smooth blend of KNOTS x KNOTS random pulls


class Warps(NamedTuple):
    """For each pixel of each new image, where to read the old one."""

    affine: ndarray  # (N, 2, 3): new (y, x, 1) to old (y, x), both from the middle
    pulls: ndarray  # (N, 2, height, KNOTS): the elastic field, already blended down the image
    blend: ndarray  # (KNOTS, width): each knot's weight across the image
    framed: ndarray  # room for one image with a frame of blank paper
    places: ndarray  # room for its (2, height, width) places


def random_warps(
    slants: ndarray,
    shape: tuple[int, int],
    affine: float,
    elastic: float,
    random: np.random.Generator,
) -> Warps:
    """Draw a warp for each row of `slants`. At strength 0 it only straightens."""
    count, sides = len(slants), np.array(shape)
    # One draw, an image after another, so that the size of a backend's blocks changes nothing.
    draws = random.standard_normal((count, 6 + 2 * KNOTS**2), float32)
    noise = affine * draws[:, :6].T
    turn, shear = TURN * noise[0], SHEAR * noise[1]
    tall, wide = np.exp(STRETCH * noise[2:4])
    shift_y, shift_x = SHIFT * sides[:, None] * noise[4:]
    y = np.stack([tall * np.cos(turn), -wide * np.sin(turn), shift_y], axis=1)
    x = np.stack([tall * np.sin(turn) + shear, wide * np.cos(turn), shift_x], axis=1)
    x += slants[:, 2:] * y
    maps = np.stack([y, x], axis=1)
    maps[:, :, 2] += slants[:, :2]

    knots = draws[:, 6:].reshape(count, 2, KNOTS, KNOTS)
    knots = knots * (elastic * BEND * sides).astype(float32)[:, None, None]
    return Warps(
        affine=maps.astype(float32),
        pulls=_blend(shape[0]).T @ knots,
        blend=_blend(shape[1]),
        framed=np.zeros(sides + 3, float32),
        places=np.empty((2, *shape), float32),
    )


def _blend(length: int) -> ndarray:
    """Bell-shaped weights of the knots along one side, scaled to keep the variance at 1."""
    distance = np.linspace(0, KNOTS - 1, length) - np.arange(KNOTS)[:, None]
    weights = np.exp(-(distance**2))
    return (weights / np.linalg.norm(weights, axis=0)).astype(float32)


@kernel
def rescale(inputs: ndarray, pixels: ndarray, rows: ndarray, scale: ndarray) -> None:
    paper, gain, low = scale[0], scale[1], scale[2]
    for sample in range(len(rows)):
        new, old = inputs[sample], pixels[rows[sample]]
        for i in range(len(old)):
            new[i] = (float32(old[i]) - paper) * gain + low


@kernel
def warp(
    inputs: ndarray,
    pixels: ndarray,
    rows: ndarray,
    scale: ndarray,
    affine: ndarray,
    pulls: ndarray,
    blend: ndarray,
    framed: ndarray,
    places: ndarray,
) -> None:
    """Like `rescale`, but reading each image through its warp, with bilinear interpolation."""
    paper, gain, low = scale[0], scale[1], scale[2]
    _, height, width = places.shape
    middle_y, middle_x = float32(height - 1) / float32(2), float32(width - 1) / float32(2)
    for sample in range(len(rows)):
        new, old = inputs[sample], pixels[rows[sample]]
        for y in range(height):
            for x in range(width):
                framed[y + 1, x + 1] = float32(old[y * width + x]) - paper

        for axis in range(2):
            by_y, by_x, shift = affine[sample, axis]
            edge = float32(places.shape[axis + 1] + 1)
            for y in range(height):
                start = by_y * (float32(y) - middle_y) + shift + edge / float32(2)
                for x in range(width):
                    place = start + by_x * (float32(x) - middle_x)
                    for knot in range(KNOTS):
                        place += pulls[sample, axis, y, knot] * blend[knot, x]
                    places[axis, y, x] = min(max(place, float32(0)), edge)

        for y in range(height):
            for x in range(width):
                top, left = uint32(places[0, y, x]), uint32(places[1, y, x])
                down, right = places[0, y, x] - float32(top), places[1, y, x] - float32(left)
                upper, lower = framed[top, left], framed[top + 1, left]
                upper += (framed[top, left + 1] - upper) * right
                lower += (framed[top + 1, left + 1] - lower) * right
                new[y * width + x] = (upper + (lower - upper) * down) * gain + low
