"""A user's own Keras model as a backend, so that it trains in the one epoch loop."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from digitlab.backends.keras import GradientSteps, keras, make_optimizer, tf
from digitlab.data.dataset import Dataset
from digitlab.data.style import preparation_for
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.foreign import FittedKeras
from digitlab.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Snapshot(FittedKeras):
    """The weights after one epoch. All snapshots of a training share its model."""

    state: list[np.ndarray] = field(default_factory=list, repr=False)
    weights: tuple[np.ndarray, ...] = field(default=(), repr=False)  # those that are learnt

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        self.model.set_weights(self.state)
        return super().forward(inputs)


class Trainer(GradientSteps):
    @classmethod
    def of(
        cls, build: Callable[..., Any], options: dict[str, Any], config: Config, dataset: Dataset
    ) -> Self:
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(config.seed)
        preparation, classes = preparation_for(config, dataset), len(dataset.classes)
        with tf.device("CPU"):
            own = build(shape := preparation.style.full_shape, classes, **options)
            if not isinstance(own, keras.Model):
                raise DigitlabError(f"`build` returns {type(own).__name__}: return a Keras model")
            whole = _from_rows_to_scores(own, shape, classes, config.output)
            if own.compiled and own.optimizer and config.learning_rate is None:
                config = config.replace(learning_rate=float(own.optimizer.learning_rate))
            return cls(config, _snapshot(FittedKeras(preparation, whole, dataset.classes)), own)

    def __init__(self, config: Config, start: Snapshot, own: keras.Model) -> None:
        super().__init__(config, start)
        self.own, self.model = own, start.model
        self.parameters = sum(math.prod(x.shape) for x in own.trainable_variables)
        self.is_compiled = bool(own.compiled and own.loss)
        self.kernels = [x for x in own.trainable_variables if len(x.shape) > 1]
        optimizer = own.optimizer if own.compiled else None
        spared = [x for x in own.trainable_variables if len(x.shape) < 2]
        self.prepare(optimizer or make_optimizer(config, spared), own.trainable_variables)
        self.follows_rate = "learning_rate" in {x.name for x in self.optimizer.variables}

    def batch_loss(self, inputs: tf.Tensor, masks: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        count = tf.cast(tf.shape(inputs)[0], tf.float32)
        if not self.is_compiled:
            total = self.usual_loss(targets, self.model(inputs, training=True))
            return total + count * sum(map(tf.reduce_sum, self.model.losses))
        images = self.model.layers[1](inputs)
        name = getattr(self.own.loss, "name", None) or getattr(
            self.own.loss, "__name__", self.own.loss
        )
        labels = tf.argmax(targets, axis=1) if "sparse" in str(name).lower() else targets
        outputs = self.own(images, training=True)
        return count * self.own.compute_loss(images, labels, outputs) + self.penalty()

    def network(self) -> Snapshot:
        return _snapshot(self.start)

    def outputs(self, latest: Predictor, blocks: Iterable[np.ndarray], rows: int) -> np.ndarray:
        return np.concatenate([self.model.predict_on_batch(inputs) for inputs in blocks])

    def settled(self, kept: Any) -> FittedKeras:
        """The model with one snapshot's weights for good, and without what only trains it."""
        self.model.set_weights(kept.state)
        self.own.compiled, self.own.optimizer = False, None
        return FittedKeras(kept.preparation, self.model, kept.classes, kept.temperature)


def _snapshot(of: Any) -> Snapshot:
    learnt = tuple(x.numpy() for x in of.model.trainable_variables)
    return Snapshot(of.preparation, of.model, of.classes, 1.0, of.model.get_weights(), learnt)


def _from_rows_to_scores(
    own: keras.Model, shape: tuple[int, ...], classes: int, output: str
) -> keras.Model:
    """The model between a reshaping and, if it ends in logits, an activation."""
    declared = getattr(own, "input_shape", None) if own.built else None
    wanted = tuple(declared[1:]) if isinstance(declared, tuple) and all(declared[1:]) else shape
    if math.prod(wanted) != math.prod(shape):
        raise DigitlabError(
            f"the model takes inputs of {wanted}: build it for `image_shape`, {shape}"
        )
    rows = keras.Input((math.prod(shape),))
    scores = own(keras.layers.Reshape(wanted)(rows))
    if getattr(scores, "shape", None) != (None, classes):
        found = getattr(scores, "shape", type(scores).__name__)
        raise DigitlabError(f"the model gives {found}: end it with {classes} outputs, one a class")
    # Whatever the inputs, probabilities stay between 0 and 1.
    wild = np.random.default_rng(0).normal(0, 100, (16, math.prod(shape))).astype(np.float32)
    outputs = np.asarray(own(wild.reshape(-1, *wanted), training=False))
    if outputs.min() < 0 or outputs.max() > 1 or not outputs.any():
        scores = keras.layers.Activation(output)(scores)
    return keras.Model(rows, scores, name="scores")
