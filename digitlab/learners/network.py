"""Our own network as a learner."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from digitlab.backends.own import pin
from digitlab.data.dataset import Dataset
from digitlab.learners import Learner
from digitlab.model.config import Config
from digitlab.model.setting import Setting
from digitlab.training.initial import parameter_count
from digitlab.training.loop import train_evaluate
from digitlab.training.memory import check_memory
from digitlab.training.results import Result


@dataclass(frozen=True, eq=False)
class NetworkLearner(Learner):
    model: Config
    kind = "network"

    @cached_property
    def own_setting(self) -> Setting:
        return self.model.setting

    @property
    def described(self) -> Config:
        return self.model

    def replace(self, **changes: Any) -> Self:
        return replace(self, model=self.model.replace(**changes))

    def fit(self, dataset: Dataset, **options: Any) -> Result:
        return train_evaluate(self.model, dataset, **options)

    def pinned(self, folders: Iterable[Path]) -> Self:
        return self.replace(backend=pin(self.model.backend, folders))

    def check(self, dataset: Dataset, workers: int) -> None:
        check_memory(self.model, dataset, workers)

    def cost(self, dataset: Dataset) -> float:
        return parameter_count(self.model, dataset)
