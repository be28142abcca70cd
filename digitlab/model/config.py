"""Everything that decides what a training run learns, with its limits."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, Field, model_validator

from digitlab.errors import DigitlabError


def _listed(value: Any) -> Any:
    """Accept 200, "784,784", "784x784" and [784, 784] alike."""
    if isinstance(value, str):
        return re.split(r"[,x\s]+", value.strip("[]() ,"))
    return value if hasattr(value, "__iter__") else [value]


def _word(value: Any) -> Any:
    return value.strip().lower().replace("-", "_") if isinstance(value, str) else value


Listed = BeforeValidator(_listed)
Word = BeforeValidator(_word)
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

    backend: Annotated[Literal["scratch", "sklearn", "keras"], Word] = Field(
        "scratch", description="the implementation of backpropagation"
    )
    hidden: Annotated[tuple[pydantic.PositiveInt, ...], Listed] = Field(
        (100,), min_length=1, description="nodes in each hidden layer: 200 or 784,784"
    )
    activation: Annotated[Literal["relu", "sigmoid", "tanh"], Word] = Field(
        "relu", description="of the hidden layers"
    )
    loss: Annotated[Literal["cross_entropy", "binary_cross_entropy", "squared_error"], Word] = (
        Field("cross_entropy", description="the first has softmax outputs, the others sigmoids")
    )
    bias: bool = Field(True, description="give each node a bias")
    init: Annotated[Literal["glorot", "sklearn", "fan_out", "uniform", "normal"], Word] = Field(
        "glorot", description="how the first weights are drawn"
    )
    init_scale: float = Field(0.1, gt=0, description="bound of init uniform, sd of init normal")

    optimizer: Annotated[Literal["sgd", "adam"], Word] = Field("sgd", description="the update rule")
    learning_rate: float | None = Field(
        None, gt=0, description="step size; by default one that suits the optimiser and batch"
    )
    momentum: float = Field(0.9, ge=0, lt=1, description="of SGD; Adam's beta 1")
    schedule: Annotated[Literal["constant", "cosine"], Word] = Field(
        "constant", description="how the learning rate changes from epoch to epoch"
    )
    batch_size: int = Field(64, gt=0, description="images for each update")
    epochs: int = Field(10, gt=0, description="passes over the training images, at most")
    l2: float = Field(0.0, ge=0, description="weight penalty, as scikit-learn's alpha")
    patience: int | None = Field(
        None, ge=0, description="stop when the training loss stalls for more epochs than this"
    )
    backprop: Annotated[Literal["textbook", "raw_error"], Word] = Field(
        "textbook", description="raw_error sends errors back without the activation's slope"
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
        if self.loss == "cross_entropy" and self.targets != (0, 1):
            raise ValueError(
                f"targets {self.targets} need sigmoid outputs: "
                "set loss to squared_error or binary_cross_entropy"
            )
        return self

    @property
    def output(self) -> str:
        return "softmax" if self.loss == "cross_entropy" else "sigmoid"

    @property
    def rate(self) -> float:
        """The learning rate of the first epoch."""
        if self.learning_rate is not None:
            return self.learning_rate
        if self.optimizer == "adam":
            return 0.002
        # Momentum lengthens each step, and a small batch takes more of them.
        return round((1 - self.momentum) * min(self.batch_size, 64) / 128, 9)

    def replace(self, **changes: Any) -> "Config":
        """A validated copy with some fields changed."""
        return Config(**{**self.model_dump(), **changes})

    def as_text(self) -> dict[str, str]:
        """Each field as it would be typed on the command line; `Config(**text)` reads it back."""
        fields = {**self.model_dump(exclude_none=True), "learning_rate": self.rate}
        return {
            name: ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            for name, value in fields.items()
        }

    def identity(self) -> dict[str, str]:
        """`as_text` without later settings at their defaults, so that adding one moves no study."""
        return {
            name: text
            for name, text in self.as_text().items()
            if name in FIRST_SETTINGS or getattr(self, name) != Config.model_fields[name].default
        }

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


def _explain(error: Any) -> str:
    if not error["loc"]:
        return str(error["ctx"]["error"])
    name = error["loc"][0]
    if error["type"] == "extra_forbidden":
        nearest = difflib.get_close_matches(name, Config.model_fields, n=1, cutoff=0)[0]
        return f"there is no setting {name!r}: did you mean {nearest!r}?"
    remedy = error["msg"].replace("Input should", "it should").replace("Field required", "give two")
    return f"{name} can't be {error['input']!r}: {remedy}"
