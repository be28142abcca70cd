"""Workers train what they are given. They store nothing."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any

from digitlab.data.dataset import Dataset
from digitlab.model.config import Config
from digitlab.search.behaviour import Behaviour
from digitlab.training.loop import train_evaluate
from digitlab.training.results import Epoch, Failure, Result

Outcome = Result | Failure
OTHER_CODE = "it computes differently from the code that this study was started with"


@dataclass(frozen=True)
class Order:
    """All that a worker needs for one training, but for the images."""

    config: Config
    behaviour: Behaviour  # what its code must compute
    metric: str = "accuracy"
    fold: tuple[int, int] | None = None
    pruning: Any = None  # a Pruning; naming the class here would make every worker load Optuna
    further_seeds: tuple[int, ...] = ()  # of a trial, which only steady its score


class Workers(ABC):
    @abstractmethod
    def capacity(self, look_ahead: bool) -> int:
        """How many orders to have out at once. Without `look_ahead`, hardly any should queue."""

    @abstractmethod
    def start(self, order: Order, on_end: Callable[[Outcome], None]) -> None:
        """`on_end` is called once, from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Drop all orders, at once."""


def attempt(order: Order, dataset: Dataset, is_dropped: Callable[[], bool] = bool) -> Outcome:
    try:
        if not order.behaviour.holds_here(dataset):
            return Failure(order.config, OTHER_CODE)
        prune = order.pruning and order.pruning.start(order.config.epochs)

        def on_epoch(epoch: Epoch) -> bool:
            return is_dropped() or bool(prune and prune(epoch))

        dataset = replace(dataset, fold=order.fold) if order.fold else dataset
        train = partial(train_evaluate, data=dataset, metric=order.metric)
        result = train(order.config, on_epoch=on_epoch)
        if not order.further_seeds or result.score is None or result.ending == "pruned":
            return result
        configs = (order.config.replace(seed=seed) for seed in order.further_seeds)
        others = [train(config, on_epoch=lambda epoch: is_dropped()) for config in configs]
        return replace(result, trial_score=fmean(x.score or 0 for x in (result, *others)))
    except Exception:
        return Failure(order.config, traceback.format_exc())
