"""One training as an MLflow run, written and read back. Its tags and metrics are named here."""

import json
import math
import tempfile
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from mlflow import entities
from mlflow.exceptions import MlflowException

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import Predictions, Role, Run, StoredStudy, shown
from digitlab.backends.own import SOURCES
from digitlab.data.atomic import atomic_write
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError, without_passwords
from digitlab.model.config import Config
from digitlab.model.metrics import Metrics
from digitlab.model.network import Network
from digitlab.model.scoring import METRICS, all_scores
from digitlab.tracking.bulk import Row, as_row, read_rows
from digitlab.tracking.models import load_model
from digitlab.tracking.origin import origin_tags, read_origin
from digitlab.tracking.packaging import write_model
from digitlab.tracking.remote import is_missing, translate_store_errors
from digitlab.tracking.weights import read_network
from digitlab.tracking.workspace import Workspace, all_pages
from digitlab.tracking.writers import ClientWriter, Point, SqlWriter
from digitlab.training.initial import parameter_count
from digitlab.training.loop import Failure, Result

EVALUATION, TEST, START = "evaluation.npz", "test.npz", "start.npz"  # among a run's files
FINE_TUNED = "fine_tuned"
CROSS_FITTED = "cross_fitted_"  # and then a metric's name
MISTAKES_KEPT = 24
FIGURES = "train_accuracy", "validation_accuracy", "validation_loss", "trial_score"


class Recorder:
    """Writes the runs of one experiment on one dataset."""

    def __init__(self, workspace: Workspace, experiment_id: str, dataset: Dataset) -> None:
        self.workspace, self.experiment_id, self.dataset = workspace, experiment_id, dataset
        self.origin = origin_tags(workspace, dataset)
        source = json.dumps({"uri": json.loads(self.origin["data_source"])["data"]})
        data = entities.Dataset(dataset.name, dataset.fingerprint, "local", source)
        writer = ClientWriter if workspace.is_shared else SqlWriter
        self.writer = writer(workspace, experiment_id, data)

    @translate_store_errors()
    def record(
        self, outcome: Result | Failure, name: str, role: Role | None = None, parent_id: str = ""
    ) -> Run:
        """The run is RUNNING while it is written. Only the last step makes it count."""
        config = outcome.config
        ending = outcome.ending if isinstance(outcome, Result) else "failed"
        if ending in ("pruned", "diverged", "failed"):
            name += f" ({ending})"
        seconds = outcome.train_seconds if isinstance(outcome, Result) else 0
        tags = {**self.origin, "ending": ending}
        if isinstance(outcome, Result) and outcome.start_from:
            tags[FINE_TUNED] = "true"
        if isinstance(outcome, Result):
            tags["metric"] = outcome.metric
            if warning := outcome.metrics.counts.warning:
                tags["warning"] = warning
        if role:
            tags |= {**_role_tags(role), "mlflow.parentRunId": parent_id}
        classes = outcome.network.classes if isinstance(outcome, Result) else self.dataset.classes
        metrics = {"parameters": float(parameter_count(config, self.dataset.with_classes(classes)))}
        start, is_sound = int(1000 * (time.time() - seconds)), ending not in ("diverged", "failed")

        run, *models = self.writer.begin(name, start, tags, has_model=is_sound)
        self._log_files(run.location, outcome)
        if isinstance(outcome, Result) and is_sound:
            with self.workspace.writing(models[0].location) as folder:
                write_model(folder, outcome.network, run.id, models[0].id)
            metrics |= _summary(outcome)
            tags["model_id"] = models[0].id
        else:
            tags["cause"] = without_passwords(outcome.cause)[-5000:]
        status = "FINISHED" if is_sound else "FAILED"
        row = Row(run.id, self.experiment_id, run.location, status, _params(config), metrics, tags)
        self.writer.finish(row, _curves(outcome), tags.get("model_id"))
        stored = _read(row)
        assert stored
        return stored

    def _log_files(self, location: str, outcome: Result | Failure) -> None:
        with self.workspace.writing(location) as folder:
            if (backend := outcome.config.backend) in SOURCES:
                (folder / "code").mkdir()
                name = Path(backend.rpartition("@")[0]).name
                (folder / "code" / name).write_bytes(SOURCES[backend].encode())
            if isinstance(outcome, Result) and outcome.start_from:
                outcome.start_from.save(folder / START)
            if isinstance(outcome, Result) and outcome.validation_accuracy is not None:
                self._save_evaluation(folder / EVALUATION, outcome)

    def _save_evaluation(self, path: Path, result: Result) -> None:
        """What a report needs of the validation images, so that it can do without the data."""
        metrics = result.metrics
        scored = metrics.predicted if result.cross_fitted is None else result.cross_fitted
        small = np.min_scalar_type(len(metrics.confusion))
        wrong = np.flatnonzero(metrics.predicted != metrics.labels)
        ranks = np.argsort(np.argsort(-metrics.confidence, kind="stable"))[wrong]  # 0 is the surest
        worst = wrong[np.argsort(ranks)[:MISTAKES_KEPT]]
        np.savez_compressed(
            path,
            labels=metrics.labels.astype(small),
            predicted=scored.astype(small),
            confusion=metrics.confusion,
            wrong=wrong,
            wrong_ranks=ranks,
            worst_pixels=self.dataset.validation.pixels[worst],
            worst_labels=metrics.labels[worst],
            worst_predicted=metrics.predicted[worst],
            worst_confidence=metrics.confidence[worst],
        )


