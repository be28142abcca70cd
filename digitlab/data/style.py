"""Measure how a dataset's images are drawn."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from digitlab.data.corrections import TRANSPOSE
from digitlab.data.dataset import Dataset
from digitlab.data.scale import paper_and_ink
from digitlab.model.config import Config
from digitlab.model.preparation import ImageStyle, Preparation, contrast_of, slants, standardised

SAMPLES, MEAN_SAMPLES = 500, 2_000
_measured: WeakKeyDictionary[Dataset, Preparation] = WeakKeyDictionary()


def preparation_for(config: Config, dataset: Dataset) -> Preparation:
    if dataset not in _measured:
        _measured[dataset] = _measure(dataset)
    deskew = config.deskew and not dataset.are_photos
    return replace(_measured[dataset], input_range=config.input_range, deskew=deskew)


def _measure(dataset: Dataset) -> Preparation:
    source, pixels = dataset.source, dataset.train.pixels
    whole = "all" if dataset.are_photos or dataset.pictures == "resized" else ""
    turn = source.corrections[0].turn if source and source.corrections and dataset.pictures else ""
    if source and source.transpose and dataset.pictures:
        turn = TRANSPOSE
    found = Preparation(
        measure_style(dataset),
        contrast=contrast_of(pixels[:: len(pixels) // 200 + 1]),
        takes_whole=whole or ("its size" if dataset.pictures else ""),
        turn=turn,
    )
    if not dataset.are_photos:
        return found
    rows = dataset.training_rows()
    mean = standardised(pixels[rows[:: len(rows) // MEAN_SAMPLES + 1]]).mean(axis=0, dtype=float)
    return replace(found, mean_photo=tuple(mean.round(3).tolist()))


def measure_style(dataset: Dataset) -> ImageStyle:
    pixels, shape = dataset.train.pixels, dataset.image_shape
    if dataset.are_photos:  # which have neither paper nor strokes
        return ImageStyle(shape, *dataset.pixel_range, shape, 1, (0, 0), 0, dataset.channels)
    images = pixels[:: -(-len(pixels) // SAMPLES)].reshape(-1, *shape)
    paper, ink = paper_and_ink(images, dataset.pixel_range)
    bare = ImageStyle(shape, paper, ink, box=shape, stroke=1, centre=(0, 0), wander=0)
    darkness = bare.darkness(images)

    height, width = (float(np.percentile((darkness > 0.5).any(x).sum(1), 98)) for x in (2, 1))
    centres = slants(darkness.reshape(len(images), -1), shape)[:, :2]
    y, x = centres.mean(axis=0).tolist()
    return replace(
        bare,
        box=(max(height, 1.0), max(width, 1.0)),
        stroke=round(stroke_width(darkness), 2),
        centre=(round(y, 2), round(x, 2)),
        wander=round(float(np.abs(centres - (y, x)).max()), 2),
    )


def stroke_width(darkness: np.ndarray) -> float:
    # A stroke's outline is twice its length, and the outline is where the darkness changes.
    framed = np.pad(darkness, ((0, 0), (1, 1), (1, 1)))
    down, across = np.diff(framed, axis=1)[:, :, 1:], np.diff(framed, axis=2)[:, 1:]
    outline = np.sqrt(down * down + across * across).sum()
    return float(2 * darkness.sum() / max(outline, 1))
