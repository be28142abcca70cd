"""Two ways to store the same run: through MLflow's client, or several times faster in SQL.

A run is RUNNING, and its model PENDING, from `begin` to `finish`. Its files are written between.
"""

import math
import re
import sqlite3
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass

from mlflow import entities
from mlflow.entities import LoggedModelStatus

from digitlab.errors import DigitlabError
from digitlab.tracking.bulk import Row
from digitlab.tracking.database import transaction
from digitlab.tracking.workspace import Workspace

CONTEXT, RUN_NAME = ("mlflow.data.context", "training"), "mlflow.runName"
PENDING, READY = LoggedModelStatus.PENDING.to_int(), LoggedModelStatus.READY.to_int()

Point = tuple[str, float, int]  # a metric's name, value and step


@dataclass(frozen=True)
class Place:
    id: str
    location: str


class ClientWriter:
    def __init__(self, workspace: Workspace, experiment_id: str, data: entities.Dataset) -> None:
        self.workspace, self.experiment_id, self.data = workspace, experiment_id, data

    def begin(self, name: str, start: int, tags: dict[str, str], has_model: bool) -> list[Place]:
        """The places of a new run, and of its model if it has one."""
        client, context = self.workspace.client, entities.InputTag(*CONTEXT)
        info = client.create_run(self.experiment_id, start, tags, name).info
        client.log_inputs(info.run_id, [entities.DatasetInput(self.data, [context])])
        places = [Place(info.run_id, info.artifact_uri)]
        if has_model:
            model = client.create_logged_model(self.experiment_id, _model_name(name), info.run_id)
            client.log_outputs(info.run_id, [entities.LoggedModelOutput(model.model_id, step=0)])
            places.append(Place(model.model_id, model.artifact_location))
        return places

    def finish(self, row: Row, curves: list[Point], model_id: str | None) -> None:
        """A run's params and metrics go on its model too, for the UI's Models tab."""
        client, now = self.workspace.client, _now()
        points = [entities.Metric(*x, now, 0, model_id=model_id) for x in row.metrics.items()]
        points += [entities.Metric(key, x, now, step) for key, x, step in curves]
        params = [entities.Param(*item) for item in row.params.items()]
        client.log_batch(row.id, points, params, [entities.RunTag(*x) for x in row.tags.items()])
        if model_id:
            client.log_model_params(model_id, row.params)
            client.finalize_logged_model(model_id, "READY")
        client.set_terminated(row.id, row.status)


class SqlWriter(ClientWriter):
    """For a workspace's own database, whose schema is known."""

    def begin(self, name: str, start: int, tags: dict[str, str], has_model: bool) -> list[Place]:
        assert self.workspace.database
        own = {"experiment_id": self.experiment_id, "lifecycle_stage": "active"}
        with transaction(self.workspace.database) as sql:
            where = "WHERE experiment_id = :experiment_id AND lifecycle_stage = :lifecycle_stage"
            found = sql.execute(
                f"SELECT artifact_location FROM experiments {where}", own
            ).fetchall()
            if not found:
                raise DigitlabError("this run's experiment has been deleted: restore it in the UI")
            [[home]], run_id, model_id = found, _new_id(), f"m-{_new_id()}"
            run = Place(run_id, f"{home}/{run_id}/artifacts")
            model = Place(model_id, f"{home}/models/{model_id}/artifacts")
            columns = "run_uuid artifact_uri name start_time status source_type user_id"
            values: tuple = run_id, run.location, name, start, "RUNNING", "UNKNOWN", "unknown"
            _insert(sql, "runs", columns, [values], **own)
            _insert(sql, "tags", "key value", [*tags.items(), (RUN_NAME, name)], run_uuid=run_id)
            links = [(link := _new_id(), "DATASET", self._data_id(sql), "RUN", run_id)]
            _insert(sql, "input_tags", "name value", [CONTEXT], input_uuid=link)
            if has_model:
                columns = "model_id artifact_location name source_run_id status"
                values = model_id, model.location, _model_name(name), run_id, PENDING
                times = dict.fromkeys(
                    ("creation_timestamp_ms", "last_updated_timestamp_ms"), _now()
                )
                _insert(sql, "logged_models", columns, [values], **own, **times)
                links.append((_new_id(), "RUN_OUTPUT", run_id, "MODEL_OUTPUT", model_id))
            columns = "input_uuid source_type source_id destination_type destination_id"
            _insert(sql, "inputs", columns, links, step=0)
        return [run, model] if has_model else [run]

    def finish(self, row: Row, curves: list[Point], model_id: str | None) -> None:
        assert self.workspace.database
        if not all(math.isfinite(x) for _, x, _ in curves):  # MLflow has its own way with these
            return super().finish(row, curves, model_id)
        own, now = [(key, x, 0) for key, x in row.metrics.items()], _now()
        with transaction(self.workspace.database) as sql:
            for table in "metrics", "latest_metrics":  # there, each step replaces the one before
                _insert(
                    sql,
                    table,
                    "key value step",
                    own + curves,
                    run_uuid=row.id,
                    timestamp=now,
                    is_nan=0,
                )
            _insert(sql, "params", "key value", row.params.items(), run_uuid=row.id)
            _insert(sql, "tags", "key value", row.tags.items(), run_uuid=row.id)
            if model_id:
                of = {"model_id": model_id, "experiment_id": self.experiment_id}
                _insert(
                    sql, "logged_model_params", "param_key param_value", row.params.items(), **of
                )
                columns = "metric_name metric_value metric_step"
                _insert(
                    sql,
                    "logged_model_metrics",
                    columns,
                    own,
                    run_id=row.id,
                    metric_timestamp_ms=now,
                    **of,
                )
                sql.execute(
                    "UPDATE logged_models SET status = ? WHERE model_id = ?", [READY, model_id]
                )
            end = "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?"
            sql.execute(end, [row.status, now, row.id])
        return None

    def _data_id(self, sql: sqlite3.Connection) -> str:
        key = self.experiment_id, self.data.name, self.data.digest
        query = "SELECT dataset_uuid FROM datasets WHERE (experiment_id, name, digest) = (?, ?, ?)"
        if found := sql.execute(query, key).fetchone():
            return found[0]
        columns = "experiment_id name digest dataset_source_type dataset_source dataset_uuid"
        values = *key, self.data.source_type, self.data.source, (data_id := _new_id())
        _insert(sql, "datasets", columns, [values])
        return data_id


def _insert(
    sql: sqlite3.Connection, table: str, columns: str, rows: Iterable[tuple], **common: object
) -> None:
    names = [*columns.split(), *common]
    sql.executemany(
        f"REPLACE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
        [(*row, *common.values()) for row in rows],
    )


def _model_name(run_name: str) -> str:
    return re.sub(r"""[/:.%"']""", "_", run_name)  # MLflow bars these from a model's name


def _new_id() -> str:
    return uuid.uuid4().hex


def _now() -> int:
    return int(1000 * time.time())
