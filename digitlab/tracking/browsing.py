"""MLflow's UI on a workspace, and the page that it opens on."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from digitlab.tracking.database import ARTIFACTS
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.studies import find_study, list_studies
from digitlab.tracking.workspace import Workspace

SINGLE_SETTINGS = "backend", "hidden", "learning_rate", "epochs"
METRICS = "validation_accuracy", "test_accuracy", "parameters", "train_seconds"


def create_app(workspace: Workspace) -> Any:
    """What `mlflow server` runs. It takes over this process's folder and environment."""
    os.chdir(home := workspace.database.parent if workspace.database else Path.cwd())
    from mlflow.server import constants

    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    for name in constants.BACKEND_STORE_URI_ENV_VAR, constants.REGISTRY_STORE_URI_ENV_VAR:
        os.environ[name] = workspace.uri
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = (home / ARTIFACTS).as_uri()
    from mlflow.server.fastapi_app import app

    return app


@translate_store_errors()
def first_view(workspace: Workspace, name: str | None = None) -> str:
    """The address, from its #, of a study's ranked runs; with no study, of the latest runs."""
    view = {"workflowType": "machine_learning", "orderByAsc": "false"}
    view["orderByKey"] = "metrics.`validation_accuracy`"  # sorted runs are not folded away
    if name or list_studies(workspace):
        study = find_study(workspace, name)
        experiment_id, settings = study.id, [*study.outline.varied, *study.outline.tuned]
        if study.finished:
            view["searchFilter"] = "tags.phase = 'repeat'"
    else:
        found = workspace.client.search_experiments(max_results=1, order_by=["creation_time DESC"])
        experiment_id, settings = found[0].experiment_id if found else "0", list(SINGLE_SETTINGS)
    columns = [*(f"metrics.`{x}`" for x in METRICS), *(f"params.`{x}`" for x in settings)]
    view["selectedColumns"] = ",".join(columns)
    return f"#/experiments/{experiment_id}/runs?{urlencode(view, quote_via=quote)}"
