"""Whole commands and studies."""

import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.measuring import Rows, measure, median_time, new_workspace, one_core
from digitlab import Config, Study, train_evaluate
from digitlab.data.dataset import Dataset

STUDY = str(Path(__file__).parents[2] / "studies" / "hidden_size.py")


def overheads(dataset: Dataset) -> Rows:
    """Seconds spent on other things than training."""
    from digitlab.tracking.single import SingleRuns
    from digitlab.tracking.workspace import Workspace

    yield ["", "seconds"]
    command = [sys.executable, "-m", "digitlab", "--help"]
    yield ["digitlab --help", median_time(partial(subprocess.run, command, capture_output=True))]
    result = train_evaluate(Config(hidden=200), dataset)
    with one_core():
        network = train_evaluate(Config(hidden=200, deskew=True, epochs=1), dataset).network
        seconds = min(timeit.repeat(lambda: network.predict(dataset.train.pixels), number=1))
    yield [f"predicting {len(dataset.train):,} deskewed images, 200 nodes", f"{seconds:.2f}"]
    with new_workspace():
        record = partial(SingleRuns(Workspace(), dataset).record, result, "trial")
        yield ["recording a trial of 10 epochs with its model", median_time(record)]
    for name, size in ("batch size 1", 1), ("other batch sizes", 64):
        config = f"digitlab.Config(batch_size={size}, momentum=0, epochs=1)"
        code = f"import digitlab; digitlab.train_evaluate({config}, 'digits')"
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (measure(["-c", code], NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
        yield [f"compiling for {name}, once", f"{cold - warm:.1f}"]


def scale(dataset: Dataset) -> Rows:
    """Seconds and peak memory to read a CSV file and to train one epoch, at ten times the rows."""
    from digitlab.data.export import export

    yield ["", "seconds", "memory"]
    with tempfile.TemporaryDirectory() as folder:
        small, large = export(dataset.sealed(), Path(folder, "x.csv"))[0], Path(folder, "large.csv")
        large.write_bytes(small.read_bytes() * 10)
        for path, rows in (small, len(dataset.train)), (large, 10 * len(dataset.train)):
            read = f"import digitlab; data = digitlab.load_data({str(path)!r})"
            seconds, memory, _ = measure(["-c", read])
            yield [f"reading {rows:,} rows", f"{seconds:.1f}", f"{memory:.2f} GB"]
            train = "digitlab.train_evaluate(digitlab.Config(hidden=200, epochs=1), data)"
            _, memory, printed = measure(["-c", f"{read}; print({train}.train_seconds)"])
            yield ["and one epoch on them", f"{float(printed):.2f}", f"{memory:.2f} GB"]


def workers(dataset: Dataset) -> Rows:
    """Seconds and peak memory of the default hidden-size study."""
    train_evaluate(Config(epochs=1), dataset)  # so that neither run pays for compiling
    yield ["", "seconds", "memory", "validation accuracy", "speed"]
    times = []
    for count in "1", "2":
        with new_workspace():
            seconds, memory, printed = measure([STUDY, "--json", "--workers", count], pause=1)
        times.append(seconds)
        best = f"{json.loads(printed)['best']['mean_validation_accuracy']:.2%}"
        speed = f"{times[0] / seconds:.2f}x"
        yield [f"{count} worker(s)", f"{seconds:.0f}", f"{memory:.2f} GB", best, speed]


def study(dataset: Dataset) -> Rows:
    """Seconds for the same 12 trials with their models, each side free to use every core."""
    yield ["", "seconds", "validation accuracy"]
    base = Config(epochs=5)
    grid: dict[str, list[Any]] = {"hidden": [30, 100, 200, 400], "learning_rate": [0.01, 0.03, 0.1]}
    with new_workspace():
        started = time.perf_counter()
        best = Study("grid", base, grid, seeds=1).run(dataset).ranking.best.accuracy.mean
        yield ["digitlab, with its report", f"{time.perf_counter() - started:.0f}", f"{best:.2%}"]
    with new_workspace() as folder:
        started, home = time.perf_counter(), Path.cwd()
        best = peers.handwritten_study(base, dataset, grid, folder)
        os.chdir(home)
        yield ["hand-written", f"{time.perf_counter() - started:.0f}", f"{best:.2%}"]
