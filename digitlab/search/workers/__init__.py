"""Workers train what they are given. They store nothing."""

import pickle
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from digitlab.data.dataset import Dataset
from digitlab.learners import Learner
from digitlab.learners.behaviour import Behaviour
from digitlab.model.foreign import Packed
from digitlab.training.results import Epoch, Failure, Result

Outcome = Result | Failure
NOT_KEPT = "only the finalists of such a model are stored"
OTHER_CODE = "it computes differently from the code that this study was started with"


@dataclass(frozen=True)
class Order:
    """All that a worker needs for one training, but for the images."""

    learner: bytes  # pickled, so that code which a worker can't load fails only this order
    is_trial: bool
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
            return Failure(OTHER_CODE)
        learner: Learner = pickle.loads(order.learner)
        prune = order.pruning and order.pruning.start(learner.setting.value("epochs"))

        def on_epoch(epoch: Epoch) -> bool:
            return is_dropped() or bool(prune and prune(epoch))

        dataset = replace(dataset, fold=order.fold) if order.fold else dataset
        result = learner.fit(dataset, metric=order.metric, on_epoch=on_epoch).timed(dataset)
        network = result.network
        if order.is_trial and learner.kind != "network":  # they can be far larger than ours
            network = Packed(network.preparation, network.classes, 1, obstacle=NOT_KEPT)
        else:
            network = learner.pack(network)
        result = replace(result, config=None, network=network)  # the coordinator has the learner
        is_sound = result.score is not None and result.ending != "pruned"
        if not (order.further_seeds and is_sound) or result.is_seedless:
            return result
        options: Any = {"metric": order.metric, "on_epoch": lambda epoch: is_dropped()}
        others = [learner.replace(seed=x).fit(dataset, **options) for x in order.further_seeds]
        return replace(result, trial_score=fmean(x.score or 0 for x in (result, *others)))
    except (Exception, SystemExit):
        return Failure(traceback.format_exc())
