"""A stored study keeps its split, though the same images would be split otherwise today."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.tracking.origin import reload_data
from digitlab.tracking.runs import first_runs
from digitlab.tracking.studies import list_studies
from digitlab.tracking.workspace import Workspace


def as_split_before(workspace: Workspace, name: str, dataset: Dataset) -> Dataset:
    """The dataset itself, unless a study of this name has the same images on other sides."""
    for study in list_studies(workspace):
        if not study.name.startswith(name) or study.outline.data != dataset.name:
            continue
        for run in first_runs(workspace, study.id):
            if run.origin.validation_fingerprint == dataset.validation.fingerprint:
                return dataset
            with suppress(DigitlabError):  # its images were other ones
                old = replace(reload_data(workspace, run, dataset), fold=None)
                if _contents(old) == _contents(dataset) and old.are_photos == dataset.are_photos:
                    return replace(old, training_limit=dataset.training_limit)
    return dataset


def _contents(dataset: Dataset) -> list[tuple[int, ...]]:
    parts = [x for x in (dataset.train, dataset.test) if x]
    keys, labels = (
        np.concatenate([x.keys for x in parts]),
        np.concatenate([x.labels for x in parts]),
    )
    return [dataset.image_shape, *sorted(zip(keys.tolist(), labels.tolist(), strict=True))]
