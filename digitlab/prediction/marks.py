"""Find the marks in a picture: the detector looks at every scale, and the scales vote."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from PIL import Image

from digitlab.errors import DigitlabError
from digitlab.model import detector
from digitlab.model.activations import sigmoid, softmax
from digitlab.model.detector import ALIGN, CLASSES, HEIGHT, SMALL_SIGNS, STRIDE
from digitlab.model.reader import Reader

STEP = 2**0.5  # from one scale to the next
MOST_ZOOM, MOST_PIXELS = 1.5, 2_000_000  # of the finest scale
MOST_MARKS = 5_000
FAINT = 0.12  # the least presence that is noted at all
IS_SMALL_SIGN = np.array([x in SMALL_SIGNS for x in CLASSES])


@dataclass(eq=False)
class Mark:
    """A digit, a sign or something else. Lengths are in the picture's pixels."""

    y: float  # of its box's centre
    x: float
    height: float
    width: float
    size: float  # the height of its row's writing
    presence: float  # the probability that something is there
    probabilities: np.ndarray = field(repr=False)  # of the detector's classes
    after_space: bool
    after_wall: bool
    strokes: tuple[np.ndarray, float] = field(repr=False)  # their logits, and at which scale

    @property
    def name(self) -> str:
        return CLASSES[self.probabilities.argmax()]

    def glyph(self) -> np.ndarray:
        """Points along the middle of the strokes in its box, as `pen.draw` takes them."""
        logits, scale = self.strokes
        centre, half = np.array([self.y, self.x]), np.array([self.height, self.width]) / 2
        low, high = ((centre + x * half) * scale + MARGIN + 0.5 * x for x in (-1, 1))
        top, left = low.round().clip(0).astype(int)
        own = np.pad(logits[top : round(high[0]) + 1, left : round(high[1]) + 1], 1, "minimum")
        middle = own[1:-1, 1:-1]
        is_ridge = middle >= np.maximum(own[:-2, 1:-1], own[2:, 1:-1])
        is_ridge |= middle >= np.maximum(own[1:-1, :-2], own[1:-1, 2:])
        points = np.argwhere(is_ridge & (middle >= min(middle.max() - 1, -1)))
        return np.c_[points, np.zeros(len(points))]


MARGIN = 4  # blank pixels before a picture at each scale


def find_marks(picture: Image.Image, reader: Reader) -> list[Mark]:
    """The likeliest first. Those that are hardly present are among them."""
    finest = min(MOST_ZOOM, (MOST_PIXELS / picture.width / picture.height) ** 0.5)
    finest = max(finest, min(1.4 * HEIGHT / max(picture.size), 8))
    count = max(int(math.log(finest * picture.height / (0.7 * HEIGHT), STEP)), 0) + 1
    scales, grey = finest / STEP ** np.arange(count), _grey(picture, finest)
    look = partial(_candidates, grey, picture.size, reader)
    # The finest scale is half of the work.
    with ThreadPoolExecutor(2) as threads:
        is_large = math.prod(grey.size) > MOST_PIXELS / 20
        found = list((threads.map if is_large else map)(look, scales))
    rows, strokes = zip(*found, strict=True)
    if sum(map(len, rows)) > 5 * MOST_MARKS:
        raise DigitlabError(f"it has too many marks: the limit is {MOST_MARKS:,}")
    return _without_overlaps(list(_voted(rows, scales, strokes)))


