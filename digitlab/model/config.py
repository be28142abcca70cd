"""Everything that decides what a training run learns, with its limits."""

import difflib
import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from digitlab.errors import DigitlabError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.losses import LOSSES
from digitlab.model.optimizers import OPTIMIZERS
from digitlab.model.setting import LAYERS, Setting

BACKENDS = "scratch", "sklearn", "keras"
OWN_FILE = re.compile(r"(.+\.py)(?:@([0-9a-f]{8}))?")  # a path, and the digest of its text


def _listed(value: Any) -> Any:
    """Accept 200, "784,784", "784x784" and [784, 784] alike."""
    if isinstance(value, str):
        text = value.strip("[]() ,")
        return [] if text.lower() in ("", "none") else re.split(r"[,x\s]+", text)
    return value if hasattr(value, "__iter__") else [] if value is None else [value]


def _word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


def _one_of(names: Iterable[str], description: str, default: str) -> Any:
    """A field whose choices are a table's keys."""
    return Field(default, description=description, examples=list(names))


def _backend(value: Any) -> Any:
    text = value.as_posix() if isinstance(value, Path) else value
    return text if isinstance(text, str) and OWN_FILE.fullmatch(text) else _word(text)


def _class_weight(value: Any) -> Any:
    if isinstance(value, str) and _word(value) == "balanced":
        return "balanced"
    return list(_listed(value)) or None


def _padding(value: Any) -> Any:
    word = _word(str(value))
    return {"true": "same", "false": "valid", "none": "valid", "0": "valid"}.get(word, word)


def _listed_choice(value: str, info: pydantic.ValidationInfo) -> str:
    *others, last = map(repr, names := choices(info.field_name or ""))
    is_backend = info.field_name == "backend"
    if value not in names and not (is_backend and OWN_FILE.fullmatch(value)):
        file = ", or a .py file of your own" if is_backend else ""
        raise ValueError(f"it should be {', '.join(others)} or {last}{file}")
    return value


Listed = BeforeValidator(_listed)
Choice = Annotated[str, BeforeValidator(_word), AfterValidator(_listed_choice)]
Share = Annotated[float, Field(ge=0, le=1)]

# The settings of workspace format 1. Never add to them: see `Config.identity`.
FIRST_SETTINGS = {
    *("backend", "hidden", "activation", "loss", "bias", "init", "init_scale", "optimizer"),
    *("learning_rate", "momentum", "schedule", "batch_size", "epochs", "l2", "patience"),
    *("backprop", "targets", "input_range", "deskew", "affine", "elastic", "shuffle"),
    *("hold_out", "seed", "compiled"),
}


