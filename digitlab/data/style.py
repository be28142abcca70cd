"""Measure how a dataset's images are drawn."""

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.model.network import ImageStyle, slants

SAMPLES = 500


def measure_style(dataset: Dataset) -> ImageStyle:
    pixels, shape = dataset.train.pixels, dataset.image_shape
    images = pixels[:: -(-len(pixels) // SAMPLES)].reshape(-1, *shape)
    paper, ink = paper_and_ink(images, dataset.pixel_range)
    darkness = (images.astype(np.float32) - paper) / (ink - paper)

    height, width = (float(np.percentile((darkness > 0.5).any(x).sum(1), 98)) for x in (2, 1))
    # A stroke's outline is twice its length, and the outline is where the darkness changes.
    framed = np.pad(darkness, ((0, 0), (1, 1), (1, 1)))
    outline = np.hypot(np.diff(framed, axis=1)[:, :, 1:], np.diff(framed, axis=2)[:, 1:]).sum()
    centres = slants(darkness.reshape(len(images), -1), shape)[:, :2]
    y, x = centres.mean(axis=0).tolist()
    return ImageStyle(
        shape,
        paper,
        ink,
        box=(max(height, 1.0), max(width, 1.0)),
        stroke=round(float(2 * darkness.sum() / max(outline, 1)), 2),
        centre=(round(y, 2), round(x, 2)),
        wander=round(float(np.abs(centres - (y, x)).max()), 2),
    )


def paper_and_ink(images: np.ndarray, pixel_range: tuple[float, float]) -> tuple[float, float]:
    """Corners are paper. With dark ink the scale runs backwards, so that paper is always 0."""
    low, high = map(float, pixel_range)
    corners = images[:, [0, 0, -1, -1], [0, -1, 0, -1]].mean()
    return (high, low) if corners > max(images.mean(), (low + high) / 2) else (low, high)
