"""Keras on TensorFlow."""

import math
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

# TensorFlow reads these as it loads.
if "keras" not in sys.modules:
    os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")

import numpy as np

from digitlab.backends import ANY, Backend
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


class Trainer(Backend):
    supports = dict.fromkeys(
        ["conv", "kernel_size", "hidden", "bias", "targets", "label_smoothing", "non_digits"], ANY
    )
    supports |= dict.fromkeys(["momentum", "batch_size", "l2", "weight_decay", "dropout"], ANY)
    supports |= {"activation": ACTIVATIONS, "loss": LOSSES, "optimizer": OPTIMIZERS}

    def __init__(self, config: Config, start: Network) -> None:
        if (engine := keras.backend.backend()) != "tensorflow":
            raise DigitlabError(
                f"Keras is already running on {engine}, and the keras backend needs tensorflow: "
                "set KERAS_BACKEND=tensorflow before you import Keras"
            )
        super().__init__(config, start)
        with tf.device("CPU"):
            self._build(config, start)

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        masks = self.kept_nodes(len(inputs)) / np.float32(1 - self.config.dropout)
        with tf.device("CPU"):
            self.optimizer.learning_rate = rate
            return float(self.train_block(inputs, masks, self.targets[labels]))

    def network(self) -> Network:
        weights = [layer.kernel.numpy() for layer in self.weighted]
        biases = [layer.bias.numpy() for layer in self.weighted if layer.use_bias]
        return self.start.with_parameters(weights, biases or self.start.biases)

    def _build(self, config: Config, start: Network) -> None:
        nodes = sum(config.hidden) if config.dropout else 0
        pixels, masks = keras.Input((math.prod(start.style.shape),)), keras.Input((nodes,))
        values = keras.layers.Reshape((*start.style.shape, 1))(pixels) if config.conv else pixels
        first = 0
        for layer in start.layers:
            values = apply_layer(layer, values, config.bias)
            if first < nodes and not isinstance(layer, Conv):  # the masks that all backends share
                values = values * masks[:, first : (first := first + len(layer.bias))]
        self.model = keras.Model([pixels, masks] if nodes else pixels, values)
        self.weighted = [layer for layer in self.model.layers if hasattr(layer, "kernel")]
        decay = config.weight_decay or None
        self.optimizer = OPTIMIZERS[config.optimizer](
            config.rate, config.momentum, weight_decay=decay
        )
        self.optimizer.exclude_from_weight_decay(var_names=["bias"])
        self.optimizer.build(self.model.trainable_variables)
        # A custom training loop, since `fit` sets up a new data pipeline at every call.
        self.train_block = tf.function(self._train_block, autograph=False).get_concrete_function(
            *(tf.TensorSpec(x.shape) for x in (pixels, masks, values))
        )

    def _train_block(self, *arrays: tf.Tensor) -> tf.Tensor:
        def step(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            stop = start + self.config.batch_size
            return stop, total + self._train_batch(*(x[start:stop] for x in arrays))

        rows = tf.shape(arrays[0])[0]
        _, total = tf.while_loop(lambda i, _: i < rows, step, (0, 0.0), parallel_iterations=1)
        return total

    def _train_batch(self, inputs: tf.Tensor, masks: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            outputs = self.model([inputs, masks] if self.config.dropout else inputs)
            total = tf.reduce_sum(LOSSES[self.config.loss](targets, outputs))
            if self.config.l2:
                total += self.config.l2 * sum(tf.nn.l2_loss(x.kernel) for x in self.weighted)
            mean = total / tf.cast(tf.shape(inputs)[0], tf.float32)
        variables = self.model.trainable_variables
        self.optimizer.apply(tape.gradient(mean, variables), variables)
        return total
