"""Images as a file holds them, before they become a dataset."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from digitlab.data.labels import as_classes
from digitlab.errors import DigitlabError

NARROW = 16  # a table of fewer columns holds no images
MAX_IMAGES = 3_000_000
MAX_BYTES = 4 * 10**9  # of one file, unpacked


class DataWarning(UserWarning):
    """Something about the data was corrected or left out."""


@dataclass(frozen=True)
class Options:
    """What settles a file that can be read in more than one way."""

    label_column: str | None = None
    image_shape: tuple[int, int] | None = None
    transpose: bool | None = None
    as_is: bool = False  # correct nothing
    narrowest: int = NARROW
    as_classes: Callable[[np.ndarray, Callable[[Any], str]], np.ndarray] = as_classes
    remarks: list[str] = field(default_factory=list)  # collects what the user must be told

    def leave_out(self, names: list[str], why: str) -> None:
        if names:
            more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
            self.remarks.append(f"left out, {why}: {', '.join(names[:4])}{more}")


@dataclass(frozen=True, eq=False)
class Images:
    origin: str  # the file, for messages
    pixels: np.ndarray = field(repr=False)  # (N, height, width); uint8 if exact, else float32
    labels: np.ndarray | None = field(repr=False)  # (N,) integers or text
    layout: str  # how it was read, in words
    ids: np.ndarray | None = field(default=None, repr=False)  # a table's index column
    roles: np.ndarray | None = field(default=None, repr=False)  # a table's split column

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]


Parts = dict[str, Images]  # by role: "train", "validation", "test", or "" where a file doesn't say


def checked_images(
    origin: Any,
    pixels: np.ndarray,
    labels: np.ndarray | None,
    layout: str,
    options: Options,
    lines: np.ndarray | None = None,
) -> Images:
    """Check and shape what a reader found. `lines` has each image's line or file name."""

    def place(row: Any) -> str:
        if lines is None:
            return f"{origin}, image {row + 1}"
        return f"{origin}, {'line ' * (lines.dtype.kind != 'U')}{lines[row]}"

    if pixels.size == 0:
        raise DigitlabError(f"{origin} holds no images")
    check_size(origin, images=len(pixels))
    if labels is not None and len(labels) != len(pixels):
        raise DigitlabError(f"{origin}: {len(pixels):,} images but {len(labels):,} labels")
    shape = _shape(origin, pixels.shape[1:], options.image_shape)
    pixels = compact(pixels).reshape(len(pixels), *shape)
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels).all(axis=(1, 2))).all():
        raise DigitlabError(f"{place(finite.argmin())}: a pixel is NaN, infinite or missing")
    if labels is not None:
        labels = options.as_classes(labels, place)
    return Images(str(origin), pixels, labels, layout)


def check_size(origin: Any, images: int = 0, unpacked: int = 0) -> None:
    if images > MAX_IMAGES or unpacked > MAX_BYTES:
        limit = f"{MAX_IMAGES:,} images, and {MAX_BYTES / 1e9:.0f} GB unpacked"
        raise DigitlabError(f"{origin} is too large: the limit is {limit}")


def compact(values: np.ndarray) -> np.ndarray:
    """In C order, and as bytes where that loses nothing."""
    if values.dtype == np.uint8:
        return np.require(values, requirements=["C", "W"])
    with np.errstate(invalid="ignore", over="ignore"):
        small = values.astype(np.uint8, order="C")
        return small if np.array_equal(small, values) else values.astype(np.float32, order="C")


def is_image_size(count: int, shape: tuple[int, int] | None) -> bool:
    return count == math.prod(shape) if shape else count > 1 and math.isqrt(count) ** 2 == count


def size_of(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _shape(origin: Any, found: tuple[int, ...], asked: tuple[int, int] | None) -> tuple[int, ...]:
    count = math.prod(found)
    if len(found) == 2 and asked in (None, found):
        return found
    if len(found) == 1 and is_image_size(count, asked):
        return asked or (math.isqrt(count),) * 2
    advice = f"not {size_of(asked)}" if asked else "which is no square: give --image-shape"
    raise DigitlabError(f"{origin} has images of {size_of(found)} pixels, {advice}")
