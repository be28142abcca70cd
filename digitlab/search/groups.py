"""The things that a study compares, each with the space that is searched for it."""

import itertools
import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from optuna.distributions import BaseDistribution, distribution_to_json

from digitlab.analysis.records import Range
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.learners import Learner, Tuned, as_learner
from digitlab.model.setting import Setting

MOST_GROUPS = 2_000


@dataclass(frozen=True, eq=False)
class Group:
    """One named model, or one combination of the varied values."""

    label: str
    learner: Learner
    rules: tuple[str, ...]  # the rules of thumb that gave it
    space: dict[str, BaseDistribution]
    family: str = ""  # groups of one family share evidence; a named model is one by itself

    @property
    def setting(self) -> Setting:
        return self.learner.setting

    @cached_property
    def space_json(self) -> dict[str, str]:
        return {name: distribution_to_json(each) for name, each in self.space.items()}

    @cached_property
    def ranges(self) -> dict[str, Range]:
        return {name: Range.from_json(text) for name, text in self.space_json.items()}

    @property
    def extremes(self) -> list[Learner]:
        """Its learner at the edges of its space."""
        edges = [
            {name: value}
            for name, each in self.ranges.items()
            for value in each.choices or (each.low, each.high)
        ]
        return [self.learner.replace(**change) for change in edges or [{}]]


def named_group(name: str, model: Any, seed: int) -> Group:
    model, ranges = (model.model, model.ranges) if isinstance(model, Tuned) else (model, {})
    learner = as_learner(model, name).replace(seed=seed)
    return Group(name, learner, (), _space(ranges, learner), family=name)


def varied_groups(
    base: Learner, vary: Mapping[str, Sequence[Any]], tune: Mapping[str, Any], dataset: Dataset
) -> list[Group]:
    """Values that come out equal are merged, and keep the names of all their rules."""
    axes = [[(name, *x) for x in resolve(base, name, vary[name], dataset)] for name in vary]
    if (count := math.prod(map(len, axes))) > MOST_GROUPS:
        raise DigitlabError(f"vary gives {count:,} groups: the limit is {MOST_GROUPS:,}")
    found: dict[str, tuple[Learner, list[str]]] = {}
    available = len(dataset.training_rows())
    for combination in itertools.product(*axes):
        learner = base.replace(**{name: value for name, value, _ in combination})
        if "train_size" in vary:  # sizes past the data's are one
            size = learner.setting.value("train_size") or available
            learner = learner.replace(train_size=min(size, available))
        rules = found.setdefault(learner.setting.key, (learner, []))[1]
        rules += [rule for _, _, rule in combination if rule and rule not in rules]
    return [
        Group(learner.setting.label(vary), learner, tuple(rules), _space(tune, learner))
        for learner, rules in found.values()
    ]


def resolve(base: Learner, name: str, values: Any, dataset: Dataset) -> list[tuple[Any, str]]:
    """Each value, with the name of the rule that gave it."""
    if isinstance(values, str | Mapping) or not hasattr(values, "__len__") or len(values) == 0:
        raise DigitlabError(f"{name} is given as {values!r}: give a list of values or rules")
    return [_apply(base, x, name, dataset) if callable(x) else (x, "") for x in values]


def _apply(base: Learner, rule: Any, name: str, dataset: Dataset) -> tuple[Any, str]:
    inputs, outputs = math.prod(dataset.full_shape), len(dataset.classes)
    title = getattr(rule, "__name__", type(rule).__name__)
    try:
        value = rule(inputs, outputs)
        if name == "hidden":
            value = round(value) if isinstance(value, numbers.Real) else tuple(map(round, value))
        base.replace(**{name: value})
    except Exception as error:
        raise DigitlabError(f"the rule {title}({inputs}, {outputs}) failed: {error}") from error
    return value, title


def _space(tune: Mapping[str, Any], learner: Learner) -> dict[str, BaseDistribution]:
    space = {}
    for name, each in tune.items():
        try:
            space[name] = found = each(learner.model) if callable(each) else each
        except Exception as error:
            raise DigitlabError(f"the range of {name} failed: {error!r}") from error
        if not isinstance(found, BaseDistribution):
            raise DigitlabError(
                f"{name} is tuned over {found!r}: give an Optuna distribution, "
                "such as FloatDistribution(0.01, 1, log=True)"
            )
        choices = getattr(found, "choices", ())
        if not all(isinstance(x, str | int | float | None) for x in choices):
            raise DigitlabError(
                f'Optuna stores only plain choices: give {name} as numbers or text, like "100x50", '
                "or make each choice a model of its own"
            )
    return space
