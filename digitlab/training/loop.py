"""The one epoch loop, shared by all backends."""

import functools
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from threadpoolctl import ThreadpoolController

from digitlab import backends
from digitlab.backends.own import pin
from digitlab.data.dataset import Dataset
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.metrics import Metrics, evaluate, fit_temperature
from digitlab.model.network import Network
from digitlab.training import divergence
from digitlab.training.initial import initial_network
from digitlab.training.memory import check_memory
from digitlab.training.schedules import SCHEDULES

TRAINING_SAMPLE = 2_000  # training accuracy is measured on at most this many images
FEWEST_TO_RECALIBRATE = 500  # validation images; with fewer, a fine-tuned model keeps its own
PLATEAU_TOLERANCE = 1e-4  # scikit-learn's

Ending = Literal["completed", "plateau", "diverged", "pruned"]


@dataclass(frozen=True)
class Epoch:
    """The record of one pass over the training images."""

    number: int  # from 1
    learning_rate: float  # at its start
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
    start_from: Network | None = field(default=None, repr=False)  # what it fine-tuned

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
    start_from: Network | None = None,
) -> Result:
    """Train a network on anything that `load_data` takes, and measure it.

    `start_from` must have the layers of `config`, and read the data as it is.
    """
    dataset, config = load_data(data), config.replace(backend=pin(config.backend))
    if start_from:
        dataset = dataset.with_classes(start_from.classes)
    backend = check_trainable(config, dataset)
    if test and not dataset.test:
        raise DigitlabError(f"{dataset.name} has no test images here: load it again to test on it")
    if config.train_size:
        limit = min(config.train_size, dataset.training_limit or config.train_size)
        dataset = replace(dataset, training_limit=limit)
    # One thread gives the same weights in a study's worker, a notebook and a rerun.
    with _thread_pools(len(sys.modules)).limit(limits=1), np.errstate(all="ignore"):
        result = _train(backend, config, dataset, test, on_epoch, start_from)
    return replace(result, start_from=start_from)


def check_trainable(config: Config, dataset: Dataset) -> type[backends.Backend]:
    """Refuse what won't fit, and what the backend lacks. Return the backend."""
    check_memory(config, dataset)
    return backends.load(config)


@functools.lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small training does, and only an import can add one."""
    return ThreadpoolController()


def _train(
    backend: type[backends.Backend],
    config: Config,
    dataset: Dataset,
    test: bool,
    on_epoch: Callable[[Epoch], bool | None],
    start: Network | None,
) -> Result:
    from digitlab.training.feed import Feed, Scorer  # these need Numba; a coordinator does not

    weight_random, feed_random = np.random.default_rng(config.seed).spawn(2)
    is_fine_tuning = start is not None
    best = start = start or initial_network(config, dataset, weight_random)
    rows, schedule = dataset.training_rows(config.hold_out), SCHEDULES[config.schedule]
    feed = Feed(
        dataset.train, rows, start, config, feed_random, schedule.step or backend.block_size
    )
    trainer = backend(config, start)

    sample = dataset.train[rows[:: math.ceil(len(rows) / TRAINING_SAMPLE)]]
    training = Scorer(sample, trainer)
    validation = Scorer(dataset.validation, trainer) if config.hold_out else None
    testing = Scorer(dataset.test, trainer) if test and dataset.test else None
    watch = divergence.Watch(start, training.loss(training.outputs(start)), sample.labels)

    history: list[Epoch] = []
    ending: Ending = "completed"
    best_epoch, best_accuracy, best_outputs = 0, -1.0, None
    seconds, lowest_loss, stalled = 0.0, math.inf, 0
    for number in range(1, config.epochs + 1):
        started, loss, seen = time.perf_counter(), 0.0, 0
        for inputs, labels, done in feed.epoch():
            progress = (number - 1 + done * bool(schedule.step)) / config.epochs
            loss += trainer.train(inputs, labels, config.rate * schedule.share(progress))
            seen += len(labels)
        network, loss = trainer.network(), loss / seen
        seconds += (spent := time.perf_counter() - started)

        if watch.explodes(network, loss):
            break
        outputs = training.outputs(network)
        watch.note(loss, is_right := outputs.argmax(axis=1) == sample.labels)
        rate = config.rate * schedule.share((number - 1) / config.epochs)
        epoch = Epoch(number, rate, spent, loss, float(is_right.mean()))
        if validation:
            outputs = validation.outputs(network)
            figures = validation.loss(outputs), validation.accuracy(outputs)
            epoch = replace(epoch, validation_loss=figures[0], validation_accuracy=figures[1])
        elif testing:
            epoch = replace(epoch, test_accuracy=testing.accuracy(testing.outputs(network)))
        # A few pictures tie all the time, and fine-tuning has then learnt more by the later epoch.
        wins_tie = is_fine_tuning and epoch.validation_accuracy == best_accuracy
        if (accuracy := epoch.validation_accuracy) is None or accuracy > best_accuracy or wins_tie:
            best, best_epoch, best_accuracy, best_outputs = network, number, accuracy or 0, outputs
        history.append(epoch)

        stalled = stalled + 1 if loss > lowest_loss - PLATEAU_TOLERANCE else 0
        lowest_loss = min(loss, lowest_loss)
        if on_epoch(epoch) and number < config.epochs:
            ending = "pruned"
            break
        if config.patience is not None and stalled > config.patience:
            ending = "plateau"
            break

    cause = "" if ending == "pruned" else watch.verdict(network)
    own = (validation or training).images
    outputs = best.scores(own.pixels) if best_outputs is None else best_outputs
    if validation and not (is_fine_tuning and len(own) < FEWEST_TO_RECALIBRATE):
        best = replace(best, temperature=fit_temperature(outputs, own.labels))
    test_metrics = None
    if testing and not cause:
        test_metrics = evaluate(
            testing.outputs(best, is_latest=False), testing.images.labels, config
        )
    metrics = evaluate(outputs, own.labels, config)
    ending = "diverged" if cause else ending
    return Result(
        config, best, best_epoch, ending, seconds, metrics, test_metrics, tuple(history), cause
    )
