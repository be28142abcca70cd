"""Registered versions, the champion among them, and models by their URI."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from mlflow.entities import Metric
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from digitlab.analysis.records import Run
from digitlab.errors import DigitlabError
from digitlab.model.network import Network
from digitlab.tracking.models import load_model
from digitlab.tracking.runs import get_run, model_location, network_of
from digitlab.tracking.workspace import Workspace, all_pages, translate_store_errors

CHAMPION = "champion"


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    run_id: str | None
    is_champion: bool
    tags: dict[str, str]
    location: str

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.number}"


@translate_store_errors()
def list_versions(workspace: Workspace) -> list[Version]:
    """Every version of every model, the latest first."""
    client = workspace.client
    models = {model.name: model for model in all_pages(client.search_registered_models)}
    found = sorted(all_pages(client.search_model_versions), key=lambda x: -x.creation_timestamp)
    return [_read(workspace, version, models[version.name]) for version in found]


@translate_store_errors()
def add_version(workspace: Workspace, name: str, run: Run, tags: dict[str, str]) -> Version:
    client = workspace.client
    try:
        client.create_registered_model(name, description="Reads rows of raw pixels as labels.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    location, model_id = model_location(workspace, run), run.model_id
    version = client.create_model_version(name, location, run.id, tags, model_id=model_id)
    return _read(workspace, version, client.get_registered_model(name))


@translate_store_errors()
def set_champion(workspace: Workspace, version: Version) -> None:
    workspace.client.set_registered_model_alias(version.name, CHAMPION, str(version.number))


@translate_store_errors()
def add_metrics(workspace: Workspace, run: Run, metrics: dict[str, float]) -> None:
    now = int(1000 * time.time())
    workspace.client.log_batch(run.id, [Metric(key, x, now, 0) for key, x in metrics.items()])


def champion_uri(workspace: Workspace) -> str:
    """The one champion, or MNIST's where several datasets have one."""
    names = sorted(version.name for version in list_versions(workspace) if version.is_champion)
    if not names:
        raise DigitlabError("there is no champion yet: run `digitlab register`, or give --model")
    if len(names) > 1 and "mnist" not in names:
        choices = " or ".join(f"models:/{name}@{CHAMPION}" for name in names)
        raise DigitlabError(f"several datasets have a champion: give --model {choices}")
    return f"models:/{'mnist' if 'mnist' in names else names[0]}@{CHAMPION}"


@translate_store_errors()
def load_network(workspace: Workspace, uri: str) -> Network:
    """MLflow resolves these URIs through its global client, which may point elsewhere."""
    client = workspace.client
    if match := re.fullmatch(r"(?:runs:/)?([0-9a-f]{32})(/model)?/?", uri):
        return network_of(workspace, get_run(workspace, match[1]))
    if not (match := re.fullmatch(r"models:/([^/@]+)(?:([/@])([^/]+))?/?", uri)):
        if "://" not in uri and not Path(uri).is_dir():
            raise DigitlabError(
                f"{uri} is no model: give a folder, or a URI such as models:/mnist@champion, "
                "models:/mnist/2 or runs:/RUN_ID/model"
            )
        return load_model(workspace, uri if "://" in uri else Path(uri).resolve().as_uri())
    name, separator, which = match.groups()
    try:
        if not separator:
            return load_model(workspace, client.get_logged_model(name).artifact_location)
        if separator == "@":
            which = client.get_model_version_by_alias(name, which).version
        elif which.lower() == "latest":
            which = max(int(x.version) for x in client.get_registered_model(name).latest_versions)
        return load_model(workspace, client.get_model_version_download_uri(name, str(which)))
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            raise
        known = ", ".join(version.uri for version in list_versions(workspace)[:5]) or "none"
        raise DigitlabError(f"there is no model {uri}; registered are: {known}") from None


def _read(workspace: Workspace, version: ModelVersion, model: RegisteredModel) -> Version:
    return Version(
        name=version.name,
        number=int(version.version),
        run_id=version.run_id or None,
        is_champion=str(model.aliases.get(CHAMPION)) == str(version.version),
        tags=version.tags,
        location=workspace.client.get_model_version_download_uri(version.name, version.version),
    )
