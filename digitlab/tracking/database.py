"""Bring a workspace's mlflow.db into a usable state: created, upgraded, and aware of its place."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy
from alembic.script import ScriptDirectory
from mlflow.store.db import utils as schema
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import text

from digitlab.errors import DigitlabError

# MLflow stores absolute paths in these columns.
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def url_of(database: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=str(database)).render_as_string()


def is_ready(database: Path, artifacts: str) -> bool:
    """Only reads, so that a read-only workspace can be browsed."""
    if not database.exists():
        return False
    with _engine(database) as engine:
        return _is_current(engine, database) and _recorded_place(engine) == artifacts


def make_ready(database: Path, artifacts: str) -> None:
    """The caller holds the workspace's lock."""
    if not database.exists():
        with _draft(database) as draft:
            SqlAlchemyStore(url_of(draft), artifacts).engine.dispose()
    with _engine(database) as engine:
        current, revision = _is_current(engine, database), schema._get_schema_version(engine)
    if not current:
        shutil.copyfile(database, database.with_name(f"{database.name}.{revision}.backup"))
        with _draft(database) as draft, _engine(draft) as engine:
            shutil.copyfile(database, draft)
            schema._upgrade_db(engine)
    with _engine(database) as engine:
        _relocate(engine, artifacts)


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


def _is_current(engine: sqlalchemy.Engine, database: Path) -> bool:
    revision = schema._get_schema_version(engine)
    migrations = ScriptDirectory.from_config(schema._get_alembic_config(""))
    if revision is None:
        raise DigitlabError(f"{database} is not a whole MLflow database: move it aside")
    if revision not in {known.revision for known in migrations.walk_revisions()}:
        raise DigitlabError(f"{database} comes from a newer MLflow: upgrade digitlab to open it")
    return revision == migrations.get_current_head()


def _recorded_place(engine: sqlalchemy.Engine) -> str | None:
    if not sqlalchemy.inspect(engine).has_table("digitlab"):
        return None
    with engine.connect() as connection:
        return connection.scalar(text("SELECT artifacts FROM digitlab"))


def _relocate(engine: sqlalchemy.Engine, new: str) -> None:
    old = _recorded_place(engine) or new
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE IF NOT EXISTS digitlab (artifacts TEXT)"))
        for table, column in PATH_COLUMNS:
            connection.execute(
                text(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old"
                ),
                {"old": f"{old}/", "new": f"{new}/"},
            )
        connection.execute(text("DELETE FROM digitlab"))
        connection.execute(text("INSERT INTO digitlab VALUES (:new)"), {"new": new})
