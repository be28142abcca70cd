"""Keras on TensorFlow."""

import logging
import os
import sys
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from digitlab.backends import ANY, TENSORFLOW, Backend
from digitlab.model.foreign import is_for_users

# TensorFlow reads these as it loads.
if "keras" not in sys.modules:
    os.environ["KERAS_BACKEND"] = "tensorflow"
for _name, _value in TENSORFLOW.items():
    os.environ.setdefault(_name, _value)

logging.getLogger("tensorflow").addFilter(is_for_users)

import numpy as np

from digitlab.errors import DigitlabError, first_line
from digitlab.model.activations import LEAK
from digitlab.model.config import Config
from digitlab.model.layers import Conv, Layer
from digitlab.model.network import Network
from digitlab.model.optimizers import ADAM_BETA_2, ADAM_EPSILON

try:
    import keras
    import tensorflow as tf
except ImportError as error:
    raise DigitlabError(
        f"Keras needs TensorFlow, which can't be loaded here ({first_line(error)}): "
        "install it, or use the scratch or sklearn backend"
    ) from None

# We train on the CPU. Else each worker would claim all of a GPU's memory, and never use it.
with suppress(RuntimeError):  # too late, if this program has already used TensorFlow
    tf.config.set_visible_devices([], "GPU")

ACTIVATIONS: dict[str, Callable[[], keras.Layer]] = {
    "relu": keras.layers.ReLU,
    "leaky_relu": lambda: keras.layers.LeakyReLU(LEAK),
    "sigmoid": lambda: keras.layers.Activation("sigmoid"),
    "tanh": lambda: keras.layers.Activation("tanh"),
    "softmax": lambda: keras.layers.Activation("softmax"),
}
LOSSES: dict[str, Callable[[Any, Any], Any]] = {
    "cross_entropy": keras.ops.categorical_crossentropy,
    "binary_cross_entropy": keras.ops.binary_crossentropy,
    "squared_error": lambda targets, outputs: (outputs - targets) ** 2 / 2,
}
OPTIMIZERS: dict[str, Callable[..., keras.Optimizer]] = {
    "sgd": keras.optimizers.SGD,
    "adam": lambda rate, momentum, **options: keras.optimizers.Adam(
        rate, momentum, ADAM_BETA_2, ADAM_EPSILON, **options
    ),
}


def apply_layer(layer: Layer, inputs: Any, bias: bool = True) -> Any:
    """One of our layers as Keras layers with its weights, on a symbolic tensor."""
    options = {"use_bias": bias, "kernel_initializer": "zeros"}
    if isinstance(layer, Conv):
        last = {"data_format": "channels_last"}
        if layer.padding:
            inputs = keras.layers.ZeroPadding2D(layer.padding, **last)(inputs)
        weighted = keras.layers.Conv2D(len(layer.bias), len(layer.weights), **options, **last)
        sums = keras.layers.MaxPooling2D(2, **last)(weighted(inputs))
    else:
        if len(inputs.shape) > 2:
            inputs = keras.layers.Flatten("channels_last")(inputs)
        sums = (weighted := keras.layers.Dense(len(layer.bias), **options))(inputs)
    weighted.set_weights([layer.weights, layer.bias][: 1 + bias])
    return ACTIVATIONS[str(layer.activation)]()(sums)


def make_optimizer(config: Config, spared: list[keras.Variable]) -> keras.Optimizer:
    """`spared` are the variables that weight decay leaves alone."""
    decay = config.weight_decay or None
    optimizer = OPTIMIZERS[config.optimizer](config.rate, config.momentum, weight_decay=decay)
    optimizer.exclude_from_weight_decay(var_list=spared)
    return optimizer


