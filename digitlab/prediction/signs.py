"""What stands between digits: spaces, points, commas, colons and dashes.

Lengths are shares of the row's height.
"""

import itertools

import numpy as np

from digitlab.prediction.components import Component, slope_of

SPACE, WIDE_SPACE = 0.55, 2.2  # a gap between these parts two numbers if it stands out in its row
UNKNOWN = "?"  # a mark of the pen that is no digit and no sign
LARGEST = 0.7  # the height of a sign
POINT = 0.35  # the room that a point or a comma takes
CLOSEST = 0.18  # the least by which a space exceeds the usual gap, even in print


def separators(digits: list[Component], signs: dict[Component, str], height: float) -> list[str]:
    """The text before each digit of a row, which ends in UNKNOWN if a mark there is unexplained.

    So it does if a dash or a point became part of a digit.
    """
    if not digits:
        return []
    used = {tuple(point) for x in digits for point in x.glyph[:, :2].tolist()} if signs else ()
    taken = {x for x in signs if tuple(x.glyph[0, :2].tolist()) in used}
    doubted = {x: UNKNOWN for x in taken if signs[x] in ("-", ".")}
    signs = {x: sign for x, sign in signs.items() if x not in taken} | doubted
    betweens = [
        {x: sign for x, sign in signs.items() if left < x.centre[1] < right}
        for left, right in itertools.pairwise([-np.inf, *(x.centre[1] for x in digits)])
    ]
    # A narrow 1 takes up as much room as any digit.
    heights, widths = np.array([x.size for x in digits]).T / height
    widths = widths.clip(max(0.55, 0.9 * np.median(widths)))
    places = np.array([x.centre[1] for x in digits]) / height
    lefts, rights = np.r_[-np.inf, (places + widths / 2)[:-1]], places - widths / 2
    gaps, unevenness = rights - lefts, _scatter(heights) + _scatter(widths)
    space = _least_space(gaps[1:], [set(x.values()) for x in betweens[1:]], unevenness)
    return [_text(*x, height, space) for x in zip(betweens, lefts, rights, strict=True)]


def _least_space(gaps: np.ndarray, signs: list[set[str]], unevenness: float) -> float:
    """The gap that parts two numbers. The more evenly the digits are set, the less it takes."""
    plain = [gap for gap, own in zip(gaps, signs, strict=True) if own <= {UNKNOWN}]
    usual = max(np.quantile(plain, 0.4, method="lower"), 0) if len(plain) > 1 else 0.4
    in_any_hand = min(SPACE + 1.6 * usual, WIDE_SPACE)

    known = plain + [gap - POINT for gap, own in zip(gaps, signs, strict=True) if own & {".", ","}]
    if len(known) < 2:
        return float(in_any_hand)
    usual = np.quantile(known, 0.3, method="lower")
    by_chance = 1 / (len(gaps) + 1) ** 2  # a few digits may look even without being so
    margin = max(2.5 * unevenness + np.median(np.abs(known - usual)) + by_chance, CLOSEST)
    usual = max(usual, 0.05)
    return float(min(in_any_hand, usual + margin * (0.85 + usual)))  # wide gaps vary more


def _scatter(values: np.ndarray) -> float:
    return float(np.abs(values - np.median(values)).mean())


def misfits(digits: list[Component]) -> np.ndarray:
    """Which may be brackets, slashes or the rings of a percent sign: too tall or too small."""
    heights = np.array([x.height for x in digits])
    is_stroke = np.array([x.is_stroke for x in digits], bool)
    if len(others := heights[~is_stroke]) < 2:
        return np.zeros(len(digits), bool)
    usual = np.quantile(others, 0.75)
    is_tall = heights > 1.06 * usual + 2 * _scatter(others)
    return (is_stroke & is_tall) | (heights < 0.65 * usual)


