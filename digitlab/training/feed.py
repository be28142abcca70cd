"""Deliver inputs a block at a time, so that a dataset is never copied as floats."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from digitlab.backends import Backend
from digitlab.backends.kernels.compiler import kernel
from digitlab.backends.kernels.scalars import add_unordered
from digitlab.data.dataset import Split
from digitlab.model.config import Config
from digitlab.model.losses import LOSSES, NO_CLASS
from digitlab.model.predictor import CHUNK, Predictor, chunks
from digitlab.model.preparation import FLAT, Preparation, slants
from digitlab.training.distortion import Warper, rescale

UNSCALED = np.array([0, 1, 0], np.float32)


class Inputs:
    """A `Preparation` in compiled form, with distortions if there is a `Warper` for them."""

    def __init__(
        self, images: Split, preparation: Preparation, size: int, warper: Warper | None = None
    ) -> None:
        style, (gain, offset) = preparation.style, preparation.gain_and_offset
        self.scale = np.array([style.paper, gain, preparation.input_range[0]], np.float32)
        self.offsets = offset if preparation.mean_photo else None
        self.pixels = np.ascontiguousarray(images.pixels).view()
        self.pixels.flags.writeable = False  # as a worker's shared copy is, so one kernel serves
        self.block = np.empty((size, images.pixels.shape[1]), np.float32)
        self.warper = warper or (Warper(style.shape) if preparation.deskew else None)
        self.slants = np.zeros((len(images), 3), np.float32)
        if preparation.deskew:
            parts = [slants(style.darkness(x), style.shape) for x in chunks(images.pixels)]
            self.slants = np.concatenate(parts)

    def blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The inputs for these rows. Each block overwrites the one before."""
        for start in range(0, len(rows), len(self.block)):
            self.fill(inputs := self.block[: len(rows) - start], rows[start:])
            yield inputs

    def fill(self, inputs: np.ndarray, rows: np.ndarray) -> None:
        """Fill `inputs` from the first of these rows, and start to fetch the next."""
        if self.offsets is not None:
            if self.warper:
                self.warper.warp_photos(inputs, self.pixels, rows)
            else:
                rescale(inputs, self.pixels, rows, UNSCALED)
            _standardise(inputs, self.scale[1], self.offsets)
        elif self.warper:
            self.warper.warp(inputs, self.pixels, rows, self.scale, self.slants)
        else:
            rescale(inputs, self.pixels, rows, self.scale)


