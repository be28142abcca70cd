"""Arrange ink in rows of numbers, in reading order. Lengths are shares of a digit's height."""

import itertools
from typing import NamedTuple

import numpy as np

from digitlab.model.network import Network
from digitlab.prediction.components import Component, find_components, joined, median_height
from digitlab.prediction.segmentation import LOWEST, NEAR, costs_of, find_digits

STACKED = 0.12  # the widest gap between the upper and the lower part of a digit
LONE = 0.6  # the least height of a digit that is alone in its row
MARGIN = 0.12  # of the picture
SPACE, WIDE_SPACE = 0.55, 2.2  # a gap between these parts two numbers if it stands out in its row


class Digit(NamedTuple):
    ink: Component
    is_doubtful: bool
    separator: str  # what stands before it in its row: "", " ", ".", ",", ":", "-" or " -"


def find_rows(ink: np.ndarray, network: Network, is_photo: bool = True) -> list[list[Digit]]:
    """Rows of digits, from the top and from the left. Only a photo has stray marks at its edge."""
    components = find_components(ink)
    if is_photo:
        components = _without_strays(components, ink.shape)
    if not components:
        return []
    height = _usual(components)
    tall = [x for x in components if x.height >= LOWEST * height]
    if len(tall) > 4:  # what is left of a margin or a table's lines
        tall = [x for x in tall if x.height < 2 * height or x.width > 0.2 * x.height]
    low = [x for x in components if x.height < LOWEST * height]
    rows = _rows(_with_stacked_joined(tall, height, network))
    rows = [x for x in rows if not (is_photo and len(x) == 1 and _is_blemish(x[0], tall))]
    homes = _nearest_rows(low, rows, height)
    read = (
        _read_row(row, [x for x, home in zip(low, homes, strict=True) if home == i], network)
        for i, row in enumerate(rows)
    )
    return [row for row in read if row]


def _usual(parts: list[Component]) -> float:
    return median_height([x.height for x in parts], [2 * max(x.size) * x.pen for x in parts])


def _without_strays(parts: list[Component], shape: tuple[int, ...]) -> list[Component]:
    """Leave out the rim of the paper, and slivers of neighbours that the crop cut off."""
    if not any(max(x.size) > max(6, 0.004 * max(shape)) for x in parts):
        return []
    at_edge = [x for x in parts if min(*x.start, *(shape - x.stop)) < 2 + x.pen / 2]
    if not (inner := [x for x in parts if x not in at_edge]):
        return parts
    height, margin = _usual(inner), MARGIN * np.array(shape)

    def is_stray(ink: Component) -> bool:
        if ink.height > 2 * height and min(ink.size) > 0.3 * max(ink.size):
            return False  # the digit itself, beside which the inner ones are specks
        is_in_margin = (ink.stop < margin) | (ink.start > shape - margin)
        is_like_the_rest = 0.7 < ink.height / height < 1.4 and shape[1] > 1.5 * shape[0]
        return bool(is_in_margin.any() and not (is_like_the_rest or _is_whole(ink, height)))

    return [x for x in parts if x not in at_edge or not is_stray(x)]


def _is_blemish(ink: Component, parts: list[Component]) -> bool:
    """Whether a mark that is alone in its row is much smaller than the nearest digit."""
    others = [x for x in parts if (x.overlap(ink) < 0).any()]
    nearest = min(others, key=lambda x: np.abs(x.centre - ink.centre).sum(), default=ink)
    return ink.height < LONE * nearest.height


def _is_whole(ink: Component, height: float) -> bool:
    return 0.7 < ink.height / height < 1.4 and ink.width > 0.3 * ink.height


def _with_stacked_joined(
    parts: list[Component], height: float, network: Network
) -> list[Component]:
    """Join a digit's upper and lower part, which would else start two rows."""
    tallest = np.inf if len(parts) < 5 else 1.5 * height
    starts, stops = np.array([(x.start, x.stop) for x in parts]).swapaxes(0, 1)
    result = dict(enumerate(parts))
    for i in range(len(parts)):
        shared = np.minimum(stops, stops[i]) - np.maximum(starts, starts[i])
        least = np.minimum(stops - starts, parts[i].size)
        is_stacked = (shared > [-NEAR * height, 0]).all(axis=1) & (shared < least / 2)[:, 0]
        for j in np.flatnonzero(is_stacked):
            if i in result and j in result:
                both = joined(pair := [result[i], result[j]])
                if both.height < tallest and pair[0].distance(pair[1]) < STACKED * both.height:
                    together, *apart = costs_of([both, *pair], network)
                    if together < min(sum(apart), 2):
                        result[i] = both
                        del result[j]
    return list(result.values())


def _rows(parts: list[Component]) -> list[list[Component]]:
    """Each component continues the row whose end it is level with, so rows may slope."""
    rows: list[list[Component]] = []
    ends = np.zeros((0, 2))  # the top and bottom of each row's latest full digit
    for part in sorted(parts, key=lambda x: x.centre[1]):
        span = part.start[0], part.stop[0]
        shared = np.minimum(ends[:, 1], span[1]) - np.maximum(ends[:, 0], span[0])
        heights = ends[:, 1] - ends[:, 0]
        if (shared > 0.25 * np.minimum(heights, part.height)).any():
            rows[row := int(shared.argmax())].append(part)
            ends[row] = span if part.height > 0.6 * heights[row] else ends[row]
        else:
            rows.append([part])
            ends = np.vstack([ends, span])
    return sorted(rows, key=lambda row: float(np.mean([x.centre[0] for x in row])))


