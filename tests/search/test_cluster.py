"""A real Dask scheduler with two workers, a real MLflow server and PostgreSQL, all on loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.pruners import ThresholdPruner

from digitlab import Config, Study
from digitlab.search.journal import open_storage
from tests.helpers import (
    ROOT,
    SMALL_STUDY,
    answers,
    background,
    command,
    contents,
    free_port,
    need,
    small_study,
    until,
)
from tests.learners.models import MIXED
from tests.stores import assert_whole, children, mlflow_runs

distributed = pytest.importorskip("distributed")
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
        with distributed.Client(address) as client:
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


class Held(distributed.WorkerPlugin):
    """Keeps a worker's one thread busy until a file appears."""

    def __init__(self, gate):
        self.gate = gate

    def setup(self, worker):
        worker.executor.submit(
            until, lambda: Path(self.gate).exists() or "clos" in worker.status.name
        )


def test_a_cluster_and_a_tracking_server_give_the_local_answer(
    studied, scheduler, request, tmp_path, monkeypatch
):
    local = small_study("--name", "small", "--json").json
    server = request.getfixturevalue("tracking_server")
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(fresh := tmp_path / "fresh"))
    shared = small_study("--name", "small", "--json", "--scheduler", scheduler)
    assert shared.json["findings"] == local["findings"]
    assert "{0} of {0} runs".format(len(children("small"))) in shared.err
    assert_whole("small")
    assert not (fresh / "mlflow.db").exists()

    assert command("register", "--json").json["champion"]
    assert command("data", "digits", "--export", "d.npz").code == 0
    assert len(command("predict", "d.npz", "--json").json) == 256
    link = command("ui", "--no-browser").out
    assert "#/experiments/1/runs" in link
    written = [*contents(fresh).values(), *contents(server).values()]
    assert not any(PASSWORD.encode() in x for x in [*written, (shared.err + link).encode()])


def test_users_models_travel_to_workers_that_cant_import_them(workspace, scheduler):
    models = {name: MIXED[name] for name in ("svm", "own")}
    study = Study("s", models=models, trials=2)
    shared, local = (
        study.run("digits", scheduler=scheduler),
        study.run("digits", name="l", workers=1),
    )
    assert len(shared.table().dropna(subset="mean_validation_accuracy")) == 2
    assert shared.findings == local.findings


def test_optunas_state_in_postgres(studied, postgres, tmp_path, monkeypatch):
    outcome = small_study("--name", "small", "--storage", postgres)
    assert_whole("small", storage=open_storage(postgres))
    assert PASSWORD not in outcome.out + outcome.err + str(mlflow_runs("small"))
    assert not any(PASSWORD.encode() in content for content in contents(studied).values())
    turned = replace(SMALL_STUDY, vary={"hidden": SMALL_STUDY.vary["hidden"][::-1]})
    turned.run("digits", name="small", seeds=7, storage=postgres, workers=1)
    assert_whole("small", storage=open_storage(postgres))
    wrong = small_study("--name", "small", "--storage", postgres.replace(PASSWORD, PASSWORD * 2))
    assert wrong.refused("me:***@", "password authentication failed")


def test_postgres_as_the_tracking_store_keeps_files_where_all_can_open_them(
    empty_folder, postgres, tmp_path, monkeypatch
):
    train = "train", "--data", "digits", "--epochs", 1, "--json"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", postgres)
    assert command(*train).refused("set MLFLOW_DEFAULT_ARTIFACT_ROOT")
    monkeypatch.setenv("MLFLOW_DEFAULT_ARTIFACT_ROOT", str(tmp_path / "team"))
    run_id = command(*train).json["run_id"]
    assert not list(empty_folder.rglob("*.npz"))
    monkeypatch.delenv("MLFLOW_DEFAULT_ARTIFACT_ROOT")
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(tmp_path / "teammate"))
    assert command("register", run_id, "--json").json["champion"]


