"""Workers on a Dask cluster. They need digitlab installed, and no shared disk."""

import logging
import sys
import time
import uuid
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from distributed import Client, Event, Future, KilledWorker, WorkerPlugin, get_worker

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError, first_line
from digitlab.model.config import Config
from digitlab.search.workers import Workers, attempt
from digitlab.training.loop import Epoch, Failure, Result


def connect(address: str) -> Client:
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # we say it in a line
    try:
        return Client(address, timeout=5, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DigitlabError(
            f"no Dask scheduler answers at {address}: {first_line(error)}"
        ) from None


class Images(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset


class ClusterWorkers(Workers):
    def __init__(self, dataset: Dataset, client: Client, key: str) -> None:
        super().__init__()
        # A start after a kill replaces the images that the killed one left behind.
        self.client, self.plugin = client, f"digitlab-images-{key}"
        self.topic = f"digitlab-{uuid.uuid4().hex}"
        self.futures: dict[int, Future] = {}
        self.pruned: list[Event] = []
        self.threads, self.counted = -1, 0.0
        try:
            client.register_plugin(Images(dataset.sealed()), name=self.plugin)
        except (ImportError, RuntimeError) as error:
            raise DigitlabError(
                f"the cluster can't take the data; is digitlab installed there? {first_line(error)}"
            ) from None
        client.subscribe_topic(self.topic, self._on_epoch)

    def capacity(self) -> int:
        if self.client.status != "running":
            raise DigitlabError("the Dask scheduler is gone: start it again, then this study")
        if time.monotonic() - self.counted > 1:
            before, self.threads = self.threads, sum(self.client.nthreads().values())
            self.counted = time.monotonic()
            if before and not self.threads:
                print("Waiting for Dask workers to join.", file=sys.stderr)
        return max(self.threads, 1)  # a waiting task is what makes an adaptive cluster grow

    def start(self, number: int, config: Config) -> None:
        key = f"{self.topic}-{number}"
        future = self.client.submit(_train, self.plugin, self.topic, number, config, key=key)
        self.futures[number] = future
        future.add_done_callback(partial(self._on_end, number, config))

    def prune(self, number: int) -> None:
        self.pruned.append(event := Event(f"{self.topic}-{number}", self.client))
        event.set()

    def close(self) -> None:
        if self.client.status == "running":
            with suppress(OSError):
                self.client.cancel(list(self.futures.values()))
                self.client.unsubscribe_topic(self.topic)
                self.client.unregister_worker_plugin(self.plugin)
                for event in self.pruned:
                    event.clear()

    def _on_epoch(self, event: tuple[float, dict[str, Any]]) -> None:
        self.inbox.put((event[1]["job"], Epoch(**event[1]["epoch"])))

    def _on_end(self, number: int, config: Config, future: Future) -> None:
        try:
            outcome = future.result()
        except Exception as error:  # Dask has already tried a lost worker's task on others
            cause = f"{type(error).__name__}: {error}"
            outcome = Failure(config, cause, lost_worker=isinstance(error, KilledWorker))
        self.futures.pop(number, None)
        if not future.cancelled():
            self.inbox.put((number, outcome))


def _train(plugin: str, topic: str, number: int, config: Config) -> Result | Failure:
    worker, key = get_worker(), f"{topic}-{number}"
    pruned = Event(key)

    def report(epoch: Epoch) -> bool:
        worker.log_event(topic, {"job": number, "epoch": asdict(epoch)})
        return worker.state.tasks[key].state == "cancelled" or pruned.is_set()

    images: Any = worker.plugins[plugin]
    return attempt(config, images.dataset, report)
