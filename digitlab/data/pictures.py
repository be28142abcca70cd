"""Open a picture file as a viewer would show it."""

import warnings
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageSequence
from pillow_heif import register_heif_opener

from digitlab.errors import DigitlabError, first_line

register_heif_opener()

MAX_PIXELS = 150_000_000
FORMATS = "PNG", "JPEG", "BMP", "WEBP", "GIF", "TIFF", "PPM", "HEIF", "AVIF", "JPEG2000"
DEPTHS = 1, 255, 1023, 4095, 65535  # the white of deep pictures, which seldom declare it
UPRIGHT = dict(
    zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True)
)  # by EXIF

Source = Path | IO[bytes]


def open_picture(source: Source, name: str, longest: int | None = None) -> Image.Image:
    """Upright, in RGB, on an opaque background, and shrunk to at most `longest` pixels a side."""
    return next(open_pages(source, name, longest)).convert("RGB")


def open_pages(
    source: Source, name: str, longest: int | None = None, depths: tuple[int, ...] = DEPTHS
) -> Iterator[Image.Image]:
    """Like `open_picture`, for each page of a TIFF; and grey stays grey."""
    try:
        # Given a path, Pillow maps a grey TIFF into memory, which scrambles a rotated one.
        with source.open("rb") if isinstance(source, Path) else nullcontext(source) as file:
            with warnings.catch_warnings(action="ignore"):
                opened = Image.open(file, formats=FORMATS)
            for page in ImageSequence.Iterator(opened) if opened.format == "TIFF" else [opened]:
                if page.width * page.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                if page.tell() and getattr(page, "tag_v2", {}).get(254, 0) & 1:
                    continue  # a thumbnail
                if longest:
                    page.draft(None, (longest, longest))  # a JPEG decodes small at little cost
                picture = as_shown(page, depths)
                if longest:
                    picture.thumbnail((longest, longest), Image.Resampling.BOX)
                yield picture
    except Image.DecompressionBombError:
        limit = MAX_PIXELS // 10**6
        raise DigitlabError(f"{name} is too large: the limit is {limit} megapixels") from None
    except Image.UnidentifiedImageError:
        raise DigitlabError(f"{name} is no picture that we read: save it as PNG or JPEG") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError) as error:
        raise DigitlabError(f"{name} can't be read: {first_line(error)}") from None


def as_shown(picture: Image.Image, depths: tuple[int, ...] = DEPTHS) -> Image.Image:
    """Upright and opaque, in 8-bit grey or RGB."""
    return _opaque(_eight_bit(_upright(picture), depths))


def grey_pages(
    source: Source, name: str, shape: tuple[int, int] | None, depths: tuple[int, ...] = DEPTHS
) -> list[np.ndarray]:
    """The pixels of each page, resized to `shape` if there is one."""
    pages = [x.convert("L") for x in open_pages(source, name, shape and max(shape) * 4, depths)]
    resized = (x.resize(shape[::-1], Image.Resampling.LANCZOS) if shape else x for x in pages)
    return [np.asarray(x) for x in resized]


def _upright(picture: Image.Image) -> Image.Image:
    """Only the orientation is read, so that another, mistyped EXIF tag does no harm."""
    with warnings.catch_warnings(action="ignore"):
        picture.load()  # which turns a TIFF
        with suppress(KeyError, TypeError, ValueError, SyntaxError, OSError):
            return picture.transpose(UPRIGHT[picture.getexif()[ExifTags.Base.Orientation]])
    return picture


def _eight_bit(picture: Image.Image, depths: tuple[int, ...]) -> Image.Image:
    """Pillow's own conversion cuts deep values off at 255."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture, np.float32)
    top = next((top for top in depths if values.max() <= top), values.max())
    return Image.fromarray(np.round(values.clip(0) * (255 / top)).astype(np.uint8))


def _opaque(picture: Image.Image) -> Image.Image:
    if not picture.has_transparency_data:
        return picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    picture = picture.convert("RGBA")
    alpha = picture.getchannel("A")
    shades = np.array(picture.convert("L").histogram(alpha.point(lambda x: x > 32)))
    light = shades[200:].sum() > 0.98 * shades.sum()
    # Light ink alone on a clear background needs a dark one. All else is taken to lie on paper.
    backdrop = Image.new("RGB", picture.size, "black" if light else "white")
    backdrop.paste(picture, mask=alpha)
    return backdrop
