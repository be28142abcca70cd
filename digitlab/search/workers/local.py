"""Workers as processes on this machine, which share one copy of the images."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from loky import ProcessPoolExecutor

from digitlab.backends import TENSORFLOW
from digitlab.backends.cores import limited_to
from digitlab.data.dataset import Dataset, Split
from digitlab.search.signals import ctrl_c_ignored
from digitlab.search.workers import Outcome, Task, Workers, attempt
from digitlab.training.results import Failure

ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
ENVIRONMENT |= TENSORFLOW  # a user's model may load it before we do
ENVIRONMENT |= {"LOKY_MAX_MEMORY_LEAK_SIZE": "2e9"}  # loading TensorFlow or PyTorch is no leak


class LocalWorkers(Workers):
    """Loky's processes: unlike multiprocessing's, they don't run the user's script again.

    Each has a pool of its own, since a pool ends all its work when one process dies.
    """

    def __init__(self, count: int) -> None:
        self.count, self.pixels = count, Path()
        self.pools: list[ProcessPoolExecutor] = []
        self.idle: list[ProcessPoolExecutor] = []

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future:
        """Run something on an idle worker, or on a new one."""
        if not self.idle:
            pool, future = self._new_pool(function, *arguments)
        else:
            try:
                future = (pool := self.idle.pop()).submit(function, *arguments)
            except BrokenExecutor:  # it died while it was idle
                return self.call(function, *arguments)
        future.add_done_callback(lambda _: self.idle.append(pool))
        return future

    def warm_up(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Start one more worker ahead of its first task, which waits behind this call."""
        if len(self.pools) < self.count:
            self.idle.insert(0, self._new_pool(function, *arguments)[0])

    def share(self, dataset: Dataset, folder: Path) -> None:
        self.pixels = folder / f"pixels-{os.getpid()}-{time.time_ns()}.npy"
        self._remove_pixels()  # of a start that was killed
        try:
            np.save(self.pixels, dataset.train.pixels)
        except OSError as error:
            raise OSError(f"can't write {self.pixels}: {error}. Is the disk full?") from None
        self.hollow = replace(dataset.sealed(), train=dataset.train[:0])
        np.save(self.pixels.with_suffix(".labels.npy"), dataset.train.labels)
        np.save(self.pixels.with_suffix(".keys.npy"), dataset.train.keys)

    def capacity(self, look_ahead: bool) -> int:
        return self.count

    def start(self, task: Task, on_end: Callable[[Outcome], None]) -> None:
        def report(future: Future) -> None:
            if isinstance(error := future.exception(), BrokenExecutor):
                on_end(Failure("its worker died: it crashed, or ran out of memory", True))
            else:
                on_end(Failure(repr(error)) if error else future.result())

        self.call(_train, task, self.hollow, self.pixels, self.count).add_done_callback(report)

    def close(self) -> None:
        while self.pools:
            self.pools.pop().shutdown(kill_workers=True)
        if self.pixels.name:
            self._remove_pixels()

    def _new_pool(self, *first: Any) -> tuple[ProcessPoolExecutor, Future]:
        env = ENVIRONMENT | {"LOKY_MAX_CPU_COUNT": str(self.count)}  # the cores that all share
        pool = ProcessPoolExecutor(1, initializer=_serve, initargs=[os.getpid()], env=env)
        self.pools.append(pool)
        with ctrl_c_ignored():  # the call starts its process
            return pool, pool.submit(*first)

    def _remove_pixels(self) -> None:
        for path in self.pixels.parent.glob("pixels*.npy"):
            with suppress(OSError):  # Windows keeps a file that a dying worker still maps
                path.unlink()


def _serve(coordinator: int) -> None:
    """Leave Ctrl-C to the coordinator, and end with it, even if that is by kill -9."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(coordinator)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(OSError):  # on Linux, a model that exhausts memory ends its own process first
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.dup2(2, 1)  # whatever a library prints must not get into the study's --json
    threading.Thread(target=watch, daemon=True).start()


_datasets: dict[Path, Dataset] = {}


def _train(task: Task, hollow: Dataset, pixels: Path, workers: int) -> Outcome:
    if pixels not in _datasets:
        images = np.asarray(np.load(pixels, mmap_mode="r"))
        labels, keys = (np.load(pixels.with_suffix(f".{x}.npy")) for x in ("labels", "keys"))
        _datasets[pixels] = replace(hollow, train=Split(images, labels, keys))
    with limited_to(workers):  # the last runs take the cores of the idle workers
        return attempt(task, _datasets[pixels])
