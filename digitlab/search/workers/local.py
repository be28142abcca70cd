"""Workers as processes on this machine, which share one copy of the images."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.model.config import Config
from digitlab.search.workers import Workers
from digitlab.training.loop import Epoch, Failure

THREAD_LIMITS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


@dataclass(eq=False)
class _Worker:
    process: subprocess.Popen[bytes]
    job: tuple[int, Config] | None = None

    def send(self, message: object) -> None:
        assert self.process.stdin
        with suppress(OSError):  # its listener reports the death
            pickle.dump(message, self.process.stdin)
            self.process.stdin.flush()


class LocalWorkers(Workers):
    """Plain subprocesses: unlike multiprocessing's, they don't run the user's script again."""

    def __init__(self, dataset: Dataset, count: int, folder: Path) -> None:
        super().__init__()
        self.count, self.pixels = count, folder / "pixels.npy"
        self.pixels.unlink(missing_ok=True)  # a dying worker may still read the old one
        try:
            np.save(self.pixels, dataset.train.pixels)
        except OSError as error:
            self.pixels.unlink(missing_ok=True)
            raise OSError(f"can't write {self.pixels}: {error}. Is the disk full?") from None
        hollow = replace(dataset.train, pixels=np.empty(0))
        self.init_message = replace(dataset.sealed(), train=hollow), self.pixels
        self.workers: list[_Worker] = []
        self.changing = threading.Lock()

    def capacity(self) -> int:
        return self.count

    def start(self, number: int, config: Config) -> None:
        with self.changing:
            idle = (worker for worker in self.workers if worker.job is None)
            worker = next(idle, None) or self._spawn()
            worker.job = number, config
        worker.send(("train", number, config))

    def prune(self, number: int) -> None:
        for worker in list(self.workers):
            if (job := worker.job) and job[0] == number:
                worker.send(("prune", number, None))

    def close(self) -> None:
        for worker in list(self.workers):
            worker.process.kill()
            worker.process.wait()
        self.pixels.unlink(missing_ok=True)

    def _spawn(self) -> _Worker:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "digitlab.search.workers.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(THREAD_LIMITS, "1"),
            start_new_session=True,  # Ctrl-C is for the coordinator
        )
        self.workers.append(worker := _Worker(process))
        threading.Thread(target=self._listen, args=[worker], daemon=True).start()
        worker.send(self.init_message)
        return worker

    def _listen(self, worker: _Worker) -> None:
        assert worker.process.stdout
        with suppress(EOFError, OSError, pickle.UnpicklingError), worker.process:
            while True:
                number, news = pickle.load(worker.process.stdout)
                if not isinstance(news, Epoch):
                    worker.job = None
                self.inbox.put((number, news))
        with self.changing:
            self.workers.remove(worker)
        if worker.job:
            number, config = worker.job
            cause = f"its worker died with exit code {worker.process.wait()}; was memory short?"
            self.inbox.put((number, Failure(config, cause, lost_worker=True)))
