"""The one epoch loop, shared by all backends."""

import functools
import math
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from digitlab import backends
from digitlab.backends.own import pin
from digitlab.data.dataset import Dataset
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.metrics import evaluate, fit_temperature
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.model.scoring import metric_name
from digitlab.training import divergence
from digitlab.training.initial import initial_network, parameter_count
from digitlab.training.memory import check_memory
from digitlab.training.results import Ending, Epoch, Result
from digitlab.training.schedules import SCHEDULES
from digitlab.training.selection import EpochSelection

TRAINING_SAMPLE = 2_000  # training accuracy is measured on at most this many images
FEWEST_TO_RECALIBRATE = 500  # validation images; with fewer, a fine-tuned model keeps its own
PLATEAU_TOLERANCE = 1e-4  # scikit-learn's


def train_evaluate(
    config: Config,
    data: Any = "mnist",
    *,
    test: bool = False,
    on_epoch: Callable[[Epoch], bool | None] = lambda epoch: None,
    start_from: Network | None = None,
    metric: str = "accuracy",
) -> Result:
    """Train a network on anything that `load_data` takes, and measure it.

    `start_from` must have the layers of `config`, and read the data as it is.
    """
    dataset, config = load_data(data), config.replace(backend=pin(config.backend))
    if start_from:
        dataset = dataset.with_classes(start_from.classes)
    backend = check_trainable(config, dataset)
    random = np.random.default_rng(config.seed).spawn(2)[0]
    start = start_from or initial_network(config, dataset, random)
    result = train_with(
        backend(config, start),
        dataset,
        test=test,
        on_epoch=on_epoch,
        metric=metric,
        is_fine_tuning=start_from is not None,
    )
    return replace(result, start_from=start_from, parameters=parameter_count(config, dataset))


def train_with(
    trainer: backends.Backend,
    dataset: Dataset,
    *,
    test: bool = False,
    on_epoch: Callable[[Epoch], bool | None] = lambda epoch: None,
    metric: str = "accuracy",
    is_fine_tuning: bool = False,
) -> Result:
    """Take a backend through the epochs of its config."""
    if test and not dataset.test:
        raise DigitlabError(f"{dataset.name} has no test images here: load it again to test on it")
    weights = trainer.config.class_weight
    if isinstance(weights, tuple) and (len(weights) != len(dataset.classes) or not any(weights)):
        raise DigitlabError(
            f"class_weight can't be {trainer.config.as_text()['class_weight']}: give balanced, "
            f"or a weight for each of the {len(dataset.classes)} classes"
        )
    dataset = dataset.limited(trainer.config.train_size)
    # One thread gives the same weights in a study's worker, a notebook and a rerun.
    with _thread_pools(len(sys.modules)).limit(limits=1), np.errstate(all="ignore"):
        return _train(trainer, dataset, test, on_epoch, metric_name(metric), is_fine_tuning)


def check_trainable(config: Config, dataset: Dataset) -> type[backends.Backend]:
    """Refuse what won't fit, and what the backend lacks. Return the backend."""
    check_memory(config, dataset)
    return backends.load(config)


@functools.lru_cache(1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding them takes longer than a small training does, and only an import can add one."""
    return ThreadpoolController()


def _train(
    trainer: backends.Backend,
    dataset: Dataset,
    test: bool,
    on_epoch: Callable[[Epoch], bool | None],
    metric: str,
    is_fine_tuning: bool,
) -> Result:
    from digitlab.training.feed import Feed, Scorer  # these need Numba; a coordinator does not

    config, best = trainer.config, trainer.start
    start, random = best, np.random.default_rng(config.seed).spawn(2)[1]
    rows, schedule = dataset.training_rows(config.hold_out), SCHEDULES[config.schedule]
    feed = Feed(dataset.train, rows, start, config, random, schedule.step or trainer.block_size)

    sample = dataset.train[rows[:: math.ceil(len(rows) / TRAINING_SAMPLE)]]
    training = Scorer(sample, trainer)
    validation = Scorer(dataset.validation, trainer) if config.hold_out else None
    testing = Scorer(dataset.test, trainer) if test and dataset.test else None
    watch = divergence.Watch(start, training.loss(training.outputs(start)), sample.labels)

    # A few pictures tie all the time, and fine-tuning has then learnt more by the later epoch.
    selection = validation and EpochSelection(
        validation.images, len(start.classes), metric, later_wins_ties=is_fine_tuning
    )

    history: list[Epoch] = []
    ending: Ending = "completed"
    best_epoch, best_outputs = 0, None
    seconds, lowest_loss, stalled = 0.0, math.inf, 0
    for number in range(1, config.epochs + 1):
        started, loss, seen = time.perf_counter(), 0.0, 0
        for inputs, labels, done in feed.epoch():
            progress = (number - 1 + (done if schedule.step else 0)) / config.epochs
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
        is_best = True
        if validation and selection:
            outputs = validation.outputs(network)
            predicted = validation.predicted(outputs)
            score, is_best = selection.add(predicted)
            epoch = replace(
                epoch,
                validation_loss=validation.loss(outputs),
                validation_accuracy=validation.accuracy(predicted),
                validation_score=None if metric == "accuracy" else score,
            )
        elif testing:
            predicted = testing.predicted(testing.outputs(network))
            epoch = replace(epoch, test_accuracy=testing.accuracy(predicted))
        if is_best:
            best, best_epoch, best_outputs = network, number, outputs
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
    result = Result(
        config, best, best_epoch, ending, seconds, metrics, test_metrics, tuple(history), cause
    )
    cross_fitted = selection.cross_fitted if selection and not cause else None
    return replace(
        result,
        metric=metric,
        cross_fitted=cross_fitted,
        train_accuracy=history[best_epoch - 1].train_accuracy if best_epoch else None,
        size=best.size,
        remark=_idle_settings(config, best),
    )


def _idle_settings(config: Config, network: Predictor) -> str:
    idle = [name for name in ("deskew", "styles", "non_digits") if getattr(config, name)]
    if idle and network.preparation.mean_photo:
        return f"{' and '.join(idle)} had no effect: photos and colour have no ink on clean paper"
    return ""
