"""Free the disk of models that no one will ask for."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import LoggedModel, ViewType
from mlflow.utils.file_utils import local_file_uri_to_path

from digitlab.errors import DigitlabError
from digitlab.tracking.registry import list_versions
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.studies import DESIGN
from digitlab.tracking.workspace import Workspace, all_pages


@dataclass(frozen=True)
class Spare:
    """The model of a tuning trial. Its run, with all its figures, stays."""

    study: str
    model: LoggedModel
    folder: Path
    size: int


@translate_store_errors()
def find_spares(workspace: Workspace) -> list[Spare]:
    if workspace.is_shared:
        raise DigitlabError("clean works on a workspace's own store: unset MLFLOW_TRACKING_URI")
    client, spares = workspace.client, []
    versions = list_versions(workspace)
    registered = {x.run_id for x in versions} | {x.location for x in versions}
    for study in all_pages(client.search_experiments):
        if DESIGN not in study.tags:
            continue
        ids = [study.experiment_id]
        tuning = all_pages(client.search_runs, ids, "tags.phase = 'tune'", ViewType.ALL)
        spare_runs = {run.info.run_id for run in tuning} - registered
        for model in all_pages(client.search_logged_models, ids):
            folder = Path(local_file_uri_to_path(workspace.absolute(model.artifact_location)))
            if (
                model.source_run_id in spare_runs
                and model.artifact_location not in registered
                and folder.is_relative_to(workspace.mlruns)
            ):
                size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
                spares.append(Spare(study.name, model, folder, size))
    return spares


@translate_store_errors()
def remove(workspace: Workspace, spare: Spare) -> None:
    """In an order that never leaves a run pointing at half a model, or files unaccounted for."""
    client, run = workspace.client, workspace.client.get_run(spare.model.source_run_id or "")
    if "model_id" in run.data.tags and run.info.lifecycle_stage == "active":
        client.delete_tag(run.info.run_id, "model_id")
    if spare.folder.exists():
        shutil.rmtree(spare.folder)
    client.delete_logged_model(spare.model.model_id)
