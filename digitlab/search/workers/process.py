"""The program of a local worker: orders come on standard input, news goes to standard output."""

import os
import pickle
import queue
import signal
import sys
import threading
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from digitlab.search.workers import attempt
from digitlab.training.loop import Epoch


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outbox = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not get among the news
    orders: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pruned: set[int] = set()

    def listen() -> None:
        try:
            orders.put(pickle.load(sys.stdin.buffer))
            while True:
                kind, number, config = pickle.load(sys.stdin.buffer)
                pruned.add(number) if kind == "prune" else orders.put((number, config))
        finally:
            os._exit(0)  # the coordinator is gone, perhaps by kill -9

    def send(number: int, news: object) -> None:
        try:
            pickle.dump((number, news), outbox)
            outbox.flush()
        except OSError:
            os._exit(0)

    def report(number: int, epoch: Epoch) -> bool:
        send(number, epoch)
        return number in pruned

    threading.Thread(target=listen, daemon=True).start()
    dataset, path = orders.get()
    pixels = np.asarray(np.load(path, mmap_mode="r"))
    dataset = replace(dataset, train=replace(dataset.train, pixels=pixels))
    while True:
        number, config = orders.get()
        send(number, attempt(config, dataset, partial(report, number)))


if __name__ == "__main__":
    main()
