"""What is stored of a run and of a study, as typed values. `tracking` reads and writes them."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol, Self

import numpy as np

from digitlab.errors import DigitlabError
from digitlab.model.setting import MODEL, Setting

TOLERANCE = 0.25  # points of the metric that count as no loss, unless a study says otherwise
FEW_IMAGES = 2_000  # with fewer validation images, more seeds and folds are worth their time
FINE_TUNED_NOTE = "This run fine-tuned a model: to repeat it, give that as --start-from."


Evidence = dict[str, list[int]]  # what an answer rests on: each finalist's id, and its seeds


@dataclass(frozen=True)
class Range:
    """The values that a tuned setting may take: an Optuna distribution, without Optuna."""

    low: float = 0
    high: float = 0
    log: bool = False
    step: float | None = None
    choices: tuple[Any, ...] = ()

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)["attributes"]
        return cls(**{**fields, "choices": tuple(fields.get("choices", ()))})

    def share(self, value: float) -> float:
        """0 at the low end and 1 at the high end, on the scale of the search."""
        low, high, place = (math.log(x) if self.log else x for x in (self.low, self.high, value))
        return (place - low) / (high - low) if high > low else 0.5

    def at(self, share: float) -> Any:
        """The inverse of `share`, rounded to about a thousandth of the range."""
        if self.choices:
            return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]
        if self.log:
            value = self.low * (self.high / self.low) ** share
            span = value * math.log(self.high / self.low)
        else:
            value, span = self.low + (self.high - self.low) * share, self.high - self.low
        return self.nearest(round(value, 2 - math.floor(math.log10(span or 1))))

    def nearest(self, value: Any) -> Any:
        if self.choices:
            return value if value in self.choices else self.choices[0]
        if self.step:
            value = round(self.low + round((value - self.low) / self.step) * self.step, 12)
        return min(max(value, self.low), self.high)

    def __str__(self) -> str:
        if self.choices:
            return f"among {', '.join(map(str, self.choices))}"
        return f"from {self.low} to {self.high}"


@dataclass(frozen=True)
class Origin:
    """The data and the libraries of a run."""

    data: str
    source: dict[str, Any]  # how to read the data again
    fingerprint: str
    validation_fingerprint: str
    versions: dict[str, str]
    test_overlap: int = 0  # test images that are also training images


@dataclass(frozen=True)
class Role:
    """A run's part in its study: a tuning trial, or a finalist's repeat on a fresh seed."""

    phase: Literal["tune", "repeat"]
    group: str
    rules: tuple[str, ...] = ()  # the rules of thumb that gave its group
    tuned: dict[str, Any] = field(default_factory=dict)  # the values that the search chose
    space: dict[str, str] = field(default_factory=dict)  # as JSON, if it differs among groups
    trial: int | None = None
    fold: int | None = None
    model: str = ""  # its name among the study's models


@dataclass(frozen=True)
class StoredModel:
    """What is known of a model that is not our network."""

    kind: str  # of its learner
    code: str  # the fingerprint of its declaration
    setting: Setting
    hold_out: bool = True


@dataclass(frozen=True, eq=False)
class Run:
    id: str
    experiment_id: str
    location: str = field(repr=False)  # of its files
    config: Any = field(repr=False)  # a Config, or a StoredModel
    origin: Origin = field(repr=False)
    role: Role | None  # None outside a study
    ending: str  # a training's own, or "failed"
    cause: str = ""  # why it failed or diverged, in a line
    model_id: str | None = None
    parameters: int = 0
    train_seconds: float = 0.0
    best_epoch: int = 0
    train_accuracy: float | None = None
    validation_accuracy: float | None = None
    validation_loss: float | None = None
    test_scores: dict[str, float] = field(default_factory=dict)  # by metric, once measured
    is_fine_tuned: bool = False
    warning: str = ""  # what its figures hide
    metric: str = "accuracy"  # what chose its epoch
    cross_fitted: dict[str, float] = field(default_factory=dict)  # by metric
    trial_score: float | None = None  # the mean over several seeds, in a search on few images
    refit_of: str | None = None  # the run whose setting it trained on all images
    started_from: str | None = None  # the run whose model it fine-tuned, if that is known
    size: int = 0  # bytes
    predict_ms: float | None = None  # for a thousand images
    is_seedless: bool = False  # another seed would give the same
    remark: str = ""  # a warning of its library
    unstored: str = ""  # why it has no model, though it trained

    @cached_property
    def setting(self) -> Setting:
        return self.config.setting.named(self.role.model if self.role else "")

    def space(self, usual: dict[str, str]) -> dict[str, str]:
        """The ranges that were searched for it. `usual` are its study's."""
        if self.role and self.role.model:
            return self.role.space
        return usual | (self.role.space if self.role else {})

    @property
    def test_accuracy(self) -> float | None:
        return self.test_scores.get("accuracy")

    @property
    def score_so_far(self) -> float | None:
        """Its metric on the validation images: cross-fitted, unless its study is older."""
        if self.trial_score is not None:
            return self.trial_score
        return self.cross_fitted.get(self.metric, self.validation_accuracy)

    @property
    def score(self) -> float | None:
        """That of a run that trained to its end."""
        return None if self.ending == "pruned" else self.score_so_far

    @property
    def recipe(self) -> str:
        """Its settings as a TOML file for `digitlab train`."""
        config, origin = self.config, self.origin
        if isinstance(config, StoredModel):
            raise DigitlabError(f"run {self.id} trained a model of your own, which has no recipe")
        if limit := origin.source.get("training_limit"):  # as --quick sets it
            config = config.replace(train_size=min(limit, config.train_size or limit))
        fold = "" if self.fold is None else f", validated on fold {self.fold + 1}"
        about = f"# Run {self.id}, trained on {json.dumps(origin.data)}{fold}.\n"
        if self.is_fine_tuned:
            about += f"# {FINE_TUNED_NOTE}\n"
        return about + config.as_toml()

    @property
    def phase(self) -> str | None:
        return self.role.phase if self.role else None

    @property
    def fold(self) -> int | None:
        return self.role.fold if self.role else None


