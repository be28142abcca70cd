"""Stopwatches."""

import os
import statistics
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from threadpoolctl import threadpool_limits

from digitlab import DigitlabError
from digitlab.backends.cores import limited_to

Rows = Iterator[list[object]]  # the first is the header


@contextmanager
def one_core() -> Iterator[None]:
    """Thread pools that start in here are bound to the core too. macOS has no such binding."""
    bind: Any = getattr(psutil.Process(), "cpu_affinity", lambda cores=None: [])
    cores = bind()
    bind(cores[:1])
    try:
        with threadpool_limits(1), limited_to(1):
            yield
    finally:
        bind(cores)


@contextmanager
def new_workspace() -> Iterator[str]:
    """A new one, so that the user's own is left alone."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["DIGITLAB_WORKSPACE"] = folder
        yield folder


def median_time(action: Callable[[], object]) -> str:
    return f"{statistics.median(timeit.repeat(action, 'gc.enable()', number=1, repeat=30)):.3f}"


def measure(
    arguments: list[str], pause: float = 0.02, **environment: str
) -> tuple[float, float, str]:
    """A Python program's seconds, peak GB with its children (shared pages once), and output.

    Memory is sampled, so a program that needs every core needs a long `pause` between samples.
    """
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, *arguments], stdout=output, env=os.environ | environment
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [x.memory_full_info() for x in (process, *process.children(True))]
                peak = max(peak, sum(getattr(x, "pss", x.rss) for x in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(pause)
        if process.wait():
            raise DigitlabError(f"python {' '.join(arguments)} failed")
        output.seek(0)
        return time.perf_counter() - started, peak / 1e9, output.read()
