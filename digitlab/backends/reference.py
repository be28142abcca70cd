"""Backpropagation in plain NumPy. Start here to learn how a network learns.

A layer turns the activations `a` of the layer below into `f(a @ W + b)`. Each row of `a` is one
image. Training nudges every W and b against its gradient: the direction in which the loss grows.

The chain rule finds all gradients in one walk from the outputs back to the pixels. It carries
`delta`, the derivative of the loss with respect to a layer's weighted sums `z = a @ W + b`.

The compiled kernels beside this file do the same mathematics, and are tested against it.
"""

import numpy as np

from digitlab.backends import ADAM_BETA_2, ADAM_EPSILON, Arrays, Backend
from digitlab.model.config import Config
from digitlab.model.metrics import targets_for, total_loss
from digitlab.model.network import ACTIVATIONS, Network

# The derivative f'(z) of each activation, written in terms of its value a = f(z).
SLOPES = {
    "sigmoid": lambda a: a * (1 - a),
    "tanh": lambda a: 1 - a**2,
    "relu": lambda a: a > 0,
}


class Trainer(Backend):
    def __init__(self, config: Config, start: Network) -> None:
        self.config = config
        self.weights = [W.copy() for W in start.weights]
        self.biases = [b.copy() for b in start.biases]
        # What the optimiser remembers of past gradients, for each W and b.
        self.velocities = [np.zeros_like(p) for p in self.weights + self.biases]
        self.squares = [np.zeros_like(p) for p in self.weights + self.biases]
        self.steps = 0

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        targets = targets_for(labels, len(self.biases[-1]), self.config)
        total = 0.0
        for start in range(0, len(inputs), self.config.batch_size):
            batch = slice(start, start + self.config.batch_size)
            activations = self.forward(inputs[batch])
            total += self.loss(activations[-1], targets[batch])
            self.descend(self.backward(activations, targets[batch]), rate)
        return total

    def forward(self, inputs: np.ndarray) -> list[np.ndarray]:
        """The activations of every layer, from the inputs to the outputs."""
        functions = [self.config.activation] * len(self.config.hidden) + [self.config.output]
        activations = [inputs]
        for W, b, f in zip(self.weights, self.biases, functions, strict=True):
            activations.append(ACTIVATIONS[f](activations[-1] @ W + b))
        return activations

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """How wrong a batch is in all, plus a penalty on large weights."""
        penalty = self.config.l2 / 2 * sum(float(np.vdot(W, W)) for W in self.weights)
        return total_loss(outputs, targets, self.config.loss) + penalty

    def backward(self, activations: list[np.ndarray], targets: np.ndarray) -> list[np.ndarray]:
        """The gradient of the mean loss for each W, then for each b."""
        config, outputs = self.config, activations[-1]
        error = outputs - targets
        # With a cross-entropy, the output's slope cancels against the logarithm's.
        delta = error * SLOPES["sigmoid"](outputs) if config.loss == "squared_error" else error

        for_weights: list[np.ndarray] = []
        for_biases: list[np.ndarray] = []
        for layer in reversed(range(len(self.weights))):
            W, below = self.weights[layer], activations[layer]
            # A weight matters as far as its input was active and its node is to blame.
            for_weights.insert(0, (below.T @ delta + config.l2 * W) / len(targets))
            for_biases.insert(0, delta.mean(axis=0) * config.bias)
            if layer > 0:
                # Each node below takes the blame of the nodes that it feeds, by weight.
                # Rashid's book hands down the error where the chain rule hands down delta.
                error = (error if config.backprop == "raw_error" else delta) @ W.T
                delta = error * SLOPES[config.activation](below)
        return for_weights + for_biases

    def descend(self, gradients: list[np.ndarray], rate: float) -> None:
        """Take one step downhill."""
        self.steps += 1
        momentum = self.config.momentum
        for parameter, gradient, velocity, square in zip(
            self.weights + self.biases, gradients, self.velocities, self.squares, strict=True
        ):
            if self.config.optimizer == "sgd":
                # A ball on a slope: it keeps some of its speed and gains more downhill.
                velocity[:] = momentum * velocity - rate * gradient
                parameter += velocity
            else:
                # Adam divides the running mean of each gradient by its running size.
                velocity += (1 - momentum) * (gradient - velocity)
                square += (1 - ADAM_BETA_2) * (gradient**2 - square)
                # Both averages start at zero, and this makes up for it.
                bias_correction = (1 - ADAM_BETA_2**self.steps) ** 0.5 / (1 - momentum**self.steps)
                parameter -= rate * bias_correction * velocity / (np.sqrt(square) + ADAM_EPSILON)

    def parameters(self) -> tuple[Arrays, Arrays]:
        return tuple(map(np.copy, self.weights)), tuple(map(np.copy, self.biases))
