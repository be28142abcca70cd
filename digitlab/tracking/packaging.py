"""A Network as the folder of an MLflow model that needs neither digitlab nor pickle."""

import functools
import math
import platform
import shutil
import zlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import yaml
from mlflow import pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from digitlab.model.network import Network
from digitlab.tracking.internals import leave_checks_to_the_model
from digitlab.tracking.loading import WEIGHTS

CODE = [f"model/{name}.py" for name in ("activations", "layers", "preparation", "network")]
CODE.append("tracking/serving.py")
SOURCE = Path(__file__).parents[1]
# Named after its text, so that models of different releases can be loaded side by side.
PACKAGE = f"digitlab_model_{zlib.crc32(b''.join((SOURCE / x).read_bytes() for x in CODE)):08x}"


def write_model(folder: Path, network: Network, run_id: str, model_id: str) -> None:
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
        Schema([TensorSpec(np.dtype(np.float32), (-1, math.prod(network.style.shape)))]),
        Schema([TensorSpec(labels, (-1,))]),
        ParamSchema([ParamSpec("scores", "boolean", False)]),
    )
    leave_checks_to_the_model(signature)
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
