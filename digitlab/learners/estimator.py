"""Any scikit-learn classifier or pipeline as a learner, and so PyTorch through skorch."""

import difflib
import inspect
import math
import time
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.data.style import preparation_for
from digitlab.errors import DigitlabError, first_line
from digitlab.learners import Learner, OnEpoch
from digitlab.learners.code import as_text, fingerprint
from digitlab.learners.inputs import training_inputs
from digitlab.learners.seeding import WatchedState, seeded_globally
from digitlab.model.config import Config
from digitlab.model.foreign import FittedEstimator, Packed, is_part_of_sklearn
from digitlab.model.metrics import evaluate, fit_temperature
from digitlab.model.predictor import Predictor
from digitlab.model.preparation import Preparation
from digitlab.model.setting import Setting
from digitlab.training.results import Result

TRAINING_SAMPLE = 200  # images; to some estimators, predicting is the whole work
DRAWS_IN_VAIN = "SVC", "NuSVC"  # these draw a seed that only `probability=True` uses


@dataclass(frozen=True, eq=False)
class EstimatorLearner(Learner):
    own_seed: int = 0
    hold_out: bool = True
    changes: tuple[tuple[str, Any], ...] = ()  # to the model as it was declared

    kind = "estimator"
    may_ignore_seed = True

    @classmethod
    def of(cls, model: Any, name: str = "") -> Self:
        from sklearn.base import clone, is_regressor

        try:
            model = clone(model)
        except Exception as error:
            raise DigitlabError(
                f"scikit-learn can't clone {name or type(model).__name__}: its __init__ must keep "
                f"each argument under its own name ({first_line(error)})"
            ) from error
        if hasattr(model, "__sklearn_tags__") and is_regressor(model):
            raise DigitlabError(f"{name or type(model).__name__} is a regressor: give a classifier")
        given = [
            x for name, x in model.get_params().items() if _is_seed(name) and isinstance(x, int)
        ]
        return cls(model, given[0] if given else 0, code=fingerprint(model), name=name)

    @cached_property
    def own_setting(self) -> Setting:
        values = {"estimator": _described(self.model), "seed": str(self.own_seed)}
        for name, value in self.model.get_params().items():
            if not (_is_seed(name) or hasattr(value, "get_params") or name.endswith("steps")):
                values[name] = as_text(value)
        if not self.hold_out:
            values["hold_out"] = "False"
        key = f"{self.code} {fingerprint(dict(self.changes))}"
        return Setting(values, key, self.own_seed, ("estimator",))  # whose text has the rest

    def replace(self, **changes: Any) -> Self:
        from sklearn.base import clone

        seed = changes.pop("seed", self.own_seed)
        hold_out = changes.pop("hold_out", self.hold_out)
        known = self.model.get_params()
        for name in changes:
            if _is_seed(name):
                raise DigitlabError(f"a study sets {name} itself: leave it out")
            # skorch passes on any name after the two underscores.
            if name not in known and not isinstance(known.get(name.partition("__")[0]), type):
                ending = [x for x in known if f"__{x}".lower().endswith(f"__{name}".lower())]
                nearest = ending or difflib.get_close_matches(name, known, 1, 0) or ["another"]
                raise DigitlabError(
                    f"{self.name or 'the model'} has no parameter {name!r}: "
                    f"did you mean {nearest[0]!r}?"
                )
        model = clone(self.model).set_params(**changes) if changes else self.model
        changed = tuple((dict(self.changes) | changes).items())
        return replace(self, model=model, own_seed=seed, hold_out=hold_out, changes=changed)

    def fit(
        self,
        dataset: Dataset,
        *,
        metric: str = "accuracy",
        test: bool = False,
        on_epoch: OnEpoch = lambda epoch: None,
    ) -> Result:
        from sklearn.base import clone

        preparation, rows = preparation_for(Config(), dataset), dataset.training_rows(self.hold_out)
        inputs, labels = training_inputs(dataset, rows, preparation), dataset.train.labels[rows]
        # Labels make a model that is of use by itself. Others' estimators may take only positions.
        by_position = any(not _is_sklearns(part) for part in _parts(self.model))
        targets = labels if by_position else np.array(dataset.classes)[labels]
        model, started = clone(self.model), time.perf_counter()
        with warnings.catch_warnings(record=True) as caught, self._seeded(model) as draws:
            warnings.simplefilter("default", UserWarning)
            model.fit(inputs, targets)
        seconds = time.perf_counter() - started

        predictor = FittedEstimator(preparation, model, dataset.classes, by_position=by_position)
        validation, started = dataset.validation, time.perf_counter()
        outputs = predictor.scores(validation.pixels)
        predict_seconds = (time.perf_counter() - started) / len(validation)
        if not np.isfinite(outputs).all():
            raise DigitlabError("the model's outputs are not finite: lower its learning rate")
        sample = slice(None, None, math.ceil(len(rows) / TRAINING_SAMPLE))
        is_right = predictor.forward(np.array(inputs[sample])).argmax(axis=1) == labels[sample]
        test_metrics = None
        if test and dataset.test:
            test_metrics = evaluate(predictor.scores(dataset.test.pixels), dataset.test.labels)
        metrics = evaluate(outputs, validation.labels)
        return Result(
            self,
            replace(predictor, temperature=fit_temperature(outputs, validation.labels)),
            best_epoch=0,
            ending="completed",
            train_seconds=seconds,
            metrics=metrics,
            test_metrics=test_metrics,
            history=(),
            metric=metric,
            cross_fitted=metrics.predicted if self.hold_out else None,  # no epoch was chosen
            train_accuracy=float(is_right.mean()),
            size=predictor.size,
            predict_seconds=predict_seconds,
            is_seedless=not any(draws),
            remark=next((first_line(Warning(x.message)) for x in caught if _is_for_users(x)), ""),
        )

    def pack(self, predictor: Predictor) -> Predictor:
        from sklearn.pipeline import Pipeline
        from skops import io

        assert isinstance(predictor, FittedEstimator)
        known = predictor.preparation, predictor.classes, predictor.temperature
        strangers = [type(x).__name__ for x in _parts(self.model) if not _is_sklearns(x)]
        try:
            if not strangers:
                steps = [*_scaling(predictor.preparation), ("model", predictor.estimator)]
                content = io.dumps(
                    Pipeline(steps), compression=zipfile.ZIP_DEFLATED, compresslevel=1
                )
                types = io.get_untrusted_types(data=content)
                strangers = [name for name in types if not is_part_of_sklearn(name)]
        except Exception as error:
            return Packed(*known, obstacle=f"skops can't store it: {first_line(error)}")
        if strangers:
            why = f"{strangers[0]} is no part of scikit-learn, so only a pickle could hold it"
            return Packed(*known, obstacle=why)
        return Packed(*known, "sklearn", content, tuple(types))

    @contextmanager
    def _seeded(self, model: Any) -> Iterator[list[bool]]:
        """Seed a model for its fit. The list then says of each source whether it was drawn from."""
        draws, watched = [], {}
        parameters = {**model.get_params(), "": model}
        names = list(filter(_is_seed, parameters))
        for name in names:
            owner = parameters[name.rpartition("__")[0]]
            if not _is_sklearns(owner):
                draws.append(True)  # it may need a plain number, which can't be watched
            elif type(owner).__name__ not in DRAWS_IN_VAIN or owner.probability is True:
                watched[name] = WatchedState(self.own_seed)
        model.set_params(**dict.fromkeys(names, self.own_seed) | watched)
        with seeded_globally(self.own_seed, draws):
            yield draws
        draws += [state.was_used for state in watched.values()]
        if watched:
            model.set_params(**dict.fromkeys(watched, self.own_seed))


