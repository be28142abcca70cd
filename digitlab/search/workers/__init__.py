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
class Task:
    """All that a worker needs for one training, but for the images."""

    learner: bytes  # pickled, so that code which a worker can't load fails only this task
    is_trial: bool
    behaviour: Behaviour  # what its code must compute
    metric: str = "accuracy"
    fold: tuple[int, int] | None = None
    pruning: Any = None  # a Pruning; naming the class here would make every worker load Optuna
    further_seeds: tuple[int, ...] = ()  # of a trial, which only steady its score


class Workers(ABC):
    @abstractmethod
    def capacity(self, look_ahead: bool) -> int:
        """How many tasks to have out at once. Without `look_ahead`, hardly any should queue."""

    @abstractmethod
    def start(self, task: Task, on_end: Callable[[Outcome], None]) -> None:
        """`on_end` is called once, from any thread."""

    @abstractmethod
    def close(self) -> None:
        """Drop all tasks, at once."""


def attempt(task: Task, dataset: Dataset, is_dropped: Callable[[], bool] = bool) -> Outcome:
    try:
        if not task.behaviour.holds_here(dataset):
            return Failure(OTHER_CODE)
        learner: Learner = pickle.loads(task.learner)
        prune = task.pruning and task.pruning.start(learner.setting.value("epochs"))

        def on_epoch(epoch: Epoch) -> bool:
            return is_dropped() or bool(prune and prune(epoch))

        dataset = replace(dataset, fold=task.fold) if task.fold else dataset
        result = learner.fit(dataset, metric=task.metric, on_epoch=on_epoch).timed(dataset)
        network = result.network
        if task.is_trial and learner.kind != "network":  # they can be far larger than ours
            network = Packed(network.preparation, network.classes, 1, obstacle=NOT_KEPT)
        else:
            network = learner.pack(network)
        result = replace(result, config=None, network=network)  # the coordinator has the learner
        is_sound = result.score is not None and result.ending != "pruned"
        if not (task.further_seeds and is_sound) or result.is_seedless:
            return result
        options: Any = {"metric": task.metric, "on_epoch": lambda epoch: is_dropped()}
        others = [learner.replace(seed=x).fit(dataset, **options) for x in task.further_seeds]
        return replace(result, trial_score=fmean(x.score or 0 for x in (result, *others)))
    except (Exception, SystemExit):
        return Failure(traceback.format_exc())
