"""Open a picture file as a viewer would show it."""

import warnings
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from digitlab.errors import DigitlabError, first_line

MAX_PIXELS = 150_000_000
FORMATS = "PNG", "JPEG", "BMP", "WEBP", "GIF", "TIFF", "PPM"


def open_picture(source: Path | IO[bytes], name: str, longest: int | None = None) -> Image.Image:
    """Upright, in RGB, on an opaque background, and shrunk to at most `longest` pixels a side."""
    too_large = DigitlabError(f"{name} is too large: the limit is {MAX_PIXELS // 10**6} megapixels")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise too_large
            if longest:
                file.draft(None, (longest, longest))  # a JPEG decodes small at little cost
            picture = _opaque(_eight_bit(ImageOps.exif_transpose(file)))
    except Image.DecompressionBombError:
        raise too_large from None
    except Image.UnidentifiedImageError:
        raise DigitlabError(f"{name} is no picture that we read: save it as PNG or JPEG") from None
    except DigitlabError:
        raise
    except (OSError, ValueError, SyntaxError) as error:
        raise DigitlabError(f"{name} can't be read: {first_line(error)}") from None
    if longest:
        picture.thumbnail((longest, longest), Image.Resampling.BOX)
    return picture.convert("RGB")


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion cuts deep values off at 255."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture, np.float32)
    top = next((top for top in (1, 255, 65535) if values.max() <= top), values.max())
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
