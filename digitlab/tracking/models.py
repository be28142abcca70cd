"""A logged model's network, from wherever it is stored."""

import tempfile
from pathlib import Path

from digitlab.model.network import Network
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.weights import WEIGHTS, read_network
from digitlab.tracking.workspace import Workspace


@translate_store_errors()
def load_model(workspace: Workspace, location: str) -> Network:
    with tempfile.TemporaryDirectory() as folder:
        files = workspace.files(location)
        if WEIGHTS in {file.path for file in files.list_artifacts()}:
            files.download_artifacts(WEIGHTS, folder)
        return read_network(Path(folder), location)
