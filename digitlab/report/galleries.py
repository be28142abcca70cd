"""Figures made of small images."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from digitlab.data.dataset import Dataset
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.model.preparation import darkness
from digitlab.report.canvas import new_figure, styled

MOST_CLASSES = 40


@styled()
def gallery(
    images: Sequence[np.ndarray], titles: Sequence[str], columns: int = 8, **look: Any
) -> Figure:
    """Images on a scale from 0 (white) to 1 (black), unless `look` says otherwise."""
    look = {"cmap": "gray_r", "vmin": 0, "vmax": 1, "interpolation": "nearest", **look}
    rows = max(math.ceil(len(images) / columns), 1)
    pitch = 1.15 + 0.22 * max((len(title.splitlines()) for title in titles), default=0)
    figure = new_figure(8, rows * pitch * 8 / (1.1 * columns))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1.1 * columns), ylim=(rows * pitch, 0))
    for index, (image, title) in enumerate(zip(images, titles, strict=True)):
        x, y = 1.1 * (index % columns) + 0.55, pitch * (index // columns + 1) - 0.55
        tall, wide = np.array(image.shape[:2]) / max(image.shape[:2]) / 2
        axes.imshow(image, extent=(x - wide, x + wide, y + tall, y - tall), aspect="auto", **look)
        axes.text(x, y - 0.54, title, ha="center", va="bottom", fontsize=9)
    axes.set_axis_off()
    return figure


def class_samples(dataset: Dataset) -> Figure:
    """The first training images of each class, in their own shades."""
    train, count = dataset.train, min(len(dataset.classes), MOST_CLASSES)
    each = max(60 // count, 2)
    by_class = [np.flatnonzero(train.labels == label)[:each] for label in range(count)]
    rows = [found[i] for i in range(each) for found in by_class if i < len(found)]
    images = darkness(train.pixels[rows], *dataset.pixel_range).clip(0, 1)
    titles = [str(dataset.classes[train.labels[row]])[:12] for row in rows]
    return gallery(list(images.reshape(-1, *dataset.full_shape)), titles, 10, cmap="gray")


def mistakes(
    network: Predictor, evaluation: dict[str, np.ndarray], classes: Sequence[object]
) -> Figure:
    images = [network.style.shown(row) for row in evaluation["worst_pixels"]]
    facts = (evaluation[f"worst_{name}"] for name in ("labels", "predicted", "confidence"))
    names = [str(name)[:12] for name in classes]
    titles = [
        f"{names[label]} read as\n{names[read]} ({confidence:.0%})"
        for label, read, confidence in zip(*facts, strict=True)
    ]
    return gallery(images, titles, cmap=shades(network))


def first_weights(network: Network, count: int = 36) -> Figure:
    """The nodes or filters with the largest weights, each on its own scale."""
    first = network.weights[0]
    nodes = first.reshape(-1, first.shape[-1]).T
    shape = first.shape[:-1] if first.ndim > 2 else network.style.full_shape
    strongest = nodes[np.argsort(-np.linalg.norm(nodes, axis=1))[:count]]
    images = [(node / np.abs(node).max()).reshape(shape) for node in strongest]
    return gallery([(x + 1) / 2 for x in images], [""] * len(images), 12, cmap="RdBu_r")


def shades(network: Predictor) -> str:
    """The colour map in which its grey images look right: ink is drawn dark."""
    return "gray" if network.preparation.mean_photo else "gray_r"
