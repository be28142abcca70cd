"""The one epoch loop, shared by all backends."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from digitlab import backends
from digitlab.data.dataset import Dataset, Split
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.metrics import Metrics, evaluate
from digitlab.model.network import CHUNK, Network
from digitlab.training.initial import initial_network, parameter_count

TRAINING_SAMPLE = 2_000  # training accuracy is measured on at most this many images
PLATEAU_TOLERANCE = 1e-4  # scikit-learn's
EXPLODED_WEIGHT = 1e4

Ending = Literal["completed", "plateau", "diverged", "pruned"]


@dataclass(frozen=True)
class Epoch:
    """The record of one pass over the training images."""

    number: int  # from 1
    learning_rate: float
    seconds: float  # spent training, not measuring
    train_loss: float  # the mean during the pass, with the L2 penalty
    train_accuracy: float  # after the pass, on undistorted images
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    test_accuracy: float | None = None  # only if asked for, and if no epoch is being chosen


@dataclass(frozen=True, eq=False)
class Result:
    config: Config
    network: Network  # of the best validation epoch, or of the last without `hold_out`
    best_epoch: int  # 0 if the first epoch diverged
    ending: Ending
    train_seconds: float
    metrics: Metrics  # on the validation images, or on training images without `hold_out`
    test_metrics: Metrics | None
    history: tuple[Epoch, ...] = field(repr=False)
    cause: str = ""  # how it diverged

    @property
    def validation_accuracy(self) -> float | None:
        return self.metrics.accuracy if self.config.hold_out and self.ending != "diverged" else None

    @property
    def test_accuracy(self) -> float | None:
        return self.test_metrics.accuracy if self.test_metrics else None


@dataclass(frozen=True)
class Failure:
    """A training that raised an error or lost its worker."""

    config: Config
    cause: str
    lost_worker: bool = False


def train_evaluate(
    config: Config,
    data: Any = "mnist",
    *,
    test: bool = False,
    on_epoch: Callable[[Epoch], bool | None] = lambda epoch: None,
) -> Result:
    """Train a network on anything that `load_data` takes, and measure it.

    The test images stay sealed unless `test` is true. `on_epoch` sees each epoch's record, and
    prunes the run by returning true.
    """
    dataset = load_data(data)
    check_trainable(config, dataset)
    if test and not dataset.test:
        raise DigitlabError(f"{dataset.name} has no test images here: load it again to test on it")
    backend = backends.load(config)
    # One thread gives the same weights in a study's worker, a notebook and a rerun.
    with threadpool_limits(1), np.errstate(all="ignore"):
        return _train(backend, config, dataset if test else dataset.sealed(), on_epoch)


def check_trainable(config: Config, dataset: Dataset, at_once: int = 1) -> None:
    """Refuse what the backend lacks, and what won't fit in memory `at_once` times."""
    backends.check_support(config)
    rows = min(config.batch_size, len(dataset.train)) + CHUNK
    # Weights, gradients, the optimiser's two, the best and latest epochs, and copies between.
    floats = 10 * parameter_count(config, dataset) + 4 * rows * sum(config.hidden)
    needed, free = 4 * floats * at_once, psutil.virtual_memory().available
    if needed > free:
        remedy = "fewer nodes" + (f", or fewer than {at_once} workers" if at_once > 1 else "")
        raise DigitlabError(
            f"hidden {config.as_text()['hidden']} needs about {needed / 1e9:,.1f} GB of memory "
            f"and {free / 1e9:,.1f} GB is free: choose {remedy}"
        )


def scheduled_rate(config: Config, epoch: int) -> float:
    if config.schedule == "constant":
        return config.rate
    return config.rate * (1 + math.cos(math.pi * (epoch - 1) / config.epochs)) / 2


