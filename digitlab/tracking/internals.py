"""All uses of MLflow's private modules. On a version that lacks them, each says so plainly."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy
from alembic.script import ScriptDirectory
from mlflow.models import ModelSignature

from digitlab.tracking.database import unknown_mlflow


@contextmanager
def _known() -> Iterator[None]:
    try:
        yield
    except (ImportError, AttributeError, TypeError) as error:
        raise unknown_mlflow(error) from None


@_known()
def schema_revisions() -> list[str]:
    """Those that the installed MLflow knows, its own first."""
    from mlflow.store.db.utils import _get_alembic_config

    migrations = ScriptDirectory.from_config(_get_alembic_config(""))
    return [known.revision for known in migrations.walk_revisions()]


@_known()
def upgrade_schema(url: str) -> None:
    from mlflow.store.db.utils import _upgrade_db

    engine = sqlalchemy.create_engine(url)
    try:
        _upgrade_db(engine)
    finally:
        engine.dispose()


@_known()
def server_app(url: str, artifacts: str) -> tuple[Any, str]:
    """What `mlflow server` runs, and the text of its page. It takes over the environment."""
    from mlflow import server

    os.environ[server.BACKEND_STORE_URI_ENV_VAR] = url
    os.environ[server.REGISTRY_STORE_URI_ENV_VAR] = url
    os.environ[server.ARTIFACT_ROOT_ENV_VAR] = artifacts
    from mlflow.server.fastapi_app import app

    return app, Path(server.app.static_folder or "", "index.html").read_text("utf-8")


@_known()
def leave_checks_to_the_model(signature: ModelSignature) -> None:
    """Else MLflow would refuse integers where the signature has floats."""
    signature._is_signature_from_type_hint  # noqa: B018  (it must exist already)
    signature._is_signature_from_type_hint = True
