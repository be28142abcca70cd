"""What stands between digits: spaces, points, commas, colons and dashes.

Lengths are shares of the row's height.
"""

import numpy as np

from digitlab.prediction.components import Component

SPACE, WIDE_SPACE = 0.55, 2.2  # a gap between these parts two numbers if it stands out in its row


def separators(digits: list[Component], signs: dict[Component, str], height: float) -> list[str]:
    """The text before each digit of a row. A sign that became part of a digit does not count."""
    used = {tuple(point) for x in digits for point in x.glyph[:, :2].tolist()} if signs else ()
    signs = {x: sign for x, sign in signs.items() if tuple(x.glyph[0, :2].tolist()) not in used}
    places = np.array([-np.inf, *(x.centre[1] for x in digits)])
    # A narrow 1 takes up as much room as any digit.
    halves = np.array([0, *(max(x.width, 0.55 * height) / 2 for x in digits)])
    gaps = (np.diff(places) - halves[1:] - halves[:-1]) / height
    usual = max(np.quantile(gaps[1:], 0.4, method="lower"), 0) if len(digits) > 2 else 0.4
    texts = []
    for i, digit in enumerate(digits):
        between = {x: sign for x, sign in signs.items() if places[i] < x.centre[1] < places[i + 1]}
        is_space = bool(i and gaps[i] > min(SPACE + 1.6 * usual, WIDE_SPACE))
        texts.append(_text(digits[i - 1] if i else None, digit, between, height) or " " * is_space)
    return texts


def is_dot_of(ink: Component, dot: Component) -> bool:
    """Whether a dot stands at the very top or foot of some ink, as in i, ! and ?."""
    is_dot = 0.8 * ink.pen < min(dot.size) and max(dot.size) < 2.5 * ink.pen
    is_in_line = abs(dot.centre[1] - ink.centre[1]) < 0.25 * ink.width + ink.pen
    is_at_end = abs(dot.centre[0] - ink.centre[0]) > (ink.height - 1.5 * dot.height) / 2
    return bool(is_dot and is_in_line and is_at_end)


def sign_of(ink: Component, tall: list[Component], height: float) -> str:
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


def _text(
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
