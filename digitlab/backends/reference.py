"""Backpropagation in plain NumPy. Start here to learn how a network learns.

A layer turns the activations `a` of the layer below into `f(a @ W + b)`. Each row of `a` is one
image. Training nudges every W and b against its gradient: the direction in which the loss grows.

The chain rule finds all gradients in one walk from the outputs back to the pixels. It carries
`delta`, the derivative of the loss with respect to a layer's weighted sums `z = a @ W + b`.

This file runs with --no-compiled. To try changes, edit experiments/my_network.py: it builds on it.
"""

import numpy as np

from digitlab.backends import ANY, Backend
from digitlab.backends.convolution import ConvLayer
from digitlab.model.activations import ACTIVATIONS, OUTPUTS
from digitlab.model.config import Config
from digitlab.model.layers import Conv, Dense
from digitlab.model.losses import LOSSES
from digitlab.model.network import Network
from digitlab.model.optimizers import OPTIMIZERS, Memory


class DenseLayer:
    def __init__(self, start: Dense) -> None:
        self.W, self.b = start.weights.copy(), start.bias.copy()

    def forward(self, a: np.ndarray) -> np.ndarray:
        self.a = a.reshape(len(a), -1)
        return self.a @ self.W + self.b

    def gradients(self, delta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A weight's gradient is its input times its node's delta."""
        return self.a.T @ delta, delta.sum(axis=0)

    def backward(self, delta: np.ndarray) -> np.ndarray:
        """Backpropagate: each node below sums the deltas of the nodes that it feeds, by weight."""
        return delta @ self.W.T


class Trainer(Backend):
    supports = dict.fromkeys(Config.model_fields, ANY)  # it defines what each setting means

    def __init__(self, config: Config, start: Network) -> None:
        super().__init__(config, start)
        self.layers = [ConvLayer(x) if isinstance(x, Conv) else DenseLayer(x) for x in start.layers]
        self.parameters = [p for layer in self.layers for p in (layer.W, layer.b)]
        self.memories = [Memory(np.zeros_like(p), np.zeros_like(p)) for p in self.parameters]

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        total, config = 0.0, self.config
        for start in range(0, len(inputs), config.batch_size):
            batch = slice(start, start + config.batch_size)
            targets = self.targets[labels[batch]]
            outputs = self.forward(inputs[batch], self.kept_nodes(len(targets)))
            total += self.total_loss(outputs, targets)
            gradients = self.backward(outputs, targets)
            for layer in self.layers if config.weight_decay else ():
                layer.W *= 1 - rate * config.weight_decay
            for p, gradient, past in zip(self.parameters, gradients, self.memories, strict=True):
                past.steps += 1
                self.update(p, gradient, past, rate)
        return total

    def forward(self, inputs: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The outputs. On the way, note each hidden layer's slopes for the walk back."""
        a, self.slopes = inputs.reshape(len(inputs), *self.start.style.full_shape), []
        for layer in self.layers[:-1]:
            z = layer.forward(a)
            a = self.activation(z)
            slope = self.slope(z, a)
            if self.config.dropout and isinstance(layer, DenseLayer):
                # The nodes that stay are scaled up, so that prediction can simply use them all.
                mask, kept = np.split(kept, [len(layer.b)], axis=1)
                mask = mask / np.float32(1 - self.config.dropout)
                a, slope = a * mask, slope * mask
            self.slopes.append(slope)
        return OUTPUTS[self.config.output](self.layers[-1].forward(a))

    def backward(self, outputs: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
        """The gradient of the mean loss for each W and b."""
        error, delta = outputs - targets, self.output_delta(outputs, targets)
        gradients: list[np.ndarray] = []
        for layer, slope in zip(self.layers[::-1], [*self.slopes[::-1], None], strict=True):
            for_W, for_b = layer.gradients(delta)
            gradients[:0] = for_W + self.config.l2 * layer.W, for_b * self.config.bias
            if slope is not None:
                # Rashid's book hands down the error where the chain rule hands down delta.
                error = layer.backward(error if self.config.backprop == "raw_error" else delta)
                delta = error.reshape(slope.shape) * slope
        return [gradient / len(targets) for gradient in gradients]

    def total_loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """How wrong a batch is in all, plus a penalty on large weights."""
        squares = sum(float(np.vdot(x.W, x.W)) for x in self.layers if self.config.l2)
        return float(np.sum(self.loss(outputs, targets))) + self.config.l2 / 2 * squares

    def network(self) -> Network:
        copies = [parameter.copy() for parameter in self.parameters]
        return self.start.with_parameters(copies[::2], copies[1::2])

    # The parts that a network of your own replaces. The formulas are in digitlab/model/.

    def activation(self, z: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[self.config.activation].function(z)

    def slope(self, z: np.ndarray, a: np.ndarray) -> np.ndarray:
        return ACTIVATIONS[self.config.activation].slope(a)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return LOSSES[self.config.loss].value(outputs, targets)

    def output_delta(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return LOSSES[self.config.loss].delta(outputs, targets)

    def update(
        self, parameter: np.ndarray, gradient: np.ndarray, past: Memory, rate: float
    ) -> None:
        OPTIMIZERS[self.config.optimizer].update(
            parameter, gradient, past, rate, self.config.momentum
        )
