"""Widen a digit dataset with other ways of writing, and with images that are no single digit."""

import itertools

import numpy as np

from digitlab.data.dataset import Split
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.losses import NO_CLASS
from digitlab.model.preparation import ImageStyle
from digitlab.training import glyphs
from digitlab.training.pen import draw

REDRAWN = 0.6  # the share of the images that `styles = 1` replaces
TRACED = 20_000  # images at most
EDITIONS = 4  # epochs get new drawings this often; later ones use them again

Labelled = tuple[np.ndarray, np.ndarray]  # a stack of glyphs, and their labels


class Handwriting:
    """Each epoch's images: some replaced by drawn digits, and followed by drawn non-digits."""

    def __init__(
        self,
        images: Split,
        classes: tuple,
        style: ImageStyle,
        config: Config,
        random: np.random.Generator,
    ) -> None:
        self.names = [str(name) for name in classes]
        if others := [name for name in self.names if name not in glyphs.PATTERNS]:
            raise DigitlabError(
                f"styles and non_digits are for the digits 0 to 9, and this data has the class "
                f"{others[0]!r}: set both to 0"
            )
        self.images, self.style, self.config, self.random = images, style, config, random
        sample = images[random.permutation(len(images))[:TRACED]]
        darkness = style.darkness(sample.pixels).reshape(-1, *style.shape)
        self.traced = glyphs.traced(darkness, style.box[0]), sample.labels
        self.editions = itertools.cycle(self._edition() for _ in range(EDITIONS))

    def epoch(self) -> Split:
        drawn = next(self.editions)
        replaced = np.sum(drawn.labels != NO_CLASS)
        kept = self.images[np.sort(self.random.permutation(len(self.images))[replaced:])]
        return Split(np.vstack([kept.pixels, drawn.pixels]), np.r_[kept.labels, drawn.labels])

    def _edition(self) -> Split:
        digits = REDRAWN * self.config.styles * len(self.images)
        others = self.config.non_digits * len(self.images)
        recipe = [
            (self._digits, 0.64 * digits),
            (self._broken_digits, 0.14 * digits),
            (self._cut_digits, 0.22 * digits),
            (self._pairs, 0.35 * others),
            (self._miscuts, 0.35 * others),
            (self._symbols, 0.22 * others),
            (self._scribbles, 0.08 * others),
        ]
        parts = [self._drawn(*make(round(count))) for make, count in recipe if round(count)]
        parts.append(self.images[:0])
        return Split(np.vstack([x.pixels for x in parts]), np.hstack([x.labels for x in parts]))

    def _drawn(self, stacked: np.ndarray, labels: np.ndarray) -> Split:
        darkness = draw(stacked, self.style, self.random.uniform(0.75, 1.25, len(labels)))
        pixels, kind = self.style.raw(darkness).reshape(len(labels), -1), self.images.pixels.dtype
        return Split((pixels.round() if kind == np.uint8 else pixels).astype(kind), labels)

    def _digits(self, count: int) -> Labelled:
        """Digits of the dataset's own writers, from patterns, and in print."""
        random, (traced, labels) = self.random, self.traced
        picks = random.integers(len(labels), size=count)
        stacked, labels, source = traced[picks], labels[picks], random.random(count)
        for label, name in enumerate(self.names if self.config.styles else []):
            rows = (labels == label) & (source < (0.7 if name == "1" else 0.4))
            stacked[rows] = glyphs.written(glyphs.PATTERNS[name], rows.sum(), random)
            rows = (labels == label) & (source > 0.95)
            stacked[rows] = random.choice(glyphs.printed(name), rows.sum())
        return self._varied(stacked), labels

    def _broken_digits(self, count: int) -> Labelled:
        """Digits with a gap where the pen skipped, or where a ruled line was taken out."""
        stacked, labels = self._digits(count)
        y, x = stacked[..., 0], stacked[..., 1]
        spot = np.s_[
            np.arange(count), (self.random.random(count) * np.isfinite(y).sum(1)).astype(int)
        ]
        is_skipped = np.hypot(y - y[spot][:, None], x - x[spot][:, None]) < 0.13
        is_ruled = np.abs(y - self.random.uniform(0.88, 1, (count, 1))) < 0.07
        is_lost = np.where(_sides(count) > 0, is_skipped, is_ruled)
        stacked[is_lost & (is_lost.sum(1) < np.isfinite(y).sum(1) / 4)[:, None]] = np.nan
        return stacked, labels

    def _pairs(self, count: int) -> Labelled:
        """Two digits that touch or nearly do."""
        return _no_class(self._side_by_side(count, widest_gap=0.25)[0])

    def _cut_digits(self, count: int) -> Labelled:
        """Digits that have lost a little in a cut, or kept a little of their neighbour."""
        return self._cut(count, -0.1, 0.15)

    def _miscuts(self, count: int) -> Labelled:
        """Half a digit, or one and a half."""
        halves, _ = self._cut(count, -0.7, -0.4)
        # A lone straight stroke is a 1, wherever it came from.
        is_bent = _thickness(halves) > 0.2
        more, _ = self._cut(count, 0.4, 0.85)
        is_half = is_bent & (self.random.random(count) < 0.6)
        return _no_class(np.where(is_half[:, None, None], halves, more))

    def _symbols(self, count: int) -> Labelled:
        stacked = self.random.choice(glyphs.printed(glyphs.OTHER_CHARACTERS), count)
        stacked[: count // 3] = glyphs.written(glyphs.OTHER_PATTERNS, count // 3, self.random)
        return _no_class(self._varied(stacked))

    def _scribbles(self, count: int) -> Labelled:
        routes = self.random.integers(100, size=(200, 7))
        patterns = [" ".join(f"{point:02}" for point in route) for route in routes]
        return _no_class(self._varied(glyphs.written(patterns, count, self.random)))

    def _varied(self, stacked: np.ndarray) -> np.ndarray:
        """Wider or narrower, slanted, turned and out of proportion; from 0 to 1 high."""
        y, x, swell = np.moveaxis(stacked, 2, 0)
        y, x = y - np.nanmean(y, 1, keepdims=True), x - np.nanmean(x, 1, keepdims=True)
        draws = self.random.standard_normal((6, len(y), 1), np.float32).clip(-2.2, 2.2)
        wide, slant, turn, waist, taper, bow = draws
        x = x * np.exp(0.2 * wide + 0.25 * taper * y) + 0.12 * bow * y**2
        y = y + 0.2 * waist * y**2
        y, x = y + 0.07 * turn * x, x - (0.08 + 0.19 * slant) * y
        y -= np.nanmin(y, 1, keepdims=True)
        height = np.maximum(np.nanmax(y, 1, keepdims=True), 0.1)
        return np.stack([y / height, x / height, swell], axis=2)

    def _side_by_side(self, count: int, widest_gap: float) -> tuple[np.ndarray, np.ndarray]:
        """Digits, with a neighbour's points after their own. Odd rows have it on the left."""
        (own, labels), (other, _) = self._digits(count), self._digits(count)
        size = self.random.triangular(0.4, 1, 1.25, (count, 1))
        other *= size[..., None]
        other[..., 0] += (1 - size) * self.random.random((count, 1))
        other[..., 0] += self.random.normal(0, 0.06, (count, 1))
        side = _sides(count)
        # How far the neighbour must move for no point to be past one of ours at its own height.
        a, b = own[:, ::3, None], other[:, None, ::3]
        past = (a[..., 1] - b[..., 1]) * side[..., None]
        shift = np.where(np.abs(a[..., 0] - b[..., 0]) < 0.1, past, -1).max(axis=(1, 2))
        other[..., 1] += side * (shift + self.random.uniform(-0.08, widest_gap, count))[:, None]
        return np.hstack([own, other]), labels

    def _cut(self, count: int, least: float, most: float) -> Labelled:
        """Pairs cut by a line. A share above 0 is kept of the neighbour; one below 0 is lost."""
        pairs, labels = self._side_by_side(count, widest_gap=0.12)
        own, rows = pairs[:, : glyphs.POINTS], np.arange(count)
        lean = self.random.normal(0, 0.15, (count, 1))
        along, own_along = ((x[..., 1] + lean * x[..., 0]) * _sides(count) for x in (pairs, own))
        is_own = np.arange(pairs.shape[1]) < glyphs.POINTS
        share = self.random.uniform(least, most, (count, 1))
        # Lose the digit's own far end, or keep the neighbour's near end.
        cut_from = np.sort(np.where(share < 0, own_along, along[:, glyphs.POINTS :]), axis=1)
        place = (share[:, 0] % 1 * np.isfinite(cut_from).sum(axis=1)).astype(int)
        is_near = along <= cut_from[rows, place][:, None]
        pairs[~np.where(share < 0, is_own & is_near, is_own | is_near)] = np.nan
        return pairs, labels


def _sides(count: int) -> np.ndarray:
    return np.where(np.arange(count)[:, None] % 2, -1, 1).astype(np.float32)


def _thickness(stacked: np.ndarray) -> np.ndarray:
    """How far each glyph strays sideways from a straight line, for its spread up and down."""
    y, x = np.moveaxis(stacked - np.nanmean(stacked, 1, keepdims=True), 2, 0)[:2]
    yy, xx, yx = (np.nanmean(product, axis=1) for product in (y * y, x * x, y * x))
    return np.sqrt(np.abs(xx * yy - yx**2)) / np.maximum(yy, 1e-6)


def _no_class(stacked: np.ndarray) -> Labelled:
    return stacked, np.full(len(stacked), NO_CLASS)
