"""Free the disk of models that no one will ask for. MLflow's client would take minutes."""

import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from digitlab.analysis.records import StoredStudy
from digitlab.errors import DigitlabError
from digitlab.tracking.database import transaction
from digitlab.tracking.registry import list_versions
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.studies import list_studies
from digitlab.tracking.workspace import Workspace

TUNING_MODELS = """
    SELECT experiment_id, model_id, source_run_id, artifact_location
    FROM logged_models JOIN tags ON run_uuid = source_run_id
    WHERE lifecycle_stage = 'active' AND key = 'phase' AND value = 'tune'
"""


@dataclass(frozen=True, eq=False)
class Spare:
    """The model of a tuning trial. Its run, with all its figures, stays."""

    study: StoredStudy
    model_id: str
    run_id: str
    folder: Path

    def size(self) -> int:
        files = (Path(at, name) for at, _, names in os.walk(self.folder) for name in names)
        return sum(file.stat().st_size for file in files)


@translate_store_errors()
def find_spares(workspace: Workspace) -> list[Spare]:
    if workspace.is_shared or not workspace.database:
        raise DigitlabError("clean works on a workspace's own store: unset MLFLOW_TRACKING_URI")
    studies = {study.id: study for study in list_studies(workspace)}
    registered = {key for x in list_versions(workspace) for key in (x.run_id, x.location)}
    with transaction(workspace.database) as connection:
        return [
            Spare(studies[str(experiment)], model_id, run_id, workspace.root / place)
            for experiment, model_id, run_id, place in connection.execute(TUNING_MODELS)
            if str(experiment) in studies
            and not registered & {run_id, place}
            and place.startswith("mlruns/")
            and place.endswith(f"/{model_id}/artifacts")
            and ".." not in place
        ]


@translate_store_errors()
def remove(workspace: Workspace, spares: list[Spare]) -> None:
    """In an order that never leaves a run pointing at half a model, or files unaccounted for."""
    assert workspace.database
    with transaction(workspace.database) as connection:
        connection.executemany(
            "DELETE FROM tags WHERE run_uuid = ? AND key = 'model_id' AND value = ?",
            [(x.run_id, x.model_id) for x in spares],
        )
    for spare in spares:
        if spare.folder.exists():
            shutil.rmtree(spare.folder.parent)
    with transaction(workspace.database) as connection:
        connection.executemany(
            "UPDATE logged_models SET lifecycle_stage = 'deleted', last_updated_timestamp_ms = ? "
            "WHERE model_id = ?",
            [(int(1000 * time.time()), x.model_id) for x in spares],
        )
