"""The one writer and the one reader of runs, on MLflow's client."""

import io
import json
import re
import time
import zipfile
from contextlib import suppress
from functools import partial

import numpy as np
from mlflow import entities
from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from digitlab.analysis.records import Predictions, Run
from digitlab.data.atomic import atomic_write
from digitlab.errors import DigitlabError
from digitlab.legacy import studies as legacy
from digitlab.tracking import artifacts
from digitlab.tracking.entries import EVALUATION, Arrays, Entry, read_run
from digitlab.tracking.packaging import write_model
from digitlab.tracking.remote import is_missing, translate_store_errors
from digitlab.tracking.workspace import Workspace, all_pages


@translate_store_errors()
def write_run(workspace: Workspace, experiment_id: str, entry: Entry) -> Run:
    """The run is RUNNING while it is written. Only the last step makes it count."""
    client, tags = workspace.client, dict(entry.tags)
    info = client.create_run(experiment_id, entry.start, tags, entry.name).info
    source = json.dumps({"uri": json.loads(tags["data_source"])["data"]})
    data = entities.Dataset(tags["data"], tags["data_fingerprint"], "local", source)
    context = entities.InputTag("mlflow.data.context", "training")
    client.log_inputs(info.run_id, [entities.DatasetInput(data, [context])])
    files = entry.files | {name: _as_npz(arrays) for name, arrays in entry.arrays.items()}
    _add_files(workspace, info.run_id, info.artifact_uri, files)

    model_id, late_tags = None, []
    if entry.model:
        name = re.sub(r"""[/:.%"']""", "_", entry.name)  # MLflow bars these from a model's name
        model = client.create_logged_model(experiment_id, name, info.run_id, params=entry.params)
        tags["model_id"] = model_id = model.model_id
        late_tags.append(entities.RunTag("model_id", model_id))
        client.log_outputs(info.run_id, [entities.LoggedModelOutput(model_id, step=0)])
        upload = partial(client.log_model_artifacts, model_id)
        with artifacts.writing(workspace, model.artifact_location, upload) as folder:
            write_model(folder, entry.model, info.run_id, model_id)
        client.finalize_logged_model(model_id, "READY")

    points = _points(entry.metrics, model_id)
    for name, curve in entry.curves.items():
        points += [entities.Metric(f"epoch_{name}", x, entry.start, i) for i, x in curve.items()]
    params = [entities.Param(*item) for item in entry.params.items()]
    client.log_batch(info.run_id, points, params, late_tags, synchronous=True)
    client.set_terminated(info.run_id, "FAILED" if "cause" in tags else "FINISHED")
    run = read_run(info.run_id, experiment_id, info.artifact_uri, entry.params, tags, entry.metrics)
    assert run
    return run


@translate_store_errors()
def find_runs(workspace: Workspace, experiment_id: str, deleted_too: bool = False) -> list[Run]:
    """Every whole run, in the order in which they ended."""
    view = ViewType.ALL if deleted_too else ViewType.ACTIVE_ONLY
    search = workspace.client.search_runs
    found = all_pages(search, [experiment_id], run_view_type=view, order_by=["end_time"])
    return list(filter(None, map(_read, found)))


@translate_store_errors()
def first_runs(workspace: Workspace, experiment_id: str) -> list[Run]:
    """One run that trained to its end, if there is any."""
    found = workspace.client.search_runs(
        [experiment_id], "tags.ending = 'completed'", max_results=1
    )
    return list(filter(None, map(_read, found)))


@translate_store_errors()
def get_run(workspace: Workspace, run_id: str) -> Run:
    try:
        run = workspace.client.get_run(run_id)
    except MlflowException as error:
        if not is_missing(error):
            raise
        raise DigitlabError(f"there is no run {run_id!r}: `digitlab runs` lists them") from None
    if run.info.lifecycle_stage == "deleted":
        raise DigitlabError(f"run {run_id} is deleted: restore it in the UI first")
    if not (found := _read(run)):
        raise DigitlabError(f"run {run_id} is not one finished training: see `digitlab runs`")
    return found