class Config(pydantic.BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A network and how to train it. Every backend reads a field in the same way."""

    backend: Annotated[str, BeforeValidator(_backend), AfterValidator(_listed_choice)] = _one_of(
        BACKENDS, "the implementation of backpropagation, or a .py file of your own", "scratch"
    )
    conv: Annotated[tuple[pydantic.PositiveInt, ...], Listed] = Field(
        (), description="channels in each stage of convolution and 2x2 max-pooling: 16x32"
    )
    kernel_size: int = Field(5, gt=0, le=15, description="the side of each convolution's filters")
    padding: Annotated[
        Literal["auto", "same", "valid"] | Annotated[int, Field(ge=0, le=14)],
        BeforeValidator(_padding),
    ] = Field("auto", description="zeros around each convolution's input: same, valid or a width")
    hidden: Annotated[tuple[pydantic.PositiveInt, ...], Listed] = Field(
        (100,),
        description="nodes in each hidden layer: 200, 784x784 for two layers, or none",
    )
    activation: Choice = _one_of(ACTIVATIONS, "of the hidden layers", "relu")
    loss: Choice = _one_of(
        LOSSES, "the first has softmax outputs, the others sigmoids", "cross_entropy"
    )
    bias: bool = Field(True, description="give each node a bias")
    init: Choice = _one_of(
        ["glorot", "sklearn", "fan_out", "uniform", "normal"],
        "how the first weights are drawn",
        "glorot",
    )
    init_scale: float = Field(0.1, gt=0, description="bound of init uniform, sd of init normal")

    optimizer: Choice = _one_of(OPTIMIZERS, "the update rule", "sgd")
    learning_rate: float | None = Field(
        None, gt=0, description="step size; by default one that suits the optimiser and batch"
    )
    momentum: float = Field(0.9, ge=0, lt=1, description="of SGD; Adam's beta 1")
    schedule: Choice = _one_of(
        ["constant", "cosine", "one_cycle"], "how the learning rate changes over time", "constant"
    )
    batch_size: int = Field(64, gt=0, description="images for each update")
    epochs: int = Field(10, gt=0, description="passes over the training images, at most")
    l2: float = Field(0.0, ge=0, description="weight penalty, as scikit-learn's alpha")
    weight_decay: float = Field(
        0.0, ge=0, description="shrink the weights by this times the rate at each step, as AdamW"
    )
    dropout: float = Field(
        0.0, ge=0, lt=1, description="the share of hidden nodes left out for each training image"
    )
    label_smoothing: float = Field(
        0.0, ge=0, lt=1, description="the share of each target that is spread over all classes"
    )
    patience: int | None = Field(
        None, ge=0, description="stop when the training loss stalls for more epochs than this"
    )
    backprop: Choice = _one_of(
        ["textbook", "raw_error"],
        "raw_error sends errors back without the activation's slope",
        "textbook",
    )
    targets: Annotated[tuple[Share, Share], Listed] = Field(
        (0.0, 1.0), description="outputs to aim at for the wrong and the right class"
    )

    input_range: Annotated[tuple[float, float], Listed] = Field(
        (0.0, 1.0), description="inputs for bare paper and for full ink"
    )
    deskew: bool = Field(False, description="straighten and centre images, at prediction too")
    affine: float = Field(
        0.0, ge=0, le=4, description="strength of random turns, stretches and shifts; 1 is typical"
    )
    elastic: float = Field(0.0, ge=0, le=4, description="strength of random bends; 1 is typical")
    styles: Share = Field(0.0, description="how much to vary writing styles, for digits; 1 is full")
    non_digits: Share = Field(
        0.0, description="images that are no digit to add, as a share of the training images"
    )
    train_size: int | None = Field(None, gt=1, description="train on at most this many images")
    class_weight: Annotated[
        Literal["balanced"] | tuple[pydantic.NonNegativeFloat, ...] | None,
        BeforeValidator(_class_weight),
    ] = Field(None, description="balanced makes all classes count alike; or a weight for each")
    shuffle: bool = Field(True, description="draw a new order each epoch")
    hold_out: bool = Field(True, description="keep validation images out, and keep the best epoch")
    seed: int = Field(0, ge=0, description="of the first weights, the order and the distortions")
    compiled: bool = Field(True, description="scratch: compiled kernels, not the NumPy reference")

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except pydantic.ValidationError as error:
            raise DigitlabError(_explain(error.errors()[0])) from None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for name in "targets", "input_range":
            low, high = getattr(self, name)
            if low >= high:
                raise ValueError(f"{name} {low},{high} must rise: give the lower value first")
        if (self.conv or self.dropout) and self.backprop == "raw_error":
            raise ValueError(
                "raw_error is a rule for plain dense layers: leave out conv and dropout"
            )
        if self.output == "softmax" and self.targets != (0, 1):
            raise ValueError(
                f"targets {self.targets} need sigmoid outputs: "
                "set loss to squared_error or binary_cross_entropy"
            )
        return self

    @property
    def output(self) -> str:
        return LOSSES[self.loss].output

    @property
    def rate(self) -> float:
        """The learning rate, which a schedule may lower."""
        default = OPTIMIZERS[self.optimizer].default_rate
        return self.learning_rate or default(self.momentum, self.batch_size)

    def replace(self, **changes: Any) -> "Config":
        """A validated copy with some fields changed."""
        return Config(**{**self.model_dump(), **changes})

    def as_text(self) -> dict[str, str]:
        """Each field as it would be typed on the command line; `Config(**text)` reads it back."""
        fields = {**self.model_dump(exclude_none=True), "learning_rate": self.rate}
        return {name: _spelled(name, value) for name, value in fields.items()}

    @property
    def setting(self) -> Setting:
        key = json.dumps({**self.identity(), "seed": ""}, sort_keys=True)
        telling = tuple(self.model_dump(exclude_defaults=True))
        return Setting(self.as_text(), key, self.seed, telling)

    def identity(self) -> dict[str, str]:
        """`as_text` without later settings at their defaults, so that adding one moves no study."""
        return {
            name: text.replace("x", ",") if name in LAYERS else text  # as studies stored them
            for name, text in self.as_text().items()
            if name in FIRST_SETTINGS or getattr(self, name) != Config.model_fields[name].default
        }

    def as_toml(self) -> str:
        """A recipe with every setting, so that no later default can change it."""
        fields = {**self.model_dump(exclude_none=True), "learning_rate": self.rate}
        return "".join(
            f"{name} = {json.dumps(x, ensure_ascii=False)}\n" for name, x in fields.items()
        )

    @classmethod
    def from_toml(cls, path: str | Path) -> "Config":
        """Read a recipe: a TOML file of Config fields."""
        try:
            fields = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            named = {_word(name): value for name, value in fields.items()}
            if len(named) < len(fields):
                raise DigitlabError("a setting is given twice, in two spellings")
            if not named:
                raise DigitlabError("it holds no settings")
            return cls(**named)
        except UnicodeDecodeError:
            raise DigitlabError(f"{path}: not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, DigitlabError) as error:
            raise DigitlabError(f"{path}: {error}") from None


def choices(name: str) -> list[str]:
    """The words that a setting takes; none for a number."""
    return Config.model_fields[name].examples or []


def _spelled(name: str, value: Any) -> str:
    """Layers as 100x50, since a table or a chart would take 100,50 for one number."""
    if not isinstance(value, tuple):
        return str(value)
    return ("x" if name in LAYERS else ",").join(map(str, value)) or "none"


def _explain(error: Any) -> str:
    if not error["loc"]:
        return str(error["ctx"]["error"])
    name = error["loc"][0]
    if error["type"] == "extra_forbidden":
        alike = {"random_state": "seed", "lr": "learning_rate"}.get(name, name)  # others' words
        nearest = difflib.get_close_matches(alike, Config.model_fields, n=1, cutoff=0)[0]
        return f"there is no setting {name!r}: did you mean {nearest!r}?"
    remedy = error["msg"].replace("Input should", "it should").replace("Field required", "give two")
    return f"{name} can't be {error['input']!r}: {remedy.removeprefix('Value error, ')}"
