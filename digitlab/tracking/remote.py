"""Stores that MLFLOW_TRACKING_URI names, and what to say when any store fails."""

import logging
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

import requests
import sqlalchemy
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from digitlab.errors import DigitlabError, address_error, first_line, without_passwords

PATIENCE = 5  # seconds, for the first answer; longer waits are for large uploads
SERVERS = "http://", "https://"
DATABASES = "postgresql", "mysql", "mssql"
FAILURES = MlflowException, sqlalchemy.exc.DBAPIError, sqlite3.Error, requests.RequestException

# MLflow logs a traceback before it raises, and `translate_store_errors` says the same in a line.
logging.getLogger("mlflow.store").setLevel(logging.CRITICAL)
logging.getLogger("urllib3").setLevel(logging.ERROR)


def named_store() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "").strip()


def check_reachable(uri: str) -> None:
    """Ask once, since MLflow itself tries again and again in silence."""
    if uri.startswith(SERVERS):
        limits = {
            "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
            "MLFLOW_HTTP_REQUEST_TIMEOUT": str(PATIENCE),
        }
        usual = {name: os.environ[name] for name in limits}
        os.environ.update(limits)
        try:
            MlflowClient(uri, uri).search_experiments(max_results=1)
        except FAILURES as error:
            raise _server_error(uri, str(error)) from None
        finally:
            os.environ.update(usual)
    elif uri.startswith(DATABASES):
        timeout = {"timeout" if uri.startswith("mssql") else "connect_timeout": PATIENCE}
        try:
            engine = sqlalchemy.create_engine(uri, connect_args=timeout)
            engine.connect().close()
            engine.dispose()
        except (ImportError, ValueError, sqlalchemy.exc.SQLAlchemyError) as error:
            remedy = ". Install digitlab[cluster]." if isinstance(error, ImportError) else ""
            message = f"the tracking database at {uri} can't be used: {first_line(error)}{remedy}"
            raise address_error(uri, message) from None
    elif not re.match(r"[\w+.-]+:/|databricks|arn:", uri):
        raise address_error(uri, f"MLFLOW_TRACKING_URI {uri} has no scheme: start it with http://")


@contextmanager
def translate_store_errors() -> Iterator[None]:
    """Turn a failure of the store into a short message. It also serves as a decorator."""
    try:
        yield
    except FAILURES as error:
        uri = named_store()
        if uri.startswith(SERVERS) and (
            isinstance(error, requests.RequestException)
            or re.search("API request to|Invalid url|UNAUTHENTICATED|PERMISSION_DENIED", str(error))
        ):
            raise _server_error(uri, str(error)) from None
        cause, remedy = without_passwords(first_line(error), uri), ""
        if re.search("disk|readonly|unable to open", cause):
            remedy = ". Is the disk full or read-only? What is stored is unharmed."
        raise DigitlabError(f"MLflow's store failed: {cause}{remedy}") from None


def _server_error(uri: str, cause: str) -> DigitlabError:
    if re.search("code 401|UNAUTHENTICATED", cause):
        problem = (
            "refuses the login (401): set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, "
            "or MLFLOW_TRACKING_TOKEN"
        )
    elif re.search("code 403|PERMISSION_DENIED", cause):
        problem = "denies access (403): ask its owner for permission"
    elif "CERTIFICATE_VERIFY_FAILED" in cause:
        problem = "has a certificate that is not trusted: set MLFLOW_TRACKING_SERVER_CERT_PATH"
    elif status := re.search(r"(?:error code|too many) (\d{3})", cause):
        problem = f"answers with error {status[1]}: is it an MLflow server, and is it well?"
    elif "Invalid url" in cause:
        problem = "is no valid address: write signs in a password as %2F for / and %23 for #"
    else:
        problem = "does not answer: start it, or unset MLFLOW_TRACKING_URI"
    return address_error(uri, f"the tracking server at {uri} {problem}")


def is_missing(error: MlflowException) -> bool:
    return error.error_code in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")
