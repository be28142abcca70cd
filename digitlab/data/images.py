"""Images as a file holds them, before they become a dataset."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from digitlab.data.labels import as_classes
from digitlab.errors import DigitlabError
from digitlab.model.preparation import with_channels

NARROW = 16  # a table of fewer columns holds no images
MAX_IMAGES, MAX_SIDE = 3_000_000, 1024
MAX_BYTES = 4 * 10**9  # of one file, unpacked


class DataWarning(UserWarning):
    """Something about the data was corrected or left out."""


class Fitting(NamedTuple):
    """How a picture becomes an image."""

    image: Callable[[Any], np.ndarray | None]  # None if it can't
    longest: int | None = None  # the side to which the picture is shrunk first
    is_for_a_model: bool = False  # whose own way this is, so that it needs no remark


@dataclass(frozen=True)
class Options:
    """What settles a file that can be read in more than one way."""

    label_column: str | None = None
    image_shape: tuple[int, int] | None = None
    transpose: bool | None = None
    as_is: bool = False  # correct nothing
    grey: bool = False  # drop colour
    fitting: list[Fitting] = field(default_factory=list)  # one; else the first pictures choose it
    zip_encoding: str = "utf-8"  # of names, where an archive does not state it
    narrowest: int = NARROW
    as_classes: Callable[[np.ndarray, Callable[[Any], str]], np.ndarray] = as_classes
    remarks: list[str] = field(default_factory=list)  # collects what the user must be told

    def __post_init__(self) -> None:
        if (shape := self.image_shape) and not 0 < min(shape) <= math.prod(shape) <= MAX_SIDE**2:
            limit = size_of((MAX_SIDE, MAX_SIDE))
            raise DigitlabError(f"images can't be {size_of(shape)}: the limit is {limit} pixels")

    def warn(self) -> None:
        for remark in dict.fromkeys(self.remarks):
            warnings.warn(remark, DataWarning, stacklevel=4)

    def leave_out(self, names: list[str], why: str) -> None:
        if names:
            more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
            self.remarks.append(f"left out, {why}: {', '.join(names[:4])}{more}")


@dataclass(frozen=True, eq=False)
class Images:
    origin: str  # the file, for messages
    pixels: np.ndarray = field(repr=False)  # (N, height, width[, 3]); uint8 if exact, else float32
    labels: np.ndarray | None = field(repr=False)  # (N,) integers or text
    layout: str  # how it was read, in words
    ids: np.ndarray | None = field(default=None, repr=False)  # a table's index column
    roles: np.ndarray | None = field(default=None, repr=False)  # a table's split column
    names: np.ndarray | None = field(default=None, repr=False)  # each one's file, or line
    keys: np.ndarray | None = field(default=None, repr=False)  # of pictures, before any change
    pictures: str = ""  # as in a Dataset

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]

    @property
    def is_colour(self) -> bool:
        return self.pixels.ndim == 4

    def with_channels(self, channels: int) -> "Images":
        """In grey, or in colour. Each image keeps its key."""
        if self.is_colour == (channels == 3):
            return self
        pixels = with_channels(self.pixels if self.is_colour else self.pixels[..., None], channels)
        pixels = compact(pixels.round() if self.pictures and channels == 1 else pixels)
        keys = keys_of(self.pixels) if self.keys is None else self.keys
        return replace(self, pixels=pixels if channels == 3 else pixels[..., 0], keys=keys)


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
        if lines.dtype.kind == "U":  # the names of files
            return f"{origin}, {lines[row]}"
        return f"{origin}, line {lines[row]}"

    if pixels.size == 0:
        raise DigitlabError(f"{origin} holds no images")
    check_size(origin, images=len(pixels))
    if labels is not None and len(labels) != len(pixels):
        raise DigitlabError(f"{origin}: {len(pixels):,} images but {len(labels):,} labels")
    shape = _shape(origin, pixels.shape[1:], options.image_shape)
    rows = compact(pixels).reshape(len(pixels), -1)
    if rows.dtype.kind == "f" and not (finite := np.isfinite(rows).all(axis=1)).all():
        raise DigitlabError(f"{place(finite.argmin())}: a pixel is NaN, infinite or missing")
    if len(shape) == 3 and pixels.ndim == 2 and _has_planes(rows[:200], shape):
        rows = np.ascontiguousarray(rows.reshape(len(rows), 3, -1).swapaxes(1, 2))
        layout += "; red, then green, then blue"
    if labels is not None:
        labels = options.as_classes(labels, place)
    return Images(str(origin), rows.reshape(len(rows), *shape), labels, layout, names=lines)


def keys_of(images: Iterable[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each image's pixels. Splits follow from it, so it must never change."""
    digests = (hashlib.sha256(x.tobytes()).digest()[:8] for x in images)
    return np.frombuffer(b"".join(digests), "<u8")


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
    return _flat_shape(count, shape) is not None


def size_of(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def _flat_shape(count: int, asked: tuple[int, int] | None) -> tuple[int, ...] | None:
    """Of a row of so many values, in grey or in colour. Unless it is asked for, it is square."""
    for channels, least in ((), 2), ((3,), 5):
        side = max(math.isqrt(max(count, 0) // math.prod(channels)), least)
        if math.prod(shape := (*(asked or (side, side)), *channels)) == count:
            return shape
    return None


def _shape(origin: Any, found: tuple[int, ...], asked: tuple[int, int] | None) -> tuple[int, ...]:
    if len(found) > 1 and asked in (None, found[:2]):
        return found
    if len(found) == 1 and (shape := _flat_shape(found[0], asked)):
        return shape
    advice = f"not {size_of(asked)}" if asked else "which is no square: give --image-shape"
    raise DigitlabError(f"{origin} has images of {size_of(found[:2])} pixels, {advice}")


def _has_planes(rows: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether colour rows hold a channel after another, as CIFAR's do: they are smoother so."""
    values = rows.astype(np.float32)
    readings = values.reshape(-1, *shape[:2]), values.reshape(-1, *shape)
    in_planes, by_pixel = (np.abs(np.diff(x, axis=1)).mean() for x in readings)
    return bool(in_planes < by_pixel)
