"""Rows of handwriting and of print, as marks with their classes. Lengths are in row heights."""

import string
from dataclasses import dataclass
from typing import Any

import numpy as np

from reader.alphabet import alphabet

WORD_LETTERS = string.ascii_letters + string.ascii_lowercase + "%()$#*+&@?!"
SIGNS = {  # the two ends of each stroke, as y and x
    ".": [[(0.95, 0), (0.96, 0.02)]],
    ",": [[(0.88, 0.1), (1.2, 0)]],
    ":": [[(0.35, 0), (0.36, 0.02)], [(0.85, 0), (0.86, 0.02)]],
    "-": [[(0.55, 0), (0.53, 0.5)]],
    "=": [[(0.45, 0), (0.43, 0.5)], [(0.72, 0), (0.7, 0.5)]],
    "/": [[(-0.2, 0.55), (1.2, 0)]],
}


@dataclass
class Mark:
    name: str  # one of the detector's classes, or nothing for a stroke that it must pass over
    points: np.ndarray  # y, x and the pen's radius
    after_space: bool = False
    after_wall: bool = False


class Dice:
    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.between: Any = self.random.uniform
        self.normal: Any = self.random.normal

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def scale(self, least: float, most: float) -> float:
        return least * (most / least) ** self.random.random()


def line(start: Any, end: Any, radius: float, count: int = 40) -> np.ndarray:
    return np.linspace((*start, radius), (*end, radius), count, dtype=np.float32)


def printed_row(dice: Dice, length: float) -> list[Mark]:
    font, marks, x, after_space = dice.pick(alphabet().fonts), [], 0.0, False
    tracking, weight, narrow = dice.normal(0.01, 0.03), dice.scale(0.8, 1.4), dice.scale(0.75, 1.15)
    words = dice.pick([0, 0.2, 0.9])
    while x < length:
        text = [dice.pick(string.digits + "11") for _ in range(dice.pick([1, 1, 2, 2, 3, 4, 6]))]
        if dice.chance(words):
            text = [dice.pick(WORD_LETTERS) for _ in range(dice.random.integers(1, 8))]
        elif dice.chance(0.12):
            text += dice.pick(["l", "l", "l", "ml", "kg", "m", "s", "%", ")"])
        elif dice.chance(0.55):
            text.insert(dice.random.integers(len(text) + 1), dice.pick("..,,::--//=%()$lOSIkmg"))
        for character in text:
            shape, advance = font[character]
            name = character if character in string.digits or character in SIGNS else "?"
            marks.append(Mark(name, shape * (1, narrow, weight) + (0, x, 0), after_space))
            x, after_space = x + advance * narrow + tracking, False
        x, after_space = x + dice.between(0.33, 0.8) * narrow, True
    return marks


def display_row(dice: Dice, length: float) -> list[Mark]:
    marks, radius, slant = [], dice.between(0.03, 0.07), dice.between(0, 0.15)
    pitch, width = dice.between(0.8, 1.05), dice.between(0.75, 1.05)
    for x in np.arange(0, length, pitch):
        shape = alphabet().display[digit := dice.random.integers(10)] * (1, width, 0)
        shape[:, 1] += slant * (1 - shape[:, 0])
        marks.append(Mark(str(digit), np.add(shape, (0, x, radius))))
        if dice.chance(0.15):
            dot = 1, x + (pitch + 0.55 * width) / 2
            marks.append(Mark(".", line(dot, dot, radius, 2)))
    return marks


