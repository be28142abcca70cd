"""Measure digitlab beside its peers. Run it alone on the machine; all parts take about 15 minutes.

JAX comes with `uv sync --group benchmark`.

example:
  python experiments/benchmark.py online batches
  python experiments/benchmark.py batches --data /usr/share/datasets/fashion-mnist
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import peers
import psutil
from threadpoolctl import threadpool_limits

from digitlab import Config, DigitlabError, Study, train_evaluate
from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import execute, print_table
from digitlab.data.dataset import Dataset

FOLDER = Path(__file__).parent
BOOK = Config.from_toml(FOLDER / "scratch_book.toml").replace(epochs=3)
RELU = Config(hidden=200, epochs=3, learning_rate=0.02, hold_out=False)
Rows = Iterator[list[object]]


def online(dataset: Dataset) -> Rows:
    """Seconds an epoch for scratch_book, at batch size 1, on one core."""
    problem = peers.Problem(BOOK, dataset)
    rivals: dict[str, Callable[[], peers.Timing]] = {
        "NumPy loop, float64": partial(peers.numpy_loop, problem, np.float64),
        "NumPy loop, float32": partial(peers.numpy_loop, problem, np.float32),
    }
    if find_spec("jax"):
        rivals["JAX lax.scan"] = partial(peers.jax_scan, problem)
    return _race({"scratch": partial(_ours, BOOK, dataset), **rivals})


def batches(dataset: Dataset) -> Rows:
    """Seconds an epoch for 200 ReLU nodes with momentum, on one core."""
    for size in 32, 200:
        problem = peers.Problem(config := RELU.replace(batch_size=size), dataset)
        entrants = {
            "scratch": partial(_ours, config, dataset),
            "MLPClassifier.fit": partial(peers.sklearn_fit, problem),
            "sklearn backend": partial(_ours, config.replace(backend="sklearn"), dataset),
            "Keras fit": partial(peers.keras_fit, problem),
            "keras backend": partial(_ours, config.replace(backend="keras"), dataset),
        }
        yield from _race({f"batch {size}: {name}": x for name, x in entrants.items()})


def overheads(dataset: Dataset) -> Rows:
    """Seconds spent on other things than training."""
    from digitlab.tracking.single import SingleRuns
    from digitlab.tracking.workspace import Workspace

    command = [sys.executable, "-m", "digitlab", "--help"]
    yield ["digitlab --help", _median_time(partial(subprocess.run, command, capture_output=True))]
    result = train_evaluate(Config(hidden=200), dataset)
    with _workspace():
        record = partial(SingleRuns(Workspace(), dataset).record, result, "trial")
        yield ["recording a trial of 10 epochs with its model", _median_time(record)]
    for name, size in ("batch size 1", 1), ("other batch sizes", 64):
        config = f"digitlab.Config(batch_size={size}, momentum=0, epochs=1)"
        code = f"import digitlab; digitlab.train_evaluate({config}, 'digits')"
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (_measure(["-c", code], NUMBA_CACHE_DIR=cache)[0] for _ in range(2))
        yield [f"compiling for {name}, once", f"{cold - warm:.1f}"]


def scale(dataset: Dataset) -> Rows:
    """Seconds and peak memory to read a CSV file and to train one epoch, at ten times the rows."""
    from digitlab.data.export import export

    with tempfile.TemporaryDirectory() as folder:
        small, large = export(dataset.sealed(), Path(folder, "x.csv"))[0], Path(folder, "large.csv")
        large.write_bytes(small.read_bytes() * 10)
        for path, rows in (small, len(dataset.train)), (large, 10 * len(dataset.train)):
            read = f"import digitlab; data = digitlab.load_data({str(path)!r})"
            seconds, memory, _ = _measure(["-c", read])
            yield [f"reading {rows:,} rows", f"{seconds:.1f}", f"{memory:.2f} GB"]
            train = "digitlab.train_evaluate(digitlab.Config(hidden=200, epochs=1), data)"
            _, memory, printed = _measure(["-c", f"{read}; print({train}.train_seconds)"])
            yield ["and one epoch on them", f"{float(printed):.2f}", f"{memory:.2f} GB"]


def workers(dataset: Dataset) -> Rows:
    """Seconds and peak memory of the default hidden-size study."""
    train_evaluate(Config(epochs=1), dataset)  # so that neither run pays for compiling
    times = []
    for count in "1", "2":
        with _workspace():
            script = str(FOLDER.parent / "studies" / "hidden_size.py")
            seconds, memory, printed = _measure([script, "--json", "--workers", count], pause=1)
        times.append(seconds)
        best = f"{json.loads(printed)['best']['mean_validation_accuracy']:.2%}"
        speed = f"{times[0] / seconds:.2f}x"
        yield [f"{count} worker(s)", f"{seconds:.0f}", f"{memory:.2f} GB", best, speed]


def study(dataset: Dataset) -> Rows:
    """Seconds for the same 12 trials with their models, each side free to use every core."""
    base = Config(epochs=5)
    grid: dict[str, list[Any]] = {"hidden": [30, 100, 200, 400], "learning_rate": [0.01, 0.03, 0.1]}
    with _workspace():
        started = time.perf_counter()
        best = Study("grid", base, grid, seeds=1).run(dataset).ranking.best.accuracy.mean
        yield ["digitlab, with its report", f"{time.perf_counter() - started:.0f}", f"{best:.2%}"]
    with _workspace() as folder:
        started, home = time.perf_counter(), Path.cwd()
        best = peers.handwritten_study(base, dataset, grid, folder)
        os.chdir(home)
        yield ["hand-written", f"{time.perf_counter() - started:.0f}", f"{best:.2%}"]


PARTS = {part.__name__: part for part in (online, batches, overheads, scale, workers, study)}


def _ours(config: Config, dataset: Dataset) -> peers.Timing:
    result = train_evaluate(config, dataset, test=True)
    return [epoch.seconds for epoch in result.history], result.test_accuracy or 0


def _race(entrants: dict[str, Any]) -> Rows:
    """Each one's median epoch, its test accuracy, and its time as a multiple of the first's."""
    first = None
    for name, train in entrants.items():
        with _one_core():
            seconds, accuracy = train()
        median = statistics.median(seconds)
        first = first or median
        yield [name, f"{median:.3f}", f"{accuracy:.2%}", f"{median / first:.1f}x"]


@contextmanager
def _one_core() -> Iterator[None]:
    """Thread pools that start in here are bound to the core too. macOS has no such binding."""
    bind: Any = getattr(psutil.Process(), "cpu_affinity", lambda cores=None: [])
    cores = bind()
    bind(cores[:1])
    try:
        with threadpool_limits(1):
            yield
    finally:
        bind(cores)


@contextmanager
def _workspace() -> Iterator[str]:
    """A new one, so that the user's own is left alone."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.environ["DIGITLAB_WORKSPACE"] = folder
        yield folder


def _median_time(action: Callable[[], object]) -> str:
    return f"{statistics.median(timeit.repeat(action, 'gc.enable()', number=1, repeat=30)):.3f}"


def _measure(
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


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--quick", action="store_true", help="train on 2,000 images: only a check")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    if unknown := set(args.parts) - set(PARTS):
        raise DigitlabError(f"there is no part {unknown.pop()}: choose from {', '.join(PARTS)}")
    dataset = replace(dataset_from(args), training_limit=2_000 if args.quick else None)
    print(f"{dataset.name} on {platform.platform()}, {os.cpu_count()} cores")
    for name in args.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        rows = list(PARTS[name](dataset))
        header = ["", "seconds", "test accuracy", "time against scratch"]
        if name in ("scale", "workers"):
            header[2:] = "memory", "validation accuracy", "speed"
        elif name == "study":
            header[2] = "validation accuracy"
        print_table(header[: len(rows[0])], rows)


if __name__ == "__main__":
    execute("python experiments/benchmark.py", __doc__, configure, run, None)
