"""Find the ink in a picture, whatever the paper, the light and the pen."""

from typing import Literal

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.filters import apply_hysteresis_threshold

from digitlab.prediction.ruling import without_ruling

LONGEST, SHORTEST = 1000, 160  # pictures are brought to a longer side between these, in pixels
TIGHT = 0.75  # the share of a picture's height that ink fills in a tight crop
FAINTEST = 6  # of 255 shades: ink stands out from its paper by at least this
ABOVE_GRAIN = 5  # and by this many standard deviations of the paper's grain


def find_ink(picture: Image.Image) -> np.ndarray:
    """Which pixels of an RGB picture are ink."""
    if (growth := SHORTEST / max(picture.size)) > 1:
        size = round(picture.width * growth), round(picture.height * growth)
        picture = picture.resize(size, Image.Resampling.BICUBIC)
    shade = ndimage.gaussian_filter(_towards_ink(picture), 0.5 + max(picture.size) / 1500)
    ink = _ink_in(shade, beyond="edge")
    # A shadow goes on beyond the edge. In a tight crop, what lies along the edge is a stroke.
    return _ink_in(shade, beyond="reflect") if ink.any(axis=1).mean() > TIGHT else ink


def _ink_in(shade: np.ndarray, beyond: Literal["edge", "reflect"]) -> np.ndarray:
    # An opening wipes out whatever is thinner than it, and leaves the paper with its shadows.
    reach = max(shade.shape) // 3
    paper = ndimage.grey_opening(np.pad(shade, reach, beyond), size=reach)
    ink = shade - paper[reach:-reach, reach:-reach]
    ink -= np.median(ink)
    floor = max(FAINTEST, ABOVE_GRAIN * 1.48 * float(np.median(np.abs(ink))))

    ink = without_ruling(ink, max(floor / 2, 0.12 * _full_strength(ink)))
    if (full := _full_strength(ink)) < floor:
        return np.zeros(ink.shape, bool)
    return apply_hysteresis_threshold(ink, max(0.35 * full, floor / 2), 0.55 * full)


def _towards_ink(picture: Image.Image) -> np.ndarray:
    """The picture in one channel, along the line from its paper's colour to its ink's."""
    colours = np.asarray(picture, np.float32)
    small = np.asarray(picture.resize((24, 24), Image.Resampling.BOX))
    paper = Image.fromarray(ndimage.median_filter(small, size=(17, 17, 1), mode="nearest"))
    offsets = (colours - np.asarray(paper.resize(picture.size))).reshape(-1, 3)
    # Ink is what lies far from the paper, so the farthest pixels have the say.
    direction = np.sum(offsets**2, axis=1) ** 2 @ offsets.astype(np.float64)
    return colours @ (direction / max(np.abs(direction).sum(), 1e-9)).astype(np.float32)


def _full_strength(ink: np.ndarray) -> float:
    """How dark a short stroke's worth of the darkest pixels is. One speck does not count."""
    count = min(max(ink.shape) // 8, ink.size)
    return float(np.partition(ink, -count, axis=None)[-count])
