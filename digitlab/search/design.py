"""A study's declaration, and the groups of trials that it gives on a dataset."""

import hashlib
import inspect
import itertools
import json
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json
from optuna.pruners import BasePruner, MedianPruner
from optuna.samplers import BaseSampler, GridSampler

from digitlab.analysis.records import FEW_IMAGES, TOLERANCE, Outline, Range, label, setting_key
from digitlab.backends.own import pin
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.scoring import metric_name

LIMITS = {"trials": 100_000, "seeds": 400, "finalists": 100}
MOST_GROUPS, MOST_FOLDS = 2_000, 20
SEED_STRIDE = 1_000  # more than any study uses, so that two values of --seed share none
MOST_TRIAL_SEEDS = 5


@dataclass(frozen=True, eq=False)
class Group:
    """One combination of the varied values, with the space that is searched for it."""

    label: str
    config: Config
    rules: tuple[str, ...]  # the rules of thumb that gave it
    space: dict[str, BaseDistribution]

    @cached_property
    def space_json(self) -> dict[str, str]:
        return {name: distribution_to_json(each) for name, each in self.space.items()}

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return {name: Range.from_json(text) for name, text in self.space_json.items()}


@dataclass(frozen=True)
class Design:
    """docs/writing-a-study.md describes each field."""

    name: str
    base: Config = field(default_factory=Config)
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values or rules to compare
    tune: Mapping[str, BaseDistribution | Callable[[Config], Any]] = field(default_factory=dict)
    trials: int = 6  # for each group; groups of nearly the same size share them
    seeds: int = 3  # fresh ones for each finalist, and as many again while its verdict is open
    finalists: int = 1  # of each group
    prune: bool = False
    start: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values or rules tried first
    question: str = ""  # the report's title
    sampler: BaseSampler | None = None
    pruner: BasePruner | None = None
    tolerance: float = TOLERANCE
    folds: int | None = None
    metric: str = "accuracy"

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", metric_name(self.metric))

    def check(self, dataset: Dataset) -> list[Config]:
        """Refuse a design that can't run. Return the configs at the edges of its space."""
        self._check_fields(dataset)
        if both := self.vary.keys() & self.tune.keys():
            raise DigitlabError(f"{both.pop()} is both varied and tuned: choose one")
        if not self.base.hold_out or {"seed", "hold_out"} & {*self.vary, *self.tune}:
            raise DigitlabError("a study sets seed and hold_out itself: leave them out")
        searched = {*self.vary, *self.tune}
        if "kernel_size" in searched and "conv" not in searched and not self.base.conv:
            raise DigitlabError("kernel_size changes nothing without convolutions: set conv too")
        for name, values in self.starting_values(dataset).items():
            if name not in self.tune or not values:
                raise DigitlabError(f"start has {name}: tune it too, and give it some values")
        return [
            group.config.replace(**change)
            for group in self.groups(dataset)
            for change in _extremes(group.ranges) or [{}]
        ]

    def groups(self, dataset: Dataset) -> list[Group]:
        """Values that come out equal are merged, and keep the names of all their rules."""
        axes = [
            [(name, *x) for x in _resolve(name, self.vary[name], dataset)] for name in self.vary
        ]
        if (count := math.prod(map(len, axes))) > MOST_GROUPS:
            raise DigitlabError(f"vary gives {count:,} groups: the limit is {MOST_GROUPS:,}")
        rules: dict[Config, list[str]] = {}
        available = len(dataset.training_rows())
        for combination in itertools.product(*axes):
            config = self.base.replace(**{name: value for name, value, _ in combination})
            if "train_size" in self.vary:  # sizes past the data's are one
                config = config.replace(train_size=min(config.train_size or available, available))
            known = rules.setdefault(config, [])
            known += [rule for _, _, rule in combination if rule and rule not in known]
        return [
            Group(label(config, self.vary), config, tuple(names), self._space(config))
            for config, names in rules.items()
        ]

    def starting_values(self, dataset: Dataset) -> dict[str, list[Any]]:
        return {
            name: [value for value, _ in _resolve(name, values, dataset)]
            for name, values in self.start.items()
        }

    def pinned(self, folders: list[Path]) -> Self:
        """With users' own backends fixed at the text that they have now."""
        vary, tune = dict(self.vary), dict(self.tune)
        if isinstance(names := vary.get("backend"), list | tuple):
            vary["backend"] = [pin(name, folders) for name in names]
        if isinstance(tuned := tune.get("backend"), CategoricalDistribution):
            tune["backend"] = CategoricalDistribution([pin(x, folders) for x in tuned.choices])
        base = self.base.replace(backend=pin(self.base.backend, folders))
        return replace(self, base=base, vary=vary, tune=tune)

    @property
    def chosen_pruner(self) -> BasePruner | None:
        return self.pruner or (MedianPruner(4, n_warmup_steps=3) if self.prune else None)

    def identity(self, dataset: Dataset) -> str:
        """Equal only for the same search. More trials or seeds change nothing."""
        groups = sorted(self.groups(dataset), key=lambda group: setting_key(group.config))
        facts = {
            "groups": [setting_key(group.config) for group in groups],
            "seed": self.base.seed,
            "varied": list(self.vary),
            "tuned": groups[0].space_json,
            "start": self.starting_values(dataset),
            "prune": self.prune,
            "data": [dataset.fingerprint, dataset.training_limit],
        }
        # Later fields count only where they are used, so that stored studies keep their identity.
        later = {
            "spaces": [x.space_json for x in groups if x.space != groups[0].space],
            "sampler": self.sampler and _describe(self.sampler),
            "pruner": self.pruner and _describe(self.pruner),
            "folds": self.folds,
            "metric": self.metric != "accuracy" and self.metric,
        }
        facts |= {name: value for name, value in later.items() if value}
        if not (self.sampler or self.pruner):
            return _digest(facts)
        return f"{_digest(facts)}:{_digest([_arguments(self.sampler), _arguments(self.pruner)])}"

    def outline(self, dataset: Dataset) -> Outline:
        groups, pruner = self.groups(dataset), self.chosen_pruner
        training, validation = len(dataset.training_rows()), len(dataset.validation_rows)
        # On few images one seed says little about a trial, and further ones cost little.
        trial_seeds = min(math.ceil(FEW_IMAGES / validation), MOST_TRIAL_SEEDS)
        if self.folds:
            validation = len(dataset.train)
            training = min(validation - validation // self.folds, dataset.training_limit or 10**9)
        return Outline(
            question=self.question[:300],
            varied=list(self.vary),
            tuned=groups[0].space_json,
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
        )

    def _check_fields(self, dataset: Dataset) -> None:
        if not self.name.strip() or len(self.name) > 200:
            raise DigitlabError(f"a study can't be named {self.name!r}: use 1 to 200 characters")
        counts = [(name, getattr(self, name), 1, most) for name, most in LIMITS.items()]
        if self.folds is not None:
            counts.append(("folds", self.folds, 2, min(MOST_FOLDS, len(dataset.train) // 2)))
        for name, count, least, most in counts:
            if not (isinstance(count, numbers.Integral) and least <= int(count) <= most):
                raise DigitlabError(f"{name} can't be {count}: give {least} to {most:,}")
        if not 0 <= self.tolerance < 100:
            raise DigitlabError(f"tolerance can't be {self.tolerance}: give points, from 0 to 100")
        if self.prune not in (True, False):
            raise DigitlabError("prune is True or False: give an Optuna pruner as pruner=")
        for name, kind in ("sampler", BaseSampler), ("pruner", BasePruner):
            if not isinstance(given := getattr(self, name), kind | None):
                raise DigitlabError(f"{name} can't be {given!r}: give one from optuna.{name}s")

    def _space(self, config: Config) -> dict[str, BaseDistribution]:
        space = {}
        for name, each in self.tune.items():
            try:
                space[name] = found = each(config) if callable(each) else each
            except Exception as error:
                raise DigitlabError(f"the range of {name} failed: {error!r}") from error
            if not isinstance(found, BaseDistribution):
                raise DigitlabError(
                    f"{name} is tuned over {found!r}: give an Optuna distribution, "
                    "such as FloatDistribution(0.01, 1, log=True)"
                )
            if any(isinstance(x, tuple | list) for x in getattr(found, "choices", ())):
                raise DigitlabError(
                    f'Optuna stores only plain choices: give {name} as text, like "100x50"'
                )
        return space


def _describe(thing: object) -> list[object]:
    """A sampler or pruner by its class, and its grid if it has one."""
    is_grid = isinstance(thing, GridSampler)
    return [type(thing).__name__, vars(thing).get("_search_space") if is_grid else None]


def _arguments(thing: Any) -> Any:
    """What a sampler or pruner was made with, but for its seed. Optuna keeps `x` as `_x`."""
    if isinstance(thing, BaseSampler | BasePruner):
        found = {"class": type(thing).__name__}
        for name, parameter in inspect.signature(type(thing)).parameters.items():
            value = getattr(thing, f"_{name}", getattr(thing, name, parameter.default))
            if name != "seed" and _arguments(value) != _arguments(parameter.default):
                found[name] = _arguments(value)
        return found
    if isinstance(thing, dict):
        return {str(key): _arguments(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [_arguments(each) for each in thing]
    if isinstance(thing, numbers.Real | str | None):
        return thing
    return getattr(thing, "__name__", type(thing).__name__)


def _digest(facts: object) -> str:
    text = json.dumps(facts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _extremes(ranges: dict[str, Range]) -> list[dict[str, Any]]:
    return [
        {name: x} for name, each in ranges.items() for x in each.choices or (each.low, each.high)
    ]


def _resolve(name: str, values: Sequence[Any], dataset: Dataset) -> list[tuple[Any, str]]:
    """Each value, with the name of the rule that gave it."""
    if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
        raise DigitlabError(f"{name} is given as {values!r}: give a list of values or rules")
    return [_apply(x, name, dataset) if callable(x) else (x, "") for x in values]


def _apply(rule: Any, name: str, dataset: Dataset) -> tuple[Any, str]:
    inputs, outputs = math.prod(dataset.image_shape), len(dataset.classes)
    title = getattr(rule, "__name__", type(rule).__name__)
    try:
        value = rule(inputs, outputs)
        if name == "hidden":
            value = round(value) if isinstance(value, numbers.Real) else tuple(map(round, value))
        Config(**{name: value})
    except Exception as error:
        raise DigitlabError(f"the rule {title}({inputs}, {outputs}) failed: {error}") from error
    return value, title