@dataclass(frozen=True)
class Outline:
    """What a report must know of a study's design. A stored one may lack later fields."""

    question: str
    varied: list[str]
    tuned: dict[str, str]  # Optuna's distributions as JSON; the first group's, if they differ
    finalists: int
    data: str
    training_images: int
    validation_images: int
    groups: int = 0
    seeds: int = 0
    tolerance: float = TOLERANCE
    folds: int | None = None
    sampler: str = "TPESampler"
    pruner: str = ""
    remarks: list[str] = field(default_factory=list)  # on its backends
    metric: str = "accuracy"
    trial_seeds: int = 1  # that a tuning trial's score is the mean of
    has_models: bool = False  # named ones; then `varied` is [MODEL], and `tuned` is of them all
    baseline: str | None = None

    @property
    def telling_fields(self) -> list[str]:
        """The settings that tell its finalists apart."""
        is_searched = self.finalists > 1 or not self.varied
        if self.has_models:
            return [MODEL, *self.tuned] if self.finalists > 1 else [MODEL]
        return ([*self.varied, *self.tuned] if is_searched else self.varied) or ["hidden"]


@dataclass(frozen=True)
class StoredStudy:
    name: str
    id: str
    key: str  # tells it from a namesake in another workspace
    outline: Outline
    finished: bool
    evidence: Evidence | None = None  # from when it last finished
    behaviour: list[list[float]] | None = None  # what its code computed on a small probe
    timed_out: bool = False  # tuning was cut short
    test_opened: str | None = None  # the date on which a report first showed test accuracy
    is_cross_fitted: bool = True  # else its runs count with their best epoch's accuracy
    command: str = ""  # that last started it, if it was a script

    @property
    def remedy(self) -> str:
        return f"run {self.command or 'its script, or its call of Study.run,'} again"


@dataclass(frozen=True, eq=False)
class Predictions:
    """A run's answers on some images, as positions in the classes."""

    labels: np.ndarray
    predicted: np.ndarray  # those that it is scored by
    confusion: np.ndarray  # of the network that it kept


class Details(Protocol):
    """What is stored beside a run's record, and read only when needed."""

    def curve(self, run: Run, name: str) -> list[float]:
        """One field of `Epoch`, for each epoch."""

    def predictions(self, run: Run) -> Predictions | None:
        """On its validation images. None if the file is gone."""


def usable(runs: Iterable[Run], details: Details) -> list[Run]:
    """Each training once, and no repeat that has lost its predictions.

    A run that was deleted, trained again and restored has a twin.
    """
    found: dict[object, Run] = {}
    for run in runs:
        if run.phase == "repeat" and run.score is not None and not details.predictions(run):
            continue
        key = run.id if run.ending == "failed" else (run.setting.key, run.setting.seed)
        found.setdefault((key, run.fold), run)
    return list(found.values())