def is_dot_of(ink: Component, dot: Component) -> bool:
    """Whether a dot stands at the very top or foot of some ink, as in i, ! and ?."""
    is_dot = 0.8 * ink.pen < min(dot.size) and max(dot.size) < 2.5 * ink.pen
    is_in_line = abs(dot.centre[1] - ink.centre[1]) < 0.25 * ink.width + ink.pen
    is_at_end = abs(dot.centre[0] - ink.centre[0]) > (ink.height - 1.5 * dot.height) / 2
    return bool(is_dot and is_in_line and is_at_end)


def find_signs(tall: list[Component], low: list[Component], height: float) -> dict[Component, str]:
    """A row's points, commas and dashes, known by shape and place, and its UNKNOWN marks."""
    digits = [x for x in tall if x.height > LARGEST * height]
    (y, x), slope, signs = np.array([x.centre for x in digits]).T, slope_of(digits), {}
    for ink in (x for x in tall + low if x not in digits):
        # A row may slope, and single digits stand high or low.
        nearest = np.argsort(np.abs(x - ink.centre[1]))[:4]
        middle = np.median((y + slope * (ink.centre[1] - x))[nearest])
        level = 0.5 + (ink.centre[0] - middle) / np.median([digits[i].height for i in nearest])
        pen = np.median([digits[i].pen for i in nearest])
        if max(ink.size) > 0.6 * pen and 0.1 < level < 1.5:
            sign = _sign(ink, digits[nearest[0]], level, height) or UNKNOWN
            if ink.pen > 0.45 * pen or sign == "-":  # other hairlines are dirt
                signs[ink] = sign
    return signs


def _sign(ink: Component, digit: Component, level: float, height: float) -> str:
    """`digit` is the nearest one. `level` is 0 at the row's top and 1 at its foot."""
    offset = (ink.centre[1] - digit.centre[1]) / digit.width
    if abs(offset) < (0.4 if level < 0.85 else 0.25):
        return ""
    is_apart, fattest = ink.distance(digit) > 0.04 * height, max(0.3 * height, 1.9 * digit.pen)
    if ink.width > max(1.4 * ink.height, ink.height + 0.13 * height):
        # On a digit's right, it may be the bar of a 5 or the tail of a 4.
        is_dash = (is_apart and level > 0.3) if offset > 0 else level > 0.2
        return "-" if is_dash and level < 0.8 and ink.height < fattest else ""
    if not is_apart and level < 0.9:
        return ""
    thickness, length = ink.own_size()
    top, foot = level + np.array([-0.5, 0.5]) * ink.height / height
    if length > max(0.22 * height if foot > 1.07 else 1.15 * fattest, 1.5 * thickness):
        return "," if top > 0.55 and level > 0.8 else ""
    return "" if max(ink.size) > fattest else "." if level > 0.7 else "'"


def _text(
    signs: dict[Component, str], left: float, right: float, height: float, space: float
) -> str:
    """The text of the signs in a gap between digits. A raised dot counts only in a colon."""
    found = "".join(sorted(signs.values()))
    text = ":" if found in ("'.", "''") else found.replace("'", "").replace(UNKNOWN, "")[:1]
    blank, is_first = " " * bool(space < right - left < np.inf), left == -np.inf
    doubt = UNKNOWN * (text != ":" and found != text)
    if not text:
        return blank + doubt
    sign = next(x for x in signs if signs[x] == text or text == ":")
    ahead, behind = right - sign.stop[1] / height, sign.start[1] / height - left
    space = min(space, 0.3 + min(ahead, behind)) if text == "-" else np.clip(space, 0.4, 0.8)
    if (text != "-" and ahead > max(space, 2 * behind)) or (ahead > 0.6 and is_first):
        return " " * (not is_first)  # it ends the number before
    if behind > max(space, 2 * ahead):
        text = " " * (not is_first) + text * bool(text == "-" or (text == "." and ahead < 0.4))
    return text + doubt
