"""Turn a picture into images for a network: one for each digit, drawn like its training images."""

import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from digitlab.data.corrections import TURNS
from digitlab.data.images import Images
from digitlab.data.pictures import fitting_for
from digitlab.data.scale import paper_and_ink
from digitlab.model.predictor import Predictor
from digitlab.model.preparation import ImageStyle, darkness, slants

Box = tuple[int, int, int, int]  # left, top, right and bottom, as Pillow's `crop` takes them
LARGEST_CROP = 1000  # its shorter side, in pixels; a larger picture has margins of its own
FLATTEST = 2  # width over height, of a digit that is not doubtful


class Found(NamedTuple):
    pixels: np.ndarray  # raw, for the network
    box: Box
    row: int = 1
    position: int = 1
    separator: str = ""
    is_doubtful: bool = False  # whatever the network says


def single_image(picture: Image.Image, network: Predictor) -> np.ndarray | None:
    """A picture that is known to show one thing, which the model may yet have to learn."""
    found = digits_in(picture, network, may_cut=False)
    return found[0].pixels if len(found) == 1 else None


def taken_whole(picture: Image.Image, network: Predictor) -> np.ndarray | None:
    """The image that it would have become in training, if the model takes it so."""
    preparation, style = network.preparation, network.style
    turn = TURNS[preparation.turn]
    _, height, width = turn(np.empty((1, *style.shape))).shape
    is_its_size = preparation.takes_whole and picture.size == (width, height)
    if not (is_its_size or preparation.takes_whole == "all"):
        return None
    fitting, small = fitting_for((height, width)), picture.copy()
    small.thumbnail((fitting.longest or 0,) * 2, Image.Resampling.BOX)
    images = Images("", np.array([fitting.image(small)]), None, "", pictures="resized")
    return turn(images.with_channels(style.channels).pixels)[0]


def digits_in(picture: Image.Image, network: Predictor, may_cut: bool = True) -> list[Found]:
    """The digits of a grey or RGB picture, in reading order. A blank picture has none."""
    if (whole := taken_whole(picture, network)) is not None:
        width, height = picture.info.get("full_size", picture.size)
        return [Found(whole, (0, 0, width, height))]
    if (image := _as_it_is(picture, network.style)) is not None:
        box = Image.fromarray(image > 0.5).getbbox() or (0, 0, *picture.size)
        return [Found(network.style.raw(image), box)]
    from digitlab.prediction.ink import find_ink, tight_crops  # SciPy is slow to load
    from digitlab.prediction.sheet import find_sheet

    for ink in tight_crops(picture):
        found = digits_in_ink(ink, network, (0, 0, *picture.size), is_photo=False)
        if len(found) == 1 and _are_clear(found, network):
            return found
    # A broad white stroke on black may look like an empty sheet.
    parts = [*filter(None, [find_sheet(picture)]), _with_margin(picture)]
    for is_reversed, (part, (x, y)) in itertools.product((False, True), parts):
        ink, box = find_ink(part, is_reversed), (x, y, x + part.width, y + part.height)
        found = digits_in_ink(ink, network, box, is_photo=True, may_cut=may_cut)
        if found and (not is_reversed or _are_clear(found, network)):
            limits = picture.size * 2
            return [x._replace(box=tuple(np.clip(x.box, 0, limits).tolist())) for x in found]
    return []


def digits_in_ink(
    ink: np.ndarray, network: Predictor, box: Box, is_photo: bool, may_cut: bool = True
) -> list[Found]:
    """The digits in a mask that covers this box of a picture."""
    from digitlab.prediction.layout import find_rows
    from digitlab.prediction.segmentation import raw_pixels

    found, corner, size = [], box[:2], np.subtract(box[2:], box[:2])
    for row, digits in enumerate(find_rows(ink, network, is_photo, may_cut), 1):
        for i, pixels in enumerate(raw_pixels([x.ink for x in digits], network)):
            own, is_doubtful, separator = digits[i]
            ends = np.clip([own.start - own.pen / 2, own.stop + own.pen / 2], 0, ink.shape)
            ends = (ends / ink.shape)[:, ::-1] * size + corner
            (left, top), (right, bottom) = ends.round().astype(int).tolist()
            is_doubtful |= own.width > FLATTEST * own.height
            place = left, top, max(right, left + 1), max(bottom, top + 1)
            found.append(Found(pixels, place, row, i + 1, separator, is_doubtful))
    return found


def _with_margin(picture: Image.Image) -> tuple[Image.Image, tuple[int, int]]:
    """A blank border shows that nothing is cut off. Widen it, and return the new corner too."""
    w, h = picture.size
    sides = (0, 0, w, 1), (0, h - 1, w, h), (0, 0, 1, h), (w - 1, 0, w, h)
    border = np.vstack([np.asarray(picture.crop(x)).reshape(-1, len(picture.mode)) for x in sides])
    if min(w, h) > LARGEST_CROP or np.ptp(border, axis=0).max() > 4:
        return picture, (0, 0)
    margin = min(w, h, 200) // 4
    return ImageOps.expand(picture, margin, tuple(border[0].tolist())), (-margin, -margin)


def _are_clear(found: list[Found], network: Predictor) -> bool:
    return bool(network.scores(np.array([x.pixels for x in found])).max(axis=1).mean() > 0.8)


def _as_it_is(picture: Image.Image, style: ImageStyle) -> np.ndarray | None:
    """A picture that could be a training image is best left alone."""
    if picture.size != style.shape[::-1]:
        return None
    shades = np.asarray(picture.convert("L"))
    found = darkness(shades, *paper_and_ink(shades[None], (0, 255)))
    extent = np.array([(found > 0.5).any(axis).sum() for axis in (1, 0)]) / style.box
    drift = np.abs(slants(found.reshape(1, -1), style.shape)[0, :2] - style.centre).max()
    is_clean = np.mean(found < 0.05) > 0.1
    return found if is_clean and 0.8 < extent.max() < 1.1 and drift < 1.2 * style.wander else None