class Hand:
    """One writer."""

    def __init__(self, dice: Dice) -> None:
        self.dice, self.radius = dice, dice.scale(0.018, 0.07)
        if dice.chance(0.08):  # a marker
            self.radius = dice.between(0.07, 0.135)
        self.slant = dice.normal(0.1, 0.16) if dice.chance(0.75) else dice.between(0.2, 0.7)
        self.width, self.from_mnist = np.exp(dice.normal(0, 0.22)), dice.pick([0.15, 0.4, 0.5, 1])
        self.keeps_width = self.from_mnist == 1 and dice.chance(0.5)  # of MNIST's own strokes
        self.is_tight = dice.chance(0.55)
        self.gap = dice.between(-0.02, 0.18) if self.is_tight else dice.scale(0.15, 1.3)
        self.joins = dice.pick([0, 0.05, 0.3]) if self.is_tight else 0
        self.zeros = dice.between(0.45, 0.9) if dice.chance(0.35) else 1
        if self.keeps_width:
            self.slant, self.radius = dice.normal(0, 0.05), 0.06

    def digit(self, digit: int) -> np.ndarray:
        dice, source = self.dice, alphabet().patterned
        if digit == 1 and dice.chance(0.25):  # a bare stroke, however the rest leans
            lean = dice.normal(0.03, 0.1)
            return line((0, max(lean, 0)), (1, max(-lean, 0)), self.radius, 80)
        if dice.chance(self.from_mnist * (0.6 if digit == 1 and not self.keeps_width else 1)):
            source = alphabet().mnist
        elif dice.chance(0.04):
            return self.varied(dice.pick(alphabet().fonts)[str(digit)][0])
        return self.varied(dice.pick(source[digit]))

    def varied(self, shape: np.ndarray) -> np.ndarray:
        """Bent, stretched and slanted, with its left end at 0."""
        y, x = shape[:, 0] - 0.5, shape[:, 1] - shape[:, 1].mean()
        wide, turn, waist, taper, bow, *waves = self.dice.normal(0, 1, 9).clip(-2.2, 2.2)
        x = x * self.width * np.exp(0.12 * wide + 0.25 * taper * y) + 0.12 * bow * y**2
        x = x + 0.022 * waves[0] * np.sin(7 * y + 3 * waves[1])
        y = y + 0.25 * waist * (y**2 - 0.25) + 0.018 * waves[2] * np.sin(8 * x + 3 * waves[3])
        y, x = y + 0.09 * turn * x, x - (self.slant + 0.07 * turn) * y
        is_own = self.keeps_width and shape[0, 2] > 0
        radius = shape[:, 2] if is_own else np.full(len(y), self.radius)
        return np.stack([y + 0.5, x - x.min(), radius], axis=1)

    def sign(self, name: str) -> np.ndarray:
        dice, stretch = self.dice, self.dice.scale(0.6, 2.2 if name in "-=" else 1.4)
        ends = np.array(SIGNS[name]) * (1, stretch) + (dice.normal(0, 0.06), 0)
        ends += dice.normal(0, 0.012 if name in ".:" else 0.03, ends.shape)
        ends[..., 1] -= self.slant * (ends[..., 0] - 0.5)
        radius = max(self.radius * dice.between(1, 1.6), 0.035) if name in ".:" else self.radius
        return np.vstack([line(start, end, radius, 60) for start, end in ends])

    def row(self, length: float) -> list[Mark]:
        marks: list[Mark] = []
        dice, last = self.dice, ""
        count = 1 if dice.chance(0.17) else dice.pick([2, 2, 3, 4, 5, 6, 12, 20])
        letters = dice.pick([0.005] * 20 + [0.2, 1])
        for place in range(count):
            if (place or dice.chance(0.4)) and dice.chance(0.15):
                sign = dice.pick("......,,::---//=" if place else "---.")
                self._place(marks, Mark(sign, self.sign(sign)), dice.between(0.08, 0.3))
            mark, last = self._next(last, letters, is_alone=count == 1), ""
            gap = self.gap * dice.between(0.5, 1.5) + dice.normal(0, 0.03)
            gap += dice.between(0.5, 2) * dice.chance(0.05)
            is_after_sign = bool(marks) and marks[-1].name in SIGNS
            self._place(marks, mark, max(gap, 0.1) if is_after_sign else gap)
            before, last = marks[-2] if marks[1:] else None, mark.name
            joins = 0.7 if self.is_tight and before and before.name + last in ("00", "50") else 0
            if before and not is_after_sign and gap < 0.3 and dice.chance(max(joins, self.joins)):
                marks.insert(-1, self._join(before, mark))
            if mark.points[:, 1].max() > length:
                break
        for sign in dice.pick([".", ".", "-", ".-", "=", ".=", ":"]) if dice.chance(0.3) else "":
            points = np.add(self.sign(sign), (dice.between(0, 0.4) * (sign in "-="), 0, 0))
            self._place(marks, Mark(sign, points), dice.between(0.08, 0.35))
        return marks

    def _next(self, last: str, letters: float, is_alone: bool) -> Mark:
        dice, size = self.dice, np.exp(self.dice.normal(0, 0.1))
        if dice.chance(0.08 if is_alone else letters):
            shape = dice.pick(alphabet().letters if dice.chance(0.88) else alphabet().scribbles)
            if dice.chance(0.3):
                shape = dice.pick(alphabet().fonts)[dice.pick("AEFHKMNRVWXYadefhkmnrvwx#%&@?")][0]
            name, points = "?", self.varied(shape)
            size *= 1 if is_alone else dice.between(0.5, 1.1)
        else:
            is_zero = not is_alone and dice.chance(0.4 if last == "0" else 0.07)
            name = "0" if is_zero else dice.pick(string.digits + "11")
            points = self.digit(int(name))
            size *= self.zeros if name == "0" and last else 1
            size *= dice.between(1, 1.4) if name in "4679" and dice.chance(0.2) else 1
        drop = (1 - size) * dice.between(0.1, 1) + dice.normal(0, 0.05)
        return Mark(name, points * (size, size, 1) + (drop, 0, 0))

    def _place(self, marks: list[Mark], mark: Mark, gap: float) -> None:
        """As far left as leaves this gap to the last marks, at any height that they share."""
        if marks:
            old, new = np.vstack([x.points[::4] for x in marks[-2:]]), mark.points[::4]
            overlaps = old[:, None, 1] - new[None, :, 1]
            is_level = np.abs(old[:, None, 0] - new[None, :, 0]) < 0.14
            overhang = (0.1 if mark.name in SIGNS else 0.25) + max(self.slant, 0) * 0.8
            least = overlaps.max() - overhang
            least = max(least, marks[-1].points[:, 1].mean() - new[:, 1].mean() + 0.22)
            mark.points[:, 1] += overlaps[is_level].max(initial=least) + gap + 1.3 * self.radius
        marks.append(mark)

    def _join(self, before: Mark, after: Mark) -> Mark:
        """The pen is not lifted: it goes from the top or the foot to the head of the next."""
        old, new = before.points, after.points
        down = -1 if before.name in "058" or self.dice.chance(0.3) else 1
        start = old[np.argmax(down * old[:, 0] + 0.6 * old[:, 1])]
        end = new[np.argmin(new[:, 0] + self.dice.between(0, 0.8) * new[:, 1])]
        points = line(start[:2], end[:2], self.radius * self.dice.between(0.5, 1))
        points[:, 0] += self.dice.normal(0.04, 0.05) * np.sin(np.linspace(0, np.pi, len(points)))
        return Mark("", points)


