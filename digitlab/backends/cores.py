"""How many cores a training may use: those that nothing else is using, up to the user's limit."""

import functools
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import psutil

from digitlab.errors import DigitlabError

INTERVAL = 0.1  # seconds over which the machine's load is measured
_limit: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def limited_to(threads: int | None) -> Iterator[None]:
    """Limit the trainings that start in here. None leaves the limit as it is."""
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise DigitlabError(f"threads can't be {threads!r}: give a whole number from 1")
    token = _limit.set(threads or _limit.get())
    try:
        yield
    finally:
        _limit.reset(token)


def thread_limit() -> int:
    """Schedulers such as joblib, Dask and SLURM state theirs in OMP_NUM_THREADS."""
    stated, cores = os.environ.get("OMP_NUM_THREADS", ""), os.cpu_count() or 1
    return min(_limit.get() or (int(stated) if stated.isdigit() else 0) or cores, cores)


@functools.cache
def _cores() -> int:
    """Within the process's affinity and quota. A core's second hardware thread adds nothing."""
    from loky import cpu_count

    return min(cpu_count(), psutil.cpu_count(logical=False) or cpu_count())


class Load:
    """Follows how busy other processes keep the machine."""

    def __init__(self) -> None:
        self.free, self.time, self.others = 1, time.monotonic(), _others_seconds()

    def free_cores(self) -> int:
        now = time.monotonic()
        if now - self.time > INTERVAL:
            others = _others_seconds()
            free = round(_cores() - (others - self.others) / (now - self.time))
            # Growing by steps leaves room for other trainings that see the same free cores.
            self.free = max(min(free, 2 * self.free, _cores()), 1)
            self.time, self.others = now, others
        return self.free


def _others_seconds() -> float:
    machine = psutil.cpu_times()
    return machine.user + machine.system + getattr(machine, "nice", 0) - time.process_time()


load = Load()
