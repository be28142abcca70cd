"""From raw pixels to a network's inputs. This file travels with each logged model."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

OTHER_SCALE = 8  # the usual scales, 0..1, 0..16 and 0..255, lie twice this factor apart


@dataclass(frozen=True)
class ImageStyle:
    """What the training images look like, so that a new picture can be drawn the same way."""

    shape: tuple[int, int]
    paper: float  # the raw value of the background
    ink: float  # the raw value of a full stroke
    box: tuple[float, float]  # the height and width that a digit fills at most, in pixels
    stroke: float  # the usual width of a stroke, in pixels
    centre: tuple[float, float]  # where the ink's centre of mass lies on average, from the middle
    wander: float  # the farthest that it lies from there

    @property
    def full_shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        return *self.shape, 1

    @property
    def size(self) -> int:
        """The length of an image as a row."""
        return math.prod(self.full_shape)

    def darkness(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels on a scale from 0 (paper) to 1 (ink)."""
        return darkness(pixels, self.paper, self.ink)

    def raw(self, darkness: np.ndarray) -> np.ndarray:
        """The inverse of `darkness`."""
        return self.paper + (self.ink - self.paper) * darkness


@dataclass(frozen=True)
class Preparation:
    style: ImageStyle
    input_range: tuple[float, float] = (0.0, 1.0)
    deskew: bool = False
    contrast: float = 0  # of the training images, to tell pixels on another scale; 0 takes any

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        images = self.style.darkness(rows)
        if self.deskew:
            images = straighten(images, self.style.shape)
        low, high = self.input_range
        return images if (low, high) == (0, 1) else low + (high - low) * images

    @property
    def gain_and_offset(self) -> tuple[float, float]:
        """The scaling as `gain * pixel + offset`."""
        low, high = self.input_range
        gain = (high - low) / (self.style.ink - self.style.paper)
        return gain, low - gain * self.style.paper

    def checked_rows(self, pixels: Any) -> np.ndarray:
        """Images as rows, if they have the shape and the scale of the training images."""
        images, style = np.asarray(pixels), self.style
        height, width = style.shape
        if images.shape[1:] not in ((height * width,), (height, width)):
            raise ValueError(
                f"the model reads {height}x{width} images: give pixels of shape "
                f"(N, {height * width}) or (N, {height}, {width}), not {images.shape}"
            )
        rows = images.reshape(len(images), height * width)
        if images.dtype.kind not in "buif" or not np.isfinite(found := contrast_of(rows)):
            raise ValueError("pixels must be finite numbers, with none missing")
        if found and self.contrast and not 1 / OTHER_SCALE < found / self.contrast < OTHER_SCALE:
            low, high = sorted((style.paper, style.ink))
            raise ValueError(
                f"the model reads pixels from {low:g} to {high:g}, and these run from "
                f"{rows.min() + 0:g} to {rows.max() + 0:g}: scale them alike"
            )
        return rows


def contrast_of(rows: np.ndarray) -> float:
    """The median span of an image's values, leaving out blank ones. NaN if any is not finite."""
    spans = rows.max(axis=1).astype(float) - rows.min(axis=1)
    if not np.isfinite(spans).all():
        return np.nan
    return float(np.median(spans[spans > 0])) if spans.any() else 0.0


def darkness(pixels: np.ndarray, paper: float, ink: float) -> np.ndarray:
    images = pixels.astype(np.float32)
    if paper:
        images -= paper
    return np.divide(images, np.float32(ink - paper), out=images)


def slants(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each image's centre of ink, from the middle, and its lean: (N, 3) of y, x and dx/dy."""
    sums = np.maximum(images, 0) @ moment_weights(shape)
    mean_y, mean_x, mean_yy, mean_yx = (sums[:, 1:] / np.maximum(sums[:, :1], 1e-6)).T
    lean = (mean_yx - mean_y * mean_x) / np.maximum(mean_yy - mean_y**2, 1e-2)
    return np.stack([mean_y, mean_x, lean], axis=1).astype(np.float32)


@functools.cache
def moment_weights(shape: tuple[int, int]) -> np.ndarray:
    """(pixels, 5): an image times this gives its sums of 1, y, x, y * y and y * x."""
    y, x = (np.indices(shape).reshape(2, -1).T - (np.array(shape) - 1) / 2).T
    return np.stack([np.ones_like(y), y, x, y * y, y * x], axis=1).astype(np.float32)


def straighten(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Shear each image upright and move its centre of ink to the middle.

    That slides the whole image up or down, and then each of its rows left or right.
    """
    (height, width), count = shape, len(images)
    centre_y, centre_x, lean = slants(images, shape).T
    level = _slide(images.reshape(count, height * width), centre_y, width)
    shifts = centre_x[:, None] + lean[:, None] * (np.arange(height) - (height - 1) / 2)
    return _slide(level.reshape(-1, width), shifts.ravel(), 1).reshape(count, height * width)


def _slide(rows: np.ndarray, shifts: np.ndarray, step: int) -> np.ndarray:
    """Read each row from `shift * step` entries further on, between neighbours, and 0 beyond."""
    count, length = rows.shape
    shifts = shifts.clip(-length / step, length / step)
    whole = np.floor(shifts)
    margin = (int(np.abs(whole).max(initial=0)) + 1) * step
    framed = np.zeros((count + 1, margin + length), np.float32)
    framed[:-1, margin:] = rows
    starts = np.arange(count) * (margin + length) + margin + step * whole.astype(int)
    # Each window is one item of raw bytes, which NumPy gathers faster than a short row.
    windows = np.ndarray(framed.size - length + 1, f"V{4 * length}", framed, strides=[4])
    near, far = (windows[x].view(np.float32).reshape(rows.shape) for x in (starts, starts + step))
    far -= near
    far *= (shifts - whole).astype(np.float32)[:, None]
    return np.add(near, far, out=near)
