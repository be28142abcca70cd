"""What stands between digits: spaces, points, commas, colons and dashes.

Lengths are shares of the row's height.
"""

import itertools

import numpy as np

from digitlab.prediction.components import Component

SPACE, WIDE_SPACE = 0.55, 2.2  # a gap between these parts two numbers if it stands out in its row
LARGEST = 0.7  # the height of a sign


def separators(digits: list[Component], signs: dict[Component, str], height: float) -> list[str]:
    """The text before each digit of a row. A sign that became part of a digit does not count."""
    used = {tuple(point) for x in digits for point in x.glyph[:, :2].tolist()} if signs else ()
    signs = {x: sign for x, sign in signs.items() if tuple(x.glyph[0, :2].tolist()) not in used}
    places = np.array([-np.inf, *(x.centre[1] for x in digits)])
    # A narrow 1 takes up as much room as any digit.
    halves = np.array([0, *(max(x.width, 0.55 * height) / 2 for x in digits)])
    gaps = (np.diff(places) - halves[1:] - halves[:-1]) / height
    betweens = [
        {x: sign for x, sign in signs.items() if left < x.centre[1] < right}
        for left, right in itertools.pairwise(places)
    ]
    space = _least_space([x for x, own in zip(gaps[1:], betweens[1:], strict=True) if not own])
    return [
        _text(before, digit, between, height, min(space, 0.8)) or " " * bool(before and gap > space)
        for before, digit, between, gap in zip(
            [None, *digits], digits, betweens, gaps, strict=False
        )
    ]


def _least_space(gaps: list[float]) -> float:
    """The gap that parts two numbers. The more evenly the digits stand, the less it takes."""
    usual = max(np.quantile(gaps, 0.4, method="lower"), 0) if len(gaps) > 1 else 0.4
    least = min(SPACE + 1.6 * usual, WIDE_SPACE)
    scatter = np.median(np.abs(np.subtract(gaps, usual))) if len(gaps) > 4 else np.inf
    return float(min(least, 1.3 * max(usual, 0.17) + 0.2 + 4 * scatter))


def is_dot_of(ink: Component, dot: Component) -> bool:
    """Whether a dot stands at the very top or foot of some ink, as in i, ! and ?."""
    is_dot = 0.8 * ink.pen < min(dot.size) and max(dot.size) < 2.5 * ink.pen
    is_in_line = abs(dot.centre[1] - ink.centre[1]) < 0.25 * ink.width + ink.pen
    is_at_end = abs(dot.centre[0] - ink.centre[0]) > (ink.height - 1.5 * dot.height) / 2
    return bool(is_dot and is_in_line and is_at_end)


def find_signs(tall: list[Component], low: list[Component], height: float) -> dict[Component, str]:
    """A row's points, commas and dashes, known by their shape and their place."""
    digits = [x for x in tall if x.height > LARGEST * height]
    y, x = np.array([x.centre for x in digits]).T
    # A row may slope, and single digits stand high or low.
    half = len(digits) // 2
    order = np.argsort(x)
    pairs = order[:half], order[len(order) - half :]
    rises = (y[pairs[1]] - y[pairs[0]]) / np.maximum(x[pairs[1]] - x[pairs[0]], height)
    slope = np.median(rises) if half > 1 else 0
    signs = {}
    for ink in (x for x in tall + low if x not in digits):
        nearest = np.argsort(np.abs(x - ink.centre[1]))[:4]
        middle = np.median((y + slope * (ink.centre[1] - x))[nearest])
        level = 0.5 + (ink.centre[0] - middle) / np.median([digits[i].height for i in nearest])
        if sign := _sign(ink, digits[nearest[0]], level, height):
            signs[ink] = sign
    return signs


def _sign(ink: Component, digit: Component, level: float, height: float) -> str:
    """`digit` is the nearest one. `level` is 0 at the row's top and 1 at its foot."""
    is_beside = abs(ink.centre[1] - digit.centre[1]) > (0.4 if level < 0.85 else 0.25) * digit.width
    if not is_beside or max(ink.size) < 0.6 * digit.pen or ink.distance(digit) < 0.04 * height:
        return ""
    if ink.width > max(1.7 * ink.height, 0.2 * height):
        return "-" if 0.25 < level < 0.8 and ink.height < 0.3 * height else ""
    if ink.height > max(0.22 * height, 1.3 * ink.width):
        return "," if level - ink.height / height / 2 > 0.55 and level > 0.8 else ""
    return "" if max(ink.size) > 0.3 * height or level < 0.1 else "." if level > 0.7 else "'"


def _text(
    before: Component | None,
    digit: Component,
    signs: dict[Component, str],
    height: float,
    space: float,
) -> str:
    """The text of the signs between two digits. A raised dot counts only in a colon."""
    found = "".join(sorted(signs.values()))
    text = ":" if found in ("'.", "''") else found.replace("'", "")[:1]
    if not text:
        return ""
    sign = next(x for x in signs if signs[x] == text or text == ":")
    ahead = -sign.overlap(digit)[1] / height
    behind = -sign.overlap(before)[1] / height if before else np.inf
    if ahead > max(space, 2 * behind) or (ahead > 0.6 and not before):
        return " " * bool(before)  # it ends the number before
    if behind > max(space, 2 * ahead):
        return " " * bool(before) + (text if text == "-" or (text == "." and ahead < 0.4) else "")
    return text
