"""Images as a file holds them, before they become a dataset."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from digitlab.errors import DigitlabError

MAX_IMAGES = 3_000_000
STRAY = 0.02  # of the labels
MAX_BYTES = 4 * 10**9  # of one file, unpacked
USUAL_RANGES = (0.0, 1.0), (-1.0, 1.0), (0.0, 16.0), (0.0, 255.0)
CHUNK = 1 << 22  # values checked at once


@dataclass(frozen=True)
class Options:
    """What settles a file that can be read in more than one way."""

    label_column: str | None = None
    image_shape: tuple[int, int] | None = None
    transpose: bool | None = None


@dataclass(frozen=True, eq=False)
class Images:
    origin: str  # the file, for messages
    pixels: np.ndarray = field(repr=False)  # (N, height, width); uint8 if exact, else float32
    labels: np.ndarray | None = field(repr=False)  # (N,) integers or text
    layout: str  # how it was read, in words

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[2]

    def transposed(self) -> "Images":
        pixels = np.ascontiguousarray(self.pixels.swapaxes(1, 2))
        return replace(self, pixels=pixels, layout=f"{self.layout}; transposed")


Parts = dict[str, Images]  # by role: "train", "validation", "test", or "" where a file doesn't say


def checked_images(
    origin: Any,
    pixels: np.ndarray,
    labels: np.ndarray | None,
    layout: str,
    options: Options,
    lines: np.ndarray | None = None,
) -> Images:
    """Every reader ends here. `pixels` is flat or shaped, and `lines` numbers a text's rows."""

    def place(row: Any) -> str:
        return f"{origin}, " + (f"image {row + 1}" if lines is None else f"line {lines[row]}")

    if pixels.size == 0:
        raise DigitlabError(f"{origin} holds no images")
    check_size(origin, images=len(pixels))
    if pixels.dtype.kind not in "buif":
        raise DigitlabError(f"{origin}: pixels must be numbers, not {pixels.dtype}")
    shape = _shape(origin, pixels.shape[1:], options.image_shape)
    pixels = compact(pixels).reshape(len(pixels), *shape)
    if pixels.dtype.kind == "f" and not (finite := np.isfinite(pixels).all(axis=(1, 2))).all():
        raise DigitlabError(f"{place(finite.argmin())}: a pixel is NaN, infinite or missing")
    if labels is not None:
        labels = as_numbers(labels)
        if (bad := _bad_labels(labels)).any():
            raise DigitlabError(
                f"{place(bad.argmax())}: the label '{_plain(labels[bad.argmax()])}' is no class "
                f"({bad.sum():,} like it). Give whole numbers from 0 or names, or remove those rows"
            )
        labels = labels if labels.dtype.kind == "U" else labels.astype(np.int64)
    return Images(str(origin), pixels, labels, layout)


def check_size(origin: Any, images: int = 0, unpacked: int = 0) -> None:
    if images > MAX_IMAGES or unpacked > MAX_BYTES:
        raise DigitlabError(
            f"{origin} is too large: the limit is {MAX_IMAGES:,} images, and "
            f"{MAX_BYTES / 1e9:.0f} GB unpacked"
        )


def compact(values: np.ndarray) -> np.ndarray:
    """A C-ordered copy, as bytes where that loses nothing."""
    with np.errstate(invalid="ignore", over="ignore"):
        small = values.astype(np.uint8, order="C")
        step = max(CHUNK * len(values) // max(values.size, 1), 1)
        starts = range(0, len(values), step)
        exact = all(np.array_equal(small[i : i + step], values[i : i + step]) for i in starts)
        return small if exact else values.astype(np.float32, order="C")


def as_numbers(cells: np.ndarray) -> np.ndarray:
    """Floats if every cell is a number, else text without the spaces around it."""
    if cells.dtype.kind == "S":
        cells = np.strings.decode(cells, "utf-8")
    try:
        return cells.astype(np.float64)
    except (ValueError, TypeError):
        return np.strings.strip(cells.astype(str))


def is_one_hot(columns: np.ndarray) -> bool:
    ones = columns == 1
    return bool((ones | (columns == 0)).all() and (ones.sum(axis=1) == 1).all())


def is_image_size(count: int, shape: tuple[int, int] | None) -> bool:
    return count == math.prod(shape) if shape else count > 1 and math.isqrt(count) ** 2 == count


def pixel_range(pixels: np.ndarray) -> tuple[float, float]:
    """The usual scale that the values fill, allowing for resampling's overshoot; else their own."""
    least, most = float(pixels.min()), float(pixels.max())
    for low, high in USUAL_RANGES:
        slack = 0 if pixels.dtype == np.uint8 else 0.15 * (high - low)
        if low - slack <= least and (low + high) / 2 < most <= high + slack:
            return low, high
    return least, most


def _shape(origin: Any, found: tuple[int, ...], asked: tuple[int, int] | None) -> tuple[int, ...]:
    count = math.prod(found)
    if len(found) == 2 and asked in (None, found):
        return found
    if len(found) == 1 and is_image_size(count, asked):
        return asked or (math.isqrt(count),) * 2
    size = "x".join(map(str, found))
    if asked:
        raise DigitlabError(f"{origin} has images of {size} pixels, not {asked[0]}x{asked[1]}")
    raise DigitlabError(
        f"{origin} has {size} pixels an image, which is no square: give --image-shape"
    )


def _bad_labels(labels: np.ndarray) -> np.ndarray:
    """Missing labels, and the negative ones that often stand for them."""
    if labels.dtype.kind == "U":
        names, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
        missing = np.isin(np.strings.lower(names), ["", "nan", "n/a", "#n/a", "none", "null"])
        # Among numbers, words are no classes if they are rare, as #DIV/0!, or only "NA" and "?".
        words = np.array([as_numbers(name).dtype.kind == "U" for name in names[:, None]])
        only_marks = np.isin(names[words & ~missing], ["NA", "?"]).all()
        if only_marks or counts[words].sum() <= STRAY * len(labels):
            missing |= words
        return missing[which]
    if set(np.unique(labels)) == {-1, 1}:
        return np.zeros(len(labels), bool)
    return ~((labels >= 0) & (labels < 2**53) & (labels == np.floor(labels)))


def _plain(label: Any) -> str:
    return label if isinstance(label, str) else f"{label:g}"
