"""The folder that holds a user's runs, and the way to MLflow from it."""

import json
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import requests
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from digitlab.data.atomic import atomic_write
from digitlab.errors import DigitlabError, first_line
from digitlab.tracking import database

FORMAT_VERSION = 1

# MLflow logs a traceback before it raises, and `translate_store_errors` says the same in a line.
logging.getLogger("mlflow.store").setLevel(logging.CRITICAL)
logging.getLogger("urllib3").setLevel(logging.ERROR)


@contextmanager
def translate_store_errors() -> Iterator[None]:
    """Turn a failure of the store into a short message. It also serves as a decorator."""
    try:
        yield
    except (MlflowException, sqlalchemy.exc.DBAPIError, requests.RequestException) as error:
        if isinstance(error, requests.RequestException) or "API request to" in str(error):
            raise DigitlabError(
                f"the tracking server at {os.environ.get('MLFLOW_TRACKING_URI')} does not answer: "
                "start it, or unset MLFLOW_TRACKING_URI"
            ) from None
        remedy = ""
        if re.search("disk|readonly|unable to open", first_line(error)):
            remedy = ". Is the disk full or read-only? What is stored is unharmed."
        raise DigitlabError(f"MLflow's store failed: {first_line(error)}{remedy}") from None


class Workspace:
    """A folder with `mlruns/` and `mlflow.db`. MLFLOW_TRACKING_URI replaces the latter."""

    @translate_store_errors()
    def __init__(self, near: Path | None = None) -> None:
        self.root = _find_root(near)
        self.mlruns = self.root / "mlruns"
        self._check_format()
        own = self.root / "mlflow.db"
        self.uri = os.environ.get("MLFLOW_TRACKING_URI") or database.url_of(own)
        self.on_server = self.uri.startswith(("http://", "https://"))
        self.is_shared = not _is_address_of(own, self.uri)
        self._artifacts = (self.mlruns / "artifacts").as_uri()
        if self.on_server:
            # Once the answer is in, longer waits are for large uploads.
            requests.get(f"{self.uri.rstrip('/')}/health", timeout=5)
        elif not self.is_shared:
            self.uri = database.url_of(own)
            if not database.is_ready(own, self._artifacts):
                with self.lock("workspace"):
                    database.make_ready(own, self._artifacts)
        self.client = MlflowClient(self.uri, self.uri)

    def lock(self, name: str, timeout: float = -1) -> FileLock:
        """A lock that the system frees when its holder dies."""
        (self.mlruns / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.mlruns / "locks" / f"{_file_name(name)}.lock", timeout)

    def study_folder(self, name: str) -> Path:
        folder = self.mlruns / "studies" / _file_name(name)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def create_experiment(self, name: str, tags: dict[str, str]) -> str:
        location = None if self.on_server else f"{self._artifacts}/{_file_name(name)}"
        tags = {**tags, "mlflow.experimentKind": "custom_model_development"}  # opens on the runs
        return self.client.create_experiment(name, location, tags)

    def files(self, location: str) -> ArtifactRepository:
        """The client's own way caches locations by id, and would write to a copy's original."""
        return get_artifact_repository(location, self.uri, self.uri)

    def _check_format(self) -> None:
        marker = self.mlruns / "workspace.json"
        if not marker.exists():
            with self.lock("workspace"), atomic_write(marker) as file:
                file.write(json.dumps({"format": FORMAT_VERSION}).encode())
        try:
            version = int(json.loads(marker.read_bytes())["format"])
        except (ValueError, KeyError, TypeError):
            raise DigitlabError(f"{marker} is damaged: restore it from a backup") from None
        if version > FORMAT_VERSION:
            raise DigitlabError(
                f"{self.root} has workspace format {version}, and this digitlab reads up to "
                f"{FORMAT_VERSION}: upgrade digitlab"
            )


def all_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
    """MLflow's searches answer a page at a time."""
    found = list(page := search(*arguments, **options))
    while page.token:
        found += (page := search(*arguments, **options, page_token=page.token))
    return found


def _find_root(near: Path | None) -> Path:
    if chosen := os.environ.get("DIGITLAB_WORKSPACE"):
        return Path(chosen).expanduser().resolve()
    start = (near or Path.cwd()).resolve()
    marked = (folder for folder in (start, *start.parents) if (folder / "mlruns").is_dir())
    return next(marked, Path.cwd().resolve())


def _is_address_of(file: Path, uri: str) -> bool:
    path = sqlalchemy.make_url(uri).database if uri.startswith("sqlite:") else None
    return path is not None and Path(path).resolve() == file.resolve()


def _file_name(name: str) -> str:
    """A name that every file system takes, and that no other name shares."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:60]
    return plain if plain == name else f"{plain.strip('-')}-{zlib.crc32(name.encode()):08x}"