class StoredDetails:
    """The curves and evaluations of runs, each read once."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.curves: dict[tuple[str, str], list[float]] = {}
        self.files: dict[tuple[str, str], dict[str, np.ndarray] | None] = {}

    @translate_store_errors()
    def curve(self, run: Run, name: str) -> list[float]:
        if (run.id, name) not in self.curves:
            points = self.workspace.client.get_metric_history(run.id, f"epoch_{name}")
            self.curves[run.id, name] = [x.value for x in sorted(points, key=lambda x: x.step)]
        return self.curves[run.id, name]

    def arrays(self, run: Run, name: str = EVALUATION) -> dict[str, np.ndarray] | None:
        """One of a run's .npz files. None if it is gone."""
        if (run.id, name) not in self.files:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    path = self.workspace.files(run.location).download_artifacts(name, folder)
                    with np.load(path) as stored:
                        self.files[run.id, name] = dict(stored)
            except (MlflowException, OSError, ValueError, EOFError, zipfile.BadZipFile):
                self.files[run.id, name] = None
        return self.files[run.id, name]

    def add_arrays(self, run: Run, name: str, arrays: dict[str, Any]) -> None:
        with self.workspace.writing(run.location) as folder, atomic_write(folder / name) as file:
            np.savez_compressed(file, **arrays)
        self.files[run.id, name] = arrays

    def predictions(self, run: Run) -> Predictions | None:
        if (stored := self.arrays(run)) is None:
            return None
        confusion = stored["confusion"]
        if "labels" in stored:
            labels, predicted = stored["labels"].astype(int), stored["predicted"].astype(int)
            return Predictions(labels, predicted, confusion)
        # Formats 1 and 2 kept only which images were wrong, which is all that accuracy needs.
        is_wrong = np.isin(np.arange(confusion.sum()), stored["wrong"])
        return Predictions(np.zeros(len(is_wrong), int), is_wrong.astype(int), confusion)


def load_ranking(workspace: Workspace, study: StoredStudy) -> Ranking:
    return Ranking(study, find_runs(workspace, study.id), StoredDetails(workspace))


@translate_store_errors()
def find_runs(workspace: Workspace, experiment_id: str) -> list[Run]:
    """Every whole run, oldest first."""
    return [run for row in read_rows(workspace, experiment_id) if (run := _read(row))]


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
    if not (found := _read(as_row(run))):
        raise DigitlabError(f"run {run_id} is not one finished training: see `digitlab runs`")
    return found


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
def model_location(workspace: Workspace, run: Run) -> str:
    if not run.model_id:
        why = run.cause or "`digitlab clean` removed it, or its tag model_id is gone"
        raise DigitlabError(f"run {run.id} has no model: {why}")
    try:
        return workspace.client.get_logged_model(run.model_id).artifact_location
    except MlflowException as error:
        if not is_missing(error):
            raise
        raise DigitlabError(f"run {run.id} has no model: it was deleted in MLflow") from None


def network_of(workspace: Workspace, run: Run) -> Network:
    return load_model(workspace, model_location(workspace, run))