@pytest.mark.parametrize(
    ("option", "address", "phrase"),
    [
        ("--storage", f"postgresql://me:{PASSWORD}@127.0.0.1:%d/db", "can't be used"),
        ("--scheduler", "tcp://127.0.0.1:%d", "no Dask scheduler answers"),
    ],
)
def test_a_server_that_is_down_is_named(option, address, phrase, empty_folder):
    flags = [option, address % free_port()]
    outcome = small_study("--name", "small", *flags)
    assert outcome.refused(phrase, "127.0.0.1")
    assert PASSWORD not in outcome.err
    assert not (empty_folder / "mlflow.db").exists()


def test_workers_run_a_users_backend_that_they_have_no_file_of(workspace, scheduler, digits):
    shutil.copy(ROOT / "experiments" / "my_network.py", "mine.py")
    study = Study("own", Config(epochs=3), {"backend": ["scratch", "mine.py"]}, seeds=2)
    finalists = study.run(digits, name="own", scheduler=scheduler).ranking.settings
    assert sorted(x.config.backend.partition("@")[0] for x in finalists) == ["mine.py", "scratch"]


def test_a_worker_with_other_code_is_refused(workspace, scheduler):
    def halve_the_rate(wanted):
        from digitlab.learners import behaviour

        behaviour._measured.clear()
        train = vars(behaviour).setdefault("usual", behaviour.train_evaluate)
        slow = lambda config, *x: train(config.replace(learning_rate=config.rate / 2), *x)  # noqa: E731
        behaviour.train_evaluate = slow if wanted else train

    with distributed.Client(scheduler) as client:
        client.run(halve_the_rate, True)
        outcome = small_study("--name", "small", "--scheduler", scheduler)
        client.run(halve_the_rate, False)
    assert outcome.refused("computes differently", "tcp://127.0.0.1")
    assert not children("small")


def test_an_adaptive_cluster_grows_and_a_restart_loses_nothing(workspace, digits):
    study = Study("grow", Config(epochs=2), {"hidden": [5, 10, 20]}, seeds=2)
    options = {"n_workers": 0, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.register_plugin(Held(str(gate := workspace / "gate")))
        cluster.adapt(maximum=2, interval="100ms", wait_count=1000)

        def restart_when_grown():
            try:
                until(lambda: len(client.nthreads()) == 2 and any(client.processing().values()))
                client.restart()
            finally:
                gate.touch()

        with ThreadPoolExecutor() as pool:
            restarted = pool.submit(restart_when_grown)
            report = study.run(digits, name="grow", scheduler=client)
            restarted.result()
    assert len(report.ranking.settings) == 3
    assert_whole("grow", len(children("grow")))


def test_a_scheduler_that_dies_is_named(workspace):
    flags = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    port = free_port()
    with background(sys.executable, "-m", "dask", "scheduler", *flags, "--port", port) as process:
        until(lambda: answers(port))

        def kill_when_asked():
            with distributed.Client(f"tcp://127.0.0.1:{port}", set_as_default=False) as client:
                until(
                    lambda: client.run_on_scheduler(
                        lambda dask_scheduler: len(dask_scheduler.tasks)
                    )
                )
            process.kill()

        (killer := threading.Thread(target=kill_when_asked)).start()
        outcome = small_study("--name", "small", "--scheduler", f"tcp://127.0.0.1:{port}")
        killer.join()
    assert outcome.refused("scheduler is gone")
    assert not children("small")


def test_a_client_prunes_and_outlives_a_lost_worker(workspace, scheduler, mnist):
    """Last in this file, since it leaves the cluster a worker short."""
    tune = {
        "hidden": IntDistribution(1, 20),
        "learning_rate": FloatDistribution(1e-4, 0.1, log=True),
    }
    study = Study(
        "lossy", Config(epochs=30), tune=tune, trials=8, seeds=1, pruner=ThresholdPruner(0.85)
    )
    data = mnist.train.pixels[:14_000], mnist.train.labels[:14_000]
    with distributed.Client(scheduler) as client:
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
    assert_whole("lossy", 9)
