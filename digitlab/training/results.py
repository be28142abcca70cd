"""What a training gives back."""

import time
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.model.metrics import Metrics
from digitlab.model.network import Network
from digitlab.model.scoring import Counts, all_scores

TIMED_IMAGES = 256

Ending = Literal["completed", "plateau", "diverged", "pruned"]


@dataclass(frozen=True)
class Epoch:
    """The record of one pass over the training images."""

    number: int  # from 1
    learning_rate: float  # at its start
    seconds: float  # spent training, not measuring
    train_loss: float  # the mean during the pass, with the L2 penalty
    train_accuracy: float  # after the pass, on undistorted images
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    test_accuracy: float | None = None  # only if asked for, and if no epoch is being chosen
    validation_score: float | None = None  # by the run's metric, if that is not accuracy

    @property
    def score(self) -> float | None:
        return self.validation_accuracy if self.validation_score is None else self.validation_score


@dataclass(frozen=True, eq=False)
class Result:
    config: Any  # the Config, or the learner of another kind of model
    network: Any  # a Network, or another Predictor; of the epoch that is kept
    best_epoch: int  # 0 if the first epoch diverged
    ending: Ending
    train_seconds: float
    metrics: Metrics  # on the validation images, or on training images without `hold_out`
    test_metrics: Metrics | None
    history: tuple[Epoch, ...] = field(repr=False)
    cause: str = ""  # how it diverged
    start_from: Network | None = field(default=None, repr=False)  # what it fine-tuned
    parameters: int = 0
    metric: str = "accuracy"  # what chose the epoch
    # For each validation image, the prediction of the epoch that the other half of them chose.
    cross_fitted: np.ndarray | None = field(default=None, repr=False)
    trial_score: float | None = None  # in a search on few images, the mean over several seeds
    train_accuracy: float | None = None  # of the model that is kept, on some training images
    size: int = 0  # bytes
    predict_seconds: float | None = None  # for one image among many; see `timed`
    is_seedless: bool = False  # it drew no random number
    remark: str = ""  # a warning of its library

    def timed(self, dataset: Dataset) -> Self:
        """With the time that its model takes to predict."""
        if self.predict_seconds is not None or self.cause:
            return self
        pixels, times = dataset.train.pixels[:TIMED_IMAGES], []
        for _ in range(2):  # the first call may set things up
            started = time.perf_counter()
            self.network.scores(pixels)
            times.append(time.perf_counter() - started)
        return replace(self, predict_seconds=min(times) / len(pixels))

    @property
    def cross_fitted_scores(self) -> dict[str, float]:
        """Each metric on the validation images, without the luck of the best epoch."""
        if self.cross_fitted is None:
            return {}
        return all_scores(Counts.of(self.metrics.labels, self.cross_fitted))

    @property
    def score(self) -> float | None:
        """What it is ranked by."""
        return self.cross_fitted_scores.get(self.metric)

    @property
    def validation_accuracy(self) -> float | None:
        return self.metrics.accuracy if self.config.hold_out and self.ending != "diverged" else None

    @property
    def test_accuracy(self) -> float | None:
        return self.test_metrics.accuracy if self.test_metrics else None


@dataclass(frozen=True)
class Failure:
    """A training that raised an error or lost its worker."""

    cause: str
    lost_worker: bool = False
    config: Any = None  # as in a Result
    ending: ClassVar[str] = "failed"
