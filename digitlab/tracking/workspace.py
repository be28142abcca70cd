"""The folder that holds a user's runs, and the way to MLflow from it."""

import os
import re
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils.uri import is_local_uri

from digitlab.errors import DigitlabError, first_line
from digitlab.tracking import database, location
from digitlab.tracking.remote import (
    DATABASES,
    SERVERS,
    check_reachable,
    named_store,
    translate_store_errors,
)


class NoWorkspace(DigitlabError):
    """There is nothing to read yet."""


class Workspace:
    """A folder with `mlruns/` and `mlflow.db`. MLFLOW_TRACKING_URI replaces the latter.

    It is created if need be. What only reads calls `Workspace.existing`.
    """

    @translate_store_errors()
    def __init__(self, near: Path | None = None, *, create: bool = True) -> None:
        self.root = location.find_root(near)
        self.mlruns, own = self.root / "mlruns", self.root / "mlflow.db"
        self.uri = named_store() or database.url_of(own)
        self.on_server = self.uri.startswith(SERVERS)
        self.database = _sqlite_file(self.uri)  # None for a store across a network
        self.is_shared = self.database != own.resolve()
        self._is_foreign = location.is_foreign(self.root)
        location.stored_format(self.root)
        if self.is_shared:
            check_reachable(self.uri)
        elif create or (own.exists() and not self._is_foreign):
            self.database = own
            self._prepare(own)
        else:
            raise NoWorkspace(
                f"{self.root} has no study yet, and no other run: "
                "start one, as in `python studies/hidden_size.py`"
            )
        if self.database:
            self.uri = database.url_of(self.database)
        self.client = MlflowClient(self.uri, self.uri)

    @classmethod
    def existing(cls, near: Path | None = None) -> Self:
        """Open a workspace, and create nothing where there is none."""
        return cls(near, create=False)

    @classmethod
    def if_any(cls) -> Self | None:
        with suppress(NoWorkspace):
            return cls.existing()
        return None

    def folder(self, *parts: str) -> Path:
        """A folder in `mlruns/`, made if need be."""
        if not self._is_foreign:  # beside a server's own store, say
            location.mark(self.root)
        (folder := self.mlruns.joinpath(*parts)).mkdir(parents=True, exist_ok=True)
        return folder

    def study_folder(self, name: str) -> Path:
        return self.folder("studies", _file_name(name))

    def lock(self, name: str, timeout: float = -1) -> FileLock:
        """A lock that the system frees when its holder dies."""
        return FileLock(self.folder("locks") / f"{_file_name(name)}.lock", timeout)

    def create_experiment(self, name: str, tags: dict[str, str]) -> str:
        root = self._artifact_root()
        tags = {**tags, "mlflow.experimentKind": "custom_model_development"}  # opens on the runs
        created = self.client.create_experiment(name, root and f"{root}/{_file_name(name)}", tags)
        if self.database and location.is_marked(self.database.parent):
            database.make_relative(self.database)
        return created

    def absolute(self, stored: str) -> str:
        """A stored location as a URI. In a workspace's database it is relative to that file."""
        if not stored.startswith("mlruns/"):
            return stored
        return f"{(self.database.parent if self.database else self.root).as_uri()}/{stored}"

    def files(self, stored: str) -> ArtifactRepository:
        """The client's own way caches locations by id, and would write to a copy's original."""
        return get_artifact_repository(self.absolute(stored), self.uri, self.uri)

    @contextmanager
    def writing(self, stored: str) -> Iterator[Path]:
        """A folder whose files end up at a location: if that is on this disk, the place itself."""
        if isinstance(files := self.files(stored), LocalArtifactRepository):
            (folder := Path(files.artifact_dir)).mkdir(parents=True, exist_ok=True)
            yield folder
        else:
            with tempfile.TemporaryDirectory() as temporary:
                yield Path(temporary)
                files.log_artifacts(temporary)

    def check_writable(self, stored: str) -> None:
        """Write a file there and remove it, so that no training is wasted on a closed store."""
        with tempfile.TemporaryDirectory() as folder:
            (probe := Path(folder, f".probe-{uuid.uuid4().hex}")).touch()
            try:
                (files := self.files(stored)).log_artifact(str(probe))
            except Exception as error:  # each kind of store has errors of its own
                raise DigitlabError(
                    f"models can't be stored at {self.absolute(stored)}: {first_line(error)}"
                ) from None
        with suppress(Exception):  # some stores let their users add, and not delete
            files.delete_artifacts(probe.name)

    def _prepare(self, own: Path) -> None:
        location.refuse_foreign(self.root)
        if own.exists() and database.is_current(own):
            is_settled = location.stored_format(self.root) == location.FORMAT_VERSION
            if (is_settled and database.is_relative(own)) or not os.access(own, os.W_OK):
                return
        with self.lock("workspace"):
            database.make_ready(own)

    def _artifact_root(self) -> str | None:
        """Where a new experiment's files go: a place that all users of the store can open."""
        if self.is_shared and (chosen := os.environ.get("MLFLOW_DEFAULT_ARTIFACT_ROOT")):
            return chosen.rstrip("/")
        if self.database:
            return (self.database.parent / database.ARTIFACTS).as_uri()
        if not self.uri.startswith(DATABASES):
            return None  # a server chooses
        usual = self.client.get_experiment("0").artifact_location.rpartition("/")[0]
        if is_local_uri(usual) or usual.startswith("mlflow-artifacts:"):
            raise DigitlabError(
                "a shared database holds no files: set MLFLOW_DEFAULT_ARTIFACT_ROOT to a folder "
                "or bucket that all its users can open, or go through an `mlflow server`"
            )
        return usual


def all_pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> list[Any]:
    """MLflow's searches answer a page at a time."""
    found = list(page := search(*arguments, **options))
    while page.token:
        found += (page := search(*arguments, **options, page_token=page.token))
    return found


def _sqlite_file(uri: str) -> Path | None:
    path = sqlalchemy.make_url(uri).database if uri.startswith("sqlite://") else None
    return Path(path).resolve() if path else None


def _file_name(name: str) -> str:
    """A name that every file system takes, and that no other name shares."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:60]
    return plain if plain == name else f"{plain.strip('-')}-{zlib.crc32(name.encode()):08x}"
