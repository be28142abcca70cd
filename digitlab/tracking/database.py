"""A workspace's mlflow.db: created, upgraded, and free of any path that leads out of a copy."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory
from mlflow.store.db import utils as schema
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.file_utils import local_file_uri_to_path

from digitlab.errors import DigitlabError

ARTIFACTS = "mlruns/artifacts"
# MLflow makes these absolute, so that `mlflow gc` in a copy would delete the original's files.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def url_of(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


@contextmanager
def transaction(database: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database, timeout=20)) as connection, connection:
        yield connection


def is_current(database: Path) -> bool:
    """Whether it has the schema of the installed MLflow. A newer one is refused."""
    with _engine(database) as engine:
        revision = schema._get_schema_version(engine)
    migrations = ScriptDirectory.from_config(schema._get_alembic_config(""))
    if revision is None:
        raise DigitlabError(f"{database} is not a whole MLflow database: move it aside")
    if revision not in {known.revision for known in migrations.walk_revisions()}:
        raise DigitlabError(f"{database} comes from a newer MLflow: upgrade digitlab to open it")
    return revision == migrations.get_current_head()


def make_ready(database: Path) -> None:
    """The caller holds the workspace's lock."""
    if not database.exists():
        with _draft(database) as draft:
            schema._initialize_tables(memory := sqlalchemy.create_engine("sqlite://"))
            with memory.connect() as made, transaction(draft) as file:  # one write, not hundreds
                made.connection.backup(file)
            memory.dispose()
            SqlAlchemyStore(url_of(draft), (database.parent / ARTIFACTS).as_uri()).engine.dispose()
            make_relative(draft)
    elif not is_current(database):
        with _draft(database) as draft, _engine(draft) as engine:
            shutil.copyfile(database, draft)
            revision = schema._get_schema_version(engine)
            shutil.copyfile(database, database.with_name(f"{database.name}.{revision}.backup"))
            schema._upgrade_db(engine)
    make_relative(database)


def is_relative(database: Path) -> bool:
    """Runs and models take their place from their experiment, so it is enough to look there."""
    with transaction(database) as connection:
        homes = _homes(connection, database)
        places = connection.execute("SELECT artifact_location FROM experiments")
        return not any(place.startswith(homes) for [place] in places)


def make_relative(database: Path) -> None:
    """Store each location in the workspace as a path from its root."""
    with transaction(database) as connection:
        connection.execute("BEGIN IMMEDIATE")
        for home in _homes(connection, database):
            for table, column in PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = 'mlruns/' || substr({column}, length(:x) + 1) "
                    f"WHERE substr({column}, 1, length(:x)) = :x",
                    {"x": home},
                )
        connection.execute("DROP TABLE IF EXISTS digitlab")


def _homes(connection: sqlite3.Connection, database: Path) -> tuple[str, ...]:
    """The ways to write `mlruns/` in full: where it is, and where format 1 last saw it."""
    mlruns = database.with_name("mlruns")
    homes = [mlruns.as_uri(), mlruns.as_posix()]
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'digitlab'").fetchone():
        for [artifacts] in connection.execute("SELECT artifacts FROM digitlab"):
            homes += [old := artifacts.removesuffix("/artifacts"), local_file_uri_to_path(old)]
    return tuple(f"{home}/" for home in homes)


@contextmanager
def _draft(database: Path) -> Iterator[Path]:
    """A half-made schema is broken for good, so it is made under another name."""
    draft = database.with_name(f"{database.name}.draft")
    for leftover in draft, draft.with_name(f"{draft.name}-journal"):
        leftover.unlink(missing_ok=True)
    yield draft
    draft.replace(database)


@contextmanager
def _engine(database: Path) -> Iterator[sqlalchemy.Engine]:
    engine = sqlalchemy.create_engine(url_of(database), connect_args={"timeout": 20})
    try:
        yield engine
    finally:
        engine.dispose()
