"""A workspace's mlflow.db, made or upgraded so that no kill can leave it half done."""

import logging
import re
import shutil
import sqlite3
import stat
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import sqlalchemy
from mlflow import MlflowClient

from digitlab.errors import DigitlabError
from digitlab.tracking import database, internals

ARTIFACTS = "mlruns/artifacts"


def url_of(file: Path) -> str:
    url = sqlalchemy.URL.create("sqlite", database=str(file))
    if re.search(r"[^\w /\\:.-]", str(file), re.ASCII):
        # With the plain scheme, MLflow 3.15 makes a folder under the percent-encoded name.
        url = url.set(drivername="sqlite+pysqlite")
    return url.render_as_string()


def is_current(file: Path) -> bool:
    """Whether it has the schema of the installed MLflow. A newer one is refused."""
    revision, known = database.schema_revision(file), internals.schema_revisions()
    if revision is None:
        raise DigitlabError(f"{file} is not a whole MLflow database: move it aside")
    if revision not in known:
        raise DigitlabError(f"{file} comes from a newer MLflow: upgrade MLflow to open it")
    return revision == known[0]


def make_ready(file: Path) -> None:
    """The caller holds the workspace's lock."""
    if not file.exists():
        with _draft(file) as draft:
            _create(draft)
            database.set_default_location(draft, f"{ARTIFACTS}/0")
            make_private(draft)
    elif not is_current(file):
        shutil.copy(file, file.with_name(f"{file.name}.{database.schema_revision(file)}.backup"))
        with _draft(file) as draft:
            shutil.copy(file, draft)
            internals.upgrade_schema(url_of(draft))
    database.make_relative(file)


def make_private(path: Path) -> None:
    """Close it to other users, but not to a group that was allowed to write."""
    with suppress(OSError):  # it is missing or someone else's, or the disk has no permissions
        mode = stat.S_IMODE(path.stat().st_mode) & ~stat.S_IRWXO
        path.chmod(mode if mode & stat.S_IWGRP else mode & ~stat.S_IRWXG)


def _create(file: Path) -> None:
    """In memory first: that is one write and not hundreds, and MLflow keeps no file open."""
    address = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    logging.getLogger("alembic").setLevel(logging.WARNING)
    with closing(sqlite3.connect(address, uri=True)) as memory:
        MlflowClient(f"sqlite:///{address}&uri=true").get_experiment("0")
        with closing(sqlite3.connect(file)) as copy:
            memory.backup(copy)


@contextmanager
def _draft(file: Path) -> Iterator[Path]:
    """A half-made schema is broken for good, so it is made under another name."""
    draft = file.with_name(f"{file.name}.draft")
    for leftover in draft, draft.with_name(f"{draft.name}-journal"):
        leftover.unlink(missing_ok=True)
    yield draft
    draft.replace(file)
