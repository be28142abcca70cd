"""What a study can train: our network, a scikit-learn classifier, or a Keras model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.predictor import Predictor
from digitlab.model.setting import Setting
from digitlab.training.results import Epoch, Result

OnEpoch = Callable[[Epoch], bool | None]
KINDS = "a Config, a scikit-learn classifier, a KerasModel, or Tuned of one of them"
# The models that this process's studies have declared, by their code. No store holds that code.
DECLARED: dict[str, "Learner"] = {}


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    """A model with its parameters and its seed, ready to be trained."""

    model: Any  # as the user gave it
    name: str = field(default="", kw_only=True)  # in its study
    code: str = field(default="", kw_only=True)  # the fingerprint of a user's model as declared

    kind: ClassVar[str]
    may_ignore_seed: ClassVar[bool] = False

    @property
    @abstractmethod
    def own_setting(self) -> Setting:
        """Its parameters, and an identity that follows them and its code."""

    @abstractmethod
    def replace(self, **changes: Any) -> Self:
        """With other parameters, or another `seed`."""

    @abstractmethod
    def fit(
        self,
        dataset: Dataset,
        *,
        metric: str = "accuracy",
        test: bool = False,
        on_epoch: OnEpoch = lambda epoch: None,
    ) -> Result:
        """Train and measure it. The result's `network` is a Predictor."""

    def pack(self, predictor: Predictor) -> Predictor:
        """What it trained, in a form that can be sent and stored."""
        return predictor

    def pinned(self, folders: Iterable[Path]) -> Self:
        """Fixed at the code that it has now, which may be in a file of one of these folders."""
        return self

    def check(self, dataset: Dataset, workers: int) -> None:  # noqa: B027
        """Refuse what is sure not to train."""

    def cost(self, dataset: Dataset) -> float:
        """Of an epoch. It serves only to start the longest trainings first."""
        return float("inf")

    @property
    def setting(self) -> Setting:
        return self.own_setting.named(self.name)

    @property
    def described(self) -> Any:
        """What a Result of it has as its `config`."""
        return self

    @property
    def seed(self) -> int:
        return self.own_setting.seed


class Tuned:
    """A model for a study, with Optuna distributions under the names of its parameters."""

    def __init__(self, model: Any, /, *unnamed: Any, **ranges: Any) -> None:
        if unnamed:
            raise DigitlabError("Tuned takes its ranges as keywords: Tuned(SVC(), C=...)")
        self.model, self.ranges = model, ranges

    def __repr__(self) -> str:
        return f"Tuned({self.model!r}, {', '.join(self.ranges)})"


def declare(learner: Learner) -> None:
    if learner.code:
        DECLARED[learner.code] = learner


def declared(code: str, tuned: dict[str, Any], seed: int) -> Learner | None:
    """A stored run's learner, if this process has its code."""
    return DECLARED[code].replace(**tuned, seed=seed) if code in DECLARED else None


def as_learner(model: Any, name: str = "") -> Learner:
    from digitlab.learners.estimator import EstimatorLearner
    from digitlab.learners.keras import KerasLearner, KerasModel
    from digitlab.learners.network import NetworkLearner

    what = f"the model {name!r}" if name else "the model"
    if isinstance(model, Learner):
        return replace(model, name=name or model.name)
    if isinstance(model, Config):
        return NetworkLearner(model, name=name)
    if isinstance(model, KerasModel):
        return KerasLearner.of(model, name)
    if isinstance(model, type):
        remedy = f"make one, as in {model.__name__}()"
    elif isinstance(model, Tuned):
        remedy = "Tuned belongs in a study's models, and only once"
    elif all(hasattr(model, x) for x in ("fit", "predict", "get_params", "set_params")):
        return EstimatorLearner.of(model, name)
    elif hasattr(model, "train_on_batch") or (callable(model) and not hasattr(model, "forward")):
        remedy = "give a function that builds a Keras model, as KerasModel(build)"
    elif hasattr(model, "forward"):
        remedy = "wrap a PyTorch module in skorch's NeuralNetClassifier"
    else:
        remedy = f"give {KINDS}"
    kind = "a class" if isinstance(model, type) else f"a {type(model).__name__}"
    raise DigitlabError(f"{what} can't be {kind}: {remedy}")