def _grey(picture: Image.Image, scale: float) -> Image.Image:
    """Shades from 0 to 1, along the colour in which the picture's details differ most."""
    if scale < 1:
        size = max(round(picture.width * scale), 1), max(round(picture.height * scale), 1)
        picture = picture.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
    shades = np.asarray(picture, np.float32)
    if shades.ndim == 3:
        steps = np.diff(shades[:: len(shades) // 200 + 1, ::2], axis=1).reshape(-1, 3)
        colour = np.linalg.eigh(steps.T @ steps + 1e-3)[1][:, -1]
        colour *= np.sign(colour.sum() or 1) / np.abs(colour).sum()
        shades = shades @ colour.astype(np.float32)
    brightest = np.abs(shades[::4, ::4]).max()
    return Image.fromarray(shades / max(brightest, np.float32(60)))


def _candidates(
    grey: Image.Image, full_size: tuple[int, int], reader: Reader, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each peak at one scale, in the order of `Mark`'s fields; and the strokes."""
    width, height = (max(round(x * scale), 1) for x in full_size)
    shades = np.asarray(
        grey.resize(
            (width, height), Image.Resampling.HAMMING if scale < 1 else Image.Resampling.BICUBIC
        )
    )
    margins = [(MARGIN, MARGIN + -(x + 2 * MARGIN) % ALIGN) for x in shades.shape]
    maps, strokes = detector.run(reader.weights, np.pad(detector.normalised(shades), margins)[None])
    logits = maps.centre[0, ..., 0]
    framed = np.pad(logits, ((1, 1), (1, 1), (0, 0)), constant_values=-np.inf)
    across = np.maximum(np.maximum(framed[:, :-2], framed[:, 2:]), framed[:, 1:-1])
    highest = np.maximum(np.maximum(across[:-2], across[2:]), across[1:-1])
    peaks = np.nonzero((logits == highest) & (logits > math.log(FAINT / (1 - FAINT))))
    own = detector.Maps(*(x[0][peaks] for x in maps))
    centres = (np.c_[peaks[0], peaks[1]] + own.offset + 0.5) * STRIDE - MARGIN
    centres *= full_size[1] / height, full_size[0] / width
    classes = np.where((peaks[2][:, None] == 1) == IS_SMALL_SIGN, own.classes, -30)
    facts = centres, HEIGHT * np.exp(own.sizes) / scale, sigmoid(own.centre), sigmoid(own.before)
    return np.hstack([*facts, softmax(classes)]), strokes[0]


def _voted(rows: tuple, scales: np.ndarray, strokes: tuple) -> Iterator[Mark]:
    """One mark for the candidates in one place. A scale that misses it votes against it."""
    levels, found = np.repeat(np.arange(len(scales)), list(map(len, rows))), np.vstack(rows)
    y, x, height, width, size, presence = found[:, :6].T
    is_sign = IS_SMALL_SIGN[found[:, 8:].argmax(axis=1)]
    votes, is_free = presence * _say(size * scales[levels]), np.ones(len(found), bool)
    for first in np.argsort(-votes):
        if not is_free[first] or not votes[first]:
            continue
        is_near = np.abs(y - y[first]) < 0.2 * (height + height[first]) + 0.1 * size[first]
        is_near &= np.abs(x - x[first]) < 0.17 * (width + width[first]) + 0.06 * size[first]
        is_near &= (is_sign == is_sign[first]) & (np.abs(np.log(size / size[first])) < 0.5)
        near = np.flatnonzero(is_near & is_free)
        near = near[np.lexsort([-votes[near], levels[near]])]
        is_free[near] = False
        voters = near[np.unique(levels[near], return_index=True)[1]]
        mean = np.average(found[voters], 0, votes[voters])
        says = _say(mean[4] * scales)
        share = presence[voters] @ says[levels[voters]] / max(says.sum(), 0.5)
        sharpest = levels[voters[np.argmax(votes[voters] * scales[levels[voters]])]]
        facts: list = [*mean[:5].tolist(), share, mean[8:], *(mean[6:8] > 0.5).tolist()]
        yield Mark(*facts, strokes=(strokes[sharpest], scales[sharpest]))  # type: ignore[misc]


def _say(heights: np.ndarray) -> np.ndarray:
    """How much a scale counts for writing that has this height there."""
    return (2.2 - 3.6 * np.abs(np.log(heights / HEIGHT))).clip(0, 1)


def _without_overlaps(marks: list[Mark]) -> list[Mark]:
    """A mark that lies over a likelier one of another size is a part of it, or several of them."""
    marks = sorted((x for x in marks if x.presence > FAINT), key=lambda x: -x.presence)
    boxes = np.array([(m.y, m.x, m.height, m.width, m.size) for m in marks]).reshape(-1, 5)
    is_kept = np.ones(len(marks), bool)
    for i, mark in enumerate(marks):
        if is_kept[i] and mark.name not in SMALL_SIGNS:
            others = boxes[i + 1 :]
            reach = np.maximum(others[:, 2:4], boxes[i, 2:4]) / 2
            is_over = (np.abs(others[:, :2] - boxes[i, :2]) < reach).all(axis=1)
            is_kept[i + 1 :] &= ~is_over | (np.abs(np.log(others[:, 4] / mark.size)) < 0.4)
    return [mark for mark, kept in zip(marks, is_kept, strict=True) if kept]
