"""Real processes, killed at awkward moments."""

import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

from digitlab.data.export import export
from tests.helpers import answers, background, command, free_port, is_gone, python, script, until
from tests.stores import assert_whole, children, finished, parents

SCRIPT = """
from optuna.distributions import FloatDistribution
from digitlab import Config, Study
tune = {"learning_rate": FloatDistribution(0.01, 0.1)}
Study("s", Config(epochs=30), {"hidden": [1, 200]}, tune, trials=5, seeds=3).main()
"""
RUNS = 2 * (5 + 3)


@pytest.fixture
def study(empty_folder, digits):
    """The arguments that run a study. It has no __main__ guard, as a beginner's might not."""
    (empty_folder / "s.py").write_text(SCRIPT)
    export(digits, empty_folder / "d.npz")
    return ["s.py", "--data", "d.npz", "--name", "s", "--workers", "2"]


def count(query):
    if not os.path.exists("mlflow.db"):  # noqa: PTH110
        return 0
    with closing(sqlite3.connect("mlflow.db", timeout=30)) as database:
        return database.execute(f"SELECT count(*) FROM {query}").fetchone()[0]


def workers_of(process):
    found = []
    for child in process.children():
        with suppress(psutil.NoSuchProcess):  # libraries run short programs as they load
            found += [child] * ("popen_loky" in " ".join(child.cmdline()))
    return found


def recorded():
    return count("runs WHERE status = 'FINISHED'")


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
def test_every_kind_of_stop_resumes(study, empty_folder):
    moments = [
        (signal.SIGKILL, (empty_folder / "mlruns/locks/workspace.lock").exists),  # being created
        (signal.SIGINT, lambda: recorded() >= 2),
        # Most likely while a model is being logged.
        (signal.SIGKILL, lambda: count("logged_models WHERE status = 1") or recorded() >= 6),
        (signal.SIGTERM, lambda: recorded() >= 8),
    ]
    kept = set()
    for kind, moment in moments:
        with background(sys.executable, *study, stderr=subprocess.PIPE) as process:
            if (empty_folder / "mlflow.db").exists():
                until(process.children, pause=0.1)  # looking often would slow its start
            until(moment, pause=0.002)
            workers = process.children()
            process.send_signal(kind)
            words = process.communicate()[1]
            until(lambda: all(map(is_gone, workers)))  # noqa: B023
        if kind != signal.SIGKILL:
            assert (process.returncode, "Traceback" in words) == (130, False)
            assert "run the same command to resume" in words
            assert count("runs WHERE status = 'RUNNING'") == 0
        if recorded():
            assert kept <= (kept := finished("s"))
            assert command("register").refused("unfinished", "`python s.py --data d.npz --name s")
            command("runs")
            assert parents("s")[0].info.status == "KILLED"
            assert "has stopped" in parents("s")[0].data.tags["mlflow.note.content"]
            for run in children("s"):
                if run.info.status == "RUNNING":
                    assert command("register", run.info.run_id).refused("not one finished")
    assert script(*study).code == 0
    assert kept <= finished("s")
    assert_whole("s", RUNS)


def test_a_dead_worker_is_recorded_and_a_second_start_is_told(study, workspace):
    with background(sys.executable, *study) as process:
        until(lambda: len(workers_of(process)) == 2)
        (worker := workers_of(process)[1]).suspend()  # its trial now can't end
        until(recorded)
        assert script(*study).refused("study s is already running")
        worker.kill()
        assert process.wait() == 0
    lost = [run for run in children("s") if run.info.status == "FAILED"]
    assert lost
    assert all("worker died" in run.data.tags["cause"] for run in lost)
    assert_whole("s", RUNS)


def test_three_studies_and_the_ui_start_at_once_in_an_empty_folder(study):
    port, small = free_port(), ["--trials", 1, "--seeds", 1, "--hidden", 5, "--workers", 1]
    with ExitStack() as stack:
        ui = [sys.executable, "-m", "digitlab", "ui", "--no-browser", "--port", port]
        stack.enter_context(background(*ui))
        starts = [background(sys.executable, *study, *small, "--name", n) for n in range(3)]
        assert [process.wait() for process in [*map(stack.enter_context, starts)]] == [0] * 3
        until(lambda: answers(port))
    for name in range(3):
        assert_whole(str(name), 2)


def test_a_full_disk_stops_the_study_and_harms_nothing(study, workspace):
    resource = pytest.importorskip("resource")
    room = (workspace / "mlflow.db").stat().st_size + 200_000  # for any one file
    stopped = python(
        *study, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert stopped.refused("Is the disk full")
    assert 0 < len(kept := finished("s")) < RUNS
    assert script(*study).code == 0
    assert kept < finished("s")
    assert_whole("s", RUNS)
