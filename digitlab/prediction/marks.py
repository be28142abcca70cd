"""Find the marks in a picture: the detector looks at every scale, and the scales vote."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from threadpoolctl import ThreadpoolController

from digitlab.errors import DigitlabError
from digitlab.model import detector
from digitlab.model.activations import sigmoid, softmax
from digitlab.model.detector import ALIGN, CLASSES, HEIGHT, SMALL_SIGNS, STRIDE
from digitlab.model.reader import Reader

STEP = 2**0.5  # from one scale to the next
MOST_ZOOM, MOST_PIXELS = 1.5, 2_000_000  # of the finest scale
MOST_MARKS = 5_000
FAINT = 0.12  # the least presence that is noted at all
MARGIN = 4  # blank pixels before a picture at each scale
GLYPH, FAINTEST_STROKE = 36, 0.27  # a glyph's side in pixels, and a share of its plainest stroke
SHARPEST = 4  # scales that a glyph is taken from
IS_SMALL_SIGN = np.array([x in SMALL_SIGNS for x in CLASSES])
# The made scenes have more letters and slashes than pictures of numbers have.
LOG_PRIORS = np.log([{"?": 0.2, "/": 0.4}.get(x, 1) for x in CLASSES])


class Strokes(NamedTuple):
    logits: Image.Image  # of the middle of a stroke
    scale: float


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
    space: float  # the probability of a printed space before it
    wall: float  # and of a table's wall
    strokes: list[Strokes] = field(repr=False)  # at each scale that found it, the finest first

    @property
    def name(self) -> str:
        return CLASSES[self.probabilities.argmax()]

    @property
    def after_space(self) -> bool:
        return self.space > 0.5

    @property
    def as_digit(self) -> float:
        """The probability that it is one of the ten."""
        return float(self.probabilities[:10].sum())

    @property
    def evidence(self) -> float:
        """The probability that it is there, and is what its name says."""
        return self.presence * float(self.probabilities.max())

    def glyph(self) -> np.ndarray:
        """Points along the middle of the strokes in its box, as `pen.draw` takes them."""
        half = np.array([self.width, self.height]) / 2 + 0.03 * self.height
        size = (GLYPH * half / half.max()).round().clip(3).astype(int).tolist()
        corners = np.array([self.x, self.y, self.x, self.y]) + np.r_[-half, half]
        crops = [
            logits.transform(
                tuple(size),
                Image.Transform.EXTENT,
                tuple(corners * scale + MARGIN),
                Image.Resampling.BILINEAR,
                fillcolor=-20,
            )
            for logits, scale in self.strokes[:SHARPEST]
        ]
        framed = np.pad(sigmoid(np.array(crops)).mean(axis=0), 1)
        middle = framed[1:-1, 1:-1]
        is_ridge = middle >= np.maximum(framed[:-2, 1:-1], framed[2:, 1:-1])
        is_ridge |= middle >= np.maximum(framed[1:-1, :-2], framed[1:-1, 2:])
        points = np.argwhere(is_ridge & (middle >= FAINTEST_STROKE * middle.max()))
        return np.c_[points * 2 * half.max() / GLYPH, np.zeros(len(points))]


def find_marks(picture: Image.Image, reader: Reader) -> list[Mark]:
    """The likeliest first. Those that are hardly present are among them."""
    marks = _marks_in(picture, reader)
    # In a close crop of bold light ink, the dark gaps look like the strokes.
    if FAINT < _best_evidence(marks) < 0.5 and marks[0].height > 0.8 * picture.height:
        return max(marks, _marks_in(ImageOps.invert(picture), reader), key=_best_evidence)
    return marks


def _best_evidence(marks: list[Mark]) -> float:
    return max((x.evidence for x in marks), default=0)


def _marks_in(picture: Image.Image, reader: Reader) -> list[Mark]:
    finest = min(MOST_ZOOM, (MOST_PIXELS / picture.width / picture.height) ** 0.5)
    finest = max(finest, min(1.4 * HEIGHT / max(picture.size), 8))
    count = max(int(math.log(finest * picture.height / (0.7 * HEIGHT), STEP)), 0) + 1
    scales, grey = finest / STEP ** np.arange(count), _grey(picture, finest)
    look = partial(_candidates, grey, picture.size, reader)
    # The finest scale is half of the work. BLAS's own threads would spin between small products.
    with ThreadPoolExecutor(2) as threads, _blas().limit(limits=1):
        is_large = math.prod(grey.size) > MOST_PIXELS / 100
        found = list((threads.map if is_large else map)(look, scales))
    rows, strokes = zip(*found, strict=True)
    if sum(map(len, rows)) > 5 * MOST_MARKS:
        raise DigitlabError(f"it has too many marks: the limit is {MOST_MARKS:,}")
    return _without_overlaps(list(_voted(rows, scales, strokes)))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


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
) -> tuple[np.ndarray, Strokes]:
    """A row for each peak at one scale, in the order of `Mark`'s fields; and the strokes."""
    width, height = (max(round(x * scale), 1) for x in full_size)
    shades = np.asarray(
        grey.resize(
            (width, height), Image.Resampling.HAMMING if scale < 1 else Image.Resampling.BICUBIC
        )
    )
    margins = [(MARGIN, MARGIN + -(x + 2 * MARGIN) % ALIGN) for x in shades.shape]
    contrasts = np.pad(detector.normalised(shades), margins)
    down, across = (_marked_span(np.abs(contrasts).max(axis)) for axis in (1, 0))
    corner = np.array([down.start, across.start]) - MARGIN
    strokes = np.full_like(contrasts, -20)
    maps, strokes[None, down, across] = detector.run(reader.weights, contrasts[None, down, across])
    logits = maps.centre[0, ..., 0]
    framed = np.pad(logits, ((1, 1), (1, 1), (0, 0)), constant_values=-np.inf)
    in_row = np.maximum(np.maximum(framed[:, :-2], framed[:, 2:]), framed[:, 1:-1])
    highest = np.maximum(np.maximum(in_row[:-2], in_row[2:]), in_row[1:-1])
    peaks = np.nonzero((logits == highest) & (logits > math.log(FAINT / (1 - FAINT))))
    own = detector.Maps(*(x[0][peaks] for x in maps))
    centres = (np.c_[peaks[0], peaks[1]] + own.offset + 0.5) * STRIDE + corner
    centres *= full_size[1] / height, full_size[0] / width
    classes = np.where((peaks[2][:, None] == 1) == IS_SMALL_SIGN, own.classes, -30)
    facts = centres, HEIGHT * np.exp(own.sizes) / scale, sigmoid(own.centre), sigmoid(own.before)
    return np.hstack([*facts, classes]), Strokes(Image.fromarray(strokes), scale)


def _marked_span(contrasts: np.ndarray) -> slice:
    """Without the perfectly blank ends that drawings and screenshots have."""
    marked = np.flatnonzero(contrasts > 0.01) // ALIGN
    if not len(marked):
        return slice(0, ALIGN)
    return slice(max(marked[0] - 1, 0) * ALIGN, (marked[-1] + 2) * ALIGN)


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
        share = float(presence[voters] @ says[levels[voters]] / max(says.sum(), 0.5))
        probabilities = softmax(mean[None, 8:] + LOG_PRIORS)[0]
        facts: list = [*mean[:5].tolist(), share, probabilities, *mean[6:8].tolist()]
        yield Mark(*facts, strokes=[strokes[x] for x in levels[voters]])  # type: ignore[misc]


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
            is_kept[i + 1 :] &= ~is_over | (np.abs(np.log(others[:, 4] / mark.size)) < 0.35)
    return [mark for mark, kept in zip(marks, is_kept, strict=True) if kept]
