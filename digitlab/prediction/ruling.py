"""Take the printed lines of ruled and squared paper out of the ink."""

import numpy as np
from scipy import ndimage
from skimage.transform import hough_line

TILTS = np.deg2rad(np.arange(-12, 12.1, 0.25))
SPAN = 0.92  # the share of the picture that a printed line crosses at least
THICKEST = 0.06  # of the picture's longer side


def without_ruling(ink: np.ndarray, faint: float) -> np.ndarray:
    """`ink` is each pixel's darkness, and `faint` the darkness from which a line is seen."""
    marked = ink > faint
    across, down = _lines(marked), _lines(marked.T).T
    lines = across | down
    if not (lines & marked).any():
        return ink
    count = ndimage.label(across)[1] + ndimage.label(down)[1]
    level = np.percentile(ink[lines & marked], 80)
    if count < 3 and level > 0.7 * ink.max() and _is_cropped_tight(marked, lines):
        return ink  # the stem of a 1 or the bar of a 7

    # A pen that is darker than the print stays. Else a stroke is joined again across the gap.
    cleaned = np.where(lines & (ink < 1.4 * level), 0, ink)
    gap = 2 * int(ndimage.distance_transform_cdt(lines).max()) + 3
    return np.where(lines, np.minimum(ink, ndimage.grey_closing(cleaned, size=gap)), ink)


def _lines(marked: np.ndarray) -> np.ndarray:
    """The zones of thin, nearly level lines that run from edge to edge."""
    height, width = marked.shape
    slack = 1 + width // 400  # paper is never quite flat
    thick = ndimage.grey_opening(marked, size=(max(round(THICKEST * max(marked.shape)), 2), 1))
    widened = ndimage.maximum_filter1d(marked, 2 * slack + 1, axis=0)
    votes, angles, distances = hough_line(widened, np.pi / 2 + TILTS)
    zones, x = np.zeros_like(marked), np.arange(width)
    for distance, angle in zip(*np.nonzero(votes >= SPAN * width), strict=True):
        y = np.round((distances[distance] - x * np.cos(angles[angle])) / np.sin(angles[angle]))
        inside = (y >= 0) & (y < height)
        line = y[inside].astype(int), x[inside]
        if thick[line].mean() < 0.4:
            zones[line] = True
    return ndimage.maximum_filter1d(zones, 3, axis=0)


def _is_cropped_tight(marked: np.ndarray, lines: np.ndarray) -> bool:
    """The ink is one digit that fills the picture, or there is nothing but the line."""
    rest = marked & ~lines
    fills = rest.any(axis=1).mean() > 0.85
    return bool(fills or rest.sum() < 0.1 * marked.sum())
