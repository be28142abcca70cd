"""The saved views in which MLflow's UI opens an experiment: its ranked runs, best first."""

import json
from collections.abc import Sequence

from digitlab.analysis.records import Outline
from digitlab.tracking.entries import CROSS_FITTED
from digitlab.tracking.workspace import Workspace

VIEW = "ranked"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW}"
SINGLE_SETTINGS = "backend", "hidden", "learning_rate", "epochs"
METRICS = "validation_accuracy", "test_accuracy", "parameters", "train_seconds"


def save_ranked_view(
    workspace: Workspace, study_id: str, outline: Outline, is_cross_fitted: bool, is_finished: bool
) -> None:
    metrics = [CROSS_FITTED + outline.metric, *METRICS] if is_cross_fitted else METRICS
    query = "tags.phase = 'repeat'" if is_finished else ""
    _save(workspace, study_id, metrics, [*outline.varied, *outline.tuned], ["rule"], query)


def save_plain_view(workspace: Workspace, experiment_id: str) -> None:
    _save(workspace, experiment_id, METRICS, SINGLE_SETTINGS, ["data"], "")


def _save(
    workspace: Workspace,
    experiment_id: str,
    metrics: Sequence[str],
    params: Sequence[str],
    tags: Sequence[str],
    query: str,
) -> None:
    kinds = {"metrics": metrics, "params": params, "tags": tags}
    columns = [f"{kind}.`{name}`" for kind, names in kinds.items() for name in names]
    # Sorted runs are not folded away under their parent.
    state = {"orderByKey": columns[0], "orderByAsc": False, "searchFilter": query}
    view = {
        "name": "Ranked",
        "createdAt": 0,
        "state": json.dumps(state | {"selectedColumns": columns}),
    }
    workspace.client.set_experiment_tag(experiment_id, VIEW_TAG, json.dumps(view))
