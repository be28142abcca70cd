"""A predictor as the folder of an MLflow model that needs neither digitlab nor pickle."""

import functools
import platform
import shutil
import zlib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from mlflow import pyfunc
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from digitlab.model.foreign import DESCRIPTION, FILES, Packed
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.tracking.internals import leave_checks_to_the_model
from digitlab.tracking.loading import WEIGHTS

MODULES = "activations", "layers", "preparation", "predictor", "network", "foreign"
CODE = [*(f"model/{name}.py" for name in MODULES), "tracking/serving.py"]
# What each flavour needs, beside MLflow, to load.
NEEDS = {"": (), "sklearn": ("scikit-learn", "skops"), "keras": ("keras", "tensorflow")}
SOURCE = Path(__file__).parents[1]
# Named after its text, so that models of different releases can be loaded side by side.
# The name is short for the sake of Windows' limit on paths.
PACKAGE = f"dl_{zlib.crc32(b''.join((SOURCE / x).read_bytes() for x in CODE)):08x}"


def write_model(folder: Path, network: Predictor, run_id: str, model_id: str) -> None:
    model = Model(run_id=run_id, model_id=model_id, signature=_signature(network))
    data, flavor = WEIGHTS, ""
    if isinstance(network, Packed):
        data, flavor = DESCRIPTION, network.flavor
        (folder / DESCRIPTION).write_text(network.describe(flavor=flavor), encoding="utf-8")
        (folder / FILES[flavor]).parent.mkdir(exist_ok=True)
        (folder / FILES[flavor]).write_bytes(network.content)
        model.add_flavor(flavor, **_flavor_options(network))
    else:
        assert isinstance(network, Network)
        network.save(folder / WEIGHTS)
    for name in CODE:
        copy = folder / "code" / PACKAGE / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(SOURCE / name, copy)
    for name, content in _environment(flavor).items():
        (folder / name).write_text(content, encoding="utf-8")
    pyfunc.add_to_model(
        model,
        loader_module=f"{PACKAGE}.tracking.serving",
        data=data,
        code="code",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    model.save(str(folder / "MLmodel"))


def _flavor_options(packed: Packed) -> dict[str, Any]:
    """As MLflow's own `save_model` writes them. That would load the model in this process."""
    if packed.flavor == "keras":
        about = {"keras_version": version("keras"), "keras_backend": "tensorflow"}
        return {"data": "data", "save_exported_model": False, **about}
    return {
        "pickled_model": FILES["sklearn"],  # MLflow's word, whatever the format
        "serialization_format": "skops",
        "sklearn_version": version("scikit-learn"),
        "skops_trusted_types": list(packed.types),
    }


def _signature(network: Predictor) -> ModelSignature:
    labels = np.dtype(str if isinstance(network.classes[0], str) else np.int64)
    signature = ModelSignature(
        Schema([TensorSpec(np.dtype(np.float32), (-1, network.style.size))]),
        Schema([TensorSpec(labels, (-1,))]),
        ParamSchema([ParamSpec("scores", "boolean", False)]),
    )
    leave_checks_to_the_model(signature)
    return signature


@functools.cache
def _environment(flavor: str) -> dict[str, str]:
    """Stated, since inferring the requirements takes seconds."""
    libraries = "mlflow-skinny", "numpy", "pandas", *NEEDS[flavor]
    needs = [f"{name}=={version(name)}" for name in libraries]
    python = platform.python_version()
    conda = [f"python={python}", "pip", {"pip": needs}]
    return {
        "requirements.txt": "\n".join(needs) + "\n",
        "conda.yaml": yaml.safe_dump({"channels": ["conda-forge"], "dependencies": conda}),
        "python_env.yaml": yaml.safe_dump(
            {"python": python, "build_dependencies": ["pip"], "dependencies": needs}
        ),
    }
