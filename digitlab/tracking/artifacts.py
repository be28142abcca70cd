"""The files of runs and models, wherever MLflow says that they are.

Those on this disk are plain files. MLflow's client would look for a workspace's relative paths
below the current folder.
"""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow.artifacts
from mlflow.entities import ViewType

from digitlab.errors import DigitlabError, first_line
from digitlab.tracking.database import as_path
from digitlab.tracking.remote import FAILURES, translate_store_errors
from digitlab.tracking.workspace import Workspace

SERVED = re.compile(r"mlflow-artifacts:(//[^/]*)?/")  # `mlflow server` keeps these in mlartifacts/
PROBE = "digitlab probe"


def local_folder(workspace: Workspace, location: str) -> Path | None:
    """None for a place that only MLflow can reach."""
    if location.startswith("mlruns/"):
        return workspace.home() / location
    if SERVED.match(location) and workspace.database:
        return workspace.home() / "mlartifacts" / SERVED.sub("", location)
    return None if re.match(r"(?!file:)[\w+.-]{2,}:", location) else Path(as_path(location))


@translate_store_errors()
def read(workspace: Workspace, location: str, name: str) -> bytes | None:
    """None if there is no such file. A store that fails is an error."""
    if folder := local_folder(workspace, location):
        with suppress(FileNotFoundError, NotADirectoryError):
            return (folder / name).read_bytes()
        return None
    with tempfile.TemporaryDirectory() as temporary:
        try:
            path = mlflow.artifacts.download_artifacts(
                f"{location}/{name}", dst_path=temporary, tracking_uri=workspace.uri
            )
            return Path(path).read_bytes()
        except (*FAILURES, OSError):
            listed = mlflow.artifacts.list_artifacts(location, tracking_uri=workspace.uri)
            if name in {Path(file.path).name for file in listed}:
                raise
            return None


@contextmanager
def writing(workspace: Workspace, location: str, upload: Callable[[str], object]) -> Iterator[Path]:
    """A folder whose files end up at a location: the place itself, or one for `upload`."""
    if folder := local_folder(workspace, location):
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
    else:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
            upload(temporary)


def check_writable(workspace: Workspace, experiment_id: str) -> None:
    """Write a file, so that no training is wasted on a closed store."""
    location = workspace.client.get_experiment(experiment_id).artifact_location
    folder = local_folder(workspace, location)
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        else:
            workspace.client.log_text(_probe_run(workspace, experiment_id), "", "probe.txt")
    except Exception as error:  # each kind of store has errors of its own
        raise DigitlabError(
            f"models can't be stored at {folder or location}: {first_line(error)}"
        ) from None


def _probe_run(workspace: Workspace, experiment_id: str) -> str:
    """MLflow uploads only to a run. This one is deleted, so that nobody sees it."""
    client = workspace.client
    query = f"attributes.run_name = '{PROBE}'"
    if found := client.search_runs([experiment_id], query, ViewType.DELETED_ONLY, 1):
        return found[0].info.run_id
    run_id = client.create_run(experiment_id, run_name=PROBE).info.run_id
    client.set_terminated(run_id)
    client.delete_run(run_id)
    return run_id
