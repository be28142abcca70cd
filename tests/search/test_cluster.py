"""A real Dask scheduler with two workers, a real MLflow server and PostgreSQL, all on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from distributed import Client
from optuna.distributions import FloatDistribution, IntDistribution

from digitlab import Config, Study
from digitlab.search.journal import open_storage
from tests.helpers import (
    answers,
    background,
    command,
    contents,
    free_port,
    need,
    small_study,
    until,
)
from tests.stores import assert_whole, children, mlflow_runs

pytestmark = pytest.mark.xdist_group("servers")
PASSWORD = "hush-hush"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """Each worker lives in a folder of its own, and knows nothing of the workspace."""
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    dask = sys.executable, "-m", "dask"
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    apart = {x: value for x, value in os.environ.items() if x != "DIGITLAB_WORKSPACE"}
    with ExitStack() as stack:
        stack.enter_context(background(*dask, "scheduler", *local, "--port", port))
        until(lambda: answers(port))
        for _ in range(2):
            worker = *dask, "worker", address, *local, "--nthreads", 1, "--no-nanny"
            stack.enter_context(background(*worker, cwd=tmp_path_factory.mktemp("node"), env=apart))
        with Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


@pytest.fixture
def tracking_server(tmp_path, monkeypatch):
    (home := tmp_path / "server").mkdir()
    port, slim = free_port(), {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", port
    with background(*server, "--host", "127.0.0.1", cwd=home, env=os.environ | slim):
        until(lambda: answers(port))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{PASSWORD}@127.0.0.1:{port}")
        yield home


@pytest.fixture
def postgres():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(need(debian[-1] if debian else shutil.which("initdb"), "PostgreSQL")).parent
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        as_user = {"cwd": folder}
        if os.name == "posix" and os.geteuid() == 0:  # PostgreSQL refuses to run as root
            as_user["user"] = "postgres"
            shutil.chown(folder, "postgres")
        Path(folder, "password").write_text(PASSWORD)
        create = "-Ddata", "-Ume", "-Apassword", "--pwfile=password", "--no-sync", "--no-locale"
        subprocess.run([programs / "initdb", *create, "-EUTF8"], check=True, **as_user)
        serve = programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", ""
        with background(*serve, **as_user):
            ready = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
            until(lambda: subprocess.run(ready).returncode == 0)
            yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"


def test_a_cluster_and_a_tracking_server_give_the_local_answer(
    studied, scheduler, request, tmp_path, monkeypatch
):
    local = small_study("--name", "small", "--json").json
    server = request.getfixturevalue("tracking_server")
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(fresh := tmp_path / "fresh"))
    shared = small_study("--name", "small", "--json", "--scheduler", scheduler)
    assert shared.json["findings"] == local["findings"]
    assert "24 of 24 runs" in shared.err
    assert_whole("small")
    assert not (fresh / "mlflow.db").exists()

    assert command("register", "--json").json["champion"]
    assert command("data", "digits", "--export", "d.npz").code == 0
    assert len(command("predict", "d.npz", "--json").json) == 256
    link = command("ui", "--no-browser").out
    assert "#/experiments/1/runs" in link
    written = [*contents(fresh).values(), *contents(server).values()]
    assert not any(PASSWORD.encode() in x for x in [*written, (shared.err + link).encode()])


def test_optunas_state_in_postgres(studied, postgres, tmp_path, monkeypatch):
    for seeds in 3, 4:
        outcome = small_study("--name", "small", "--storage", postgres, "--seeds", seeds)
        assert_whole("small", storage=open_storage(postgres))
    assert PASSWORD not in outcome.out + outcome.err + str(mlflow_runs("small"))
    assert not any(PASSWORD.encode() in content for content in contents(studied).values())
    wrong = small_study("--name", "small", "--storage", postgres.replace(PASSWORD, PASSWORD * 2))
    assert wrong.refused("me:***@", "password authentication failed")


@pytest.mark.parametrize(
    ("option", "address", "phrase"),
    [
        ("--storage", f"postgresql://me:{PASSWORD}@127.0.0.1:%d/db", "can't be used"),
        ("--scheduler", "tcp://127.0.0.1:%d", "no Dask scheduler answers"),
        ("MLFLOW_TRACKING_URI", f"http://me:{PASSWORD}@127.0.0.1:%d", "does not answer"),
    ],
)
def test_a_server_that_is_down_is_named(option, address, phrase, empty_folder, monkeypatch):
    flags = [option, address % free_port()]
    if option.isupper():
        monkeypatch.setenv(*flags)
    outcome = small_study("--name", "small", *[] if option.isupper() else flags)
    assert outcome.refused(phrase, "127.0.0.1")
    assert PASSWORD not in outcome.err
    assert not (empty_folder / "mlflow.db").exists()


def test_a_client_prunes_and_outlives_a_lost_worker(workspace, scheduler, mnist):
    """Last in this file, since it leaves the cluster a worker short."""
    tune = {
        "hidden": IntDistribution(1, 20),
        "learning_rate": FloatDistribution(1e-4, 0.1, log=True),
    }
    study = Study("lossy", Config(epochs=30), tune=tune, trials=24, seeds=1, prune=True)
    data = mnist.train.pixels[:14_000], mnist.train.labels[:14_000]
    with Client(scheduler) as client:
        address, pid = next(iter(client.run(os.getpid).items()))

        def kill_when_busy():
            until(lambda: client.processing()[address])
            psutil.Process(pid).kill()

        (killer := threading.Thread(target=kill_when_busy)).start()
        study.run(data, name="lossy", scheduler=client)
        killer.join()
        assert len(client.nthreads()) == 1
        left = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not any("digitlab" in name for names in left.values() for name in names)
    assert any(run.data.tags["ending"] == "pruned" for run in children("lossy"))
    assert_whole("lossy", 25)
