"""Arrange a picture's marks in rows and numbers, and say which digits are in doubt."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from digitlab.model.detector import SMALL_SIGNS
from digitlab.prediction.marks import Mark

PRESENT, PLAINLY_PRESENT, UNEXPLAINED = 0.42, 0.58, 0.27  # presences
LEAST_EVIDENCE = 0.4  # of a row's plainest glyph; less is a stain, if there are better rows
OTHER = "?"


class Digit(NamedTuple):
    mark: Mark
    separator: str  # what stands before it
    is_doubtful: bool  # whatever its class


def rows_of(marks: list[Mark], takes_others: bool = False) -> list[list[Digit]]:
    """From the top, each from the left. `takes_others` counts all that is no sign as a digit."""
    glyphs = [x for x in marks if x.name not in SMALL_SIGNS and x.presence > PRESENT]
    if glyphs:  # writing of quite another size than the rest must be plain to see
        usual = np.average(
            [np.log(x.size) for x in glyphs], weights=[x.presence**6 * x.size for x in glyphs]
        )
        glyphs = [x for x in glyphs if abs(np.log(x.size) - usual) < 0.6 or x.presence > 0.75]
    slope, kept = _slope(glyphs), set(glyphs)
    rows = _chained(glyphs, slope)
    rows = [row for row in rows if max(x.evidence for x in row) > LEAST_EVIDENCE] or rows
    _attach(rows, [x for x in marks if x not in kept and x.presence > UNEXPLAINED], slope)
    found = [digits for row in rows if (digits := list(_digits(row, kept, takes_others)))]
    if not found and marks:  # the best guess, so that only blank paper is called blank
        best = max(marks, key=lambda x: x.presence * (0.3 + x.probabilities[:10].sum()))
        return [[Digit(best, "", True)]] if best.presence > 0.2 else []
    return found


def _slope(glyphs: list[Mark]) -> float:
    """Of the rows: the median from each glyph to its nearest neighbour on the right."""
    places, slopes = np.array([(m.y, m.x) for m in glyphs]).reshape(-1, 2), []
    for mark in glyphs[:300]:
        down, across = (places - (mark.y, mark.x)).T
        if len(right := np.flatnonzero(np.abs(down) < 0.35 * across)):
            nearest = right[np.argmin(across[right] + 3 * np.abs(down[right]))]
            slopes.append(down[nearest] / across[nearest])
    return float(np.median(slopes)) if len(slopes) > 2 else 0.0


def _chained(glyphs: list[Mark], slope: float) -> list[list[Mark]]:
    rows: list[list[Mark]] = []
    for mark in sorted(glyphs, key=lambda m: m.x):
        offsets = [min(_offset(mark, x, slope) for x in row[-2:]) for row in rows]
        if min(offsets, default=1) < 0.65:
            rows[int(np.argmin(offsets))].append(mark)
        else:
            rows.append([mark])
    return sorted(rows, key=lambda row: np.mean([m.y - slope * m.x for m in row]))


def _offset(mark: Mark, other: Mark, slope: float) -> float:
    """How far the one lies off the other's row, in row heights."""
    if not 0.4 < mark.size / other.size < 2.5:
        return np.inf
    return abs(mark.y - other.y - slope * (mark.x - other.x)) / max(mark.size, other.size)


def _attach(rows: list[list[Mark]], others: list[Mark], slope: float) -> None:
    """Put each sign and each faint mark into the row of the glyph beside it."""
    owners = [(mark, row) for row in rows for mark in row]
    places = np.array([(m.y - slope * m.x, m.x) for m, _ in owners])
    for mark in others if owners else []:
        down, across = (places - (mark.y - slope * mark.x, mark.x)).T
        lift = 0.4 * mark.size * (mark.name in ".,")
        glyph, row = owners[np.argmin(np.hypot(2 * (down + lift), across))]
        is_beside = abs(glyph.x - mark.x) - mark.width / 2 < 1.4 * glyph.size
        if is_beside and _offset(mark, glyph, slope) < 0.6 + lift / mark.size:
            row.append(mark)
    for row in rows:
        # By where each meets the row's middle, since writing leans.
        row.sort(key=lambda m: m.x + 0.12 * m.size * (m.name in ".,"))


def _digits(row: list[Mark], glyphs: set[Mark], takes_others: bool) -> Iterator[Digit]:
    def is_digit(mark: Mark) -> bool:
        return mark in glyphs and (mark.name.isdigit() or (takes_others and mark.name == OTHER))

    def is_sign(mark: Mark) -> bool:
        return mark.presence > PRESENT and mark.name in f"{SMALL_SIGNS}/"

    digits = [x for x in row if is_digit(x)]
    strangers = [x for x in row if not (is_digit(x) or x.name in SMALL_SIGNS or is_sign(x))]
    spaces, last = _spaces(digits), None
    for mark, is_apart in zip(digits, spaces, strict=True):
        near = [
            x
            for x in strangers
            if _gap(x, mark) < 0.45 and not max(x, mark, key=lambda m: m.x).after_space
        ]
        around = [x for x in row if abs(x.x - mark.x) < 2.6 * mark.size and x in glyphs]
        if near and sum(x.name == OTHER and not is_digit(x) for x in around) > max(
            2, 0.6 * len(around)
        ):
            continue  # a letter in a word
        between = row[row.index(last) + 1 if last else 0 : row.index(mark)]
        signs = [x for x in between if is_sign(x)]
        is_doubtful = bool(near) or mark.presence < PLAINLY_PRESENT
        is_doubtful |= bool(last and any(x in strangers and x not in glyphs for x in between))
        separator = " " if last and (is_apart or any(x in glyphs for x in between) or signs) else ""
        if (
            signs
            and (sign := signs[-1]).name != "="
            and not mark.after_space
            and _gap(sign, mark) < 0.9
        ):
            lead = _gap(last, sign) if last else np.inf
            starts_number = sign.after_space or lead > max(0.7, 2 * _gap(sign, mark))
            if not starts_number or sign.name in "-.":
                separator = " " * bool(last and starts_number) + sign.name
        yield Digit(mark, separator, bool(is_doubtful))
        last = mark


def _gap(one: Mark, other: Mark, narrowest: float = 0) -> float:
    """Between their boxes, in row heights."""
    size = max(one.size, other.size)
    widths = sum(max(x.width / size, narrowest) for x in (one, other))
    return abs(one.x - other.x) / size - widths / 2


def _spaces(digits: list[Mark]) -> list[bool]:
    """Whether a new number starts at each digit: after a gap that is wide for its row."""
    gaps = np.array([_gap(a, b, 0.45) for a, b in itertools.pairwise(digits)])
    if not len(gaps):
        return [False] * len(digits)
    walls, usual = np.array([x.after_wall for x in digits[1:]]), np.quantile(gaps, 0.3)
    if walls.mean() > 0.7:  # a comb
        is_apart = gaps > usual + 1.2
    else:
        is_apart = (gaps > max(usual + 0.6, 0.75)) | (walls & (gaps > usual + 0.15))
        if usual > 0.95 and not is_apart.any():  # each stands alone
            is_apart[:] = True
    return [False, *(is_apart | [x.after_space for x in digits[1:]]).tolist()]
