"""All runs of an experiment. From a workspace's own database, SQL reads them many times faster."""

from dataclasses import dataclass, field

from mlflow import entities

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
