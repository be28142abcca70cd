"""A Network as an MLflow model that needs neither digitlab nor pickle."""

import functools
import platform
import shutil
import tempfile
import zipfile
import zlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import yaml
from mlflow import pyfunc
from mlflow.entities import LoggedModelOutput
from mlflow.entities import Run as MlflowRun
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from digitlab.errors import DigitlabError, first_line
from digitlab.network import Network
from digitlab.tracking.workspace import Workspace, explained

WEIGHTS = "network.npz"
CODE = "network.py", "tracking/serving.py"
SOURCE = Path(__file__).parents[1]
# Named after its text, so that models of different releases can be loaded side by side.
PACKAGE = f"digitlab_model_{zlib.crc32(b''.join((SOURCE / x).read_bytes() for x in CODE)):08x}"


def log_model(workspace: Workspace, run: MlflowRun, network: Network) -> str:
    """Store a run's network and return its model id. It is READY only once it is whole."""
    client, info = workspace.client, run.info
    model = client.create_logged_model(info.experiment_id, "model", info.run_id)
    with tempfile.TemporaryDirectory() as folder:
        _write(Path(folder), network, info.run_id, model.model_id)
        workspace.files(model.artifact_location).log_artifacts(folder)
    client.log_outputs(info.run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.finalize_logged_model(model.model_id, "READY")
    return model.model_id


@explained()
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


def _write(folder: Path, network: Network, run_id: str, model_id: str) -> None:
    network.save(folder / WEIGHTS)
    for name in CODE:
        copy = folder / "code" / PACKAGE / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(SOURCE / name, copy)
    for name, content in _environment().items():
        (folder / name).write_text(content, encoding="utf-8")
    model = Model(run_id=run_id, model_id=model_id, signature=_signature(network))
    pyfunc.add_to_model(
        model,
        loader_module=f"{PACKAGE}.tracking.serving",
        data=WEIGHTS,
        code="code",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    model.save(str(folder / "MLmodel"))


def _signature(network: Network) -> ModelSignature:
    labels = np.dtype(str if isinstance(network.classes[0], str) else np.int64)
    signature = ModelSignature(
        Schema([TensorSpec(np.dtype(np.float32), (-1, len(network.weights[0])))]),
        Schema([TensorSpec(labels, (-1,))]),
        ParamSchema([ParamSpec("scores", "boolean", False)]),
    )
    # This tells MLflow that the model checks its own input. Else it would refuse integers.
    signature._is_signature_from_type_hint = True
    return signature


@functools.cache
def _environment() -> dict[str, str]:
    """Stated, since inferring the requirements takes seconds."""
    needs = [f"{name}=={version(name)}" for name in ("mlflow-skinny", "numpy", "pandas")]
    python = platform.python_version()
    conda = [f"python={python}", "pip", {"pip": needs}]
    return {
        "requirements.txt": "\n".join(needs) + "\n",
        "conda.yaml": yaml.safe_dump({"channels": ["conda-forge"], "dependencies": conda}),
        "python_env.yaml": yaml.safe_dump(
            {"python": python, "build_dependencies": ["pip"], "dependencies": needs}
        ),
    }
