"""Measure how a dataset's images are drawn."""

from dataclasses import replace

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.network import ImageStyle

SAMPLES = 500


def measure_style(dataset: Dataset) -> ImageStyle:
    pixels = dataset.train.pixels
    images = pixels[:: -(-len(pixels) // SAMPLES)].reshape(-1, *dataset.image_shape)
    paper, ink = map(float, dataset.pixel_range)
    # Corners are paper. With dark ink the scale runs backwards, so that paper is always 0.
    corners = images[:, [0, 0, -1, -1], [0, -1, 0, -1]].mean()
    if corners > max(images.mean(), (paper + ink) / 2):
        paper, ink = ink, paper
    style = ImageStyle(dataset.image_shape, paper, ink, box=dataset.image_shape, stroke=1.0)

    darkness = style.darkness(images)
    inked = darkness > 0.5
    height, width = (float(np.percentile(inked.any(axis).sum(1), 98)) for axis in (2, 1))
    # A stroke's outline is twice its length, and the outline is where the darkness changes.
    framed = np.pad(darkness, ((0, 0), (1, 1), (1, 1)))
    outline = np.hypot(np.diff(framed, axis=1)[:, :, 1:], np.diff(framed, axis=2)[:, 1:]).sum()
    return replace(
        style,
        box=(max(height, 1.0), max(width, 1.0)),
        stroke=round(float(2 * darkness.sum() / max(outline, 1)), 2),
    )
