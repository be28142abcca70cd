"""Many rows at once. In a workspace's own database, SQL is many times faster than the client."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from mlflow import entities
from mlflow.entities import LoggedModelStatus

from digitlab.tracking.database import transaction
from digitlab.tracking.workspace import Workspace, all_pages

ACTIVE = "runs.experiment_id = ? AND runs.lifecycle_stage = 'active'"


@dataclass(frozen=True)
class Row:
    """A run as MLflow holds it."""

    id: str
    experiment_id: str
    location: str
    status: str
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)


def as_row(run: entities.Run) -> Row:
    info, data = run.info, run.data
    facts = info.run_id, info.experiment_id, info.artifact_uri, info.status
    return Row(*facts, data.params, data.metrics, data.tags)


def read_rows(workspace: Workspace, experiment_id: str) -> list[Row]:
    """Those that are not deleted, in the order in which they ended."""
    if workspace.is_shared or not workspace.database:
        runs = all_pages(workspace.client.search_runs, [experiment_id], order_by=["end_time"])
        return [as_row(run) for run in runs]
    with transaction(workspace.database) as connection:
        connection.execute("BEGIN")  # one view, though a study may be writing
        found = connection.execute(
            f"SELECT run_uuid, artifact_uri, status FROM runs WHERE {ACTIVE} "
            "ORDER BY end_time, start_time DESC, run_uuid",
            [experiment_id],
        )
        rows = {key: Row(key, experiment_id, place, status) for key, place, status in found}
        for table, part in ("params", "params"), ("latest_metrics", "metrics"), ("tags", "tags"):
            query = f"SELECT run_uuid, key, value FROM runs JOIN {table} USING (run_uuid)"
            for run_id, key, value in connection.execute(
                f"{query} WHERE {ACTIVE}", [experiment_id]
            ):
                getattr(rows[run_id], part)[key] = value
    return list(rows.values())


def finish_run(workspace: Workspace, row: Row, curves: dict[str, list[float]]) -> None:
    """Store a run's params, metrics and tags, on its model too, and end both."""
    client, now, model_id = workspace.client, int(1000 * time.time()), row.tags.get("model_id")
    own = [(key, x, 0) for key, x in row.metrics.items()]
    steps = [(key, x, step) for key, curve in curves.items() for step, x in enumerate(curve, 1)]
    is_finite = all(math.isfinite(x) for _, x, _ in steps)  # MLflow has its own way with the rest
    if workspace.is_shared or not workspace.database or not is_finite:
        points = [entities.Metric(key, x, now, step, model_id=model_id) for key, x, step in own]
        points += [entities.Metric(key, x, now, step) for key, x, step in steps]
        params = [entities.Param(*item) for item in row.params.items()]
        client.log_batch(row.id, points, params, [entities.RunTag(*x) for x in row.tags.items()])
        if model_id:
            client.log_model_params(model_id, row.params)
            client.finalize_logged_model(model_id, "READY")
        return client.set_terminated(row.id, row.status)

    with transaction(workspace.database) as connection:

        def insert(table: str, columns: str, rows: Iterable[tuple], **common: object) -> None:
            names = [*columns.split(), *common]
            connection.executemany(
                f"REPLACE INTO {table} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))})",
                [(*each, *common.values()) for each in rows],
            )

        latest = [(key, curve[-1], len(curve)) for key, curve in curves.items()]
        for table, values in ("metrics", own + steps), ("latest_metrics", own + latest):
            insert(table, "key value step", values, run_uuid=row.id, timestamp=now, is_nan=False)
        insert("params", "key value", row.params.items(), run_uuid=row.id)
        insert("tags", "key value", row.tags.items(), run_uuid=row.id)
        if model_id:
            model: dict[str, object] = {"model_id": model_id, "experiment_id": row.experiment_id}
            insert("logged_model_params", "param_key param_value", row.params.items(), **model)
            model |= {"run_id": row.id, "metric_timestamp_ms": now}
            insert("logged_model_metrics", "metric_name metric_value metric_step", own, **model)
            connection.execute(
                "UPDATE logged_models SET status = ? WHERE model_id = ?",
                [LoggedModelStatus.READY.to_int(), model_id],
            )
        connection.execute(
            "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", [row.status, now, row.id]
        )
    return None
