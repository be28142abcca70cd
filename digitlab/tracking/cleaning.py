"""Free the disk of models that no one will ask for."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mlflow.exceptions import MlflowException

from digitlab.analysis.records import StoredStudy
from digitlab.errors import DigitlabError
from digitlab.tracking.registry import list_versions
from digitlab.tracking.remote import is_missing, translate_store_errors
from digitlab.tracking.runs import find_runs
from digitlab.tracking.studies import list_studies
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True, eq=False)
class TrialModel:
    """The model of a tuning trial. Its run, with all its figures, stays."""

    study: StoredStudy
    model_id: str
    run_id: str
    folder: Path
    is_ours: bool  # else a link leads to it, and it may be another workspace's

    def size(self) -> int:
        files = (Path(at, name) for at, _, names in os.walk(self.folder) for name in names)
        return sum(file.stat().st_size for file in files)


@translate_store_errors()
def find_trial_models(workspace: Workspace) -> list[TrialModel]:
    """Those that are still on the disk, and not registered."""
    if workspace.is_shared:
        raise DigitlabError("clean works on a workspace's own store: unset MLFLOW_TRACKING_URI")
    found = []
    for study in list_studies(workspace):
        experiment = workspace.client.get_experiment(study.id)
        if not experiment.artifact_location.startswith("mlruns/"):
            continue
        models = workspace.root / experiment.artifact_location / "models"
        for run in find_runs(workspace, study.id):
            if run.phase == "tune" and re.fullmatch(r"m-\w+", model_id := run.model_id or ""):
                folder = (models / model_id).resolve()
                is_ours = workspace.owns(folder, experiment.tags)
                found.append(TrialModel(study, model_id, run.id, folder, is_ours))
    return unregistered(workspace, [x for x in found if x.folder.is_dir()])


def unregistered(workspace: Workspace, models: list[TrialModel]) -> list[TrialModel]:
    versions = list_versions(workspace)
    taken = {key for x in versions for key in (x.run_id, *x.location.split("/"))}
    return [x for x in models if not taken & {x.run_id, x.model_id}]


@translate_store_errors()
def remove(workspace: Workspace, model: TrialModel) -> None:
    """Its record goes first, so that no run points at half a model."""
    try:
        workspace.client.delete_logged_model(model.model_id)
    except MlflowException as error:
        if not is_missing(error):
            raise
    with suppress(FileNotFoundError):
        shutil.rmtree(model.folder)