class GradientSteps(Backend):
    """A custom training loop, since `fit` sets up a new data pipeline at every call."""

    kernels: list[keras.Variable]  # those that `l2` penalises
    follows_rate = True  # else the optimiser has a schedule of its own

    def __init__(self, config: Config, start: Any) -> None:
        if (engine := keras.backend.backend()) != "tensorflow":
            raise DigitlabError(
                f"Keras is already running on {engine}, and digitlab needs it on tensorflow: "
                "set KERAS_BACKEND=tensorflow before you import Keras"
            )
        super().__init__(config, start)

    @abstractmethod
    def batch_loss(self, inputs: tf.Tensor, masks: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Summed over the images."""

    def prepare(self, optimizer: keras.Optimizer, variables: list[keras.Variable]) -> None:
        self.optimizer, self.variables = optimizer, variables
        optimizer.build(variables)
        widths = self.start.style.size, self.kept_nodes(0).shape[1], len(self.start.classes)
        self.train_block = tf.function(self._train_block, autograph=False).get_concrete_function(
            *(tf.TensorSpec((None, width)) for width in widths)
        )

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        masks = self.kept_nodes(len(inputs)) / np.float32(1 - self.config.dropout)
        with tf.device("CPU"):
            if self.follows_rate:
                self.optimizer.learning_rate = rate
            return float(self.train_block(inputs, masks, self.targets[labels]))

    def usual_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(LOSSES[self.config.loss](targets, outputs)) + self.penalty()

    def penalty(self) -> Any:
        return self.config.l2 * sum(map(tf.nn.l2_loss, self.kernels)) if self.config.l2 else 0.0

    def _train_block(self, *arrays: tf.Tensor) -> tf.Tensor:
        def step(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            stop = start + self.config.batch_size
            return stop, total + self._train_batch(*(x[start:stop] for x in arrays))

        rows = tf.shape(arrays[0])[0]
        _, total = tf.while_loop(lambda i, _: i < rows, step, (0, 0.0), parallel_iterations=1)
        return total

    def _train_batch(self, inputs: tf.Tensor, masks: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            total = self.batch_loss(inputs, masks, targets)
            mean = total / tf.cast(tf.shape(inputs)[0], tf.float32)
        self.optimizer.apply(tape.gradient(mean, self.variables), self.variables)
        return total


class Trainer(GradientSteps):
    supports = dict.fromkeys(
        ["conv", "kernel_size", "hidden", "bias", "targets", "label_smoothing", "non_digits"], ANY
    )
    supports |= dict.fromkeys(["momentum", "batch_size", "l2", "weight_decay", "dropout"], ANY)
    supports |= {"activation": ACTIVATIONS, "loss": LOSSES, "optimizer": OPTIMIZERS}

    def __init__(self, config: Config, start: Network) -> None:
        super().__init__(config, start)
        with tf.device("CPU"):
            self.model = self._build(config, start)
            weighted = [layer for layer in self.model.layers if hasattr(layer, "kernel")]
            self.kernels = [layer.kernel for layer in weighted]
            self.biases = [layer.bias for layer in weighted if layer.use_bias]
            self.prepare(make_optimizer(config, self.biases), self.model.trainable_variables)

    def batch_loss(self, inputs: tf.Tensor, masks: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return self.usual_loss(targets, self.model([inputs, masks] if masks.shape[1] else inputs))

    def network(self) -> Network:
        weights, biases = ([x.numpy() for x in each] for each in (self.kernels, self.biases))
        return self.start.with_parameters(weights, biases or self.start.biases)

    def _build(self, config: Config, start: Network) -> keras.Model:
        nodes = sum(config.hidden) if config.dropout else 0
        pixels, masks = keras.Input((start.style.size,)), keras.Input((nodes,))
        values = keras.layers.Reshape(start.style.full_shape)(pixels) if config.conv else pixels
        first = 0
        for layer in start.layers:
            values = apply_layer(layer, values, config.bias)
            if first < nodes and not isinstance(layer, Conv):  # the masks that all backends share
                values = values * masks[:, first : first + len(layer.bias)]
                first += len(layer.bias)
        return keras.Model([pixels, masks] if nodes else pixels, values)
