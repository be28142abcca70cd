"""Connected components of ink, traced to the middle lines of their strokes."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from digitlab.errors import DigitlabError

EIGHT_WAYS = np.ones((3, 3), bool)
MOST_COMPONENTS = 10_000
STEEPEST = 0.35  # the slope of a row
TRACED_HEIGHT = 44  # of a digit, in pixels


class Component:
    """Some ink: a glyph for `pen.draw`, the pen's width, and the box around it as (y, x)."""

    def __init__(self, glyph: np.ndarray, pen: float) -> None:
        self.glyph, self.pen = glyph, pen
        points, radius = glyph[:, :2], glyph[:, 2:] + pen / 2
        self.start, self.stop = (points - radius).min(axis=0), (points + radius).max(axis=0)
        self.size, self.centre = self.stop - self.start, (self.start + self.stop) / 2
        self.height, self.width = self.size.tolist()

    def own_size(self) -> np.ndarray:
        """Its thickness and its length, however it leans."""
        offsets = self.glyph[:, :2] - self.centre
        return np.ptp(offsets @ np.linalg.eigh(offsets.T @ offsets)[1], axis=0) + self.pen

    @property
    def is_stroke(self) -> bool:
        """Whether it is more or less one straight line."""
        return bool(np.divide(*self.own_size()) < 0.4)

    def overlap(self, other: "Component") -> np.ndarray:
        """Of the two boxes, in y and in x. It is negative across a gap."""
        return np.minimum(self.stop, other.stop) - np.maximum(self.start, other.start)

    def distance(self, other: "Component") -> float:
        """The width of the paper between the two."""
        own, others = (x.glyph[:: len(x.glyph) // 200 + 1, :2] @ (1, 1j) for x in (self, other))
        return max(float(np.abs(own[:, None] - others).min()) - (self.pen + other.pen) / 2, 0)


def joined(parts: Sequence[Component]) -> Component:
    pen = max(parts, key=lambda part: len(part.glyph)).pen
    return Component(np.concatenate([part.glyph for part in parts]), pen)


def find_components(ink: np.ndarray) -> list[Component]:
    """A mask's components, without its specks."""
    masks = _masks(ink)
    if len(masks) > MOST_COMPONENTS:
        raise DigitlabError(
            f"it has over {MOST_COMPONENTS:,} separate marks: crop it to the digits"
        )
    height = _usual_height([mask for mask, _ in masks])
    return [_traced(*x, height) for x in masks if max(x[0].shape) > height / 25]


def usual_height(ink: np.ndarray) -> float:
    return _usual_height([mask for mask, _ in _masks(ink)[:MOST_COMPONENTS]])


def _usual_height(masks: list[np.ndarray]) -> float:
    return median_height([len(x) for x in masks], [int(np.count_nonzero(x)) for x in masks])


def median_height(heights: Sequence[float], areas: Sequence[float]) -> float:
    """A median in which neither many specks nor one long line count for much."""
    if not heights:
        return 0
    weights = np.minimum(np.square(heights), np.multiply(areas, 20))
    return float(np.quantile(heights, 0.5, weights=weights, method="inverted_cdf"))


def slope_of(parts: Sequence[Component]) -> float:
    """The usual rise from a component to its neighbours on the right, if there are enough."""
    centres, rises = np.array([x.centre for x in parts]), []
    for part in parts[:: len(parts) // 100 + 1]:
        y, x = (centres - part.centre).T
        beside = np.flatnonzero((x > part.height / 2) & (np.abs(y) < STEEPEST * x))
        nearest = beside[np.argsort(x[beside])[:3]]
        rises += [*y[nearest] / x[nearest]]
    return float(np.median(rises)) if len(rises) > 5 else 0


def _masks(ink: np.ndarray) -> list[tuple[np.ndarray, tuple[int, int]]]:
    """Each component's cropped mask, and its corner."""
    numbered, _ = ndimage.label(ink, EIGHT_WAYS)
    places = enumerate(ndimage.find_objects(numbered), 1)
    return [(numbered[y, x] == number, (y.start, x.start)) for number, (y, x) in places]


def _traced(mask: np.ndarray, corner: tuple[int, int], height: float) -> Component:
    step = max(np.clip(height, max(mask.shape) / 8, max(mask.shape)) / TRACED_HEIGHT, 1)
    y, x = (np.divide(np.nonzero(mask), step) + 1).astype(int)
    small = np.zeros((y[-1] + 2, x.max() + 2), bool)
    small[y, x] = True  # so a hairline survives the shrinking
    spine = skeletonize(small)
    depth = ndimage.distance_transform_edt(small)[spine]
    usual = float(np.median(depth))
    swell = np.maximum(depth - 1.3 * usual - 0.5, 0)
    glyph = np.c_[(np.argwhere(spine) - 0.5) * step + corner, swell * step]
    pen = min(len(y) / len(glyph) / step, 2 * usual * step, *mask.shape)
    return Component(glyph.astype(np.float32), float(pen))
