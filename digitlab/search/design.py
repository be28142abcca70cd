"""A study's declaration, and what is wrong with one that can't run."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.pruners import BasePruner, MedianPruner
from optuna.samplers import BaseSampler

from digitlab.analysis.records import FEW_IMAGES, TOLERANCE, Outline
from digitlab.backends.own import pin
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.learners import KINDS, Learner, Tuned, as_learner
from digitlab.model.scoring import metric_name
from digitlab.model.setting import MODEL
from digitlab.search.groups import MOST_GROUPS, Group, named_group, resolve, varied_groups

LIMITS = {"trials": 100_000, "seeds": 400, "finalists": 100}
MOST_FOLDS, LONGEST_MODEL_NAME = 20, 60
SEED_STRIDE = 1_000  # more than any study uses, so that two values of --seed share none
MOST_TRIAL_SEEDS = 5
EXAMPLES = {
    "vary": '{"hidden": [30, 100]}',
    "tune": '{"learning_rate": FloatDistribution(0.01, 1, log=True)}',
    "start": '{"hidden": [30, 100]}',
    "models": '{"dense": Config(), "3-nn": KNeighborsClassifier(3)}',
}


@dataclass(frozen=True)
class Design:
    """docs/writing-a-study.md describes each field."""

    name: str
    base: Any = None  # the model that `vary` and `tune` change
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values or rules to compare
    tune: Mapping[str, BaseDistribution | Callable[[Any], Any]] = field(default_factory=dict)
    trials: int = 6  # for each group; groups of nearly the same size share them
    seeds: int = 3  # fresh ones for each finalist, and more where its verdict needs them
    finalists: int = 1  # of each group
    prune: bool = False
    start: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values or rules tried first
    question: str = ""  # the report's title
    sampler: BaseSampler | None = None
    pruner: BasePruner | None = None
    tolerance: float = TOLERANCE
    folds: int | None = None
    metric: str = "accuracy"
    models: Mapping[str, Any] = field(default_factory=dict)  # by name
    baseline: str | None = None  # the model that the others are compared with

    @cached_property
    def learner(self) -> Learner:
        return as_learner(self.base)

    @property
    def seed(self) -> int:
        """Of the trials. The repeats take those that follow."""
        return self.learner.seed

    @property
    def chosen_pruner(self) -> BasePruner | None:
        return self.pruner or (MedianPruner(4, n_warmup_steps=3) if self.prune else None)

    def groups(self, dataset: Dataset) -> list[Group]:
        named = [named_group(name, model, self.seed) for name, model in self.models.items()]
        if named and not (self.vary or self.tune):
            return named
        varied = varied_groups(self.learner, self.vary, self.tune, dataset)
        if named:  # beside those, each is a model under its label
            names = [group.label or "base" for group in varied]
            varied = [
                replace(group, label=name, learner=as_learner(group.learner, name))
                for group, name in zip(varied, names, strict=True)
            ]
        return varied + named

    def starting_values(self, dataset: Dataset) -> dict[str, list[Any]]:
        return {
            name: [value for value, _ in resolve(self.learner, name, values, dataset)]
            for name, values in self.start.items()
        }

    def with_learners(self, change: Callable[[Learner], Learner]) -> Self:
        """With its base and each of its models changed."""
        models = {}
        for name, model in self.models.items():
            inner, ranges = (model.model, model.ranges) if isinstance(model, Tuned) else (model, {})
            models[name] = Tuned(change(as_learner(inner, name)), **ranges)
        return replace(self, base=change(self.learner), models=models)

    def pinned(self, folders: list[Path]) -> Self:
        """With users' own code fixed at the text that it has now."""
        vary, tune = dict(self.vary), dict(self.tune)
        if isinstance(names := vary.get("backend"), list | tuple):
            vary["backend"] = [pin(name, folders) for name in names]
        if isinstance(tuned := tune.get("backend"), CategoricalDistribution):
            tune["backend"] = CategoricalDistribution([pin(x, folders) for x in tuned.choices])
        pinned = self.with_learners(lambda learner: learner.pinned(folders))
        return replace(pinned, vary=vary, tune=tune, metric=metric_name(self.metric))

    def outline(self, dataset: Dataset) -> Outline:
        groups, pruner = self.groups(dataset), self.chosen_pruner
        training, validation = len(dataset.training_rows()), len(dataset.validation_rows)
        # On few images one seed says little about a trial, and further ones cost little.
        trial_seeds = min(math.ceil(FEW_IMAGES / validation), MOST_TRIAL_SEEDS)
        if self.folds:
            validation = len(dataset.train)
            training = min(validation - validation // self.folds, dataset.training_limit or 10**9)
        tuned: dict[str, str] = {}
        for group in groups if self.models else groups[:1]:
            tuned |= group.space_json
        return Outline(
            question=self.question[:300],
            varied=[MODEL] if self.models else list(self.vary),
            tuned=tuned,
            finalists=self.finalists,
            data=dataset.name,
            training_images=training,
            validation_images=validation,
            groups=len(groups),
            seeds=self.seeds,
            tolerance=self.tolerance,
            folds=self.folds,
            sampler=type(self.sampler).__name__ if self.sampler else "SurfaceSampler",
            pruner=type(pruner).__name__ if pruner else "",
            metric=self.metric,
            trial_seeds=trial_seeds,
            has_models=bool(self.models),
            baseline=self.baseline,
        )

    def check_types(self) -> None:
        """What must hold before anything can be asked of it."""
        for name, example in EXAMPLES.items():
            given = getattr(self, name)
            if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
                raise DigitlabError(
                    f"{name} can't be {given!r:.60}: give a dictionary by name, as in {example}"
                )
        if isinstance(self.base, Mapping | list | tuple):
            raise DigitlabError("base is one model, such as Config(): give several as models=")
        kinds: dict[str, Any] = {
            "name": str,
            "question": str,
            "tolerance": numbers.Real,
            "baseline": str | None,
        }
        for name, kind in kinds.items():
            if not isinstance(given := getattr(self, name), kind):
                wanted = "a number" if name == "tolerance" else "text"
                raise DigitlabError(f"{name} can't be {given!r:.60}: give {wanted}")
        if self.prune not in (True, False):
            raise DigitlabError("prune is True or False: give an Optuna pruner as pruner=")
        for name, kind in ("sampler", BaseSampler), ("pruner", BasePruner):
            if not isinstance(given := getattr(self, name), kind | None):
                raise DigitlabError(f"{name} can't be {given!r}: give one from optuna.{name}s")
        for name in LIMITS:
            _check_count(name, getattr(self, name), 1, LIMITS[name])

    def check(self, dataset: Dataset) -> list[Learner]:
        """Refuse a design that can't run. Return its learners at the edges of their spaces."""
        self.check_types()
        if not self.name.strip() or len(self.name) > 200:
            raise DigitlabError(f"a study can't be named {self.name!r}: use 1 to 200 characters")
        if self.folds is not None:
            _check_count("folds", self.folds, 2, min(MOST_FOLDS, len(dataset.train) // 2))
        if not 0 <= self.tolerance < 100:
            raise DigitlabError(f"tolerance can't be {self.tolerance}: give points, from 0 to 100")
        if both := self.vary.keys() & self.tune.keys():
            raise DigitlabError(f"{both.pop()} is both varied and tuned: choose one")
        for name, values in self.starting_values(dataset).items():
            if name not in self.tune or not values:
                raise DigitlabError(f"start has {name}: tune it too, and give it some values")
        groups = self.groups(dataset)
        self._check_models(groups)
        for group in groups:
            searched = {*group.space, *(() if group.family else self.vary)}
            if {"seed", "hold_out"} & searched or group.setting.text("hold_out") == "False":
                raise DigitlabError("a study sets seed and hold_out itself: leave them out")
            is_dense = group.setting.values.get("conv") == "none" and "conv" not in searched
            if is_dense and (idle := searched & {"kernel_size", "padding"}):
                raise DigitlabError(
                    f"{min(idle)} changes nothing without convolutions: set conv too"
                )
        return [learner for group in groups for learner in group.extremes]

    def _check_models(self, groups: list[Group]) -> None:
        names = [group.label for group in groups] if self.models else []
        if len(names) > MOST_GROUPS:
            raise DigitlabError(f"there are {len(names):,} models: the limit is {MOST_GROUPS:,}")
        for name in self.models:
            if (
                not 0 < len(name.strip()) == len(name) <= LONGEST_MODEL_NAME
                or names.count(name) > 1
            ):
                raise DigitlabError(
                    f"a model can't be named {name!r}: use 1 to {LONGEST_MODEL_NAME} characters "
                    "with no space at either end, and a name of its own"
                )
        if self.baseline is not None and self.baseline not in names:
            remedy = f"choose from {', '.join(names)}" if names else f"give models, each {KINDS}"
            raise DigitlabError(f"the baseline {self.baseline!r} is none of the models: {remedy}")


def _check_count(name: str, count: Any, least: int, most: int) -> None:
    if not (isinstance(count, numbers.Integral) and least <= int(count) <= most):
        raise DigitlabError(f"{name} can't be {count!r}: give {least} to {most:,}")
