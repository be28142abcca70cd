"""Registered versions straight from the workspace's database, which spares loading MLflow."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from digitlab.tracking import location

VERSIONS = """
    SELECT name, version, coalesce(alias, ''), storage_location
    FROM model_versions LEFT JOIN registered_model_aliases USING (name, version)
    WHERE current_stage != 'Deleted_Internal'
"""


class LocalVersion(NamedTuple):
    name: str
    number: int
    alias: str
    folder: Path | None  # None if it is not in the workspace


def local_versions() -> list[LocalVersion]:
    """One for each alias. None wherever opening the workspace would take more than reading it."""
    root = location.find_root()
    if (
        os.environ.get("MLFLOW_TRACKING_URI")
        or location.stored_format(root) < location.FORMAT_VERSION
    ):
        return []
    address = f"{(root / 'mlflow.db').as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        return [
            LocalVersion(name, number, alias, root / x if str(x).startswith("mlruns/") else None)
            for name, number, alias, x in database.execute(VERSIONS)
        ]
    return []