def in_cells(dice: Dice, marks: list[Mark]) -> list[Mark]:
    """Spread over the cells of a comb, of separate boxes or of a table, whose walls are added."""
    marks = [x for x in marks if x.name and x.name not in SIGNS]
    each, margin = dice.pick([1, 1, 1, 2, 3]), dice.scale(0.1, 1.5)
    groups = [marks[i : i + each] for i in range(0, len(marks), each)]
    spans = [np.concatenate([x.points[:, 1] for x in group]) for group in groups]
    pitch = max((np.ptp(x) for x in spans), default=1) + margin
    top, bottom = -dice.scale(0.1, 0.7), 1 + dice.between(-0.05, 0.6)
    radius, apart = dice.scale(0.012, 0.05), dice.between(0.1, 0.3) * dice.chance(0.3)
    top = bottom - dice.between(0.2, 0.5) if dice.chance(0.2) else top
    walls = []
    for cell, (group, span) in enumerate(zip(groups, spans, strict=True)):
        left = cell * (pitch + apart)
        shift = left - span.min() + (pitch - np.ptp(span)) * dice.between(0.15, 0.85)
        for mark in group:
            mark.points[:, 1] += shift
        group[0].after_wall = True
        corners = [(top, left), (bottom, left), (bottom, left + pitch), (top, left + pitch)]
        sides = zip(corners, corners[1:] + (corners[:1] if top < 0 else []), strict=False)
        walls += [Mark("", line(*side, radius, 130)) for side in sides]
    return marks + walls
