"""Where a run came from: its data, code and libraries. Enough to train it again."""

import functools
import io
import json
import platform
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.analysis.records import Origin, Run
from digitlab.data.dataset import Dataset, Source
from digitlab.data.export import export
from digitlab.data.loading import load
from digitlab.errors import DigitlabError
from digitlab.legacy import readings as legacy
from digitlab.tracking import artifacts
from digitlab.tracking.workspace import Workspace

LIBRARIES: tuple[str, ...] = (
    "digitlab",
    "numpy",
    "numba",
    "scikit-learn",
    "tensorflow",
    "keras",
    "optuna",
    "mlflow",
)
LIBRARIES += "torch", "skorch"
PART = "training_limit", "fold"  # stored with the source, to give the same rows again
SPLIT = "split.npz"  # among a run's files
IN_WORKSPACE = "workspace:"  # marks a path that moves with the workspace


def origin_tags(workspace: Workspace, dataset: Dataset) -> dict[str, str]:
    source = asdict(dataset.source or _keep(workspace, dataset))
    for name in "data", "test_data":
        if (path := Path(source[name] or "")).is_relative_to(workspace.root):
            source[name] = IN_WORKSPACE + path.relative_to(workspace.root).as_posix()
    return {
        "data": dataset.name,
        "data_source": json.dumps(source | {name: getattr(dataset, name) for name in PART}),
        "test_overlap": str(dataset.test_overlap),
        "data_fingerprint": dataset.fingerprint,
        "validation_fingerprint": dataset.validation.fingerprint,
        **_code_tags(workspace.root),
    }


def read_origin(tags: dict[str, str]) -> Origin:
    return Origin(
        tags.get("data", "data"),
        json.loads(tags.get("data_source", "{}")),
        tags.get("data_fingerprint", ""),
        tags.get("validation_fingerprint", ""),
        {x.removeprefix("version."): tags[x] for x in sorted(tags) if x.startswith("version.")},
        int(tags.get("test_overlap", 0)),
    )


def split_of(dataset: Dataset) -> dict[str, Any]:
    """Which images went where, as masks. With these, a run needs no rule for splitting."""
    unfolded = replace(dataset, fold=None) if dataset.fold else dataset
    masks = {"held_out": np.isin(np.arange(len(dataset.train)), unfolded.validation_rows)}
    if dataset.source and dataset.sealed_rows is not None:
        rows = np.arange(len(dataset.train) + len(dataset.sealed_rows))
        masks["sealed"] = np.isin(rows, dataset.sealed_rows)
    return masks


def keys_seen(dataset: Dataset, model: Any) -> dict[str, np.ndarray]:
    """Of the images that a Config or another model trains on, and that it is validated on."""
    rows = dataset.limited(model.setting.value("train_size")).training_rows(model.hold_out)
    return {"learnt": dataset.train.keys[rows], "validated": dataset.validation.keys}


def reload_data(workspace: Workspace, run: Run, moved: Dataset | None = None) -> Dataset:
    """The dataset of a stored run, from where it was or as `moved`. Changed data is refused."""
    origin, source = run.origin, dict(run.origin.source)
    limit, fold = (source.pop(name, None) for name in PART)
    for name in "data", "test_data":
        if (source.get(name) or "").startswith(IN_WORKSPACE):
            source[name] = str(workspace.root / source[name].removeprefix(IN_WORKSPACE))
    if moved and moved.source:
        # The same files may be read otherwise today. The run keeps the reading that it had.
        is_same = moved.fingerprint == origin.fingerprint and "corrections" in source
        is_same &= moved.are_photos == source.get("are_photos")
        source |= {"data": moved.source.data, "test_data": moved.source.test_data}
        moved = moved if is_same else None
    if not (moved or "data" in source):
        raise DigitlabError("the run has lost its tag data_source: give its data with --data")
    rows = {}
    if content := artifacts.read(workspace, run.location, SPLIT):
        stored = np.load(io.BytesIO(content))
        rows = {name: np.flatnonzero(stored[name]) for name in {"held_out", "sealed"} & {*stored}}
    try:
        if moved:
            dataset = moved
        elif "corrections" in source:
            dataset = load(Source.from_json(source), rows.get("sealed"))
        else:
            dataset = legacy.reload(source, origin.fingerprint)
    except (DigitlabError, OSError) as error:
        raise DigitlabError(f"{error}\nIf the run's data has moved, give --data.") from None
    if dataset.fingerprint != origin.fingerprint:
        raise DigitlabError(
            f"the data has changed: its fingerprint is {dataset.fingerprint} and the run's was "
            f"{origin.fingerprint}. Give the original with --data."
        )
    if "corrections" not in source:
        dataset = replace(dataset, is_stratified=True, are_photos=False)
    dataset = replace(dataset, held_out=rows.get("held_out", dataset.held_out))
    return replace(dataset, name=origin.data, training_limit=limit, fold=fold and tuple(fold))


def _keep(workspace: Workspace, dataset: Dataset) -> Source:
    """Arrays from Python have no file to be read from again, so the workspace keeps one."""
    path = workspace.folder("data") / f"{dataset.fingerprint}.npz"
    with workspace.lock("data"):
        if not path.exists():
            export(dataset, path)
    found: dict[str, Any] = {"pixel_range": dataset.pixel_range, "are_photos": dataset.are_photos}
    return Source(str(path), as_is=True, corrections=(), **found)


@functools.cache
def _code_tags(root: Path) -> dict[str, str]:
    tags = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # not all are needed, or built, everywhere
            tags[f"version.{name}"] = version(name)
    tags |= {"version.python": platform.python_version(), "system": platform.platform()}
    tags |= {"mlflow.source.name": Path(sys.argv[0]).name, "mlflow.source.type": "LOCAL"}
    with suppress(OSError, subprocess.CalledProcessError):  # no Git, or no repository
        ask = ["git", "-C", str(root), "rev-parse", "HEAD"]
        answer = subprocess.run(ask, capture_output=True, check=True, text=True)
        tags["mlflow.source.git.commit"] = answer.stdout.strip()
    return tags
