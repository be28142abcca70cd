"""Cut a sheet of paper out of the table that it lies on."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

from digitlab.prediction.ink import DEEPEST, edges_touched

SIDE = 150  # of the thumbnail in which the sheet is sought, in pixels
RIM = 2  # its pixels along the sheet's edge, which may hold some of the table
FINER = 5  # how much more closely the rim is looked at
TURNS = np.exp(1j * np.deg2rad(np.arange(0, 90, 2)))
RECTANGULAR = 0.84  # the share of its tightest rectangle that a sheet fills; an oval fills 0.79
EDGE = 0.08  # the least step in brightness at its edge, as a share


def find_sheet(picture: Image.Image) -> tuple[Image.Image, tuple[int, int]] | None:
    """A sheet on a darker ground, with paper painted around it, and its upper left corner."""
    if max(picture.size) < 100:
        return None
    small = picture.reduce(step := math.ceil(max(picture.size) / SIDE))
    if (sheet := _sheet(np.asarray(small.convert("L")))) is None:
        return None
    around = ndimage.binary_dilation(sheet, iterations=RIM + 1)
    y, x = place = ndimage.find_objects(around.astype(np.uint8))[0]
    nearest = ndimage.distance_transform_edt(~sheet, return_distances=False, return_indices=True)
    unwritten = ndimage.grey_closing(np.asarray(small)[tuple(nearest)][place], 9, axes=(0, 1))
    colours = ndimage.median_filter(unwritten, 7, axes=(0, 1))
    right, bottom = min(step * x.stop, picture.width), min(step * y.stop, picture.height)
    crop = picture.crop((*(corner := (step * x.start, step * y.start)), right, bottom))
    paper = Image.fromarray(colours)
    mask = _with_rim(crop.reduce(math.ceil(step / FINER)), paper, sheet[place], around[place])
    ground, mask = (x.resize(crop.size, Image.Resampling.BILINEAR) for x in (paper, mask))
    return Image.composite(crop, ground, mask), corner


def _with_rim(
    picture: Image.Image, paper: Image.Image, inside: np.ndarray, around: np.ndarray
) -> Image.Image:
    """A mask of the picture's size: the sheet's inside, and the strokes that run on in its rim."""
    shades, usual, inside, around = (
        np.asarray(x.convert("L").resize(picture.size, Image.Resampling.BILINEAR))
        for x in (picture, paper, Image.fromarray(inside), Image.fromarray(around))
    )
    inside, is_dark = inside > 127, shades < (1 - 1.5 * EDGE) * usual
    bare = np.pad(_largest(inside | ((around > 127) & ~is_dark), inside), FINER + 1)
    whole = ndimage.grey_closing(bare, 2 * FINER + 1)[(np.s_[FINER + 1 : -FINER - 1],) * 2]
    is_dark &= ndimage.minimum_filter(whole, 3)
    strokes = ndimage.binary_propagation(is_dark & inside, np.ones((3, 3)), is_dark)
    return Image.fromarray(inside | (ndimage.maximum_filter(strokes, 3) & whole)).convert("L")


def _sheet(shades: np.ndarray) -> np.ndarray | None:
    """The inside of the largest bright area, with its part in shadow, if that is a rectangle."""
    dark, bright = np.percentile(shades, [10, 97])
    if dark >= 0.75 * bright:
        return None
    # A low threshold may let in the lit part of a table, and a high one may leave out a shadow.
    for share, most_edges in (0.3, 4), (0.6, 0):
        is_bright = shades > dark + share * (bright - dark)
        lit = ndimage.binary_fill_holes(_largest(is_bright, is_bright))
        for sheet in (_with_shadow(lit, shades), lit) if is_bright[lit].mean() >= 0.7 else ():
            is_sheet = edges_touched(sheet) <= most_edges and _lies_on_table(sheet, shades, bright)
            if is_sheet and _is_rectangle(sheet):
                inside = ndimage.binary_erosion(sheet, iterations=RIM, border_value=1)
                return inside if inside.sum() > 0.6 * sheet.sum() else None
    return None


def _with_shadow(lit: np.ndarray, shades: np.ndarray) -> np.ndarray:
    """All that the same edge encloses: paper in shadow may be as dark as the table elsewhere."""
    unwritten = ndimage.grey_closing(logs := np.log(shades + np.float32(10)), 5)
    enclosed = ndimage.binary_fill_holes(ndimage.morphological_gradient(unwritten, 3) > EDGE)
    enclosed &= unwritten > np.median(logs[lit]) + math.log(DEEPEST)
    whole = lit | _largest(ndimage.minimum_filter(ndimage.grey_opening(enclosed, 9), 3), lit)
    inside = ndimage.binary_erosion(whole, iterations=2)
    has_writing = (unwritten - logs > 2 * EDGE)[inside & ~ndimage.maximum_filter(lit, 5)].any()
    # A tray or a book under the sheet has an edge that the lit part does not reach.
    return whole if has_writing and lit[whole & ~inside].mean() > 0.15 else lit


def _largest(mask: np.ndarray, within: np.ndarray) -> np.ndarray:
    """The connected part of a mask that covers the most of `within`."""
    numbered, _ = ndimage.label(mask)
    return numbered == 1 + np.bincount(numbered[within], minlength=2)[1:].argmax()


def _lies_on_table(sheet: np.ndarray, shades: np.ndarray, bright: float) -> bool:
    """A shadow falls across the picture, while a table lies around the sheet or is nearly black."""
    if not 0.04 < sheet.mean() < 0.92:
        return False
    lightest = 0.7 if edges_touched(sheet) < 3 else 0.25
    return bool(np.percentile(shades[~sheet], 70) <= lightest * bright)


def _is_rectangle(sheet: np.ndarray) -> bool:
    turned = TURNS[:, None] * (np.argwhere(sheet) @ (1, 1j))
    sides = np.ptp([turned.real, turned.imag], axis=2) + 1
    return bool(sheet.sum() >= RECTANGULAR * sides.prod(axis=0).min())
