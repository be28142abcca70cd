"""Pictures and images from files, arrays and PIL images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from digitlab.data.pictures import as_shown, open_pages
from digitlab.data.readers.folders import is_bitmap, read_bitmap
from digitlab.data.scale import pixel_range
from digitlab.errors import DigitlabError
from digitlab.model.preparation import darkness


def pages_of(path: Path, longest: int | None = None) -> Iterator[Image.Image]:
    if is_bitmap(path):
        yield Image.fromarray(255 * read_bitmap(path))
    else:
        yield from open_pages(path, str(path), longest)


def as_picture(source: Image.Image | np.ndarray) -> Image.Image:
    """An upright, opaque picture in grey or RGB. An array may be on any scale."""
    if isinstance(source, np.ndarray):
        low, high = pixel_range(source)
        shades = 255 * darkness(source, low, high if high > low else low + 1).clip(0, 1)
        source = Image.fromarray(shades.round().astype(np.uint8))
    return as_shown(source)


def as_array(source: Any, shape: tuple[int, int]) -> np.ndarray:
    """Images as (N, height, width), or (N, height, width, channels) in colour."""
    try:
        array = np.asarray(source)
    except ValueError:
        raise DigitlabError("the images have different shapes: give a list of arrays") from None
    if array.dtype.kind not in "buif":
        kind = type(source).__name__
        raise DigitlabError(f"this {kind} holds no pixels: give a path, a PIL image or numbers")
    if not np.isfinite(array).all():
        raise DigitlabError("pixels must be finite numbers, with none missing")
    array = array.astype(np.uint8) if array.dtype == bool else array
    if array.ndim > 2 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.size and (
        array.shape[-3:] == (*shape, 3) or array.shape[array.ndim > 1 :] == (3 * np.prod(shape),)
    ):
        return array.reshape(-1, *shape, 3)
    if array.size and (
        array.shape[-2:] == shape or array.shape[array.ndim > 1 :] == (np.prod(shape),)
    ):
        return array.reshape(-1, *shape)
    sides = array.ndim - (array.ndim > 2 and array.shape[-1] in (3, 4))
    if sides not in (2, 3) or not array.size:
        raise DigitlabError(
            f"an array of shape {array.shape} is no picture, nor rows of {np.prod(shape)} pixels"
        )
    return array[None] if sides == 2 else array
