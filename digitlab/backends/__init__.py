"""The implementations of backpropagation, behind one small interface."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from digitlab.errors import DigitlabError
from digitlab.model import foreign
from digitlab.model.config import OWN_FILE, Config
from digitlab.model.metrics import target_table
from digitlab.model.predictor import Predictor

# The environment in which TensorFlow is quiet, and keeps to one thread and one order of sums.
TENSORFLOW = foreign.TENSORFLOW | {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
ANY = None  # in `supports`: every value

# The settings that `training` carries out, alike for every backend.
SHARED = {
    *("backend", "init", "init_scale", "learning_rate", "schedule", "epochs", "patience", "seed"),
    *("input_range", "deskew", "affine", "elastic", "styles", "train_size", "shuffle", "hold_out"),
    *("class_weight", "padding"),
}


class Backend(ABC):
    """Takes gradient steps. Order, schedule, validation and stopping belong to `training`."""

    block_size: ClassVar[int] = 4096  # how many images it likes to be given at once
    # The values that it implements. Any other setting must stay at its default.
    supports: ClassVar[Mapping[str, Collection[object] | None]]
    limit: ClassVar[str] = ""  # why it lacks the rest

    def __init__(self, config: Config, start: Any) -> None:
        """A backend then copies the weights of `start`, and compiles whatever needs it."""
        self.config, self.start = config, start
        self.targets = target_table(len(start.classes), config)  # a row for each label
        self.dropout_bits = np.random.PCG64([config.seed, 1])

    @abstractmethod
    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        """Learn from the rows in order, a batch at a time, and return their summed loss."""

    @abstractmethod
    def network(self) -> Predictor:
        """A copy of the network as it is now."""

    def outputs(self, latest: Predictor, blocks: Iterable[np.ndarray], rows: int) -> np.ndarray:
        """What the last `network` gives for blocks of inputs. A backend may have a faster way."""
        return np.concatenate([latest.forward(inputs) for inputs in blocks])

    def kept_nodes(self, rows: int) -> np.ndarray:
        """For each image, which nodes of all hidden layers dropout leaves in.

        Each image draws whole words of one stream, so every backend drops the same nodes.
        """
        nodes = sum(self.config.hidden) if self.config.dropout else 0
        words = self.dropout_bits.random_raw((rows, -(-nodes // 4)))
        return words.view(np.uint16)[:, :nodes] >= int(self.config.dropout * 2**16)


def load(config: Config) -> type[Backend]:
    """The backend that trains this config. What it does not implement is refused."""
    backend: type[Backend]
    if OWN_FILE.fullmatch(config.backend):
        backend = import_module(f"{__name__}.own").load(config.backend)
    else:
        scratch = "kernels.compiled" if config.compiled else "reference"
        name = {"scratch": scratch}.get(config.backend, config.backend)
        backend = import_module(f"{__name__}.{name}").Trainer
    for name, text in config.as_text().items():
        allowed = backend.supports.get(name, [Config.model_fields[name].default])
        if name not in SHARED and allowed is not ANY and getattr(config, name) not in allowed:
            is_kernels = config.backend == "scratch" and config.compiled
            instead = "the reference (compiled false)" if is_kernels else "the scratch backend"
            raise DigitlabError(
                f"the {config.backend} backend lacks {name} {text}{backend.limit}: use {instead}"
            )
    return backend