@translate_store_errors()
def starting_network(workspace: Workspace, run: Run) -> Network | None:
    """The network that a run fine-tuned, if it did."""
    files = workspace.files(run.location)
    if START not in {file.path for file in files.list_artifacts()}:
        return None
    with tempfile.TemporaryDirectory() as folder:
        return read_network(Path(files.download_artifacts(START, folder)), f"{START} of {run.id}")


@translate_store_errors()
def add_metrics(workspace: Workspace, run: Run, metrics: dict[str, float]) -> None:
    """With the model's id, they also show in the UI's Models tab."""
    now = int(1000 * time.time())
    points = [entities.Metric(*item, now, 0, model_id=run.model_id) for item in metrics.items()]
    workspace.client.log_batch(run.id, points)


def named_metrics(part: str, metrics: Metrics) -> dict[str, float]:
    figures = {**all_scores(metrics.counts), "accuracy": metrics.accuracy, "loss": metrics.loss}
    return {f"{part}_{name}": value for name, value in figures.items()}


def _curves(outcome: Result | Failure) -> list[Point]:
    return [
        (f"epoch_{name}", float(value), epoch.number)
        for epoch in (outcome.history if isinstance(outcome, Result) else ())
        for name, value in vars(epoch).items()
        if name != "number" and value is not None
    ]


def _params(config: Config) -> dict[str, str]:
    """With layers as 69x69, since MLflow's charts read 69,69 as one number."""
    return {name: shown(config, name) for name in config.as_text()}


def _summary(result: Result) -> dict[str, float]:
    summary = {"train_seconds": result.train_seconds, "best_epoch": float(result.best_epoch)}
    summary["train_accuracy"] = result.history[result.best_epoch - 1].train_accuracy
    if result.config.hold_out:
        summary |= named_metrics("validation", result.metrics)
    summary |= {CROSS_FITTED + name: x for name, x in result.cross_fitted_scores.items()}
    if result.trial_score is not None:
        summary["trial_score"] = result.trial_score
    if result.test_metrics:
        summary |= named_metrics("test", result.test_metrics)
    return {name: float(value) for name, value in summary.items() if math.isfinite(value)}


def _read(row: Row) -> Run | None:
    """None unless it is a whole training, with tags that still make sense after any edit."""
    if "ending" not in row.tags or row.status not in ("FINISHED", "FAILED"):
        return None
    params = {key: x for key, x in row.params.items() if key in Config.model_fields}
    figures: dict[str, Any] = {name: row.metrics.get(name) for name in FIGURES}
    try:
        facts = Config(**params), read_origin(row.tags), _read_role(row.tags)
    except ValueError:
        return None
    return Run(
        row.id,
        row.experiment_id,
        row.location,
        *facts,
        row.tags["ending"],
        cause=row.tags.get("cause", "").strip().rpartition("\n")[2],  # the tag has the traceback
        model_id=row.tags.get("model_id"),
        parameters=int(row.metrics.get("parameters", 0)),
        train_seconds=row.metrics.get("train_seconds", 0),
        best_epoch=int(row.metrics.get("best_epoch", 0)),
        is_fine_tuned=FINE_TUNED in row.tags,
        warning=row.tags.get("warning", ""),
        metric=row.tags["metric"] if row.tags.get("metric") in METRICS else "accuracy",
        cross_fitted=_scores(row, CROSS_FITTED),
        test_scores=_scores(row, "test_"),
        **figures,
    )


def _scores(row: Row, prefix: str) -> dict[str, float]:
    return {name: row.metrics[prefix + name] for name in METRICS if prefix + name in row.metrics}


def _role_tags(role: Role) -> dict[str, str]:
    tags = {"phase": role.phase, "group": role.group, "tuned": json.dumps(role.tuned)}
    optional = {"rule": "; ".join(role.rules), "trial": role.trial, "fold": role.fold}
    optional["space"] = json.dumps(role.space) if role.space else None
    return tags | {name: str(x) for name, x in optional.items() if x not in (None, "")}


def _read_role(tags: dict[str, str]) -> Role | None:
    if not tags.keys() >= {"phase", "group", "tuned"}:
        return None
    trial, fold = (int(tags[name]) if name in tags else None for name in ("trial", "fold"))
    return Role(
        "tune" if tags["phase"] == "tune" else "repeat",
        tags["group"],
        tuple(tags["rule"].split("; ")) if "rule" in tags else (),
        json.loads(tags["tuned"]),
        json.loads(tags.get("space", "{}")),
        trial,
        fold,
    )
