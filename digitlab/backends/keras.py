"""Keras on TensorFlow."""

import os

# TensorFlow reads these as it loads.
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")

import keras
import numpy as np
import tensorflow as tf

from digitlab.backends import ADAM_BETA_2, ADAM_EPSILON, Arrays, Backend
from digitlab.model.config import Config
from digitlab.model.metrics import targets_for
from digitlab.model.network import Network


class Trainer(Backend):
    def __init__(self, config: Config, start: Network) -> None:
        self.config, self.classes = config, len(start.classes)
        inputs = len(start.weights[0])
        self.model = keras.Sequential([keras.Input((inputs,))])
        for depth, (weights, bias) in enumerate(zip(start.weights, start.biases, strict=True)):
            activation = config.activation if depth < len(config.hidden) else config.output
            layer = keras.layers.Dense(len(bias), activation, config.bias, "zeros")
            self.model.add(layer)
            layer.set_weights([weights, bias] if config.bias else [weights])
        self.optimizer = (
            keras.optimizers.Adam(config.rate, config.momentum, ADAM_BETA_2, ADAM_EPSILON)
            if config.optimizer == "adam"
            else keras.optimizers.SGD(config.rate, config.momentum)
        )
        self.optimizer.build(self.model.trainable_variables)
        # A custom training loop, since `fit` sets up a new data pipeline at every call.
        self.train_block = tf.function(self._train_block, autograph=False).get_concrete_function(
            tf.TensorSpec((None, inputs)), tf.TensorSpec((None, self.classes))
        )

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        self.optimizer.learning_rate = rate
        return float(self.train_block(inputs, targets_for(labels, self.classes, self.config)))

    def parameters(self) -> tuple[Arrays, Arrays]:
        layers = self.model.layers
        return tuple(layer.kernel.numpy() for layer in layers), tuple(
            layer.bias.numpy() if layer.use_bias else np.zeros(layer.units, np.float32)
            for layer in layers
        )

    def _train_block(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        def step(start: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            stop = start + self.config.batch_size
            return stop, total + self._train_batch(inputs[start:stop], targets[start:stop])

        rows = tf.shape(inputs)[0]
        return tf.while_loop(lambda start, _: start < rows, step, (0, 0.0), parallel_iterations=1)[
            1
        ]

    def _train_batch(self, inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            total = self._total_loss(targets, self.model(inputs))
            if self.config.l2:
                total += self.config.l2 * sum(tf.nn.l2_loss(x.kernel) for x in self.model.layers)
            mean = total / tf.cast(tf.shape(inputs)[0], tf.float32)
        variables = self.model.trainable_variables
        self.optimizer.apply(tape.gradient(mean, variables), variables)
        return total

    def _total_loss(self, targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        if self.config.loss == "squared_error":
            return tf.nn.l2_loss(outputs - targets)
        if self.config.loss == "binary_cross_entropy":
            return tf.reduce_sum(keras.ops.binary_crossentropy(targets, outputs))
        return tf.reduce_sum(keras.ops.categorical_crossentropy(targets, outputs))
