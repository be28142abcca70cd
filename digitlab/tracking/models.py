"""Stored models by their URI or run. MLflow would ask its global client, which may be elsewhere."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mlflow.exceptions import MlflowException
from mlflow.models import Model

from digitlab.analysis.records import Run
from digitlab.errors import DigitlabError
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.tracking import artifacts
from digitlab.tracking.entries import START
from digitlab.tracking.loading import read_model, read_network
from digitlab.tracking.registry import list_versions, model_location
from digitlab.tracking.remote import is_missing, translate_store_errors
from digitlab.tracking.runs import get_run
from digitlab.tracking.workspace import NoWorkspace, Workspace

RUN_URI = re.compile(r"(?:runs:/)?([0-9a-f]{32})(?:/[^/]*)?/?")
MODEL_URI = re.compile(r"models:/([^/@]+)(?:([/@])([^/]+))?/?")


@dataclass(frozen=True)
class StoredModel:
    location: str
    run_id: str | None


def open_for(uri: str) -> Workspace:
    """The workspace in which to look a model up."""
    if not (RUN_URI.fullmatch(uri) or ":/" in uri or Path(uri).exists()):
        name = uri if re.fullmatch(r"[\w-]+", uri) else "mnist"
        raise DigitlabError(
            f"{uri} is no model: give reader, a run id, a model's folder, an .npz file, "
            f"or a URI such as models:/{name}@champion or models:/{name}/2"
        )
    try:
        return Workspace.existing()
    except NoWorkspace as error:
        raise DigitlabError(f"there is no model {uri}: {error}") from None


@translate_store_errors()
def resolve(workspace: Workspace, uri: str) -> StoredModel:
    if match := RUN_URI.fullmatch(uri):
        return StoredModel(model_location(workspace, get_run(workspace, match[1])), match[1])
    if not (match := MODEL_URI.fullmatch(uri)):
        is_logged = (Path(uri) / "MLmodel").is_file()
        return StoredModel(uri, Model.load(uri).run_id if is_logged else None)
    client, (name, separator, which) = workspace.client, match.groups()
    try:
        if not separator:
            model = client.get_logged_model(name)
            return StoredModel(model.artifact_location, model.source_run_id)
        if separator == "@":
            which = str(client.get_model_version_by_alias(name, which).version)
    except MlflowException as error:
        if not is_missing(error):
            raise
    versions = list_versions(workspace)
    for version in versions:
        if version.name == name and which and which.lower() in (str(version.number), "latest"):
            return StoredModel(version.location, version.run_id)
    known = ", ".join(version.uri for version in versions[:5]) or "none"
    raise DigitlabError(f"there is no model {uri}; registered are: {known}")


def source_run(workspace: Workspace, uri: str) -> Run:
    """Unlike `resolve`, this takes a run whose model has been removed."""
    match = RUN_URI.fullmatch(uri)
    if not (run_id := match[1] if match else resolve(workspace, uri).run_id):
        raise DigitlabError(f"{uri} does not say which run trained it: give the run's id")
    return get_run(workspace, run_id)


def load_model(workspace: Workspace, location: str) -> Predictor:
    return read_model(partial(artifacts.read, workspace, location), location)


def network_of(workspace: Workspace, run: Run) -> Predictor:
    return load_model(workspace, model_location(workspace, run))


def starting_network(workspace: Workspace, run: Run) -> Network | None:
    """The network that a run fine-tuned, if it did."""
    content = artifacts.read(workspace, run.location, START)
    if content is None and not run.is_fine_tuned:
        return None
    return read_network(content, f"{START} of {run.id}")
