"""MLflow's UI on a workspace, and the page that it opens on."""

import logging
import os
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.responses import HTMLResponse
from starlette.routing import Route

from digitlab.errors import DigitlabError
from digitlab.tracking import internals
from digitlab.tracking.descriptions import describe
from digitlab.tracking.location import first_step
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.running import PROGRESS_SECONDS, note_stopped
from digitlab.tracking.schema import ARTIFACTS
from digitlab.tracking.single import other_experiments
from digitlab.tracking.studies import find_study, list_studies
from digitlab.tracking.views import VIEW, save_plain_view, save_ranked_view
from digitlab.tracking.workspace import Workspace

FIRST_STEPS = (
    "Studies and runs appear under Experiments. In the workspace, {} or `digitlab train`, "
    "and then reload this page."
)


def create_app(workspace: Workspace) -> Any:
    """What `mlflow server` runs. It takes over this process's folder and environment."""
    os.chdir(home := workspace.database.parent if workspace.database else Path.cwd())
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    logging.getLogger("mlflow.server").setLevel(logging.CRITICAL)  # the page shows its errors
    logging.getLogger("uvicorn.error").addFilter(lambda record: not record.exc_info)
    with warnings.catch_warnings(action="ignore"):
        app, page = internals.server_app(workspace.uri, (home / ARTIFACTS).as_uri())
    script = Path(__file__).with_name("browsing.js").read_text("utf-8")
    page = page.replace("<head>", f"<head><script>{script}</script>", 1)
    app.router.routes.insert(0, Route("/", lambda request: HTMLResponse(page)))
    threading.Thread(target=_watch_for_kills, args=[workspace], daemon=True).start()
    return app


@translate_store_errors()
def first_view(workspace: Workspace, name: str | None = None) -> str:
    """The address, from its #, of a study's ranked runs; with no study, of the single runs."""
    studies, others = list_studies(workspace), other_experiments(workspace)
    chosen = find_study(workspace, name).id if name or studies else [*others.values(), "0"][0]
    address = f"#/experiments/{chosen}/runs?workflowType=machine_learning"
    with suppress(DigitlabError), translate_store_errors():  # the store may be read-only
        note_stopped(workspace)
        for x in studies:
            save_ranked_view(workspace, x.id, x.outline, x.is_cross_fitted, x.finished)
        if chosen == "0" and not workspace.is_shared:
            describe(workspace, "0", None, [FIRST_STEPS.format(first_step())])
        if not studies:
            save_plain_view(workspace, chosen)
        address += f"&viewStateShareKey={VIEW}"
    return address


def _watch_for_kills(workspace: Workspace) -> None:
    while True:
        time.sleep(PROGRESS_SECONDS)
        with suppress(DigitlabError, OSError):
            note_stopped(workspace)
