"""Arrange a picture's marks in rows and numbers, and say which digits are in doubt."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from digitlab.model.detector import SMALL_SIGNS
from digitlab.prediction.marks import Mark

UNEXPLAINED, BARELY_PRESENT, PRESENT, PLAINLY_PRESENT = 0.33, 0.44, 0.55, 0.6  # presences
LEAST_EVIDENCE = 0.45  # of a row's plainest glyph; less is a stain, if there are better rows
SMALLEST = 0.15  # of the usual size; less is a speck
OTHER = "?"


class Digit(NamedTuple):
    mark: Mark
    separator: str  # what stands before it
    is_doubtful: bool  # whatever its class


def rows_of(marks: list[Mark], takes_others: bool = False) -> list[list[Digit]]:
    """From the top, each from the left. `takes_others` counts all that is no sign as a digit."""
    glyphs = [x for x in marks if x.name not in SMALL_SIGNS and _is_present(x)]
    if glyphs:  # writing of quite another size than the rest must be plain to see
        usual = np.average(
            [np.log(x.size) for x in glyphs], weights=[x.presence**6 * x.size for x in glyphs]
        )
        glyphs = [x for x in glyphs if abs(np.log(x.size) - usual) < 0.6 or x.presence > 0.75]
        glyphs = [x for x in glyphs if x.size > SMALLEST * np.exp(usual)]
    slope, kept = _slope(glyphs), set(glyphs)
    rows = _chained(glyphs, slope)
    rows = [row for row in rows if max(x.evidence for x in row) > LEAST_EVIDENCE] or rows
    _attach(rows, [x for x in marks if x not in kept and x.presence > UNEXPLAINED], slope)
    found = [digits for row in rows if (digits := list(_digits(row, kept, takes_others)))]
    # Only blank paper is called blank. A faint 1 alone is the edge of a shadow or of a sheet.
    guesses = [x for x in marks if x.evidence > (0.5 if x.name == "1" else 0.33)]
    if guesses and not found:
        return [[Digit(max(guesses, key=lambda x: x.presence * (0.3 + x.as_digit)), "", True)]]
    return found


def _is_present(glyph: Mark) -> bool:
    """The detector is never sure of a bare upright stroke, which may be a ruled line."""
    is_bare = glyph.width < 0.15 * glyph.height
    return glyph.presence > (BARELY_PRESENT if is_bare else PRESENT)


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
        lift = 0.4 * mark.size if mark.name in ".," else 0
        glyph, row = owners[np.argmin(np.hypot(2 * (down + lift), across))]
        is_beside = abs(glyph.x - mark.x) - mark.width / 2 < 1.4 * glyph.size
        is_blot = (
            mark.size < 0.4 * glyph.size
            and mark.presence > 0.35
            and abs(mark.y - glyph.y) < 0.4 * glyph.height
        )
        if is_beside and (is_blot or _offset(mark, glyph, slope) < 0.6 + lift / mark.size):
            row.append(mark)
    for row in rows:
        # By where each meets the row's middle, since writing leans.
        row.sort(key=lambda m: m.x + 0.12 * m.size if m.name in ".," else m.x)


def _digits(row: list[Mark], glyphs: set[Mark], takes_others: bool) -> Iterator[Digit]:
    def is_digit(mark: Mark) -> bool:
        may_be = mark.name == OTHER and (takes_others or mark.as_digit > 0.25)
        return mark in glyphs and (mark.name.isdigit() or may_be)

    def is_sign(mark: Mark) -> bool:
        return mark.presence > BARELY_PRESENT and mark.name in f"{SMALL_SIGNS}/"

    digits = [x for x in row if is_digit(x)]
    strangers = [x for x in row if not (is_digit(x) or x.name in SMALL_SIGNS or is_sign(x))]
    spaces, last = _spaces(digits, [x for x in row if is_sign(x)]), None
    for mark, is_apart in zip(digits, spaces, strict=True):
        near = [
            x
            for x in strangers
            if x.size > 0.4 * mark.size
            and _gap(x, mark) < 0.45
            and not max(x, mark, key=lambda m: m.x).after_space
        ]
        around = [x for x in row if abs(x.x - mark.x) < 2.6 * mark.size and x in glyphs]
        if near and sum(x.name == OTHER and not is_digit(x) for x in around) > max(
            2, 0.6 * len(around)
        ):
            continue  # a letter in a word
        between = row[row.index(last) + 1 if last else 0 : row.index(mark)]
        signs = [x for x in between if is_sign(x)]
        is_doubtful = bool(near) or mark.presence < PLAINLY_PRESENT
        may_be_litres = last and mark is digits[-1] and mark.name == "1"
        is_doubtful |= not takes_others and mark.as_digit < (0.98 if may_be_litres else 0.8)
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
                separator = f" {sign.name}" if last and starts_number else sign.name
        yield Digit(mark, separator, bool(is_doubtful))
        last = mark


def _gap(one: Mark, other: Mark, narrowest: float = 0) -> float:
    """Between their boxes, in row heights."""
    size = max(one.size, other.size)
    widths = sum(max(x.width / size, narrowest) for x in (one, other))
    return abs(one.x - other.x) / size - widths / 2


def _spaces(digits: list[Mark], signs: list[Mark]) -> list[bool]:
    """Whether a new number starts at each digit: after a gap that is wide for its row."""
    gaps = np.array([_gap(a, b, 0.45) for a, b in itertools.pairwise(digits)])
    if not len(gaps):
        return [False] * len(digits)
    # Gaps of about one width have one meaning, so they pool what the detector sees in them.
    alike = np.abs(gaps[:, None] - gaps) < 0.08 + 0.1 * np.abs(gaps)
    has_sign = np.diff(np.searchsorted(sorted(m.x for m in signs), [m.x for m in digits])) > 0
    alike &= has_sign[:, None] == has_sign
    seen = np.array([(x.space, x.wall) for x in digits[1:]])
    spaces, walls = (alike @ seen).T / alike.sum(axis=1)
    usual = np.quantile(gaps, 0.3)
    if np.mean(walls > 0.3) > 0.7:  # a comb
        is_apart = gaps > usual + 1.2
    else:
        is_apart = (gaps > max(usual + 0.6, 1.9 * usual, 0.75)) | (
            (walls > 0.5) & (gaps > usual + 0.15)
        )
        if usual > 0.95 and not is_apart.any():  # each stands alone
            is_apart[:] = True
    return [False, *(is_apart | (spaces > 0.5)).tolist()]
