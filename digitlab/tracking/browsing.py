"""MLflow's UI on a workspace, and the page that it opens on."""

import json
import logging
import os
import warnings
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from mlflow.exceptions import MlflowException

from digitlab.tracking.database import ARTIFACTS
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import CROSS_FITTED
from digitlab.tracking.studies import find_study, list_studies
from digitlab.tracking.workspace import Workspace

SINGLE_SETTINGS = "backend", "hidden", "learning_rate", "epochs"
METRICS = "validation_accuracy", "test_accuracy", "parameters", "train_seconds"
# Left alone, a first visit shows the pages for language models, with a chat panel over the runs.
FIRST_VISIT = """<script>
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
</script>"""


def create_app(workspace: Workspace) -> Any:
    """What `mlflow server` runs. It takes over this process's folder and environment."""
    from mlflow import server
    from starlette.responses import HTMLResponse
    from starlette.routing import Route

    os.chdir(home := workspace.database.parent if workspace.database else Path.cwd())
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    for name in server.BACKEND_STORE_URI_ENV_VAR, server.REGISTRY_STORE_URI_ENV_VAR:
        os.environ[name] = workspace.uri
    os.environ[server.ARTIFACT_ROOT_ENV_VAR] = (home / ARTIFACTS).as_uri()
    logging.getLogger("mlflow.server").setLevel(logging.CRITICAL)  # the page shows its errors
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app

    page = Path(server.app.static_folder or "", "index.html").read_text("utf-8")
    page = page.replace("</head>", f"{FIRST_VISIT}</head>")
    app.router.routes.insert(0, Route("/", lambda request: HTMLResponse(page)))
    return app


@translate_store_errors()
def first_view(workspace: Workspace, name: str | None = None) -> str:
    """The address, from its #, of a study's ranked runs; with no study, of the single runs."""
    client, settings, metrics = workspace.client, list(SINGLE_SETTINGS), list(METRICS)
    # Sorted runs are not folded away under their parent.
    view: dict[str, Any] = {"orderByKey": "metrics.`validation_accuracy`", "orderByAsc": "false"}
    if name or list_studies(workspace):
        study = find_study(workspace, name)
        experiment_id, settings = study.id, [*study.outline.varied, *study.outline.tuned]
        if study.is_cross_fitted:
            metrics.insert(0, CROSS_FITTED + study.outline.metric)
            view["orderByKey"] = f"metrics.`{metrics[0]}`"
        view["searchFilter"] = "tags.phase = 'repeat'" if study.finished else ""
    else:
        found = client.search_experiments(max_results=1, order_by=["creation_time DESC"])
        experiment_id = found[0].experiment_id if found else "0"
    columns = [*(f"metrics.`{x}`" for x in metrics), *(f"params.`{x}`" for x in settings)]
    state = json.dumps(view | {"orderByAsc": False, "selectedColumns": columns})
    try:  # only a saved view can choose the columns
        saved = json.dumps({"name": "Ranked", "createdAt": 0, "state": state})
        client.set_experiment_tag(experiment_id, "mlflow.sharedViewState.ranked", saved)
        view = {"viewStateShareKey": "ranked"}
    except MlflowException:  # the store is read-only
        pass
    query = urlencode({"workflowType": "machine_learning", **view}, quote_via=quote)
    return f"#/experiments/{experiment_id}/runs?{query}"
