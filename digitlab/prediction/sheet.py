"""Cut a sheet of paper out of the table that it lies on."""

import math

import numpy as np
from PIL import Image
from scipy import ndimage

SIDE = 150  # of the thumbnail in which the sheet is sought, in pixels
TURNS = np.exp(1j * np.deg2rad(np.arange(0, 90, 2)))
RECTANGULAR = 0.84  # the share of its tightest rectangle that a sheet fills; an oval fills 0.79


def find_sheet(picture: Image.Image) -> tuple[Image.Image, tuple[int, int]] | None:
    """A sheet on a darker ground, with paper painted around it, and its upper left corner."""
    if max(picture.size) < 100:
        return None
    small = picture.reduce(step := math.ceil(max(picture.size) / SIDE))
    if (sheet := _sheet(np.asarray(small.convert("L")))) is None:
        return None
    y, x = place = ndimage.find_objects(sheet.astype(np.uint8))[0]
    nearest = ndimage.distance_transform_edt(~sheet, return_distances=False, return_indices=True)
    paper = ndimage.median_filter(np.asarray(small)[tuple(nearest)][place], 7, axes=(0, 1))
    right, bottom = min(step * x.stop, picture.width), min(step * y.stop, picture.height)
    crop = picture.crop((*(corner := (step * x.start, step * y.start)), right, bottom))
    ground, mask = (
        Image.fromarray(layer).resize(crop.size, Image.Resampling.BILINEAR)
        for layer in (paper, sheet[place].astype(np.uint8) * 255)
    )
    return Image.composite(crop, ground, mask), corner


def _sheet(shades: np.ndarray) -> np.ndarray | None:
    """The inside of the largest bright area, if that is a rectangle."""
    dark, bright = np.percentile(shades, [10, 97])
    if dark > 0.75 * bright:
        return None
    numbered, _ = ndimage.label(shades > dark + 0.3 * (bright - dark))
    if not numbered.any():
        return None
    area = numbered == 1 + np.bincount(numbered.ravel())[1:].argmax()
    sheet = ndimage.binary_fill_holes(area)
    if not 0.04 < sheet.mean() < 0.92 or area.sum() < 0.7 * sheet.sum():
        return None
    # A shadow falls across the picture, while a table lies around the sheet or is nearly black.
    edges = sum(bool(x.any()) for x in (sheet[0], sheet[-1], sheet[:, 0], sheet[:, -1]))
    if np.percentile(shades[~sheet], 70) > (0.7 if edges < 3 else 0.25) * bright:
        return None
    turned = TURNS[:, None] * (np.argwhere(sheet) @ (1, 1j))
    sides = np.ptp([turned.real, turned.imag], axis=2) + 1
    if sheet.sum() < RECTANGULAR * sides.prod(axis=0).min():
        return None
    inside = ndimage.binary_erosion(sheet, iterations=2, border_value=1)
    return inside if inside.sum() > 0.6 * sheet.sum() else None
