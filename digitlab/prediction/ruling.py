"""Take printed lines out of the ink: ruled and squared paper, boxes, combs and tables."""

import numpy as np
from scipy import ndimage

from digitlab.prediction.components import EIGHT_WAYS

SLOPES = np.tan(np.deg2rad(np.arange(-12, 12.1, 0.25)))
SPAN = 0.92  # the share of the picture that a printed line crosses at least
THICKEST = 0.06  # of the picture's longer side


def without_ruling(ink: np.ndarray, visible: np.ndarray, stroked: np.ndarray) -> np.ndarray:
    """`ink` is each pixel's darkness. The masks are of all that is seen, and of the strokes."""
    across, down = _lines(visible), _lines(visible.T).T
    numbered, _ = ndimage.label(stroked, EIGHT_WAYS)
    places = ndimage.find_objects(numbered)
    heights: np.ndarray = np.array([0, *(y.stop - y.start for y, _ in places)])
    if (lines := across | down).any() and _count(across) + _count(down) < 3:
        # In a tight crop, the stem of a 1 or the bar of a 4 runs from edge to edge too.
        rest = (visible & ~lines).any(axis=1)
        is_tight = rest.mean() < 0.1 or rest[: len(rest) // 10].any()
        apart = np.delete(heights, numbered[lines]).max(initial=0) / len(ink)
        if is_tight and np.percentile(ink[lines], 80) > 0.5 * ink.max() and not 0.15 < apart < 0.6:
            across[:] = down[:] = False
    if zones := _sheet_edge(ink, visible, numbered, places):
        across, down = across | zones[0], down | zones[1]
    for number, (y, x) in enumerate(places, 1):
        width = x.stop - x.start
        is_dash = heights[number] < 0.3 * width and width < 1.5 * heights.max()
        if width > max(0.4 * heights[number], 20) and not is_dash:
            own = numbered[y, x] == number
            content = heights[np.unique(numbered[y, x][stroked[y, x] & ~own])]
            content = content[content > max((y.stop - y.start) / 60, 7)]
            if len(content) > 6 and len(own) > 3 * (digit := float(np.median(content))):
                # A table around many digits. It may be drawn by hand, and faint in places.
                across |= _runs(visible, 2.5 * digit, bend=28)
                down |= _runs(visible.T, 2 * digit, bend=28).T
                break
            if zones := _frame(own, has_content=any(content)):
                across[y, x] |= zones[0]
                down[y, x] |= zones[1]
    if not (across.any() or down.any()):
        return ink
    across, down = (ndimage.maximum_filter(x, 5) for x in (across, down))
    ink = _erase(_erase(ink, across).T, down.T).T
    # Where two lines cross, each looks like a stroke through the other.
    numbered, count = ndimage.label(stroked & (ink > 0), EIGHT_WAYS)
    is_written = np.bincount(numbered[~(across | down)], minlength=count + 1) > 3
    return np.where(is_written[numbered] | ~(across | down), ink, 0)


def _sheet_edge(
    ink: np.ndarray, visible: np.ndarray, numbered: np.ndarray, places: list
) -> tuple[np.ndarray, np.ndarray] | None:
    """The level and upright lines, if the largest mark is only those and dwarfs darker writing."""
    if len(places) < 2:
        return None
    sizes = np.array([(y.stop - y.start, x.stop - x.start) for y, x in places])
    owners, heights = numbered[numbered > 0] - 1, sizes[:, 0]
    areas, largest = np.bincount(owners), sizes.max(axis=1).argmax()
    darkness = np.bincount(owners, ink[numbered > 0]) / areas
    may_be_digit = (areas < 0.55 * heights**2) & (heights > max(sizes.max() / 50, 7))
    digit = heights[may_be_digit & (darkness > darkness[largest])].max(initial=0)
    if not digit or sizes.max() < max(4 * digit, min(ink.shape) / 3):
        return None
    across, down = _runs(visible, 3 * digit, bend=28), _runs(visible.T, 3 * digit, bend=28).T
    return (across, down) if (across | down)[numbered == largest + 1].mean() > 0.85 else None


def _frame(own: np.ndarray, has_content: bool) -> tuple[np.ndarray, np.ndarray] | None:
    """A component's level and upright lines, if it is a box, a comb, a table or an underline."""
    height, width = own.shape
    rim = max(min(height, width) // 5, 1)
    has_corners = all(x[:rim, :rim].any() for x in (own, own[::-1], own[:, ::-1], own[::-1, ::-1]))
    outline = np.count_nonzero(own[1:] != own[:-1]) + np.count_nonzero(own[:, 1:] != own[:, :-1])
    pen = 2 * own.sum() / max(int(outline), 1)
    pens = 6 if has_content else 10  # the least width; an empty one may be a bold 0
    if width < pens * pen or not (
        has_corners or width > 2 * height or outline > 8 * (height + width)
    ):
        return None

    across = _runs(own, min(0.8 * width, max(width / 4, min(2 * height, 80 * pen))))
    if not across.any():
        return None
    pen = float(np.median(_thickness(own)[across]))
    is_table = _count(across) > 2
    # The uprights at a comb's two ends tell how long those between them are.
    rest = own & ~across
    ends = min(np.count_nonzero(x.any(axis=1)) for x in (rest[:, :rim], rest[:, -rim:]))
    down = _runs(own.T, height / 3 if is_table else 0.7 * ends).T
    numbered, _ = ndimage.label(down, EIGHT_WAYS)
    widths = _thickness(own.T).T
    for number, place in enumerate(ndimage.find_objects(numbered), 1):
        upright = numbered[place] == number
        # Thin lines vary in width. One that joins a box's top and foot is hardly a digit.
        boldest = 2.5 if not is_table and _count(across[place] & upright) > 1 else 1.5
        is_printed = np.median(widths[place][upright]) < boldest * pen + 1 and (
            is_table or 0.8 * ends < len(upright) < 1.3 * ends + 2 * pen
        )
        if not (is_printed and across[place][upright].any()):
            down[place] &= ~upright  # a stroke of a digit that touches the frame

    levels, uprights = _count(across), _count(down)
    is_closed = min(levels, uprights) > 1 and ends > 0.6 * height
    is_box = has_corners and is_closed and (has_content or width > 0.7 * height)
    is_line = width > max(2 * height, 30 * pen)
    is_frame = (is_box and width > pens * pen) or (is_table and uprights > 2) or is_line
    return (across, down) if is_frame else None


def _thickness(mask: np.ndarray) -> np.ndarray:
    """For each pixel of a mask, the length of the upright run that it is part of."""
    runs, _ = ndimage.label(mask, [[0, 1, 0]] * 3)
    return np.bincount(runs.ravel())[runs]


def _count(zones: np.ndarray) -> int:
    return ndimage.label(zones, EIGHT_WAYS)[1]


def _runs(mask: np.ndarray, length: float, bend: int = 4) -> np.ndarray:
    """The zones of straight, nearly level runs of this length, within `bend` SLOPES of the best."""
    zones, (y, x) = np.zeros_like(mask), np.nonzero(mask)
    if length < 8:
        return zones
    votes = _votes(y, x, mask.shape)[0]
    best, size = int(np.argmax(np.sum(votes**2, axis=1))), int(length) | 1
    for slope in SLOPES[
        max(best - bend, 0) : best + bend + 1 : 2 + bend // 5
    ]:  # paper is never quite flat
        level = np.round(y - slope * x).astype(int)
        level -= level.min()
        sheared = np.zeros((level.max() + 1, mask.shape[1]), bool)
        sheared[level, x] = True
        widened = ndimage.maximum_filter1d(sheared, 3, axis=0)
        rows = widened.sum(axis=1) >= size
        middles = ndimage.minimum_filter1d(widened[rows], size, mode="constant")
        sheared[:] = False
        sheared[rows] = ndimage.maximum_filter1d(middles, size)
        zones[y, x] |= sheared[level, x]
    return zones


def _votes(y: np.ndarray, x: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """The Hough transform: the points on each line, as (slope, margin + y at the left edge)."""
    margin = int(SLOPES[-1] * shape[1]) + 1
    starts = (y + (margin + 0.5 - slope * np.arange(shape[1])).astype(int)[x] for slope in SLOPES)
    return np.array([np.bincount(x, minlength=shape[0] + 2 * margin) for x in starts]), margin


def _erase(ink: np.ndarray, zones: np.ndarray) -> np.ndarray:
    """Clear the zones of level lines, except in the columns where a stroke adds to their ink."""
    numbered, ink = ndimage.label(zones)[0], ink.copy()
    for number, place in enumerate(ndimage.find_objects(numbered), 1):
        zone, part = numbered[place] == number, ink[place]
        amounts = np.where(zone, part.clip(0), 0).sum(axis=0)
        usual = ndimage.percentile_filter(amounts, 25, max(len(amounts) // 2, 150))
        part[zone & (amounts < 1.4 * usual + 0.3 * part.max())] = 0
    return ink


def _lines(marked: np.ndarray) -> np.ndarray:
    """The zones of thin, nearly level lines that run from edge to edge."""
    (height, width), zones = marked.shape, np.zeros_like(marked)
    if marked.any(axis=0).mean() < SPAN:
        return zones
    slack = 1 + width // 400  # paper is never quite flat
    step = width // 200 + 1  # only some columns vote
    y, x = np.nonzero(ndimage.maximum_filter1d(marked[:, ::step], 2 * slack + 1, axis=0))
    votes, margin = _votes(y, x * step, marked.shape)
    if not (found := np.argwhere(votes >= SPAN * width / step)).size:
        return zones
    thick = ndimage.grey_opening(marked, size=(max(round(THICKEST * max(marked.shape)), 2), 1))
    x = np.arange(width)
    for slope, start in found:
        y = np.round(start - margin + SLOPES[slope] * x).astype(int)
        inside = (y >= 0) & (y < height)
        if thick[line := (y[inside], x[inside])].mean() < 0.4:
            zones[line] = True
    return zones
