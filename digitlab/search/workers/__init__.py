"""Workers train what they are given and report each epoch. They store nothing."""

import queue
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable

from digitlab.data.dataset import Dataset
from digitlab.model.config import Config
from digitlab.training.loop import Epoch, Failure, Result, train_evaluate

Message = tuple[int, Epoch | Result | Failure]  # with the number of the job


class Workers(ABC):
    def __init__(self) -> None:
        self.inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()

    @abstractmethod
    def capacity(self) -> int:
        """How many jobs can run at once."""

    @abstractmethod
    def start(self, number: int, config: Config) -> None: ...

    @abstractmethod
    def prune(self, number: int) -> None:
        """Have a job end after its current epoch."""

    @abstractmethod
    def close(self) -> None:
        """Drop all jobs, at once."""

    def receive(self, timeout: float) -> list[Message]:
        try:
            first = self.inbox.get(timeout=timeout)
        except queue.Empty:
            return []
        return [first, *(self.inbox.get() for _ in range(self.inbox.qsize()))]


def attempt(
    config: Config, dataset: Dataset, on_epoch: Callable[[Epoch], bool]
) -> Result | Failure:
    try:
        return train_evaluate(config, dataset, on_epoch=on_epoch)
    except Exception:
        return Failure(config, traceback.format_exc())
