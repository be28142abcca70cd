"""The compiled kernels as a backend."""

from collections.abc import Iterable

import numpy as np

from digitlab.backends import ANY, Backend
from digitlab.backends.kernels import batches, online, state
from digitlab.backends.kernels.compiler import kernel
from digitlab.backends.kernels.nodes import ACTIVATIONS, LOSSES, OPTIMIZERS
from digitlab.backends.kernels.stages import Stage
from digitlab.backends.kernels.state import VALUE
from digitlab.backends.kernels.team import Shared, Team
from digitlab.model.config import Config
from digitlab.model.layers import Conv
from digitlab.model.losses import NO_CLASS
from digitlab.model.network import Network
from digitlab.model.predictor import CHUNK, Predictor

NO_LABELS, NO_DROPOUT = np.empty(0, np.int64), np.empty((0, 0), bool)


class Trainer(Backend):
    block_size = 128  # its inputs then stay in the L2 cache
    supports = dict.fromkeys(
        ["conv", "kernel_size", "hidden", "bias", "targets", "label_smoothing", "non_digits"], ANY
    )
    supports |= dict.fromkeys(["momentum", "batch_size", "l2", "weight_decay", "dropout"], ANY)
    supports |= {"activation": ACTIVATIONS, "loss": LOSSES, "optimizer": OPTIMIZERS}
    supports |= {"backprop": ["textbook", "raw_error"]}

    def __init__(self, config: Config, start: Network) -> None:
        super().__init__(config, start)
        extras = config.momentum, config.l2, config.weight_decay, config.dropout, config.conv
        is_plain = config.optimizer == "sgd" and bool(config.hidden) and not any(extras)
        self.is_online = config.batch_size == 1 and is_plain
        self.pixels, self.record = start.style.size, state.settings_for(config)
        self.summed_loss = self.record["summed_loss"]
        self.paper = float(self.record["paper"][0])
        self.team = Team()
        self._learn = Shared(batches.run, self.team, config.batch_size)
        self._infer = Shared(batches.run, self.team, CHUNK)
        self._allocate(CHUNK)
        nothing = np.empty((0, self.pixels), np.float32)
        self.train(nothing, NO_LABELS, 0.0)  # compile now, outside the timed epochs
        for stage in self.stages:
            stage.backward(stage.forward(nothing, self.record), 0.0, self.record)

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        inputs, labels = self._checked(inputs), np.ascontiguousarray(labels, np.int64)
        if labels.shape != inputs.shape[:1] or not _are_known(labels, len(self.start.classes)):
            raise ValueError("there must be one label for each row, a position in the classes")
        size = min(self.config.batch_size, len(inputs))
        if size > len(self.layers[0].values):  # only ever at the first block, which is the largest
            self._allocate(size)
        if self.is_online:
            return online.train(
                inputs, labels, self.targets, rate, self.record, self.table, *self.room
            )
        kept = self.kept_nodes(len(inputs)) if self.config.dropout else NO_DROPOUT
        if not (self.stages and size):
            return self._dense(inputs, labels, kept, rate)
        loss = 0.0
        for start in range(0, len(inputs), size):
            batch = slice(start, start + size)
            features = self._features(inputs[batch])
            loss += self._dense(features, labels[batch], kept[batch], rate)
            errors = self.errors[: len(features)]
            for stage in reversed(self.stages):
                errors, penalty = stage.backward(errors, rate, self.record)
                loss += penalty
        return loss

    def network(self) -> Network:
        weights = [x.weights[VALUE] for x in self.stages]
        weights += [x.weights[:, : len(x.transposed)] for x in self.layers]
        biases = [x.bias[VALUE] for x in self.stages]
        biases += [x.bias[VALUE, : len(x.transposed)] for x in self.layers]
        return self.start.with_parameters(map(np.copy, weights), map(np.copy, biases))

    def outputs(self, latest: Predictor, blocks: Iterable[np.ndarray], rows: int) -> np.ndarray:
        rest = outputs = np.empty((rows, len(latest.classes)), np.float32)
        for inputs in blocks:
            if len(inputs) > min(CHUNK, len(rest)):
                raise ValueError(f"blocks must have at most {CHUNK} rows each, and {rows} in all")
            self._dense(self._features(self._checked(inputs)), NO_LABELS, NO_DROPOUT, 0.0)
            rest[: len(inputs)] = self.layers[-1].values[: len(inputs), : rest.shape[1]]
            rest = rest[len(inputs) :]
        return outputs[: rows - len(rest)]

    def _checked(self, inputs: np.ndarray) -> np.ndarray:
        """The kernels check nothing. They get the ink, as plain C arrays of float32."""
        if inputs.shape[1:] != (self.pixels,):
            raise ValueError(f"inputs must have shape (N, {self.pixels}), not {inputs.shape}")
        inputs = np.ascontiguousarray(inputs, np.float32)
        return inputs - self.paper if self.paper or not inputs.flags.carray else inputs

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        for stage in self.stages:
            inputs = stage.forward(inputs, self.record)
        return inputs

    def _dense(
        self, inputs: np.ndarray, labels: np.ndarray, kept: np.ndarray, rate: float
    ) -> float:
        given = self.targets, float(rate), self.record, self.table, self.errors
        self.summed_loss[0] = 0
        run = self._learn if len(labels) else self._infer
        run(len(inputs), inputs, labels, kept, *given)
        return float(self.summed_loss[0])

    def _allocate(self, block: int) -> None:
        if self.record["steps"][0]:
            raise ValueError("no batch may be larger than the first")
        self.stages: list[Stage] = []
        self.layers: list[state.Layer] = []
        for depth, layer in enumerate(self.start.layers):
            if isinstance(layer, Conv):
                shape = self.stages[-1].shape if depth else self.start.style.shape
                self.stages.append(Stage(layer, shape, block, self.team, depth > 0))
            else:
                self.layers.append(state.layer_for(layer, block, self.team.limit, depth > 0))
        self.table, width = state.table_of(self.layers), self.layers[0].transposed.shape[1]
        shapes = (
            (block if width else 0, width),
            (self.pixels, online.BLOCK),
            (online.BLOCK + 1, online.BLOCK),
        )
        self.errors, *self.room = state.aligned(*shapes)


@kernel
def _are_known(labels: np.ndarray, classes: int) -> bool:
    """NumPy's `min` and `max` would add a twentieth to a small network's step."""
    strays = 0
    for i in range(len(labels)):
        strays += (labels[i] < NO_CLASS) | (labels[i] >= classes)
    return strays == 0
