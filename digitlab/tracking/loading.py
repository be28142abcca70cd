"""From what a user calls a model to its network. MLflow is loaded only if it is needed."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from digitlab.errors import DigitlabError
from digitlab.model.network import Network
from digitlab.tracking.shortcut import local_versions
from digitlab.tracking.weights import read_network

if TYPE_CHECKING:
    from digitlab.analysis.records import Run

NO_CHAMPION = (
    "there is no champion yet: for handwriting, run `digitlab train experiments/handwriting.toml "
    "--register`; after a study, `digitlab register`; or give --model"
)


@dataclass(frozen=True)
class Choice:
    uri: str
    remark: str  # names the model, and the other champions


def load_network(model: Network | str | Path | None = None) -> Network:
    """Load a model by its URI, run id, folder or .npz file. The default is the champion."""
    if isinstance(model, Network):
        return model
    uri = choose_model(model).uri
    if (path := Path(uri).expanduser()).exists():
        return read_network(path, uri)
    for x in local_versions():
        if x.folder and uri in (f"models:/{x.name}/{x.number}", f"models:/{x.name}@{x.alias}"):
            return read_network(x.folder, uri)
    from digitlab.tracking.models import load_model
    from digitlab.tracking.uris import open_for, resolve

    workspace = open_for(uri)
    return load_model(workspace, resolve(workspace, uri).location)


def choose_model(model: str | Path | None = None) -> Choice:
    """The given model, or else a champion: the latest that learnt MNIST, or the latest of all."""
    if model:
        return Choice(str(model), f"Using {model}.")
    found = [(x.name, x.number) for x in local_versions() if x.alias == "champion"]
    if len(found) != 1:
        from digitlab.tracking.registry import champions
        from digitlab.tracking.workspace import Workspace

        workspace = Workspace.if_any()
        found = [(x.name, x.number) for x in champions(workspace)] if workspace else []
    if not found:
        raise DigitlabError(NO_CHAMPION)
    (name, number), *others = found
    remark = f"Using models:/{name}@champion (version {number})."
    if others:
        uris = ", ".join(f"models:/{other}@champion" for other, _ in others)
        remark += f" Other champions, for --model: {uris}."
    return Choice(f"models:/{name}/{number}", remark)


def run_of(model: str | Path) -> "Run":
    """The stored run that trained a model."""
    from digitlab.tracking.uris import open_for, source_run

    return source_run(open_for(str(model)), str(model))
