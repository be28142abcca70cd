"""Part the ink into digits, in reading order. Lengths are shares of a digit's height."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from digitlab.errors import DigitlabError

MOST_MARKS = 1000
SPECK = 0.12  # a mark smaller than this counts only if it nearly touches a digit
LOWEST = 0.35  # a mark lower than this is never a digit of its own
TOUCHING, NEAR = 0.1, 0.3
MARGIN = 0.12  # of the picture


class Mark:
    """Some ink, as its (y, x) points, with the box around them."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.start, self.stop = points, points.min(axis=0), points.max(axis=0) + 1
        self.size = self.stop - self.start

    def overlap(self, other: "Mark") -> np.ndarray:
        """Of the two boxes, in y and in x. It is negative across a gap."""
        return np.minimum(self.stop, other.stop) - np.maximum(self.start, other.start)

    def distance(self, other: "Mark") -> float:
        few, others = (x.points[:: len(x.points) // 2000 + 1] for x in (self, other))
        return float(KDTree(others).query(few)[0].min())

    def mask(self) -> np.ndarray:
        image = np.zeros(self.size, bool)
        image[tuple((self.points - self.start).T)] = True
        return image


def find_digits(ink: np.ndarray) -> list[list[np.ndarray]]:
    """Rows of digits, from the top and from the left, each as a cropped mask."""
    numbered, count = ndimage.label(ink, np.ones((3, 3)))
    if count > MOST_MARKS:
        raise DigitlabError(f"it has over {MOST_MARKS:,} separate marks: crop it to the digits")
    places = ndimage.value_indices(numbered, ignore_value=0).values()
    marks = [Mark(np.column_stack(place)) for place in places]
    marks = [mark for mark in marks if not _is_at_edge(mark, ink.shape)] or marks
    height = max((mark.size[0] for mark in marks), default=0)
    if height < max(6, 0.01 * max(ink.shape)):
        return []

    digits: list[Mark] = []
    for mark in sorted(marks, key=lambda mark: -mark.size[0]):
        close = (digit for digit in digits if -mark.overlap(digit).min() < NEAR * height)
        home = min(close, key=mark.distance, default=None)
        if home and _belongs(mark, home):
            digits[digits.index(home)] = Mark(np.concatenate([home.points, mark.points]))
        elif mark.size[0] >= LOWEST * height:
            digits.append(mark)
    return [[digit.mask() for digit in row] for row in _rows(digits)]


def _is_at_edge(mark: Mark, shape: tuple[int, ...]) -> bool:
    """The rim of the paper, or a sliver of a neighbour that the crop cut off."""
    size = np.array(shape)
    near = (mark.start <= 1) & (mark.stop < MARGIN * size)
    far = (mark.stop >= size - 1) & (mark.start > (1 - MARGIN) * size)
    return bool((near | far).any() and mark.size.min() < 0.3 * mark.size.max())


def _belongs(mark: Mark, digit: Mark) -> bool:
    """Whether a mark is a stroke of a taller one: the bar of a 5, or half of a 4."""
    gap, (_, shared) = mark.distance(digit) / digit.size[0], mark.overlap(digit)
    tall, wide = np.maximum(mark.stop, digit.stop) - np.minimum(mark.start, digit.start)
    if mark.size.max() < SPECK * digit.size[0]:
        return bool(gap < TOUCHING / 2)
    if mark.size[0] < LOWEST * digit.size[0]:
        return bool(gap < NEAR and wide < 1.5 * tall)
    is_stacked = shared > 0.5 * min(mark.size[1], digit.size[1])
    is_lower = mark.size[0] < 0.75 * digit.size[0]
    return bool(gap < TOUCHING * (1 + is_stacked) and wide < tall and (is_stacked or is_lower))


def _rows(digits: list[Mark]) -> list[list[Mark]]:
    """Each digit continues the row whose last digit it is level with, so rows may slope."""
    rows: list[list[Mark]] = []
    for digit in sorted(digits, key=lambda digit: digit.start[1] + digit.stop[1]):
        row = max(rows, key=lambda row: row[-1].overlap(digit)[0], default=None)
        if row and row[-1].overlap(digit)[0] > 0.2 * min(digit.size[0], row[-1].size[0]):
            row.append(digit)
        else:
            rows.append([digit])
    return sorted(rows, key=lambda row: float(np.mean([digit.start[0] for digit in row])))