def _nearest_rows(low: list[Component], rows: list[list[Component]], height: float) -> list[int]:
    """For each low component, the row that it could be part of, or -1."""
    owners = [i for i, row in enumerate(rows) for _ in row]
    starts, stops = np.array([(x.start, x.stop) for row in rows for x in row]).swapaxes(0, 1)
    gaps = (np.maximum(np.maximum(starts - x.stop, x.start - stops), 0) @ (1, NEAR) for x in low)
    return [owners[x.argmin()] if x.min() < NEAR * height else -1 for x in gaps]


def _read_row(tall: list[Component], low: list[Component], network: Network) -> list[Digit]:
    height = float(np.quantile([x.height for x in tall], 0.6, method="higher"))
    signs = {x: sign for x in tall + low if (sign := _sign(x, tall, height))}
    # A long comma is told from a small 1 by its place alone.
    parts = [x for x in tall if x not in signs] + low
    segments = find_digits(parts, list(signs), height, network)
    digits = [x.ink for x in segments]
    used = {tuple(point) for x in digits for point in x.glyph[:, :2].tolist()} if signs else ()
    signs = {x: sign for x, sign in signs.items() if tuple(x.glyph[0, :2].tolist()) not in used}

    # A narrow 1 takes up as much room as any digit.
    halves = np.array([max(x.width, 0.55 * height) / 2 for x in digits])
    places = np.array([x.centre[1] for x in digits])
    gaps = np.r_[np.inf, np.diff(places) - halves[1:] - halves[:-1]] / height
    usual = max(np.quantile(gaps[1:], 0.4, method="lower"), 0) if len(digits) > 2 else 0.4
    is_space = gaps > min(SPACE + 1.6 * usual, WIDE_SPACE)
    row = []
    for i, (before, digit) in enumerate(itertools.pairwise([None, *digits])):
        left = before.centre[1] if before else -np.inf
        between = [x for x in signs if left < x.centre[1] < digit.centre[1]]
        separator = _separator(before, digit, {x: signs[x] for x in between}, height)
        is_doubtful = segments[i].is_doubtful or any(_is_dot_of(digit, x) for x in low)
        row.append(Digit(digit, is_doubtful, separator or " " * bool(before and is_space[i])))
    return row


def _is_dot_of(ink: Component, dot: Component) -> bool:
    """Whether a dot stands at the very top or foot of some ink, as in i, ! and ?."""
    is_dot = 0.8 * ink.pen < min(dot.size) and max(dot.size) < 2.5 * ink.pen
    is_in_line = abs(dot.centre[1] - ink.centre[1]) < 0.25 * ink.width + ink.pen
    is_at_end = abs(dot.centre[0] - ink.centre[0]) > (ink.height - 1.5 * dot.height) / 2
    return bool(is_dot and is_in_line and is_at_end)


def _sign(ink: Component, tall: list[Component], height: float) -> str:
    """The point, comma or dash that a component is, by its shape and its place; or ""."""
    others = [x for x in tall if x is not ink and x.height > 1.3 * ink.height]
    if not others or ink.height > 0.7 * height:
        return ""
    digit = min(others, key=lambda x: abs(x.centre[1] - ink.centre[1]))
    level = (ink.centre[0] - digit.start[0]) / digit.height  # 0 at its top, 1 at its foot
    is_beside = abs(ink.centre[1] - digit.centre[1]) > 0.4 * digit.width
    if not is_beside or max(ink.size) < 0.8 * digit.pen or ink.distance(digit) < 0.04 * height:
        return ""
    if ink.width > max(2 * ink.height, 0.2 * height):
        return "-" if 0.3 < level < 0.8 and ink.height < 0.3 * height else ""
    if ink.height > max(0.22 * height, 1.3 * ink.width):
        return "," if level > 0.85 else ""
    return "" if max(ink.size) > 0.3 * height or level < 0.15 else "." if level > 0.7 else "'"


def _separator(
    before: Component | None, digit: Component, signs: dict[Component, str], height: float
) -> str:
    """The text of the signs between two digits. A raised dot counts only in a colon."""
    found = "".join(sorted(signs.values()))
    text = ":" if found in ("'.", "''") else found.replace("'", "")[:1]
    if not text:
        return ""
    sign = next(x for x in signs if signs[x] == text or text == ":")
    ahead = -sign.overlap(digit)[1] / height
    behind = -sign.overlap(before)[1] / height if before else np.inf
    if ahead > max(0.8, 2 * behind) or (ahead > 0.6 and not before):
        return " " * bool(before)  # it ends the number before
    if behind > max(0.8, 2 * ahead):
        return " " * bool(before) + (text if text == "-" or (text == "." and ahead < 0.4) else "")
    return text
