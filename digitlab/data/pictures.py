"""Open a picture file as a viewer would show it."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence
from pillow_heif import register_heif_opener

from digitlab.data.images import Fitting, keys_of
from digitlab.errors import DigitlabError, first_line, unreadable

register_heif_opener()

MAX_PIXELS = 150_000_000
THUMBNAIL, LARGEST_KEPT, USUAL_AREA = 256, 64 * 64, 32 * 32  # pixels
FORMATS = "PNG", "JPEG", "BMP", "WEBP", "GIF", "TIFF", "PPM", "HEIF", "AVIF", "JPEG2000"
DEPTHS = 1, 255, 1023, 4095, 65535  # the white of deep pictures, which seldom declare it
# By EXIF's orientation.
UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))

Source = Path | BytesIO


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
                size = page.size
                if longest:
                    page.draft(None, (longest, longest))  # a JPEG decodes small at little cost
                scale, picture = size[0] / page.width, as_shown(page, depths)
                picture.info["full_size"] = tuple(round(scale * x) for x in picture.size)
                if longest:
                    picture.thumbnail((longest, longest), Image.Resampling.BOX)
                yield picture
    except Image.DecompressionBombError:
        limit = MAX_PIXELS // 10**6
        raise DigitlabError(f"{name} is too large: the limit is {limit} megapixels") from None
    except Image.UnidentifiedImageError:
        raise DigitlabError(f"{name} is no picture that we read: save it as PNG or JPEG") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise DigitlabError(f"{name} can't be read: {first_line(error)}") from None
    except (TypeError, LookupError) as error:
        raise unreadable(name, error) from error


def as_shown(picture: Image.Image, depths: tuple[int, ...] = DEPTHS) -> Image.Image:
    """Upright and opaque, in 8-bit grey or RGB."""
    return _opaque(_eight_bit(_upright(picture), depths))


def fitting_for(shape: tuple[int, int]) -> Fitting:
    """The one way from a picture to an image of this shape, in training and in prediction."""
    return Fitting(partial(resized, shape=shape), max(THUMBNAIL, 2 * max(shape)))


def key_of(page: Image.Image, source: Source, number: int) -> int:
    """The same whatever it is resized to: of a small picture's pixels, or else of its file."""
    if max(page.info["full_size"]) < THUMBNAIL // 2:
        return keys_of([resized(page, page.size[::-1])])[0]
    content = source.read_bytes() if isinstance(source, Path) else source.getvalue()
    return keys_of([np.frombuffer(content + bytes(number), np.uint8)])[0]


def resized(picture: Image.Image, shape: tuple[int, int]) -> np.ndarray:
    """With two axes if it is grey."""
    pixels = np.asarray(picture.resize(shape[::-1], Image.Resampling.LANCZOS))
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


def usual_shape(pictures: list[Image.Image]) -> tuple[int, int]:
    """That of most pictures, if it is small. Else the median one, shrunk to a size that trains."""
    sizes = [picture.size[::-1] for picture in pictures]
    (height, width), count = Counter(sizes).most_common(1)[0]
    if 2 * count > len(sizes) and height * width <= LARGEST_KEPT:
        return height, width
    median = np.median(sizes, axis=0)
    height, width = (median * min((USUAL_AREA / median.prod()) ** 0.5, 1) / 4).round().clip(2) * 4
    return int(height), int(width)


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
