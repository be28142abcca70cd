"""From raw pixels to a network's inputs. This file travels with each logged model."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)
OTHER_SCALE = 8  # the usual scales, 0..1, 0..16 and 0..255, lie twice this factor apart
PHOTO_LENGTH = 20  # of a standardised photo as a vector; an image of MNIST has about 9
FLAT = 1e-8  # added to a variance, so that a blank photo stays blank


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
    channels: int = 1  # 3 in colour; a pixel's lie side by side

    @property
    def full_shape(self) -> tuple[int, int, int]:
        """Height, width and channels."""
        return *self.shape, self.channels

    @property
    def size(self) -> int:
        """The length of an image as a row."""
        return math.prod(self.full_shape)

    def darkness(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels on a scale from 0 (paper) to 1 (ink)."""
        return darkness(pixels, self.paper, self.ink)

    def shown(self, pixels: np.ndarray) -> np.ndarray:
        """One image for a figure: grey as its darkness, and colour as RGB from 0 to 1."""
        image = self.darkness(pixels).clip(0, 1)
        return image.reshape(self.full_shape if self.channels > 1 else self.shape)

    def raw(self, darkness: np.ndarray) -> np.ndarray:
        """The inverse of `darkness`."""
        return self.paper + (self.ink - self.paper) * darkness


@dataclass(frozen=True)
class Preparation:
    style: ImageStyle
    input_range: tuple[float, float] = (0.0, 1.0)
    deskew: bool = False
    contrast: float = 0  # of the training images, to tell pixels on another scale; 0 takes any
    # Photos have no paper. Each is standardised, and then this mean of them all is taken away.
    mean_photo: tuple[float, ...] = field(default=(), repr=False)
    # Which pictures it takes whole, as it took those that it trained on: "all", "its size" or none.
    takes_whole: str = ""
    turn: str = ""  # how those were turned upright

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self.mean_photo:
            images = self.photo_gain * (standardised(rows) - self.mean_row)
        else:
            images = self.style.darkness(rows)
        if self.deskew:
            images = straighten(images, self.style.shape)
        low, high = self.input_range
        return images if (low, high) == (0, 1) else low + (high - low) * images

    @functools.cached_property
    def mean_row(self) -> np.ndarray:
        return np.array(self.mean_photo, np.float32)

    @property
    def photo_gain(self) -> float:
        """Gives a photo of any size about the same length, so that the same rates suit it."""
        return PHOTO_LENGTH / self.style.size**0.5

    @property
    def gain_and_offset(self) -> tuple[float, Any]:
        """The scaling as `gain * pixel + offset`; for photos, of their standardised pixels."""
        low, high = self.input_range
        if self.mean_photo:
            gain = (high - low) * self.photo_gain
            return gain, low - gain * self.mean_row
        gain = (high - low) / (self.style.ink - self.style.paper)
        return gain, low - gain * self.style.paper

    def checked_rows(self, pixels: Any) -> np.ndarray:
        """Images as rows, if they have the shape, the scale and the ink of the training images."""
        images, style = np.asarray(pixels), self.style
        shape, area = style.shape, math.prod(style.shape)
        if images.shape[1:] not in (shape, (*shape, 1), (*shape, 3), (area,), (3 * area,)):
            own = style.full_shape if style.channels > 1 else shape
            raise ValueError(
                f"the model reads {shape[0]}x{shape[1]} images: give pixels of shape "
                f"(N, {style.size}) or (N, {', '.join(map(str, own))}), not {images.shape}"
            )
        rows = images.reshape(len(images), math.prod(images.shape[1:]))
        if images.dtype.kind not in "buif" or not np.isfinite(found := contrast_of(rows)):
            raise ValueError("pixels must be finite numbers, with none missing")
        if rows.shape[1] != style.size:
            rows = with_channels(
                rows.reshape(len(rows), area, rows.shape[1] // area), style.channels
            )
            rows = rows.reshape(len(rows), style.size)
        if found and self.contrast and not self.mean_photo:
            self._check_ink(rows, found)
        return rows

    def _check_ink(self, rows: np.ndarray, contrast: float) -> None:
        style = self.style
        low, high = sorted((style.paper, style.ink))
        if not 1 / OTHER_SCALE < contrast / self.contrast < OTHER_SCALE:
            raise ValueError(
                f"the model reads pixels from {low:g} to {high:g}, and these run from "
                f"{rows.min() + 0:g} to {rows.max() + 0:g}: scale them alike"
            )
        some = style.darkness(rows[:: len(rows) // 100 + 1]).reshape(-1, *style.shape)
        is_inked = (corners(some).min(axis=1) > 0.6) & (some.min(axis=(1, 2)) < 0.5)
        if self.contrast > 0.9 * (high - low) and is_inked.mean() > 0.5:
            own, other = ("light", "dark") if style.paper < style.ink else ("dark", "light")
            raise ValueError(
                f"the model reads {own} ink on {other}, and these have {other} ink on {own}: "
                f"give {low + high:g} - pixels"
            )


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """In grey or in colour. The last axis holds the channels."""
    if images.shape[-1] == channels:
        return images
    return images.repeat(3, axis=-1) if channels == 3 else (images @ LUMINANCE)[..., None]


def standardised(rows: np.ndarray) -> np.ndarray:
    """Each row with a mean of 0 and a variance of 1, so that light and exposure don't count."""
    centred = rows - rows.mean(axis=1, keepdims=True, dtype=np.float32)
    centred = centred.astype(np.float32, copy=False)
    variances = np.einsum("ij,ij->i", centred, centred)[:, None] / rows.shape[1]
    return np.divide(centred, np.sqrt(variances + np.float32(FLAT)), out=centred)


def corners(images: np.ndarray) -> np.ndarray:
    return images[:, [0, 0, -1, -1], [0, -1, 0, -1]]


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