def _train(
    backend: type[backends.Backend],
    config: Config,
    dataset: Dataset,
    on_epoch: Callable[[Epoch], bool | None],
) -> Result:
    from digitlab.training.feed import Feed  # needs Numba, which a coordinator does without

    weight_random, feed_random = np.random.default_rng(config.seed).spawn(2)
    best = initial_network(config, dataset, weight_random)
    rows = dataset.training_rows(config.hold_out)
    feed = Feed(dataset.train, rows, best, config, feed_random, backend.block_size)
    trainer = backend(config, best)

    sample = dataset.train[rows[:: math.ceil(len(rows) / TRAINING_SAMPLE)]]
    on_training = make_evaluator(sample, best, config)
    on_validation = make_evaluator(dataset.validation, best, config) if config.hold_out else None
    on_test = make_evaluator(dataset.test, best, config) if dataset.test else None
    start, untrained_loss = best, on_training(best).loss
    cause, guessing = "", 0

    history: list[Epoch] = []
    ending: Ending = "completed"
    best_epoch, best_metrics, seconds = 0, None, 0.0
    lowest_loss, stalled = math.inf, 0
    for number in range(1, config.epochs + 1):
        rate, started = scheduled_rate(config, number), time.perf_counter()
        loss = sum(trainer.train(*block, rate) for block in feed.epoch()) / len(rows)
        weights, biases = trainer.parameters()
        network = replace(best, weights=weights, biases=biases)
        spent = time.perf_counter() - started
        seconds += spent

        if _exploded(network, loss):
            ending, cause = "diverged", f"diverged in epoch {number}"
            break
        metrics = on_training(network)
        guessing = guessing + 1 if _only_guesses(metrics) else 0
        epoch = Epoch(number, rate, spent, loss, metrics.accuracy)
        if on_validation:
            metrics = on_validation(network)
            epoch = replace(
                epoch, validation_loss=metrics.loss, validation_accuracy=metrics.accuracy
            )
        elif on_test:
            epoch = replace(epoch, test_accuracy=on_test(network).accuracy)
        if not on_validation or not best_metrics or metrics.accuracy > best_metrics.accuracy:
            best, best_epoch, best_metrics = network, number, metrics
        history.append(epoch)

        stalled = stalled + 1 if loss > lowest_loss - PLATEAU_TOLERANCE else 0
        lowest_loss = min(loss, lowest_loss)
        if on_epoch(epoch) and number < config.epochs:
            ending = "pruned"
            break
        if config.patience is not None and stalled > config.patience:
            ending = "plateau"
            break

    # A network can recover from a wild start, so a collapse is judged only at the end.
    if ending in ("completed", "plateau") and guessing >= min(2, len(history)):
        overshot = max(x.train_loss for x in history) > 1.1 * untrained_loss
        if overshot or _moved_far(start, network):
            ending = "diverged"
            cause = f"diverged, and only guessed from epoch {len(history) - guessing + 1}"

    return Result(
        config=config,
        network=best,
        best_epoch=best_epoch,
        ending=ending,
        train_seconds=seconds,
        metrics=best_metrics or (on_validation or on_training)(best),
        test_metrics=on_test(best) if on_test and ending != "diverged" else None,
        history=tuple(history),
        cause=cause,
    )


def make_evaluator(images: Split, start: Network, config: Config) -> Callable[[Network], Metrics]:
    """Prepare the images once, since only the weights change from one epoch to the next."""
    inputs = [start.prepare(images.pixels[i : i + CHUNK]) for i in range(0, len(images), CHUNK)]
    return lambda network: evaluate(
        np.concatenate([network.forward(chunk) for chunk in inputs]), images.labels, config
    )


def _exploded(network: Network, loss: float) -> bool:
    bounded = all(np.abs(weights).max() < EXPLODED_WEIGHT for weights in network.weights)
    return not bounded or not math.isfinite(loss)


def _only_guesses(metrics: Metrics) -> bool:
    """It has come less than a tenth of the way from chance, with each class counting alike."""
    recall = metrics.recall[~np.isnan(metrics.recall)]
    return bool(recall.mean() < 0.1 + 0.9 / len(recall))


def _moved_far(start: Network, end: Network) -> bool:
    """This tells a collapse from a rate that was too low to learn anything."""
    pairs = zip(start.weights, end.weights, strict=True)
    return any(np.linalg.norm(after - before) > np.linalg.norm(before) for before, after in pairs)