def _scaling(preparation: Preparation) -> list[tuple[str, Any]]:
    """The preparation as fitted steps of scikit-learn."""
    from sklearn.preprocessing import StandardScaler

    from digitlab.interop.sklearn import photo_scaler

    gain, offset = preparation.gain_and_offset
    scaler = StandardScaler().fit(np.zeros((1, preparation.style.size)))
    scaler.mean_[:], scaler.scale_[:] = -offset / gain, 1 / gain
    steps = [("standardise", photo_scaler())] if preparation.mean_photo else []
    return [*steps, ("scale", scaler)]


def _described(model: Any) -> str:
    """As scikit-learn prints its own: with the parameters that are not at their defaults."""
    if _is_sklearns(model):
        return as_text(model)
    given = model.get_params(deep=False)
    defaults = {
        x.name: x.default
        for kind in reversed(inspect.getmro(type(model)))
        for x in inspect.signature(getattr(kind, "__init__")).parameters.values()  # noqa: B009
    }
    changed = (
        x for x in given if not x.startswith("_") and as_text(given[x]) != as_text(defaults.get(x))
    )
    return f"{type(model).__name__}({', '.join(f'{x}={as_text(given[x])}' for x in changed)})"[:400]


def _parts(model: Any) -> list[Any]:
    return [model, *(x for x in model.get_params().values() if hasattr(x, "get_params"))]


def _is_sklearns(part: Any) -> bool:
    return type(part).__module__.startswith("sklearn.")


def _is_seed(name: str) -> bool:
    return name.rpartition("__")[2] == "random_state"


def _is_for_users(warning: warnings.WarningMessage) -> bool:
    return issubclass(warning.category, UserWarning)
