"""A fingerprint of all that makes trials comparable. More trials or seeds change nothing."""

import hashlib
import inspect
import json
import numbers
from typing import Any

from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler, GridSampler

from digitlab.data.dataset import Dataset
from digitlab.search.design import Design


def identity(design: Design, dataset: Dataset) -> str:
    groups = sorted(design.groups(dataset), key=lambda group: group.setting.key)
    facts = {
        "groups": [group.setting.key for group in groups],
        "seed": design.seed,
        "varied": list(design.vary),
        "tuned": groups[0].space_json,
        "start": design.starting_values(dataset),
        "prune": design.prune,
        "data": [dataset.fingerprint, dataset.training_limit],
    }
    # Later fields count only where they are used, so that stored studies keep their identity.
    later = {
        "spaces": [x.space_json for x in groups if x.space != groups[0].space],
        "owners": design.models and [x.label for x in groups if x.space],
        "sampler": design.sampler and _describe(design.sampler),
        "pruner": design.pruner and _describe(design.pruner),
        "folds": design.folds,
        "metric": design.metric != "accuracy" and design.metric,
    }
    facts |= {name: value for name, value in later.items() if value}
    if not (design.sampler or design.pruner):
        return _digest(facts)
    return f"{_digest(facts)}:{_digest([_arguments(design.sampler), _arguments(design.pruner)])}"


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
