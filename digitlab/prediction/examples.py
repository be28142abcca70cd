"""Labelled data as one model reads it: pictures as `predict` takes them, rows on its scale."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data import loading
from digitlab.data.dataset import Dataset, Source
from digitlab.data.images import Fitting, Images, Options, keys_of
from digitlab.data.labels import as_text_classes
from digitlab.model.predictor import Predictor
from digitlab.prediction.pictures import longest_for, single_image
from digitlab.prediction.tables import as_the_model_reads


@dataclass(frozen=True, eq=False)
class Examples:
    name: str
    pixels: np.ndarray = field(repr=False)  # raw rows for the model
    labels: np.ndarray = field(repr=False)  # as text, since the model may lack some
    keys: np.ndarray = field(repr=False)
    names: np.ndarray = field(repr=False)  # each one's file, or its line or number in one

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        own = self.pixels, self.labels, self.keys, self.names
        return Examples(self.name, *(x[rows] for x in own))


def examples_for(network: Predictor, data: Any, everything: bool = False) -> Examples:
    """The test part of data that has one of its own, unless `everything`; else all its images.

    `data` is a Source, or anything that `load_data` takes.
    """
    name, parts, has_test = parts_for(network, data)
    parts = parts[-1:] if has_test and not everything else parts
    columns = [
        (
            x.pixels.reshape(len(x.pixels), -1),
            np.asarray(x.labels).astype(str),
            keys_of(x.pixels) if x.keys is None else x.keys,
            (np.arange(1, len(x.pixels) + 1) if x.names is None else x.names).astype(str),
        )
        for x in parts
    ]
    return Examples(name, *map(np.concatenate, zip(*columns, strict=True)))


def parts_for(network: Predictor, data: Any) -> tuple[str, list[Images], bool]:
    """The data's name, its parts, and whether the last of them is a test part of its own."""
    if isinstance(data, Dataset) and data.pictures and data.source:
        data = replace(data.source, corrections=None, image_shape=None)  # in the model's own way
    if isinstance(data, Dataset):
        name, parts = data.name, _as_parts(data)
        has_test = len(parts) > 1 and data.sealed_rows is None
    else:
        source = data if isinstance(data, Source) else Source(loading.address(data))
        options = replace(
            loading.options_for(source),
            grey=network.style.channels == 1,
            fitting=[Fitting(partial(single_image, network=network), longest_for(network), True)],
            as_classes=as_text_classes,
        )
        _, parts, has_test = loading.read_corrected(source, options)
        name = loading.name_of(source)
        options.warn()
    return name, [as_the_model_reads(x, network) for x in parts], has_test


def without_strangers(parts: list[Images], network: Predictor) -> list[Images]:
    """Without the images whose labels are none of the model's classes."""
    options, kept = Options(), []
    for x in parts:
        labels = np.asarray(x.labels).astype(str)
        known = np.isin(labels, np.array(network.classes, str))
        why = f"from {Path(x.origin).name}, as the model has no such class"
        options.leave_out(np.unique(labels[~known]).tolist(), why)
        keys = None if x.keys is None else x.keys[known]
        positions = [list(map(str, network.classes)).index(label) for label in labels[known]]
        labels = np.array(network.classes)[np.array(positions, int)]
        kept.append(replace(x, pixels=x.pixels[known], labels=labels, keys=keys, names=None))
    options.warn()
    return kept


def _as_parts(dataset: Dataset) -> list[Images]:
    shape = dataset.full_shape if dataset.channels > 1 else dataset.image_shape
    classes = np.array(dataset.classes)
    return [
        Images(dataset.name, x.pixels.reshape(-1, *shape), classes[x.labels], "", keys=x.keys)
        for x in filter(None, [dataset.train, dataset.test])
    ]