class Feed:
    """One epoch's training images: in order, scaled, straightened and freshly distorted."""

    def __init__(
        self,
        images: Split,
        rows: np.ndarray,
        network: Predictor,
        config: Config,
        random: np.random.Generator,
        block_size: int,
    ) -> None:
        self.preparation, self.shuffle = network.preparation, config.shuffle
        self.class_weight = config.class_weight
        self.order_random, warp_random, style_random, self.weight_random = random.spawn(4)
        # Whole batches only, so that blocks change nothing in the mathematics.
        self.size = max(block_size // config.batch_size, 1) * config.batch_size
        self.warper = self.handwriting = None
        if config.affine or config.elastic:
            self.warper = Warper(network.style.shape, config.affine, config.elastic, warp_random)
        if (config.styles or config.non_digits) and not self.preparation.mean_photo:
            from digitlab.training.handwriting import Handwriting

            given = images[rows], network.classes, network.style, config, style_random
            self.handwriting = Handwriting(*given)
        self._use(images, rows)
        self.inputs.fill(self.inputs.block[:0], rows)  # compile now, outside the timed epochs

    def epoch(self) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Blocks of inputs and labels, each with the share of the epoch that came before it."""
        if self.handwriting:
            self._use(images := self.handwriting.epoch(), np.arange(len(images)))
        order = self.rows
        if self.class_weight:
            order = resampled(order, self._weights(self.labels[order]), self.weight_random)
        if self.shuffle:
            order = self.order_random.permutation(order)
        labels = self.labels[order]
        for start, inputs in zip(itertools.count(0, self.size), self.inputs.blocks(order)):
            yield inputs, labels[start : start + self.size], start / len(order)

    def _weights(self, labels: np.ndarray) -> np.ndarray:
        """Of each image. One that is no digit keeps the average weight."""
        is_known = labels != NO_CLASS
        if self.class_weight == "balanced":
            by_class = 1 / np.maximum(np.bincount(labels[is_known]), 1)
        else:
            by_class = np.array(self.class_weight)
        weights = by_class[labels]
        return np.where(is_known, weights / weights[is_known].mean(), 1)

    def _use(self, images: Split, rows: np.ndarray) -> None:
        self.inputs = Inputs(images, self.preparation, min(self.size, len(rows)), self.warper)
        self.rows, self.labels = rows, images.labels


class Scorer:
    """Measures a network on the same images after each epoch."""

    def __init__(self, images: Split, trainer: Backend) -> None:
        self.images, self.trainer = images, trainer
        self.inputs = Inputs(images, trainer.start.preparation, min(trainer.block_size, CHUNK))
        targets = trainer.targets[images.labels].ravel()
        # Outputs with a target of 0 add nothing to a softmax's loss, and they are most of them.
        self.counted = np.flatnonzero(targets) if trainer.config.output == "softmax" else ...
        self.targets = targets[self.counted]
        self.rows = np.arange(len(images))

    def outputs(self, network: Predictor, is_latest: bool = True) -> np.ndarray:
        """If the network is the trainer's latest, the trainer may have a faster way."""
        blocks = self.inputs.blocks(self.rows)
        if is_latest:
            return self.trainer.outputs(network, blocks, len(self.rows))
        return np.concatenate([network.forward(inputs) for inputs in blocks])

    def predicted(self, outputs: np.ndarray) -> np.ndarray:
        _argmax(predicted := np.empty(len(outputs), np.int64), np.ascontiguousarray(outputs))
        return predicted

    def accuracy(self, predicted: np.ndarray) -> float:
        return np.count_nonzero(predicted == self.images.labels) / len(predicted)

    def loss(self, outputs: np.ndarray) -> float:
        losses = LOSSES[self.trainer.config.loss].value(outputs.ravel()[self.counted], self.targets)
        return float(losses.sum()) / len(outputs)


def resampled(rows: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As many rows, in the same order, each as often as its weight says on average.

    Drawing an image more often gives the same expected gradient as weighting its loss. It does so
    alike on every backend and at any batch size, and makes no step larger.
    """
    # Systematic sampling, along the images of one weight after another, each in a random order.
    by_weight = np.lexsort([random.random(len(rows)), weights])
    ends = np.cumsum(weights[by_weight] / weights.mean()) + random.uniform(0.001, 0.999)
    repeats = np.empty(len(rows), np.int64)
    repeats[by_weight] = np.diff(ends.astype(np.int64), prepend=0)
    return np.repeat(rows, repeats)


@kernel
def _standardise(inputs: np.ndarray, gain: np.float32, offsets: np.ndarray) -> None:
    for image in range(len(inputs)):
        row, total, squares = inputs[image], np.float32(0), np.float32(0)
        for i in range(len(row)):
            total = add_unordered(total, row[i])
        mean = total / np.float32(len(row))
        for i in range(len(row)):
            squares = add_unordered(squares, (row[i] - mean) * (row[i] - mean))
        factor = gain / np.float32(math.sqrt(squares / len(row) + FLAT))
        for i in range(len(row)):
            row[i] = (row[i] - mean) * factor + offsets[i]


@kernel
def _argmax(positions: np.ndarray, outputs: np.ndarray) -> None:
    """NumPy's is slow on short rows."""
    for image in range(len(outputs)):
        row, best, highest = outputs[image], 0, outputs[image, 0]
        for i in range(1, len(row)):
            best += (i - best) * (row[i] > highest)
            highest = max(highest, row[i])
        positions[image] = best
