"""One training as an MLflow run, written and read back."""

import json
import math
import tempfile
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from mlflow import entities
from mlflow.exceptions import MlflowException

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError, without_passwords
from digitlab.model.config import Config
from digitlab.model.metrics import Metrics
from digitlab.model.network import Network
from digitlab.tracking.models import load_model, log_model
from digitlab.tracking.origin import origin_tags
from digitlab.tracking.workspace import Workspace, all_pages, translate_store_errors
from digitlab.training.initial import parameter_count
from digitlab.training.loop import Failure, Result

EVALUATION = "evaluation.npz"
MISTAKES_KEPT = 24


@dataclass(frozen=True, eq=False)
class Run:
    id: str
    experiment_id: str
    config: Config = field(repr=False)
    metrics: dict[str, float] = field(repr=False)
    tags: dict[str, str] = field(repr=False)
    location: str = field(repr=False)  # of its files

    @property
    def ending(self) -> str:
        """A training's own ending, or "failed"."""
        return self.tags["ending"]

    @property
    def cause(self) -> str:
        """Why it failed or diverged, in a line. The tag holds the whole traceback."""
        return self.tags.get("cause", "").strip().rpartition("\n")[2]

    @property
    def score(self) -> float | None:
        """The validation accuracy of a run that trained to its end."""
        return None if self.ending == "pruned" else self.metrics.get("validation_accuracy")


class Recorder:
    """Writes the runs of one experiment on one dataset."""

    def __init__(self, workspace: Workspace, experiment_id: str, dataset: Dataset) -> None:
        self.workspace, self.experiment_id, self.dataset = workspace, experiment_id, dataset
        self.origin = origin_tags(workspace, dataset)
        source = json.dumps({"uri": json.loads(self.origin["data_source"])["data"]})
        self.input = entities.DatasetInput(
            entities.Dataset(dataset.name, dataset.fingerprint, "local", source),
            [entities.InputTag("mlflow.data.context", "training")],
        )

    @translate_store_errors()
    def record(self, outcome: Result | Failure, name: str, tags: dict[str, str]) -> Run:
        """The run is RUNNING while it is written. Only the last step makes it count."""
        client, config = self.workspace.client, outcome.config
        ending = outcome.ending if isinstance(outcome, Result) else "failed"
        if ending in ("pruned", "diverged", "failed"):
            name += f" ({ending})"
        seconds = outcome.train_seconds if isinstance(outcome, Result) else 0
        tags = {**self.origin, **tags, "ending": ending}
        run = client.create_run(self.experiment_id, int(1000 * (time.time() - seconds)), tags, name)
        run_id, late = run.info.run_id, {}
        metrics = {"parameters": float(parameter_count(config, self.dataset))}
        if isinstance(outcome, Failure):
            late["cause"] = without_passwords(outcome.cause)[-5000:]
        elif ending == "diverged":
            late["cause"] = f"diverged in epoch {len(outcome.history) + 1}"
        else:
            metrics |= _summary(outcome)
            self._log_evaluation(run, outcome)
            late["model_id"] = log_model(self.workspace, run, outcome.network)

        points = [(key, value, 0) for key, value in metrics.items()]
        for epoch in outcome.history if isinstance(outcome, Result) else ():
            values = asdict(epoch)
            step = values.pop("number")
            points += [(f"epoch_{key}", x, step) for key, x in values.items() if x is not None]
        now = int(1000 * time.time())
        client.log_batch(
            run_id,
            [entities.Metric(key, value, now, step) for key, value, step in points],
            [entities.Param(*item) for item in config.as_text().items()],
            [entities.RunTag(*item) for item in late.items()],
        )
        client.log_inputs(run_id, [self.input])
        client.set_terminated(run_id, "FAILED" if "cause" in late else "FINISHED")
        return Run(run_id, self.experiment_id, config, metrics, tags | late, run.info.artifact_uri)

    def _log_evaluation(self, run: entities.Run, result: Result) -> None:
        """What a report needs of the validation images, so that it can do without the data."""
        if not result.config.hold_out:
            return
        images, marks = self.dataset.validation, result.metrics
        wrong = np.flatnonzero(marks.predicted != images.labels)
        worst = wrong[np.argsort(-marks.confidence[wrong], kind="stable")[:MISTAKES_KEPT]]
        with tempfile.TemporaryDirectory() as folder:
            np.savez_compressed(
                Path(folder, EVALUATION),
                confusion=marks.confusion,
                wrong=wrong,
                worst_pixels=images.pixels[worst],
                worst_labels=images.labels[worst],
                worst_predicted=marks.predicted[worst],
                worst_confidence=marks.confidence[worst],
            )
            self.workspace.files(run.info.artifact_uri).log_artifacts(folder)


@translate_store_errors()
def find_runs(workspace: Workspace, experiment_id: str) -> list[Run]:
    """Every whole run, oldest first."""
    found = all_pages(workspace.client.search_runs, [experiment_id], order_by=["end_time"])
    return [_read(run) for run in found if _is_whole(run)]


@translate_store_errors()
def get_run(workspace: Workspace, run_id: str) -> Run:
    try:
        run = workspace.client.get_run(run_id)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        raise DigitlabError(f"there is no run {run_id!r}: `digitlab runs` lists them") from None
    if run.info.lifecycle_stage == "deleted":
        raise DigitlabError(f"run {run_id} is deleted: restore it in the UI first")
    if not _is_whole(run):
        raise DigitlabError(f"run {run_id} is not one finished training: see `digitlab runs`")
    return _read(run)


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


@translate_store_errors()
def curve(workspace: Workspace, name: str, run: Run) -> list[float]:
    """One field of `Epoch`, for each epoch."""
    points = workspace.client.get_metric_history(run.id, f"epoch_{name}")
    return [point.value for point in sorted(points, key=lambda point: point.step)]


@translate_store_errors()
def evaluation(workspace: Workspace, run: Run) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        path = workspace.files(run.location).download_artifacts(EVALUATION, folder)
        with np.load(path) as stored:
            return dict(stored)


@translate_store_errors()
def model_location(workspace: Workspace, run: Run) -> str:
    if "model_id" not in run.tags:
        why = run.cause or "`digitlab clean` removed it"
        raise DigitlabError(f"run {run.id} has no model: {why}")
    return workspace.client.get_logged_model(run.tags["model_id"]).artifact_location


def network_of(workspace: Workspace, run: Run) -> Network:
    return load_model(workspace, model_location(workspace, run))


def marks(part: str, metrics: Metrics) -> dict[str, float]:
    return {f"{part}_accuracy": metrics.accuracy, f"{part}_loss": metrics.loss}


def _summary(result: Result) -> dict[str, float]:
    summary = {"train_seconds": result.train_seconds, "best_epoch": float(result.best_epoch)}
    summary["train_accuracy"] = result.history[result.best_epoch - 1].train_accuracy
    if result.config.hold_out:
        summary |= marks("validation", result.metrics)
    if result.test_metrics:
        summary |= marks("test", result.test_metrics)
    return {name: value for name, value in summary.items() if math.isfinite(value)}


def _is_whole(run: entities.Run) -> bool:
    return "ending" in run.data.tags and run.info.status in ("FINISHED", "FAILED")


def _read(run: entities.Run) -> Run:
    info, data = run.info, run.data
    config = Config(**{key: x for key, x in data.params.items() if key in Config.model_fields})
    return Run(info.run_id, info.experiment_id, config, data.metrics, data.tags, info.artifact_uri)
