"""Logged models, stored and read back."""

import re
import tempfile
from pathlib import Path

from mlflow.entities import LoggedModelOutput, RunInfo

from digitlab.model.network import Network
from digitlab.tracking.packaging import write_model
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.weights import WEIGHTS, read_network
from digitlab.tracking.workspace import Workspace


def log_model(workspace: Workspace, run: RunInfo, network: Network) -> str:
    """Store a run's network and return its model id. `finish_run` makes it READY."""
    client = workspace.client
    name = re.sub(r"""[/:.%"']""", "_", run.run_name)  # MLflow bars these from a model's name
    model = client.create_logged_model(run.experiment_id, name, run.run_id)
    with workspace.writing(model.artifact_location) as folder:
        write_model(folder, network, run.run_id, model.model_id)
    client.log_outputs(run.run_id, [LoggedModelOutput(model.model_id, step=0)])
    return model.model_id


@translate_store_errors()
def load_model(workspace: Workspace, location: str) -> Network:
    with tempfile.TemporaryDirectory() as folder:
        files = workspace.files(location)
        if WEIGHTS in {file.path for file in files.list_artifacts()}:
            files.download_artifacts(WEIGHTS, folder)
        return read_network(Path(folder), location)
