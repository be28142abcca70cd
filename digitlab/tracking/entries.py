"""A training as MLflow holds it, there and back. Its tags, metrics and files are named here."""

import io
import json
import math
import re
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.analysis.records import Role, Run, StoredModel
from digitlab.backends.own import SOURCES
from digitlab.data.dataset import Dataset
from digitlab.data.loading import BUNDLED
from digitlab.errors import without_passwords
from digitlab.model.config import Config
from digitlab.model.foreign import DESCRIPTION, Packed
from digitlab.model.metrics import Metrics
from digitlab.model.predictor import Predictor
from digitlab.model.scoring import METRICS, all_scores
from digitlab.model.setting import MODEL, Setting
from digitlab.tracking.origin import SPLIT, keys_seen, read_origin, split_of
from digitlab.training.results import Failure, Result

EVALUATION, TEST, START = "evaluation.npz", "test.npz", "start.npz"
FINE_TUNED, STARTED_FROM, REFIT_OF = "fine_tuned", "started_from", "refit_of"
LEARNER = "learner"  # of a model that is not our network: what its params leave out, as JSON
CROSS_FITTED = "cross_fitted_"  # and then a metric's name
FIGURES = "train_accuracy", "validation_accuracy", "validation_loss", "trial_score"

Arrays = dict[str, Any]


@dataclass(eq=False)
class Entry:
    """All that is to be written of one run."""

    name: str
    params: dict[str, str]
    tags: dict[str, str]
    start: int  # milliseconds
    metrics: dict[str, float] = field(default_factory=dict)
    curves: dict[str, dict[int, float]] = field(default_factory=dict)  # fields of `Epoch`
    arrays: dict[str, Arrays] = field(default_factory=dict)  # by the name of their .npz file
    files: dict[str, bytes] = field(default_factory=dict)
    model: Predictor | None = None

    @classmethod
    def of(
        cls, outcome: Result | Failure, name: str, dataset: Dataset, tags: dict[str, str]
    ) -> "Entry":
        config, ending = outcome.config, outcome.ending
        if ending in ("pruned", "diverged", "failed"):
            name += f" ({ending})"
        # MLflow takes few signs in a parameter's name.
        params = {re.sub(r"[^\w.-]", "_", key): text for key, text in config.setting.values.items()}
        entry = cls(name, params, {**tags, "ending": ending}, int(1000 * time.time()))
        if not isinstance(config, Config):
            own = config.own_setting
            entry.tags[LEARNER] = json.dumps([config.kind, config.code, own.key, own.telling])
        if MODEL in tags:
            params[MODEL] = tags[MODEL]
        entry.arrays[SPLIT] = split_of(dataset)
        # Users' files change, so a model that may be kept notes what it has seen of them.
        if tags.get("phase") != "tune" and not (dataset.source and dataset.source.data in BUNDLED):
            entry.arrays[SPLIT] |= keys_seen(dataset, config)
        if isinstance(config, Config) and config.backend in SOURCES:
            file = Path(config.backend.rpartition("@")[0]).name
            entry.files[f"code/{file}"] = SOURCES[config.backend].encode()
        if outcome.cause:
            entry.tags["cause"] = without_passwords(outcome.cause)[-5000:]
        if isinstance(outcome, Result):
            entry._add(outcome, dataset)
        return entry

    def as_run(self) -> Run:
        """As it will be read back, but under an id of its own and with no model."""
        run = read_run(uuid.uuid4().hex, "", "", self.params, self.tags, self.metrics)
        assert run
        return run

    def _add(self, result: Result, dataset: Dataset) -> None:
        self.start -= int(1000 * result.train_seconds)
        self.tags["metric"] = result.metric
        self.metrics["size_bytes"] = result.size
        if result.parameters:
            self.metrics["parameters"] = result.parameters
        for epoch in result.history:
            for name, value in vars(epoch).items():
                if name != "number" and value is not None:
                    self.curves.setdefault(name, {})[epoch.number] = float(value)
        if result.start_from:
            result.start_from.save(start := io.BytesIO())
            self.files[START], self.tags[FINE_TUNED] = start.getvalue(), "true"
        if result.cause:
            return
        if isinstance(result.network, Packed) and result.network.obstacle:
            self.tags["unstored"] = result.network.obstacle
            self.files[DESCRIPTION] = result.network.describe(flavor="").encode()
        else:
            self.model = result.network
        if result.is_seedless:
            self.tags["seedless"] = "true"
        if result.remark:
            self.tags["remark"] = result.remark
        self.metrics |= _summary(result)
        if warning := result.metrics.counts.warning:
            self.tags["warning"] = warning
        if result.validation_accuracy is not None:
            self.arrays[EVALUATION] = _evaluation(result, dataset)


