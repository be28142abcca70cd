"""Workers on a Dask cluster. They need digitlab installed, and no shared disk."""

import logging
import sys
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any

from distributed import Client, Future, KilledWorker, WorkerPlugin, get_worker

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError, address_error, first_line
from digitlab.search.workers import OTHER_CODE, Outcome, Task, Workers, attempt
from digitlab.training.results import Failure

BACKLOG = 32  # waiting tasks are what makes an adaptive cluster grow
TRIES = 5  # for a task that is cancelled again and again


def connect(address: str) -> Client:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we say it in a line
    try:
        return Client(address, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"no Dask scheduler answers at {address}: {first_line(error)}"
        raise address_error(address, message) from None


class Images(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset


class ClusterWorkers(Workers):
    def __init__(self, dataset: Dataset, client: Client, key: str) -> None:
        # A start after a kill replaces the images that the killed one left behind.
        self.client, self.plugin = client, f"digitlab-images-{key}"
        self.futures: set[Future] = set()
        self.threads, self.counted, self.is_closed = -1, 0.0, False
        try:
            client.register_plugin(Images(dataset.sealed()), name=self.plugin)
        except (ImportError, RuntimeError) as error:
            raise DigitlabError(
                f"the cluster can't take the data; is digitlab installed there? {first_line(error)}"
            ) from None

    def capacity(self, look_ahead: bool) -> int:
        if not self._is_connected():
            raise DigitlabError("the Dask scheduler is gone: start it again, then this study")
        if time.monotonic() - self.counted > 1 and self.client.status == "running":
            before, self.counted = self.threads, time.monotonic()
            with suppress(OSError):  # the scheduler has just gone, and the client will soon know
                self.threads = sum(self.client.nthreads().values())
            if before and not self.threads:
                print("Waiting for Dask workers to join.", file=sys.stderr)
        return 2 * self.threads + BACKLOG if look_ahead else self.threads + 1

    def start(self, task: Task, on_end: Callable[[Outcome], None], tries: int = TRIES) -> None:
        def report(future: Future) -> None:
            self.futures.discard(future)
            if self.is_closed or not self._is_connected():  # `capacity` says so
                return None
            try:
                on_end(future.result())
            except (Exception, CancelledError) as error:
                if isinstance(error, CancelledError) and tries > 1:  # as by a restart
                    return self.start(task, on_end, tries - 1)
                # Dask has already tried a lost worker's task on others.
                is_lost = isinstance(error, KilledWorker)
                on_end(Failure(f"{type(error).__name__}: {error}", is_lost))

        key = f"digitlab-{uuid.uuid4()}"
        self.futures.add(future := self.client.submit(_train, self.plugin, key, task, key=key))
        future.add_done_callback(report)

    def _is_connected(self) -> bool:
        return self.client.status in ("running", "connecting")

    def close(self) -> None:
        self.is_closed = True
        if self.client.status == "running":
            with suppress(OSError, ValueError):
                self.client.cancel(list(self.futures))
                self.client.unregister_worker_plugin(self.plugin)


def _train(plugin: str, key: str, task: Task) -> Outcome:
    worker: Any = get_worker()
    dataset = worker.plugins[plugin].dataset
    outcome = attempt(task, dataset, lambda: worker.state.tasks[key].state == "cancelled")
    if isinstance(outcome, Failure) and outcome.cause == OTHER_CODE:
        return replace(outcome, cause=f"{OTHER_CODE} ({worker.address})")
    return outcome
