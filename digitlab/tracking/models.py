"""Logged models, stored and read back."""

import tempfile
import zipfile
from pathlib import Path

from mlflow.entities import LoggedModelOutput
from mlflow.entities import Run as MlflowRun

from digitlab.errors import DigitlabError, first_line
from digitlab.model.network import Network
from digitlab.tracking.packaging import WEIGHTS, write_model
from digitlab.tracking.workspace import Workspace, translate_store_errors


def log_model(workspace: Workspace, run: MlflowRun, network: Network) -> str:
    """Store a run's network and return its model id. It is READY only once it is whole."""
    client, info = workspace.client, run.info
    model = client.create_logged_model(info.experiment_id, "model", info.run_id)
    with tempfile.TemporaryDirectory() as folder:
        write_model(Path(folder), network, info.run_id, model.model_id)
        workspace.files(model.artifact_location).log_artifacts(folder)
    client.log_outputs(info.run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.finalize_logged_model(model.model_id, "READY")
    return model.model_id


@translate_store_errors()
def load_model(workspace: Workspace, location: str) -> Network:
    """Read the weights alone: no code that came with the model is run."""
    with tempfile.TemporaryDirectory() as folder:
        files = workspace.files(location)
        if WEIGHTS not in {file.path for file in files.list_artifacts()}:
            raise DigitlabError(f"{location} holds no digitlab model: it has no {WEIGHTS}")
        try:
            return Network.load(files.download_artifacts(WEIGHTS, folder))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise DigitlabError(f"{location} can't be read: {first_line(error)}") from None
