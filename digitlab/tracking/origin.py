"""Where a run came from: its data, code and libraries. Enough to train it again."""

import functools
import json
import platform
import sys
from contextlib import suppress
from dataclasses import asdict, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from mlflow.utils.git_utils import get_git_commit

from digitlab.analysis.records import Origin
from digitlab.data.dataset import Dataset, Source
from digitlab.data.export import export
from digitlab.data.loading import reload
from digitlab.errors import DigitlabError
from digitlab.tracking.workspace import Workspace

LIBRARIES = "digitlab", "numpy", "numba", "scikit-learn", "tensorflow", "keras", "optuna", "mlflow"
SPLIT = "training_limit", "fold"  # stored with the source, to give the same rows again
IN_WORKSPACE = "workspace:"  # marks a path that moves with the workspace


def origin_tags(workspace: Workspace, dataset: Dataset) -> dict[str, str]:
    source = asdict(dataset.source or _keep(workspace, dataset))
    for name in "data", "test_data":
        if (path := Path(source[name] or "")).is_relative_to(workspace.root):
            source[name] = IN_WORKSPACE + path.relative_to(workspace.root).as_posix()
    return {
        "data": dataset.name,
        "data_source": json.dumps(source | {name: getattr(dataset, name) for name in SPLIT}),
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


def reload_data(workspace: Workspace, origin: Origin, moved: Dataset | None = None) -> Dataset:
    """The dataset of a stored run, from where it was or as `moved`. Changed data is refused."""
    source = dict(origin.source)
    limit, fold = (source.pop(name, None) for name in SPLIT)
    for name in "data", "test_data":
        if (source.get(name) or "").startswith(IN_WORKSPACE):
            source[name] = str(workspace.root / source[name].removeprefix(IN_WORKSPACE))
    if moved and moved.source and moved.fingerprint != origin.fingerprint:
        # The same files may be read otherwise today. The run keeps the reading that it had.
        source |= {"data": moved.source.data, "test_data": moved.source.test_data}
        moved = None
    if not (moved or "data" in source):
        raise DigitlabError("the run has lost its tag data_source: give its data with --data")
    try:
        dataset = moved or reload(source)
    except (DigitlabError, OSError) as error:
        raise DigitlabError(f"{error}\nIf the run's data has moved, give --data.") from None
    if dataset.fingerprint != origin.fingerprint:
        raise DigitlabError(
            f"the data has changed: its fingerprint is {dataset.fingerprint} and the run's was "
            f"{origin.fingerprint}. Give the original with --data."
        )
    return replace(dataset, name=origin.data, training_limit=limit, fold=fold and tuple(fold))


def _keep(workspace: Workspace, dataset: Dataset) -> Source:
    """Arrays from Python have no file to be read from again, so the workspace keeps one."""
    path = workspace.folder("data") / f"{dataset.fingerprint}.npz"
    with workspace.lock("data"):
        if not path.exists():
            export(dataset, path)
    return Source(str(path), as_is=True)


@functools.cache
def _code_tags(root: Path) -> dict[str, str]:
    tags = {}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):  # TensorFlow has no wheel for some platforms
            tags[f"version.{name}"] = version(name)
    tags |= {"version.python": platform.python_version(), "system": platform.platform()}
    tags |= {"mlflow.source.name": Path(sys.argv[0]).name, "mlflow.source.type": "LOCAL"}
    if commit := get_git_commit(str(root)):
        tags["mlflow.source.git.commit"] = commit
    return tags
