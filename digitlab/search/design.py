"""A study's declaration, and the groups of trials that it gives on a dataset."""

import hashlib
import itertools
import json
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, distribution_to_json

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.model.config import Config


@dataclass(frozen=True, eq=False)
class Group:
    """One combination of the varied values. Each is tuned apart, on the same budget."""

    label: str
    config: Config
    rules: tuple[str, ...]  # the rules of thumb that gave it


@dataclass(frozen=True)
class Design:
    name: str
    base: Config = field(default_factory=Config)
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values or rules to compare
    tune: Mapping[str, BaseDistribution] = field(default_factory=dict)  # searched in each group
    trials: int = 6  # for each group
    seeds: int = 3  # fresh ones, for each finalist
    finalists: int = 1  # of each group
    prune: bool = False
    start: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # values or rules tried first
    question: str = ""  # the report's title

    def check(self, dataset: Dataset) -> list[Config]:
        """Refuse a design that can't run. Return the configs at the corners of its space."""
        if not self.name.strip() or len(self.name) > 200:
            raise DigitlabError(f"a study can't be named {self.name!r}: use 1 to 200 characters")
        for name in "trials", "seeds", "finalists":
            if (count := getattr(self, name)) < 1:
                raise DigitlabError(f"{name} can't be {count}: give at least 1")
        if both := self.vary.keys() & self.tune.keys():
            raise DigitlabError(f"{both.pop()} is both varied and tuned: choose one")
        if not self.base.hold_out or {"seed", "hold_out"} & {*self.vary, *self.tune}:
            raise DigitlabError("a study sets seed and hold_out itself: leave them out")
        extremes = [{name: x} for name, each in self.tune.items() for x in _extremes(name, each)]
        for name, values in self.starting_values(dataset).items():
            if name not in self.tune or not values:
                raise DigitlabError(f"start has {name}: tune it too, and give it some values")
        groups = self.groups(dataset)
        return [group.config.replace(**change) for group in groups for change in extremes or [{}]]

    def groups(self, dataset: Dataset) -> list[Group]:
        """Values that come out equal are merged, and keep the names of all their rules."""
        axes = [
            [(name, *x) for x in _resolve(name, self.vary[name], dataset)] for name in self.vary
        ]
        rules: dict[Config, list[str]] = {}
        for combination in itertools.product(*axes):
            config = self.base.replace(**{name: value for name, value, _ in combination})
            known = rules.setdefault(config, [])
            known += [rule for _, _, rule in combination if rule and rule not in known]
        return [Group(label(config, self.vary), config, tuple(x)) for config, x in rules.items()]

    def starting_values(self, dataset: Dataset) -> dict[str, list[Any]]:
        return {
            name: [value for value, _ in _resolve(name, values, dataset)]
            for name, values in self.start.items()
        }

    def identity(self, dataset: Dataset) -> str:
        """Equal only where trials can be compared. More trials or seeds change nothing."""
        facts = {
            "groups": sorted(setting_key(group.config) for group in self.groups(dataset)),
            "seed": self.base.seed,
            "varied": list(self.vary),
            "tuned": {name: distribution_to_json(each) for name, each in self.tune.items()},
            "start": self.starting_values(dataset),
            "prune": self.prune,
            "data": [dataset.fingerprint, dataset.training_limit],
        }
        text = json.dumps(facts, sort_keys=True, default=str)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def description(self, dataset: Dataset) -> dict[str, Any]:
        """What a report needs to know besides the runs."""
        return {
            "question": self.question[:300],
            "varied": list(self.vary),
            "tuned": {name: distribution_to_json(each) for name, each in self.tune.items()},
            "finalists": self.finalists,
            "data": dataset.name,
            "training_images": len(dataset.training_rows()),
            "validation_images": len(dataset.validation_rows),
        }


def setting_key(config: Config) -> str:
    """Equal for configs that differ only in their seed."""
    return json.dumps({**config.identity(), "seed": ""}, sort_keys=True)


def label(config: Config, names: Any) -> str:
    return " ".join(f"{name}={shown(config, name)}" for name in names)


def shown(config: Config, name: str) -> str:
    """A field as tables show it, with layers as 100x50."""
    text = config.as_text().get(name, "None")
    return text.replace(",", "x") if name == "hidden" else text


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


def _extremes(name: str, distribution: Any) -> Sequence[Any]:
    if not isinstance(distribution, BaseDistribution):
        raise DigitlabError(
            f"{name} is tuned over {distribution!r}: give an Optuna distribution, "
            "such as FloatDistribution(0.01, 1, log=True)"
        )
    if not isinstance(distribution, CategoricalDistribution):
        return distribution.low, distribution.high  # type: ignore[attr-defined]
    if any(isinstance(choice, tuple | list) for choice in distribution.choices):
        raise DigitlabError(f'Optuna stores only plain choices: give {name} as text, like "100x50"')
    return distribution.choices
