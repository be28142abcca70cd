"""Draw glyphs the way a dataset's images are drawn: with its pen, in its box, about its centre.

A glyph is a (points, 3) array: y and x along the middle of its strokes, and how far a blot swells
beyond the usual stroke there. In a stack of glyphs, NaN stands for no point.
"""

from collections.abc import Sequence

import numpy as np

from digitlab.model.preparation import ImageStyle

LIGHTER = 0.92  # a round pen looks heavier than a scanned stroke of its width
CHUNK = 64  # glyphs drawn at once, which keeps the work in the cache


def stack(glyphs: Sequence[np.ndarray]) -> np.ndarray:
    stacked = np.full((len(glyphs), max(map(len, glyphs)), 3), np.nan, np.float32)
    for row, glyph in zip(stacked, glyphs, strict=True):
        row[: len(glyph)] = glyph
    return stacked


def draw(glyphs: np.ndarray, style: ImageStyle, weights: np.ndarray | None = None) -> np.ndarray:
    """(N, height, width) images, where 0 is paper and 1 is ink. `weights` scale each one's pen."""
    pens = LIGHTER * style.stroke * (np.ones(len(glyphs)) if weights is None else weights)
    starts = range(0, len(glyphs), CHUNK)
    return np.concatenate([_draw(glyphs[i:][:CHUNK], pens[i:][:CHUNK], style) for i in starts])


def _draw(glyphs: np.ndarray, pens: np.ndarray, style: ImageStyle) -> np.ndarray:
    planes = np.ascontiguousarray(glyphs.swapaxes(1, 2))  # (N, 3, points)
    places, swell = planes[:, :2], planes[:, 2:]
    pen = pens.astype(np.float32)[:, None, None]
    box, frame, centre = np.array([style.box, style.shape, style.centre], np.float32)[..., None]
    low = np.nanmin(places - swell, axis=2, keepdims=True)
    size = np.nanmax(places + swell, axis=2, keepdims=True) - low
    scale = (np.maximum(box - pen, box / 2) / np.maximum(size, 1e-3)).min(axis=1, keepdims=True)
    places = (places - low) * scale
    corner = (frame - 1) / 2 + centre - np.nanmean(places, axis=2, keepdims=True)
    room, margin = frame - 1 - size * scale, (pen - 1) / 2
    places += corner.clip(np.minimum(margin, room / 2), np.maximum(room - margin, room / 2))

    # The squared distance to the nearest point is about -t log(sum(exp(-d² / t))), and that sum
    # is a product of two matrices. The clips keep it within float32.
    t = np.maximum(pen / 5, 0.4) ** 2
    blots = (((pen / 2 + swell * scale) ** 2 - (pen / 2) ** 2) / t / 2).clip(0, 12)
    down, across = (
        np.exp(np.fmax(blots - (places[:, [axis]] - line[:, None]) ** 2 / t, -40))
        for axis, line in enumerate(np.arange(side, dtype=np.float32) for side in style.shape)
    )
    distance = np.sqrt(np.maximum(-t * np.log(down @ across.swapaxes(1, 2)), 0))
    return (pen / 2 + 0.5 - distance).clip(0, 1)
