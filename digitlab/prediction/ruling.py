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
    if not (lines := across | down).any():
        return ink
    rest = (marked & ~lines).any(axis=1)
    is_own_stroke = (  # the stem of a 1 or the bar of a 4, where the picture is cropped tight
        ndimage.label(across)[1] + ndimage.label(down)[1] < 3
        and np.percentile(ink[lines], 80) > 0.5 * ink.max()
        and (rest.mean() < 0.1 or rest[: len(rest) // 10].any())
    )
    return ink if is_own_stroke else _erase(_erase(ink, across).T, down.T).T


def _erase(ink: np.ndarray, zones: np.ndarray) -> np.ndarray:
    """In the zones of level lines, keep only what is darker or thicker than the print."""
    numbered, count = ndimage.label(zones)
    for number in range(1, count + 1):
        zone = numbered == number
        columns = np.where(zone, ink, 0)
        level = np.median(columns.max(axis=0))
        thickness = int(np.median((columns > level / 2).sum(axis=0)))
        thick = ndimage.grey_opening(ink, size=(thickness + 3, 1))
        kept = np.where(ink > 1.5 * level, ink, np.where(thick > 0.6 * level, thick, 0))
        ink = np.where(zone, kept, ink)
    return ink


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