@translate_store_errors()
def add_metrics(workspace: Workspace, run: Run, metrics: dict[str, float]) -> None:
    workspace.client.log_batch(run.id, _points(metrics, run.model_id), synchronous=True)


@translate_store_errors()
def discard_unfinished(workspace: Workspace, experiment_id: str) -> None:
    """Delete what a killed process was writing. The caller holds the experiment's lock."""
    client = workspace.client
    for run in all_pages(client.search_runs, [experiment_id], "attributes.status = 'RUNNING'"):
        if "ending" in run.data.tags:
            of_run = f"source_run_id = '{run.info.run_id}'"
            for model in client.search_logged_models([experiment_id], of_run):
                client.delete_logged_model(model.model_id)
            client.set_terminated(run.info.run_id, "KILLED")
            client.delete_run(run.info.run_id)


class StoredDetails:
    """The curves and arrays of runs, each read once."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.curves: dict[tuple[str, str], list[float]] = {}
        self.files: dict[tuple[str, str], Arrays | None] = {}

    def remember(self, entry: Entry) -> Run:
        """A run that can be used at once, while it waits to be written."""
        run = entry.as_run()
        self.curves |= {(run.id, name): list(x.values()) for name, x in entry.curves.items()}
        self.files[run.id, EVALUATION] = entry.arrays.get(EVALUATION)
        return run

    @translate_store_errors()
    def curve(self, run: Run, name: str) -> list[float]:
        if (run.id, name) not in self.curves:
            points = self.workspace.client.get_metric_history(run.id, f"epoch_{name}")
            self.curves[run.id, name] = [x.value for x in sorted(points, key=lambda x: x.step)]
        return self.curves[run.id, name]

    def arrays(self, run: Run, name: str = EVALUATION) -> Arrays | None:
        """One of a run's .npz files. None if it is gone or damaged."""
        if (run.id, name) not in self.files:
            content = artifacts.read(self.workspace, run.location, name)
            self.files[run.id, name] = None
            with suppress(ValueError, EOFError, OSError, zipfile.BadZipFile):
                self.files[run.id, name] = dict(np.load(io.BytesIO(content or b"")))
        return self.files[run.id, name]

    @translate_store_errors()
    def add_arrays(self, run: Run, name: str, arrays: Arrays) -> None:
        _add_files(self.workspace, run.id, run.location, {name: _as_npz(arrays)})
        self.files[run.id, name] = arrays

    def predictions(self, run: Run) -> Predictions | None:
        if (stored := self.arrays(run)) is None:
            return None
        if "labels" not in stored:
            return legacy.predictions_of(stored)
        labels, predicted = stored["labels"].astype(int), stored["predicted"].astype(int)
        return Predictions(labels, predicted, stored["confusion"])


def _read(run: entities.Run) -> Run | None:
    info, data = run.info, run.data
    if info.status not in ("FINISHED", "FAILED"):
        return None
    place = info.run_id, info.experiment_id, info.artifact_uri
    return read_run(*place, data.params, data.tags, data.metrics)


def _points(metrics: dict[str, float], model_id: str | None) -> list[entities.Metric]:
    """With the model's id, they also show in the UI's Models tab."""
    now = int(1000 * time.time())
    return [entities.Metric(*item, now, 0, model_id=model_id) for item in metrics.items()]


def _add_files(workspace: Workspace, run_id: str, location: str, files: dict[str, bytes]) -> None:
    upload = partial(workspace.client.log_artifacts, run_id)
    with artifacts.writing(workspace, location, upload) as folder:
        for name, content in files.items():
            with atomic_write(folder / name) as file:
                file.write(content)


def _as_npz(arrays: Arrays) -> bytes:
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()
