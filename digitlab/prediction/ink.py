"""Find the ink in a picture, whatever the paper, the light and the pen."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage

from digitlab.prediction.components import EIGHT_WAYS, usual_height
from digitlab.prediction.ruling import without_ruling

LONGEST, SHORTEST = 900, 128  # the first look is at a longer side between these, in pixels
DIGIT_HEIGHT = 44  # small writing gets a second look, at about this height in pixels
MOST_PIXELS = 16_000_000  # of that second look
COARSE = 128  # the longer side at which the paper is estimated
TIGHT = 0.75  # the share of a picture's height that ink fills in a tight crop
FAINTEST = 6  # of 255 shades: ink stands out from its paper by at least this
ABOVE_GRAIN = 5  # and by this many standard deviations of the paper's grain
DEEPEST = 0.35  # the least share of the light that is left in a shadow
PALEST = 0.45  # of a page's darkest pen, the palest that is still read
FAINT, FIRM = 0.33, 0.55  # of full ink: a stroke is faint all along, and firm somewhere


def find_ink(picture: Image.Image, is_reversed: bool = False) -> np.ndarray:
    """Which pixels of a grey or RGB picture are ink, at a size that suits its writing.

    With `is_reversed`, the ink is sought on the less likely side of the paper's colour.
    """
    side = max(picture.size)
    first = _zoomed(picture, SHORTEST / side if side < SHORTEST else 1 / math.ceil(side / LONGEST))
    direction = _towards_ink(first) * (-1 if is_reversed else 1)
    shade = _shade(first, direction, blur=0.5 + max(first.size) / 1500)
    ink = _ink_in(shade, beyond="edge")
    # A shadow goes on beyond the edge. In a tight crop, what lies along the edge is a stroke.
    if ink.any(axis=1).mean() > TIGHT and usual_height(ink) > len(ink) / 2:
        tight = _ink_in(shade, beyond="reflect")
        ink = tight if tight.any() else ink  # or dark corners have drowned it
    height = usual_height(ink)
    if not 2 < height < max(0.7 * DIGIT_HEIGHT, max(ink.shape) / 12):
        return ink

    largest = math.sqrt(MOST_PIXELS / ink.size)
    growth = min(max(DIGIT_HEIGHT / height, 1), largest, 4 * side / max(ink.shape))
    second = _zoomed(picture, growth * max(ink.shape) / side)
    height *= second.width / first.width
    return _ink_in(_shade(second, direction, blur=0.7), "edge", height)


def tight_crops(picture: Image.Image) -> Iterator[np.ndarray]:
    """Each of a picture's two tones that could be one bold digit, cropped with no margin.

    Such a picture has too little paper for `find_ink` to tell which of them is the ink.
    """
    if not 0.15 < picture.width / picture.height < 1.5:
        return
    small = ImageOps.contain(picture, (128, 128), Image.Resampling.NEAREST)
    shades = np.asarray(small.reduce(2).convert("L"))
    dark, bright = np.percentile(shades, [5, 95])
    is_dark = shades < (middle := (dark + bright) / 2)
    if bright - dark < 100 or np.median(np.abs(shades - middle)) < 0.35 * (bright - dark):
        return
    for tone in is_dark, ~is_dark:
        fills_picture = edges_touched(tone) == 4 and tone.mean() > 0.3
        is_ground = np.r_[tone[0], tone[-1], tone[:, 0], tone[:, -1]].mean() > 0.6
        if fills_picture and not is_ground and not ndimage.minimum_filter(tone, 28).any():
            yield tone


def edges_touched(mask: np.ndarray) -> int:
    return sum(bool(x.any()) for x in (mask[0], mask[-1], mask[:, 0], mask[:, -1]))


def _zoomed(picture: Image.Image, zoom: float) -> Image.Image:
    if zoom < 1.3:
        return picture.reduce(max(round(1 / zoom), 1))
    size = round(picture.width * zoom), round(picture.height * zoom)
    return picture.resize(size, Image.Resampling.BICUBIC)


def _towards_ink(picture: Image.Image) -> np.ndarray:
    """The direction from the paper's colour to the ink's."""
    small = np.atleast_3d(np.asarray(picture.resize((16, 16), Image.Resampling.BOX)))
    paper = ndimage.median_filter(small, size=11, axes=(0, 1), mode="nearest")
    picture = picture.reduce(math.ceil(max(picture.size) / 300))
    around = Image.fromarray(paper.squeeze()).resize(picture.size, Image.Resampling.BILINEAR)
    offsets = (np.asarray(picture, np.float32) - np.asarray(around)).reshape(-1, small.shape[2])
    # Ink is what lies far from the paper, so pixels are weighted by their distance.
    direction = np.einsum("ij,ij->i", offsets, offsets) ** 2 @ offsets
    return direction / max(np.abs(direction).sum(), 1e-9)


def _shade(picture: Image.Image, direction: np.ndarray, blur: float) -> np.ndarray:
    """The picture in one channel, in which ink is high and black is 0."""
    offset, sign = 0.0, direction[0]
    if picture.mode == "RGB":
        offset, sign = -255 * direction.clip(max=0).sum(), 1
        picture = picture.convert("L", (*direction, offset))
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(blur)))
    return blurred * np.float32(sign) - np.float32(offset)


def _ink_in(
    shade: np.ndarray, beyond: Literal["edge", "reflect"], height: float | None = None
) -> np.ndarray:
    """With the digits' `height`, each part of a page is judged by its own pen."""
    ink = _without_paper(shade, beyond)
    sample = ink.ravel()[:: ink.size // 10_000 * 2 + 1]
    grain = 1.48 * float(np.median(np.abs(sample - (middle := np.median(sample)))))
    ink -= middle
    floor = max(FAINTEST, ABOVE_GRAIN * grain)

    full = _full_strength(ink)
    shares = 0.12, FAINT * (PALEST if height else 1)
    visible, stroked = (ink > max(floor / 2, share * full) for share in shares)
    if (erased := without_ruling(ink, visible, stroked)) is not ink:
        ink, full, floor = erased, _full_strength(erased), max(floor, 0.15 * full)
    if full < floor:
        return np.zeros(ink.shape, bool)
    if height:
        nearby = ndimage.maximum_filter(_block_maxima(ink, math.ceil(height / 3)), 3)
        ink /= _resized(nearby.clip(max(PALEST * full, floor), full) / full, ink.shape)
    # A stroke ends at half of its own darkness, so that a blurred one leaves its loops open.
    least = np.maximum(_spread(ink, 3) / 2, max(FAINT * full, floor / 2))
    numbered, count = ndimage.label(ink > least, EIGHT_WAYS)
    is_firm = np.bincount(numbered[ink > FIRM * full], minlength=count + 1) > 0
    is_firm[0] = False
    return is_firm[numbered]


def _without_paper(shade: np.ndarray, beyond: Literal["edge", "reflect"]) -> np.ndarray:
    """An opening wipes out whatever is thinner than it, and leaves the paper with its shadows."""
    coarse = np.asarray(Image.fromarray(shade).reduce(math.ceil(max(shade.shape) / COARSE)))
    reach = max(max(coarse.shape) // 3, 1)
    framed, inside = np.pad(coarse, reach, beyond), np.s_[reach:-reach, reach:-reach]
    narrow, wide = (
        ndimage.maximum_filter(ndimage.minimum_filter(framed, size), size + 2)[inside]
        for size in (reach // 8 * 2 + 1, reach // 2 * 2 + 1)
    )
    ink = shade - _resized(narrow, shade.shape)
    paper = narrow
    if not _is_shadow(narrow - wide, wide, ink.max()):
        paper, ink = wide, shade - _resized(wide, shade.shape)
    if paper.max() >= 0:  # light ink
        return ink
    # A shadow weakens the ink's contrast as much as it darkens the paper.
    return ink / _resized((paper / paper.min()).clip(DEEPEST, 1), shade.shape)


def _is_shadow(depth: np.ndarray, paper: np.ndarray, thin_ink: float) -> bool:
    """Whether what only the wide opening wipes out is a shadow, and no broad stroke."""
    if (deepest := depth.max()) <= 0.6 * max(thin_ink, 0):
        return True
    # A dark one runs out of the picture, lets some light through, and has writing beside it.
    dark = depth > deepest / 2
    is_lit = np.median(depth[dark]) < (1 - DEEPEST) * -np.median(paper[dark])
    return bool(edges_touched(dark) and is_lit and thin_ink > 0.4 * deepest)


def _full_strength(ink: np.ndarray) -> float:
    """How dark a short stroke's worth of the darkest pixels is. One speck does not count."""
    count = max(max(ink.shape) // 8, 1)
    darkest = ink[ink > ink.max() / 2]
    values = darkest if len(darkest) >= count else ink.ravel()
    return float(np.partition(values, -count)[-count])


def _spread(values: np.ndarray, reach: int) -> np.ndarray:
    """The largest of each value and the four that lie `reach` pixels away."""
    largest = values.copy()
    for old, new in (values, largest), (values.T, largest.T):
        np.maximum(new[reach:], old[:-reach], out=new[reach:])
        np.maximum(new[:-reach], old[reach:], out=new[:-reach])
    return largest


def _block_maxima(values: np.ndarray, side: int) -> np.ndarray:
    rows = np.array([values[y : y + side].max(axis=0) for y in range(0, len(values), side)])
    return np.maximum.reduceat(rows, np.arange(0, rows.shape[1], side), axis=1)


def _resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    size = shape[1], shape[0]
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))
