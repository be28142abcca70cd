"""The compiled kernels as a backend."""

import numpy as np

from digitlab.backends import Arrays, Backend
from digitlab.backends.kernels import batches, online, state
from digitlab.model.config import Config
from digitlab.model.network import Network


class Trainer(Backend):
    block_size = 960

    def __init__(self, config: Config, start: Network) -> None:
        self.settings = state.settings_for(config)
        self.kernel = online.train if self.settings.online else batches.train
        self.model = state.model_for(start)
        self.pad = state.scratchpad_for(self.model, 1)
        self.train(np.empty((0, len(start.weights[0])), np.float32), np.empty(0, np.int64), 0.0)

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        if (block := min(self.settings.block, len(inputs))) > self.pad.activations.shape[1]:
            self.pad = state.scratchpad_for(self.model, block)
        return self.kernel(inputs, labels, rate, self.settings, self.model, self.pad)

    def parameters(self) -> tuple[Arrays, Arrays]:
        weights, biases = state.unpadded(self.model)
        return tuple(each.copy() for each in weights), tuple(each.copy() for each in biases)
