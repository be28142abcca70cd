"""Stores other than the workspace's own, all on loopback."""

import http.server
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from shutil import which

import pytest

from digitlab.tracking.loading import load_network
from tests.helpers import command, free_port, need, small_study

TRAIN = "train", "--data", "digits", "--epochs", 1


@contextmanager
def answering(status, certificate=None):
    """The address of a server that gives one status to every request."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(status)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http{'s' * bool(certificate)}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("status", "phrase"),
    [(401, "refuses the login"), (403, "denies access"), (404, "error 404"), (503, "error 503")],
)
def test_a_servers_refusal_is_named(status, phrase, empty_folder, monkeypatch):
    with answering(status) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        assert command(*TRAIN).refused(phrase)
    assert not list(empty_folder.iterdir())


def test_mlflows_tls_settings_are_heeded(empty_folder, monkeypatch):
    make = "req -x509 -newkey rsa:2048 -nodes -keyout own.pem -out own.pem -subj /CN=own -addext"
    openssl = need(which("openssl"), "OpenSSL")
    subprocess.run([openssl, *make.split(), "subjectAltName=IP:127.0.0.1"], check=True)
    with answering(401, "own.pem") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        assert command("runs").refused("certificate that is not trusted")
        monkeypatch.setenv("MLFLOW_TRACKING_SERVER_CERT_PATH", "own.pem")
        assert command("runs").refused("refuses the login")


@pytest.mark.parametrize(
    "address",
    [
        "http://me@uni.edu:hush@127.0.0.1:%d",
        "http://hush@127.0.0.1:%d",
        "http://me:123 hush hush@127.0.0.1:%d",
        "me:hush@127.0.0.1:%d",
        "hush@127.0.0.1:%d",
        "postgresql://me:hush@127.0.0.1:%d/db",
    ],
)
def test_a_store_that_is_down_is_named_without_its_password(address, empty_folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address % free_port())
    assert (outcome := command(*TRAIN)).refused("***@127.0.0.1")
    assert "hush" not in outcome.err
    assert not list(empty_folder.iterdir())


def test_a_teammate_opens_models_through_a_shared_file(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace / 'mlflow.db'}")
    for name in "ana", "ben":
        (home := tmp_path / name).mkdir()
        monkeypatch.setenv("DIGITLAB_WORKSPACE", str(home))
        monkeypatch.chdir(home)
        if name == "ana":
            run_id = command(*TRAIN, "--json").json["run_id"]
            assert not list(home.rglob("*.npz"))
    assert len(load_network(run_id).classes) == 10
    assert not list(home.iterdir())


def test_a_closed_artifact_store_is_found_before_training(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace / 'mlflow.db'}")
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(tmp_path / "other"))
    monkeypatch.setenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", "s3://bucket")
    for name in "boto3", "botocore":
        monkeypatch.setitem(sys.modules, name, None)  # so nothing can connect
    for outcome in command(*TRAIN), small_study():
        assert outcome.refused("models can't be stored at s3://bucket", "boto")
        assert outcome.err.startswith("error")
