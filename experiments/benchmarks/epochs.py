"""Seconds an epoch."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from loky import cpu_count

from benchmarks import peers
from benchmarks.measuring import Rows, one_core
from digitlab import Config, train_evaluate
from digitlab.data.dataset import Dataset

BOOK = Config.from_toml(Path(__file__).parents[1] / "scratch_book.toml").replace(epochs=3)
ADAM = Config(optimizer="adam", batch_size=128, epochs=3)
HEADER: list[object] = ["", "seconds", "test accuracy", "time against scratch"]


def cores(dataset: Dataset) -> Rows:
    """Seconds an epoch on the whole machine, beside one thread and beside PyTorch."""
    configs = {
        "conv 16, 32; 128 nodes; batch 128": ADAM.replace(conv=(16, 32), hidden=128),
        "conv 32, 64; 128 nodes; batch 128": ADAM.replace(conv=(32, 64), hidden=128),
        "784, 784; batch 200": ADAM.replace(hidden=(784, 784), batch_size=200),
        "800 sigmoid; batch 128": ADAM.replace(hidden=800, activation="sigmoid"),
        "100; batch 64": ADAM.replace(hidden=100, batch_size=64),
    }
    yield ["", "scratch", "on one thread", "PyTorch", "PyTorch, bfloat16"]
    for name, config in configs.items():
        timings = [_ours(config, dataset), _ours(config, dataset, threads=1)]
        if find_spec("torch"):
            rival = partial(peers.torch_loop, peers.Problem(config, dataset), threads=cpu_count())
            timings += [rival(), rival(bfloat16=True)]
        own, *others = (statistics.median(seconds) for seconds, _ in timings)
        cells = [f"{x:.3f} ({x / own:.1f}x)" for x in others]
        yield [name, f"{own:.3f}", *cells, *[""] * (3 - len(cells))]


def online(dataset: Dataset) -> Rows:
    """Seconds an epoch for scratch_book, at batch size 1, on one core."""
    problem = peers.Problem(BOOK, dataset)
    rivals: dict[str, Callable[[], peers.Timing]] = {
        "NumPy loop, float64": partial(peers.numpy_loop, problem, np.float64),
        "NumPy loop, float32": partial(peers.numpy_loop, problem, np.float32),
    }
    if find_spec("jax"):
        rivals["JAX lax.scan"] = partial(peers.jax_scan, problem)
    yield HEADER
    yield from _race({"scratch": partial(_ours, BOOK, dataset), **rivals})


def dense(dataset: Dataset) -> Rows:
    """Seconds an epoch for dense networks, and what measuring adds, on one core."""
    sigmoid = ADAM.replace(activation="sigmoid")
    configs = {
        "784, 784, Adam, batch 200": ADAM.replace(
            hidden=(784, 784), batch_size=200, learning_rate=1e-3
        ),
        "146, 146, 146, SGD, batch 64": Config(hidden=(146,) * 3, epochs=3),
        **{
            f"{size} sigmoid, Adam, batch 128": sigmoid.replace(hidden=size)
            for size in (10, 32, 800)
        },
        "10 sigmoid, distorted": sigmoid.replace(hidden=10, affine=1, elastic=1),
    }
    yield ["", "scratch", "measuring", "sklearn backend", "keras backend"]
    for name, config in configs.items():
        ends: list[float] = []
        with one_core():
            longer = config.replace(epochs=9)  # measuring takes a few milliseconds only
            history = train_evaluate(longer, dataset, on_epoch=partial(_note_time, ends)).history
            others = [_ours(config.replace(backend=x), dataset)[0] for x in ("sklearn", "keras")]
        measuring = np.median(np.diff(ends) / [x.seconds for x in history[1:]]) - 1
        own = statistics.median(x.seconds for x in history)
        rivals = (f"{(x := statistics.median(each)):.3f} ({x / own:.1f}x)" for each in others)
        yield [name, f"{own:.3f}", f"{measuring:.1%}", *rivals]


def conv(dataset: Dataset) -> Rows:
    """Seconds an epoch for convolutions and 128 dense nodes, Adam at batch 128, on one core."""
    yield HEADER
    for channels, size in ((16, 32), 5), ((6, 16), 5), ((32, 64), 3), ((24,), 7):
        config = ADAM.replace(conv=channels, kernel_size=size, hidden=128, hold_out=False, epochs=1)
        problem = peers.Problem(config, dataset)
        entrants = {"scratch": partial(_ours, config, dataset)}
        entrants["Keras fit"] = partial(peers.keras_fit, problem)
        if find_spec("torch"):
            entrants["PyTorch"] = partial(peers.torch_loop, problem, channels_last=False)
            entrants["PyTorch, channels last"] = partial(
                peers.torch_loop, problem, channels_last=True
            )
        yield from _race(
            {f"{channels} of {size}x{size}: {name}": x for name, x in entrants.items()}
        )


def sprint(dataset: Dataset) -> Rows:
    """Training time and test accuracy of experiments/conv_quick.toml, on one core."""
    config = Config.from_toml(Path(__file__).parents[1] / "conv_quick.toml")
    yield ["seed", "seconds", "test accuracy"]
    for seed in range(3):
        with one_core():
            seconds, accuracy = _ours(config.replace(seed=seed), dataset)
        yield [seed, f"{sum(seconds):.2f}", f"{accuracy:.2%}"]


def _note_time(times: list[float], epoch: object) -> None:
    times.append(time.perf_counter())


def _ours(config: Config, dataset: Dataset, threads: int | None = None) -> peers.Timing:
    result = train_evaluate(config, dataset, test=True, threads=threads)
    return [epoch.seconds for epoch in result.history], result.test_accuracy or 0


def _race(entrants: dict[str, Any]) -> Rows:
    """Each one's median epoch, its test accuracy, and its time as a multiple of the first's."""
    first = None
    for name, train in entrants.items():
        with one_core():
            seconds, accuracy = train()
        median = statistics.median(seconds)
        first = first or median
        yield [name, f"{median:.3f}", f"{accuracy:.2%}", f"{median / first:.1f}x"]
