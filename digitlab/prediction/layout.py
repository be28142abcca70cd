"""Arrange ink in rows of numbers, in reading order. Lengths are shares of a digit's height."""

import collections
from typing import NamedTuple

import numpy as np

from digitlab.model.predictor import Predictor
from digitlab.prediction.components import (
    Component,
    find_components,
    joined,
    median_height,
    slope_of,
)
from digitlab.prediction.segmentation import LOWEST, NEAR, POOR, Segmenter, costs_of
from digitlab.prediction.signs import LARGEST, UNKNOWN, find_signs, is_dot_of, misfits, separators

STACKED = 0.12  # the widest gap between the upper and the lower part of a digit
LONE = 0.6  # the least height of a digit that is alone in its row
MARGIN = 0.12  # of the picture


class Digit(NamedTuple):
    ink: Component
    is_doubtful: bool
    separator: str  # what stands before it in its row: "", " ", ".", ",", ":", "-" or " -"


def find_rows(
    ink: np.ndarray, network: Predictor, is_photo: bool, may_cut: bool
) -> list[list[Digit]]:
    """Rows of digits, from the top and from the left. Only a photo has stray marks at its edge."""
    parts = find_components(ink)
    parts = _without_strays(parts, ink.shape) if is_photo else parts
    rows, rest = _read_rows(parts, segmenter := Segmenter(network, may_cut), is_photo)
    # What is left may be specks, or writing of a much smaller size.
    smaller = [x for x in rest if x.height > max(4 * x.pen, 10)]
    if len(smaller) > 1:
        rows += [x for x in _read_rows(smaller, segmenter, is_photo)[0] if _is_number(x, network)]
    return sorted(rows, key=lambda row: float(np.mean([x.ink.centre[0] for x in row])))


def _read_rows(
    parts: list[Component], segmenter: Segmenter, is_photo: bool
) -> tuple[list[list[Digit]], list[Component]]:
    """The rows of the usual height and more, and the low components that are far from them."""
    if not parts:
        return [], []
    height = _usual(parts)
    tall = [x for x in parts if x.height >= LOWEST * height]
    low = [x for x in parts if x.height < LOWEST * height]
    if len(broad := [x.height for x in tall if x.width > 0.2 * x.height]) > 3:
        tall = [x for x in tall if x.height < 1.8 * max(broad)]  # not a margin's line
    rows = _rows(_with_stacked_joined(tall, height, network := segmenter.network))
    # Long commas hang so low that they start a row of their own.
    if full := [row for row in rows if max(x.height for x in row) > LARGEST * height]:
        hanging = [x for x in rows if x not in full and _hangs_on(x, full, height, network)]
        rows, low = [x for x in rows if x not in hanging], sum(hanging, low)
    rows = [x for x in rows if not (is_photo and len(x) == 1 and _is_blemish(x[0], tall))]
    homes = collections.defaultdict(list)
    for part, home in zip(low, _nearest_rows(low, rows, height), strict=True):
        homes[home].append(part)
    read = [_read_row(row, homes[i], segmenter) for i, row in enumerate(rows)]
    return [row for row in read if row], homes[-1]


def _hangs_on(
    row: list[Component], full: list[list[Component]], height: float, network: Predictor
) -> bool:
    """Whether a row of low marks belongs to the full rows, and is no small number of its own."""
    if min(_nearest_rows(row, full, height)) < 0:
        return False
    curved = [x for x in row if not x.is_stroke]
    return not curved or costs_of(curved, network).min() > POOR


def _is_number(row: list[Digit], network: Predictor) -> bool:
    inks = [x.ink for x in row]
    has_bends = any(x.width > 0.4 * x.height for x in inks)
    return len(row) > 1 and has_bends and bool(np.mean(costs_of(inks, network) < POOR) > 0.6)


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
    """Whether a mark that is alone in its row is much smaller than the digits near it."""
    others = [x for x in parts if (x.overlap(ink) < 0).any()]
    nearest = sorted(others, key=lambda x: np.abs(x.centre - ink.centre).sum())[:3]
    return ink.height < LONE * max((x.height for x in nearest), default=0)


def _is_whole(ink: Component, height: float) -> bool:
    return 0.7 < ink.height / height < 1.4 and ink.width > 0.3 * ink.height


def _with_stacked_joined(
    parts: list[Component], height: float, network: Predictor
) -> list[Component]:
    """Join a digit's upper and lower part, which would else start two rows."""
    tallest = np.inf if len(parts) < 5 else 1.5 * height
    starts, stops = np.array([(x.start, x.stop) for x in parts]).swapaxes(0, 1)
    result = dict(enumerate(parts))
    for i in range(len(parts)):
        shared = np.minimum(stops, stops[i]) - np.maximum(starts, starts[i])
        least = np.minimum(stops - starts, parts[i].size)
        is_stacked = (shared > [-NEAR * height, 0]).all(axis=1) & (shared < least / 2)[:, 0]
        for j in np.flatnonzero(is_stacked).tolist():
            if i in result and j in result:
                both = joined(pair := [result[i], result[j]])
                if both.height < tallest and pair[0].distance(pair[1]) < STACKED * both.height:
                    together, *apart = costs_of([both, *pair], network)
                    if together < min(sum(apart) + POOR, 2):
                        result[i] = both
                        del result[j]
    return list(result.values())


def _rows(parts: list[Component]) -> list[list[Component]]:
    """Each component continues the row whose end it is level with, so rows may slope."""
    rows: list[list[Component]] = []
    ends = np.zeros((0, 2))  # the top and bottom of each row's latest full digit
    slope = slope_of(parts)
    for part in sorted(parts, key=lambda x: x.centre[1]):
        span = np.array([part.start[0], part.stop[0]]) - slope * part.centre[1]
        shared = np.minimum(ends[:, 1], span[1]) - np.maximum(ends[:, 0], span[0])
        heights = ends[:, 1] - ends[:, 0]
        if (shared > 0.25 * np.minimum(heights, part.height)).any():
            rows[row := int(shared.argmax())].append(part)
            ends[row] = span if part.height > 0.6 * heights[row] else ends[row]
        else:
            rows.append([part])
            ends = np.vstack([ends, span])
    return rows


def _nearest_rows(low: list[Component], rows: list[list[Component]], height: float) -> list[int]:
    """For each low component, the row that it could be part of, or -1."""
    owners = [i for i, row in enumerate(rows) for _ in row]
    starts, stops = np.array([(x.start, x.stop) for row in rows for x in row]).swapaxes(0, 1)
    gaps = (np.maximum(np.maximum(starts - x.stop, x.start - stops), 0) @ (1, NEAR) for x in low)
    return [owners[x.argmin()] if x.min() < NEAR * height else -1 for x in gaps]


def _read_row(tall: list[Component], low: list[Component], segmenter: Segmenter) -> list[Digit]:
    height = float(np.quantile([x.height for x in tall], 0.6, method="higher"))
    signs = find_signs(tall, low, height)
    # A comma is told from a small 1, or from a digit's tail, by its place alone.
    parts = [x for x in tall + low if signs.get(x) != ","]
    segments = segmenter.digits(parts, [x for x in signs if signs[x] != UNKNOWN], height)
    inks = [x.ink for x in segments]
    texts, digits = separators(inks, signs, height), []
    for (ink, is_doubtful), text, is_misfit in zip(segments, texts, misfits(inks), strict=True):
        is_marked = any(is_dot_of(ink, x) for x in low) or (UNKNOWN in text and len(inks) > 1)
        digits.append(Digit(ink, bool(is_doubtful or is_misfit or is_marked), text.rstrip(UNKNOWN)))
    return digits