def read_run(
    run_id: str,
    experiment_id: str,
    location: str,
    params: dict[str, str],
    tags: dict[str, str],
    metrics: dict[str, float],
) -> Run | None:
    """None unless it is a training, with tags that still make sense after any edit."""
    figures: dict[str, Any] = {name: metrics.get(name) for name in FIGURES}
    try:
        facts = _read_model(params, tags), read_origin(tags), _read_role(tags), tags["ending"]
    except (ValueError, KeyError, TypeError):
        return None
    return Run(
        run_id,
        experiment_id,
        location,
        *facts,
        cause=tags.get("cause", "").strip().rpartition("\n")[2],  # the tag has the traceback
        model_id=tags.get("model_id"),
        parameters=int(metrics.get("parameters", 0)),
        train_seconds=metrics.get("train_seconds", 0),
        best_epoch=int(metrics.get("best_epoch", 0)),
        is_fine_tuned=FINE_TUNED in tags,
        warning=tags.get("warning", ""),
        metric=tags["metric"] if tags.get("metric") in METRICS else "accuracy",
        cross_fitted=_scores(metrics, CROSS_FITTED),
        test_scores=_scores(metrics, "test_"),
        refit_of=tags.get(REFIT_OF),
        started_from=tags.get(STARTED_FROM),
        size=int(metrics.get("size_bytes", 4 * metrics.get("parameters", 0))),
        predict_ms=metrics.get("predict_ms"),
        is_seedless="seedless" in tags,
        remark=tags.get("remark", ""),
        unstored=tags.get("unstored", ""),
        **figures,
    )


def named_metrics(part: str, metrics: Metrics) -> dict[str, float]:
    figures = {**all_scores(metrics.counts), "accuracy": metrics.accuracy, "loss": metrics.loss}
    return {f"{part}_{name}": value for name, value in figures.items()}


def role_tags(role: Role) -> dict[str, str]:
    tags = {"phase": role.phase, "group": role.group, "tuned": json.dumps(role.tuned)}
    optional = {"rule": "; ".join(role.rules), "trial": role.trial, "fold": role.fold}
    optional[MODEL] = role.model
    optional["space"] = json.dumps(role.space) if role.space else None
    return tags | {name: str(x) for name, x in optional.items() if x not in (None, "")}


def _read_role(tags: dict[str, str]) -> Role | None:
    if not tags.keys() >= {"phase", "group", "tuned"}:
        return None
    trial, fold = (int(tags[name]) if name in tags else None for name in ("trial", "fold"))
    return Role(
        "tune" if tags["phase"] == "tune" else "repeat",
        tags["group"],
        tuple(tags["rule"].split("; ")) if "rule" in tags else (),
        json.loads(tags["tuned"]),
        json.loads(tags.get("space", "{}")),
        trial,
        fold,
        tags.get(MODEL, ""),
    )


def _read_model(params: dict[str, str], tags: dict[str, str]) -> Config | StoredModel:
    if LEARNER not in tags:
        return Config(**{name: x for name, x in params.items() if name in Config.model_fields})
    kind, code, key, telling = json.loads(tags[LEARNER])
    values = {name: text for name, text in params.items() if name != MODEL}
    setting = Setting(values, key, int(params["seed"]), tuple(telling))
    return StoredModel(kind, code, setting, hold_out=params.get("hold_out") != "False")


def _scores(metrics: dict[str, float], prefix: str) -> dict[str, float]:
    return {name: metrics[prefix + name] for name in METRICS if prefix + name in metrics}


def _summary(result: Result) -> dict[str, float]:
    summary = {"train_seconds": result.train_seconds, "train_accuracy": result.train_accuracy or 0}
    if result.predict_seconds is not None:
        summary["predict_ms"] = 1e6 * result.predict_seconds  # for a thousand images
    summary |= {CROSS_FITTED + name: x for name, x in result.cross_fitted_scores.items()}
    if result.config.hold_out:
        summary |= named_metrics("validation", result.metrics)
    if result.history:
        summary["best_epoch"] = result.best_epoch
    else:  # an estimator's outputs need not be probabilities
        summary.pop("validation_loss", None)
    if result.trial_score is not None:
        summary["trial_score"] = result.trial_score
    if result.test_metrics:
        summary |= named_metrics("test", result.test_metrics)
    return {name: float(value) for name, value in summary.items() if math.isfinite(value)}


def _evaluation(result: Result, dataset: Dataset) -> Arrays:
    """What a report needs of the validation images, so that it can do without the data."""
    metrics = result.metrics
    scored = metrics.predicted if result.cross_fitted is None else result.cross_fitted
    small = np.min_scalar_type(len(metrics.confusion))
    answers = {"labels": metrics.labels.astype(small), "predicted": scored.astype(small)}
    return answers | metrics.mistakes(dataset.validation.pixels)
