"""Train a stored run again, and judge whether the two are the same training."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.learners import Learner
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.tracking.models import RUN_URI, network_of, source_run
from digitlab.tracking.origin import reload_data
from digitlab.tracking.runs import StoredDetails
from digitlab.tracking.workspace import Workspace
from digitlab.training.results import Result
from digitlab.workflows.retraining import learner_of, trainer_for

EXACT, ROUNDING, DIFFERS = "matches exactly", "agrees within rounding", "differs"
# The relative gaps that rounding leaves in a calm training.
CALM = {"first_loss": 1e-4, "losses": 1e-3, "weights": 1e-2, "epochs": 0.0}
# In a wild one rounding grows. Nudging the learning rate by these shares shows how far.
NUDGES = 1e-6, -1e-5, 1e-4
MARGIN = 3  # times the largest gap that a nudge gave
WORDS = {
    "first_loss": "the first epoch's loss by {:.1e} of itself",
    "losses": "any epoch's by {:.1e} of the first at most",
    "weights": "the weights by {:.1e} of their size",
    "epochs": "the number of epochs by {:.0f}",
}


@dataclass(frozen=True)
class Rerun:
    verdict: str
    same: dict[str, bool]  # which parts are equal to the last bit
    gaps: dict[str, float]
    validation_accuracies: tuple[float | None, float | None]  # then and now
    remark: str = ""

    @property
    def matches(self) -> bool:
        return self.verdict != DIFFERS

    def __str__(self) -> str:
        if self.verdict == EXACT:
            return f"It matches exactly: the same {', '.join(self.same)}."
        changed = ", ".join(name for name in self.same if not self.same[name])
        lines = [f"It {ROUNDING}." if self.matches else f"It differs in {changed}."]
        if gaps := [WORDS[x].format(gap) for x, gap in self.gaps.items() if gap and x in WORDS]:
            lines.append(f"They are apart: {', '.join(gaps)}.")
        if None not in (accuracies := self.validation_accuracies):
            lines.append("Validation accuracy was {:.2%} and is now {:.2%}.".format(*accuracies))
        return "\n".join(filter(None, [*lines, self.remark]))

    def as_json(self) -> dict[str, Any]:
        return {"matches": self.matches, **vars(self)}


@dataclass(frozen=True)
class Trace:
    """What is compared of a training."""

    ending: str
    losses: list[float]
    accuracy: float | None
    weights: np.ndarray | None
    worst_accuracy: float = 0  # on the training images, after any epoch


def rerun(run_id: str, *, data: Any = None) -> Rerun:
    """Train a stored run again from what was logged, and compare. Nothing is stored.

    `data` says where the run's data is, if it has moved.
    """
    if not (RUN_URI.fullmatch(run_id) or run_id.startswith("models:/")):
        raise DigitlabError(f"there is no run {run_id!r}: `digitlab runs` lists them")
    run = source_run(workspace := Workspace.existing(), run_id)
    if run.ending == "failed":
        raise DigitlabError(f"run {run.id} failed, so it has nothing to compare: {run.cause}")
    dataset = reload_data(workspace, run, None if data is None else load_data(data))
    losses = StoredDetails(workspace).curve(run, "train_loss")
    weights = None
    with suppress(DigitlabError):  # it diverged, or its model has been cleaned away
        weights = _flat(network_of(workspace, run), dataset)
    old = Trace(run.ending, losses, run.validation_accuracy, weights)
    train = partial(_train, trainer_for(workspace, run), learner_of(workspace, run), dataset, old)
    new = train(0)

    same = {name: getattr(old, name) == getattr(new, name) for name in ("ending", "losses")}
    same["accuracy"] = old.accuracy == new.accuracy
    if old.weights is not None:
        same["weights"] = new.weights is not None and np.array_equal(old.weights, new.weights)
    gaps, accuracies, remark = _gaps(old, new), (old.accuracy, new.accuracy), ""
    if all(same.values()):
        return Rerun(EXACT, same, gaps, accuracies)
    # The rule for divergence has changed, so a collapse counts whatever it was called.
    if not same["ending"] and "diverged" in (old.ending, new.ending):
        collapsed = new.worst_accuracy if old.ending == "diverged" else run.train_accuracy or 0
        if collapsed > _guessing(dataset):
            return Rerun(DIFFERS, same, gaps, accuracies, "Only one of the two diverged.")
        remark = "Both fall to guessing, but the rule that calls this divergence has changed."
    for allowed in _allowances(train, old, new, len(dataset.validation_rows)):
        if all(gap <= allowed[name] for name, gap in gaps.items()):
            return Rerun(ROUNDING, same, gaps, accuracies, remark)
    remark = "That is more than rounding explains. The run's tags name its library versions."
    return Rerun(DIFFERS, same, gaps, accuracies, remark)


def _train(
    train: Callable[..., Result], learner: Learner, dataset: Dataset, old: Trace, nudge: float
) -> Trace:
    if nudge and learner.kind == "network":
        learner = learner.replace(learning_rate=learner.model.rate * (1 + nudge))
    pruned_at = len(old.losses) if old.ending == "pruned" else None
    result = train(learner, dataset, on_epoch=lambda epoch: epoch.number == pruned_at)
    return Trace(
        result.ending,
        [epoch.train_loss for epoch in result.history],
        result.validation_accuracy,
        None if result.ending == "diverged" else _flat(result.network, dataset),
        min((epoch.train_accuracy for epoch in result.history), default=0),
    )


def _gaps(one: Trace, other: Trace) -> dict[str, float]:
    gaps: dict[str, float] = {}
    if apart := [abs(a - b) for a, b in zip(one.losses, other.losses, strict=False)]:
        scale = one.losses[0] or 1
        gaps |= {"first_loss": apart[0] / scale, "losses": max(apart) / scale}
    if "diverged" not in (one.ending, other.ending):
        gaps["epochs"] = abs(len(one.losses) - len(other.losses))
    if one.accuracy is not None and other.accuracy is not None:
        gaps["accuracy"] = abs(one.accuracy - other.accuracy)
    if one.weights is not None and other.weights is not None:
        distance = np.linalg.norm(one.weights - other.weights)
        gaps["weights"] = float(distance / np.linalg.norm(one.weights))
    return gaps


def _allowances(
    train: Callable[[float], Trace], old: Trace, new: Trace, images: int
) -> Iterator[dict[str, float]]:
    """How large rounding may make each gap: in a calm training, and then after each nudge."""
    share = old.accuracy or 0
    sampling_error = math.sqrt(share * (1 - share) / images)
    yield (allowed := CALM | {"accuracy": 2 * sampling_error})
    for nudge in NUDGES:
        for name, gap in _gaps(new, train(nudge)).items():
            allowed[name] = max(allowed[name], MARGIN * gap)
        yield allowed


def _guessing(dataset: Dataset) -> float:
    """An accuracy below this is less than a fifth of the way up from naming the largest class."""
    return 0.2 + 0.8 * np.bincount(dataset.train.labels).max() / len(dataset.train)


def _flat(network: Predictor, dataset: Dataset) -> np.ndarray:
    """Its weights. For another kind of model, some of its outputs stand in."""
    if not isinstance(network, Network):
        return network.scores(dataset.validation.pixels[:200]).astype(float).ravel()
    return np.concatenate([x.ravel() for x in (*network.weights, *network.biases)], dtype=float)
