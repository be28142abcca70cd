"""Registered versions and the champions among them, whether we or a user registered them."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from digitlab.analysis.records import Origin, Run
from digitlab.errors import DigitlabError
from digitlab.tracking.remote import is_missing, translate_store_errors
from digitlab.tracking.runs import get_run
from digitlab.tracking.workspace import Workspace, all_pages

CHAMPION = "champion"


@dataclass(frozen=True, eq=False)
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

    @property
    def alias_uri(self) -> str:
        return f"models:/{self.name}@{CHAMPION}"


@translate_store_errors()
def list_versions(workspace: Workspace) -> list[Version]:
    """Every version of every model, the latest first."""
    client = workspace.client
    found = sorted(all_pages(client.search_model_versions), key=lambda x: -x.creation_timestamp)
    models = {model.name: model for model in all_pages(client.search_registered_models)}
    return [_read(workspace, x, models[x.name]) for x in found if x.name in models]


def champions(workspace: Workspace) -> dict[Version, Origin | None]:
    """The latest champion for each dataset, with where that came from."""
    found: dict[object, tuple[Version, Origin | None]] = {}
    for version in list_versions(workspace):
        if version.is_champion:
            origin = run.origin if (run := run_behind(workspace, version)) else None
            found.setdefault(origin.fingerprint if origin else version.name, (version, origin))
    return dict(found.values())


@translate_store_errors()
def model_location(workspace: Workspace, run: Run) -> str:
    why = run.cause or run.unstored or "`digitlab clean` removed it, or it was deleted in MLflow"
    try:
        if run.model_id:
            return workspace.client.get_logged_model(run.model_id).artifact_location
    except MlflowException as error:
        if not is_missing(error):
            raise
    raise DigitlabError(f"run {run.id} has no model: {why}")


def run_behind(workspace: Workspace, version: Version) -> Run | None:
    """None if it has been deleted, or was not ours."""
    with suppress(DigitlabError):
        return get_run(workspace, version.run_id) if version.run_id else None
    return None


@translate_store_errors()
def add_version(workspace: Workspace, name: str, run: Run, tags: dict[str, str]) -> Version:
    client, location = workspace.client, model_location(workspace, run)
    try:
        client.create_registered_model(name, description="Reads rows of raw pixels as labels.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    version = client.create_model_version(name, location, run.id, tags, model_id=run.model_id)
    return _read(workspace, version, client.get_registered_model(name))


@translate_store_errors()
def add_tags(workspace: Workspace, version: Version, tags: dict[str, str]) -> None:
    for key in tags.keys() - version.tags.keys():
        workspace.client.set_model_version_tag(version.name, str(version.number), key, tags[key])
        version.tags[key] = tags[key]


@translate_store_errors()
def link_model(workspace: Workspace, run: Run, versions: list[Version]) -> None:
    """Without this tag, the UI calls the run's logged model "Not registered"."""
    listed = json.dumps([{"name": x.name, "version": x.number} for x in versions])
    if run.model_id:
        with suppress(MlflowException):  # a user may have deleted the logged model
            workspace.client.set_logged_model_tags(run.model_id, {"mlflow.modelVersions": listed})


@translate_store_errors()
def set_champion(workspace: Workspace, version: Version) -> None:
    workspace.client.set_registered_model_alias(version.name, CHAMPION, str(version.number))


def _read(workspace: Workspace, version: ModelVersion, model: RegisteredModel) -> Version:
    client, run_id, location = workspace.client, version.run_id, version.source or ""
    if location.startswith("models:/"):
        location = client.get_model_version_download_uri(version.name, version.version)
    elif match := re.match(r"runs:/(\w+)", location):
        run_id = match[1]
        with suppress(DigitlabError):
            location = model_location(workspace, get_run(workspace, run_id))
    is_champion = str(model.aliases.get(CHAMPION)) == str(version.version)
    number = int(version.version)
    return Version(version.name, number, run_id or None, is_champion, dict(version.tags), location)
