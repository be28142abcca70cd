"""Networks drawn at random, so that the kernels can't be fast only where someone looked."""

import math
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.measuring import Rows, one_core
from digitlab import Config, DigitlabError, train_evaluate
from digitlab.data.dataset import Dataset
from digitlab.model.config import choices
from digitlab.training.initial import parameter_count

WORK = 2e10  # multiply-adds for each shape, so that a peer's start-up counts for little


def shapes(
    dataset: Dataset, others: Sequence[Dataset] = (), count: int = 24, seed: int = 0
) -> Rows:
    """Seconds for whole train_evaluate calls on random shapes, on one core."""
    random, datasets = np.random.default_rng(seed), [dataset, *others]
    for config in Config(backend="sklearn"), Config(backend="keras"), Config(conv=4):
        _seconds(config.replace(epochs=1, train_size=100), dataset)  # loads and compiles
    yield ["data", "shape", "images x epochs", "scratch", "sklearn", "keras", "against the faster"]
    ratios: dict[str, list[float]] = {"all": [], f"ReLU on {dataset.name}": []}
    for number in range(count):
        data = datasets[number % len(datasets)]
        config, data = _sized(_draw(random, is_relu=number % 4 == 0), data)
        own, *rivals = (_seconds(config.replace(backend=x), data) for x in choices("backend"))
        ratios["all"].append(ratio := min(rivals) / own)
        if config.activation == "relu" and data.name == dataset.name:
            ratios[f"ReLU on {dataset.name}"].append(ratio)
        text = config.as_text()
        shape = "{hidden} {activation} {optimizer}, batch {batch_size}".format(**text)
        shape = f"conv {text['conv']} of {config.kernel_size}, {shape}" if config.conv else shape
        times = (f"{x:.2f}".replace("inf", "") for x in (own, *rivals))
        yield [data.name, shape, f"{len(data.train):,} x {config.epochs}", *times, f"{ratio:.1f}x"]
    for name, found in ratios.items():
        for word, summary in ("worst", min), ("median", statistics.median):
            yield [name, f"{word} of {len(found)}", "", "", "", "", f"{summary(found):.1f}x"]


def _draw(random: np.random.Generator, is_relu: bool) -> Config:
    def between(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    return Config(
        conv=[between(4, 48) for _ in range(random.choice([0, 0, 0, 0, 0, 0, 1, 2]))],
        kernel_size=random.choice([3, 5]),
        hidden=[between(10, 1000) for _ in range(random.integers(1, 4))],
        batch_size=between(8, 512),
        optimizer=str(random.choice(choices("optimizer"))),
        activation="relu" if is_relu else str(random.choice(choices("activation"))),
    )


def _sized(config: Config, data: Dataset) -> tuple[Config, Dataset]:
    """As many images and epochs as make about WORK."""
    each = parameter_count(config, data) * (1 + 30 / config.batch_size) + 6e4 * sum(config.conv)
    each += 3e6 / config.batch_size  # what a peer spends on a step, whatever its size
    images = min(max(round(WORK / each), 6_000), data.training_limit or 10**9)
    epochs = min(max(round(images / len(data.train)), 1), 5)
    return config.replace(epochs=epochs), replace(data, train=data.train[:images])


def _seconds(config: Config, data: Dataset) -> float:
    """Infinite for a backend that lacks a setting."""
    assert data.validation  # split now, so that no one side pays for it
    started = time.perf_counter()
    try:
        with one_core():
            train_evaluate(config, data)
    except DigitlabError:
        if config.backend == "scratch":
            raise
        return math.inf
    return time.perf_counter() - started
