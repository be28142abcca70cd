"""Turn a picture into images for a model: whole, or one for each digit that the reader finds."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from digitlab.data.corrections import TURNS
from digitlab.data.images import Images
from digitlab.data.pictures import fitting_for
from digitlab.data.scale import paper_and_ink
from digitlab.model.predictor import Predictor
from digitlab.model.preparation import ImageStyle, darkness, slants
from digitlab.model.reader import Reader, shipped
from digitlab.prediction.marks import find_marks
from digitlab.prediction.rows import rows_of
from digitlab.training.pen import draw, stack

Box = tuple[int, int, int, int]  # left, top, right and bottom, as Pillow's `crop` takes them
LONGEST = 6_000  # pixels; the reader shrinks a picture further than this anyway


class Found(NamedTuple):
    pixels: np.ndarray  # raw, drawn like the model's training images
    box: Box
    row: int = 1
    position: int = 1
    separator: str = ""
    is_doubtful: bool = False  # whatever its class
    scores: np.ndarray | None = None  # the reader's own, for the ten digits


def longest_for(network: Predictor) -> int | None:
    """The side to which a file may be shrunk while it is decoded."""
    is_whole = network.preparation.takes_whole == "all"
    return fitting_for(network.style.shape).longest if is_whole else LONGEST


def digits_in(picture: Image.Image, network: Predictor) -> list[Found]:
    """The digits of a grey or RGB picture, in reading order. A blank picture has none."""
    width, height = picture.info.get("full_size", picture.size)
    if not isinstance(network, Reader) and (whole := _whole(picture, network)) is not None:
        return [Found(whole, (0, 0, width, height))]
    marks = find_marks(picture, network if isinstance(network, Reader) else shipped())
    rows = rows_of(marks, takes_others=not all(str(x).isdigit() for x in network.classes))
    places = [(row, i, x) for row, digits in enumerate(rows, 1) for i, x in enumerate(digits, 1)]
    if not places:
        return []
    glyphs = [x.mark.glyph() for *_, x in places]
    images = network.style.raw(draw(stack(glyphs), network.style))
    found = []
    for (row, position, digit), glyph, pixels in zip(places, glyphs, images, strict=True):
        mark, separator, is_doubtful = digit
        # The detector's box is too wide for an upright 1.
        narrowest = min(mark.width, 5 * glyph[:, 1].std() + 0.015 * mark.height)
        centre, half = np.array([mark.x, mark.y]), np.array([narrowest, mark.height]) / 2
        corners = (np.array([centre - half, centre + half]) * width / picture.width).round()
        left, top = corners[0].clip(0, (width - 1, height - 1)).astype(int).tolist()
        right, bottom = corners[1].clip((left + 1, top + 1), (width, height)).astype(int).tolist()
        # What the reader gives to other classes is spread evenly, and so lowers its confidence.
        scores = mark.probabilities[:10] + mark.probabilities[10:].sum() / 10
        box = left, top, right, bottom
        found.append(Found(pixels, box, row, position, separator, is_doubtful, scores))
    return found


def single_image(picture: Image.Image, network: Predictor) -> np.ndarray | None:
    """Of a picture that should show one thing."""
    found = digits_in(picture, network)
    return found[0].pixels if len(found) == 1 else None


def _whole(picture: Image.Image, network: Predictor) -> np.ndarray | None:
    """The image that it would have become in training, if the model takes it so."""
    preparation, style = network.preparation, network.style
    turn = TURNS[preparation.turn]
    _, height, width = turn(np.empty((1, *style.shape))).shape
    if picture.size != (width, height) and preparation.takes_whole != "all":
        return None
    if not preparation.takes_whole:
        return _like_an_image(np.asarray(picture.convert("L")), style)
    fitting, small = fitting_for((height, width)), picture.copy()
    small.thumbnail((fitting.longest or 0,) * 2, Image.Resampling.BOX)
    images = Images("", np.array([fitting.image(small)]), None, "", pictures="resized")
    return turn(images.with_channels(style.channels).pixels)[0]


def _like_an_image(shades: np.ndarray, style: ImageStyle) -> np.ndarray | None:
    """A picture that could be a training image is best left alone."""
    found = darkness(shades, *paper_and_ink(shades[None], (0, 255)))
    extent = np.array([(found > 0.5).any(axis).sum() for axis in (1, 0)]) / style.box
    drift = np.abs(slants(found.reshape(1, -1), style.shape)[0, :2] - style.centre).max()
    is_like = (
        np.mean(found < 0.05) > 0.1 and 0.8 < extent.max() < 1.1 and drift < 1.2 * style.wander
    )
    return style.raw(found) if is_like else None
