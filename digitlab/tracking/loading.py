"""From what a user calls a model to its network. MLflow is loaded only if it is needed."""

import io
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from digitlab.errors import DigitlabError, first_line
from digitlab.model import reader
from digitlab.model.foreign import DESCRIPTION, Packed
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.tracking import database, location

if TYPE_CHECKING:
    from digitlab.analysis.records import Run

WEIGHTS = "network.npz"  # in a model's folder
NO_CHAMPION = "there is no champion yet: run `digitlab register` after a study, or name a model"


@dataclass(frozen=True)
class Choice:
    uri: str
    remark: str  # names the model
    data: str = ""  # the name of what a champion learnt


READER = Choice(reader.NAME, "Using the shipped reader.")


def load_network(model: Predictor | str | Path | None = None) -> Any:
    """Load a model by its URI, run id, folder or .npz file, or "reader". By default the champion.

    It is a Network, or another Predictor if scikit-learn or Keras trained it.
    """
    if isinstance(model, Predictor):
        return model
    uri = choose_model(model).uri
    if uri == reader.NAME:
        return reader.shipped()
    if (path := Path(uri).expanduser()).exists():
        return _read_path(path, uri)
    for x in _local_versions():
        if x.folder and uri in (f"models:/{x.name}/{x.number}", f"models:/{x.name}@{x.alias}"):
            return _read_path(x.folder, uri)
    from digitlab.tracking.models import load_model, open_for, resolve

    workspace = open_for(uri)
    return load_model(workspace, resolve(workspace, uri).location)


def choose_model(model: str | Path | None = None) -> Choice:
    """The given model, or else the champion."""
    if not (choice := Choice(str(model), f"Using {model}.") if model else _champion()):
        raise DigitlabError(NO_CHAMPION)
    return choice


def choose_models() -> tuple[Choice, Choice]:
    """For rows and for pictures, where no model is given."""
    champion = _champion() or READER
    return champion, READER if champion.data == "mnist" else champion


def _champion() -> Choice | None:
    """Of several for different data, none is guessed."""
    found = [(x.name, x.number, x.data) for x in _local_versions() if x.alias == "champion"]
    has_store = os.environ.get("MLFLOW_TRACKING_URI") or location.stored_format(
        location.find_root()
    )
    if has_store and (len(found) != 1 or not found[0][2]):
        from digitlab.tracking.registry import champions
        from digitlab.tracking.workspace import Workspace

        versions = champions(workspace) if (workspace := Workspace.if_any()) else {}
        found = [
            (x.name, x.number, origin.data if origin else x.name) for x, origin in versions.items()
        ]
    if found[1:]:
        choices = " or ".join(f"--model models:/{name}@champion" for name, *_ in found)
        raise DigitlabError(f"there are champions for different data: which one? Give {choices}")
    for name, number, data in found:
        remark = f"Using models:/{name}@champion (version {number})."
        return Choice(f"models:/{name}/{number}", remark, data)
    return None


def run_of(model: str | Path) -> "Run":
    """The stored run that trained a model."""
    from digitlab.tracking.models import open_for, source_run

    return source_run(open_for(str(model)), str(model))


def known_run(model: Any) -> "Run | None":
    """None for a model in memory or a bare file, which does not say what trained it."""
    with suppress(DigitlabError):
        return run_of(model) if isinstance(model, str | Path) else None
    return None


def read_network(content: bytes | None, name: str) -> Network:
    """From the bytes of its file, if there is one. No code that came with it is run."""
    if content is None:
        raise DigitlabError(f"{name} holds no digitlab model: it has no {WEIGHTS}")
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        raise DigitlabError(f"{name} is no digitlab model: it is not a whole .npz file")
    file.seek(0)
    try:
        return Network.load(file)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise DigitlabError(f"{name} can't be read as a model: {first_line(error)}") from None


def read_model(read: Callable[[str], bytes | None], name: str) -> Predictor:
    """From a model's folder, of which `read` gives each file."""
    weights = read(WEIGHTS)
    if weights is not None or not (description := read(DESCRIPTION)):
        return read_network(weights, name)
    try:
        return Packed.load(description, read)
    except (ValueError, KeyError, TypeError) as error:
        raise DigitlabError(f"{name} can't be read as a model: {first_line(error)}") from None


def _read_path(path: Path, name: str) -> Predictor:
    if (
        path.is_file()
        and zipfile.is_zipfile(path)
        and "w_0.npy" in zipfile.ZipFile(path).namelist()
    ):
        return reader.Reader.load(path)
    if path.is_file():
        return read_network(path.read_bytes(), name)
    return read_model(lambda x: (path / x).read_bytes() if (path / x).is_file() else None, name)


def _local_versions() -> list[database.LocalVersion]:
    """None wherever opening the workspace would take more than reading it."""
    root = location.find_root()
    if os.environ.get("MLFLOW_TRACKING_URI") or not location.stored_format(root):
        return []
    return database.local_versions(root / "mlflow.db")
