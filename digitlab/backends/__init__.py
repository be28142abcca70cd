"""The implementations of backpropagation, behind one small interface."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.network import Network

ADAM_BETA_2 = 0.999
ADAM_EPSILON = 1e-8

Arrays = tuple[np.ndarray, ...]

# The only values that a backend takes for a setting. They stand here, not in its module, so that
# a refusal need not wait for a framework to load.
LIMITS: dict[str, dict[str, list[Any]]] = {
    "sklearn": {
        "loss": ["cross_entropy", "binary_cross_entropy"],
        "bias": [True],
        "targets": [(0, 1)],
        "backprop": ["textbook"],
        "compiled": [True],
    },
    "keras": {"backprop": ["textbook"], "compiled": [True]},
}


class Backend(ABC):
    """Takes gradient steps. Order, schedule, validation and stopping belong to `training`."""

    block_size: ClassVar[int] = 4096  # how many images it likes to be given at once

    @abstractmethod
    def __init__(self, config: Config, start: Network) -> None:
        """Copy the weights of `start`, and compile whatever needs it."""

    @abstractmethod
    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        """Learn from the rows in order, a batch at a time, and return their summed loss."""

    @abstractmethod
    def parameters(self) -> tuple[Arrays, Arrays]:
        """Copies of the weights, each (inputs, outputs), and of the biases."""


def load(config: Config) -> type[Backend]:
    module: str = config.backend
    if module == "scratch":
        module = "kernels.compiled" if config.compiled else "reference"
    return import_module(f"{__name__}.{module}").Trainer


def check_support(config: Config) -> None:
    for name, allowed in LIMITS.get(config.backend, {}).items():
        if (value := getattr(config, name)) not in allowed:
            raise DigitlabError(
                f"the {config.backend} backend lacks {name} {value}: "
                f"use {' or '.join(map(str, allowed))}, or the scratch backend"
            )
