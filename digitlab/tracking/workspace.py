"""The folder that holds a user's runs, and the way to MLflow from it."""

import os
import re
import uuid
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from digitlab.errors import DigitlabError
from digitlab.tracking import database, location, schema
from digitlab.tracking.remote import (
    DATABASES,
    SERVERS,
    check_reachable,
    named_store,
    translate_store_errors,
)

# Tags of an experiment.
NAME = "digitlab.name"  # the one that was asked for, which a user may change in the UI
MAKER = "mlflow.digitlab.maker"  # the inode of the root that made it: a move keeps it, a copy not


class NoWorkspace(DigitlabError):
    """There is nothing to read yet."""


class Workspace:
    """A folder with `mlruns/` and `mlflow.db`. MLFLOW_TRACKING_URI replaces the latter.

    It is created if need be. What only reads calls `Workspace.existing`.
    """

    @translate_store_errors()
    def __init__(self, near: Path | None = None, *, create: bool = True) -> None:
        self.root = location.find_root(near)
        own = self.root / "mlflow.db"
        self.uri = named_store() or schema.url_of(own)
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
                f"{self.root} has no study yet, and no other run: {location.first_step()}"
            )
        if self.database:
            self.uri = schema.url_of(self.database)
            # A pool would keep the file open, and on Windows its folder could not be moved.
            os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        self.client = MlflowClient(self.uri, self.uri)
        # The file with the store's tables, if this user can open it.
        self._tables = self._served_database() if self.on_server else self.database
        if self.on_server and self._tables:
            self.root, self._is_foreign = self._tables.parent, False

    @classmethod
    def existing(cls, near: Path | None = None) -> Self:
        """Open a workspace, and create nothing where there is none."""
        return cls(near, create=False)

    @classmethod
    def if_any(cls) -> Self | None:
        with suppress(NoWorkspace):
            return cls.existing()
        return None

    @property
    def mlruns(self) -> Path:
        return self.root / "mlruns"

    @property
    def is_writable(self) -> bool:
        return all(os.access(x, os.W_OK) for x in (self.database, self.mlruns) if x and x.exists())

    def home(self) -> Path:
        """The folder from which the store's relative paths start."""
        if not self._tables:
            raise DigitlabError(
                "the server shows a workspace whose files can't be reached from here: work as its "
                "owner on its machine, and after a move or a copy run `digitlab runs` in it once"
            )
        return self._tables.parent

    def owns(self, path: Path, experiment_tags: dict[str, str]) -> bool:
        """Whether a file of an experiment is ours to delete. Copies share what a link leads to."""
        made_here = experiment_tags.get(MAKER) == str(self.root.stat().st_ino)
        place = path.resolve()
        return place.is_relative_to(self.mlruns.resolve() if made_here else self.mlruns)

    def folder(self, *parts: str) -> Path:
        """A folder in `mlruns/`, made if need be."""
        # Beside a server's own store, say, nothing is marked.
        if not self._is_foreign and location.stored_format(self.root) < location.FORMAT_VERSION:
            location.mark(self.root)
            for path in self.mlruns, *self.root.glob("mlflow.db*"):
                schema.make_private(path)
        (folder := self.mlruns.joinpath(*parts)).mkdir(parents=True, exist_ok=True)
        return folder

    def study_folder(self, name: str) -> Path:
        return self.folder("studies", _file_name(name))

    def lock(self, name: str, timeout: float = -1) -> FileLock:
        """A lock that the system frees when its holder dies."""
        return FileLock(self.folder("locks") / f"{_file_name(name)}.lock", timeout)

    def create_experiment(self, name: str, tags: dict[str, str]) -> str:
        root = self._artifact_root()
        tags = {**tags, MAKER: str(self.root.stat().st_ino)}
        tags["mlflow.experimentKind"] = "custom_model_development"  # opens on the runs
        place = root and f"{root}/{_file_name(name, 16)}"  # Windows allows a path 260 characters
        created = self.client.create_experiment(name, place, tags)
        if self._tables and location.is_marked(self._tables.parent):
            database.make_relative(self._tables)
        return created

    def _prepare(self, own: Path) -> None:
        location.refuse_foreign(self.root)
        if own.exists() and schema.is_current(own):
            is_marked = location.stored_format(self.root) == location.FORMAT_VERSION
            if (is_marked and database.is_relative(own)) or not os.access(own, os.W_OK):
                return
        with self.lock("workspace"):
            schema.make_ready(own)

    def _served_database(self) -> Path | None:
        """The mlflow.db behind a server that shows a workspace of this machine.

        A copy says the same of itself as its original. So the server is asked to write a word, and
        the file that then has it is the one.
        """
        with suppress(MlflowException):  # this user may not write, or not see that experiment
            default = self.client.get_experiment("0")
            if not default.artifact_location.startswith("mlruns/"):
                return None
            roots = default.tags.get(database.ROOT_TAG, self.root), self.root
            self.client.set_experiment_tag("0", word := f"mlflow.digitlab.{uuid.uuid4().hex}", "?")
            files = [Path(root, "mlflow.db").absolute() for root in roots]
            found = [file for file in files if database.default_tag(file, word)]
            self.client.delete_experiment_tag("0", word)
            return found[0] if found else None
        return None

    def _artifact_root(self) -> str | None:
        """Where a new experiment's files go: a place that all users of the store can open."""
        if self.is_shared and (chosen := os.environ.get("MLFLOW_DEFAULT_ARTIFACT_ROOT")):
            return chosen.rstrip("/")
        if self._tables:
            return (self._tables.parent / schema.ARTIFACTS).as_uri()
        if not self.uri.startswith(DATABASES):
            return None  # a server chooses
        usual = self.client.get_experiment("0").artifact_location.rpartition("/")[0]
        if not re.match(r"(?!file:|mlflow-artifacts:)[\w+.-]{2,}:", usual):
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
    path = sqlalchemy.make_url(uri).database if uri.startswith("sqlite") else None
    return Path(path).resolve() if path else None


def _file_name(name: str, longest: int = 60) -> str:
    """A name that every file system takes, and that no other name shares."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", name.lower())[:longest]
    return plain if plain == name else f"{plain.strip('-')}-{zlib.crc32(name.encode()):08x}"
