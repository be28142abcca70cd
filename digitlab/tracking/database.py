"""The few things that MLflow's client can't do, straight on its tables in a workspace's mlflow.db.

This file and `internals` alone know how MLflow works inside. It loads without MLflow.
"""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from digitlab.errors import DigitlabError

ROOT_TAG = "mlflow.digitlab.root"  # of the Default experiment: where the workspace was last opened
# MLflow makes these absolute, so that `mlflow gc` in a copy would delete the original's files.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
VERSIONS = """
    SELECT name, version, coalesce(alias, ''),
        coalesce((SELECT value FROM tags WHERE run_uuid = run_id AND key = 'data'), ''),
        storage_location
    FROM model_versions LEFT JOIN registered_model_aliases USING (name, version)
    WHERE current_stage != 'Deleted_Internal'
"""


class LocalVersion(NamedTuple):
    name: str
    number: int
    alias: str
    data: str  # the name of what it learnt, if its run is known
    folder: Path | None  # None if it is not in the workspace


def unknown_mlflow(error: Exception) -> DigitlabError:
    return DigitlabError(
        f"this digitlab does not know the insides of MLflow {version('mlflow')} ({error}): "
        "upgrade digitlab, or install an earlier MLflow"
    )


def schema_revision(database: Path) -> str | None:
    with _connected(database) as connection:
        if connection.execute(
            "SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"
        ).fetchone():
            return next(iter(connection.execute("SELECT * FROM alembic_version")), [None])[0]
    return None


def local_versions(database: Path) -> list[LocalVersion]:
    """One for each alias, without the second that MLflow takes to load. None if that fails."""
    with suppress(sqlite3.Error, DigitlabError), _connected(database) as connection:
        return [
            LocalVersion(*facts, database.parent / x if str(x).startswith("mlruns/") else None)  # type: ignore[call-arg]
            for *facts, x in connection.execute(VERSIONS)
        ]
    return []


def default_tag(database: Path, key: str) -> str | None:
    """A tag of the Default experiment. None also if this user can't read such a database."""
    with suppress(sqlite3.Error, DigitlabError), _connected(database) as connection:
        return _default_tag(connection, key)
    return None


def is_relative(database: Path) -> bool:
    """Runs and models take their place from their experiment, so it is enough to look there."""
    with _connected(database) as connection:
        if _default_tag(connection, ROOT_TAG) != str(database.parent):
            return False
        places = connection.execute("SELECT artifact_location FROM experiments").fetchall()
    return all(relative(x, [str(database.with_name("mlruns"))]) == x for [x] in places)


def make_relative(database: Path) -> None:
    """Store each location in the workspace as a path from its root, and note where that is now."""
    from digitlab.legacy.studies import take_former_places

    with _connected(database) as connection:
        connection.execute("BEGIN IMMEDIATE")
        homes = [str(database.with_name("mlruns")), *take_former_places(connection)]
        if before := _default_tag(connection, ROOT_TAG):
            homes.append(f"{before}/mlruns")
        connection.create_function("relative", 1, lambda x: x and relative(x, homes))
        for table, column in PATH_COLUMNS:
            new = f"relative({column})"
            connection.execute(f"UPDATE {table} SET {column} = {new} WHERE {column} != {new}")
        connection.execute(
            "REPLACE INTO experiment_tags (key, value, experiment_id) VALUES (?, ?, 0)",
            [ROOT_TAG, str(database.parent)],
        )


def relative(location: str, homes: list[str]) -> str:
    """From `mlruns/` on, if it lies in one of `homes`. Each may be a URI or any system's path."""
    path = as_path(location)
    for home in map(as_path, homes):
        start = path[: len(home) + 1]
        is_windows = home[1:2] == ":"
        if start == f"{home}/" or (is_windows and start.lower() == f"{home}/".lower()):
            return f"mlruns/{path[len(start) :]}"
    return location


def as_path(location: str) -> str:
    """A file URI or a path, with forward slashes."""
    if location.startswith("file:"):
        location = unquote(re.sub(r"^file:(//(?=[/\\]|\w:))?", "", location))
    if re.match(r"/?\w:[/\\]|\\\\", location):
        location = location.removeprefix("/").replace("\\", "/")
    return location


def set_default_location(database: Path, location: str) -> None:
    """A new database has it below the current folder."""
    with _connected(database) as connection:
        connection.execute("UPDATE experiments SET artifact_location = ?", [location])


def _default_tag(connection: sqlite3.Connection, key: str) -> str | None:
    query = "SELECT value FROM experiment_tags WHERE experiment_id = 0 AND key = ?"
    return next(iter(connection.execute(query, [key])), [None])[0]


@contextmanager
def _connected(database: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. Even a reader writes where it may, to undo what a kill left half done."""
    mode = "rw" if os.access(database, os.W_OK) else "ro"
    address = f"{database.as_uri()}?mode={mode}"
    try:
        with closing(sqlite3.connect(address, timeout=20, uri=True)) as connection, connection:
            yield connection
    except sqlite3.OperationalError as error:
        if re.match("no such (table|column)|table .* has no column", str(error)):
            raise unknown_mlflow(error) from None
        raise
