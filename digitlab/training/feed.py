"""Deliver inputs a block at a time, so that a dataset is never copied as floats."""

import itertools
from collections.abc import Iterator

import numpy as np

from digitlab.backends import Backend
from digitlab.backends.kernels.compiler import kernel
from digitlab.data.dataset import Split
from digitlab.model.config import Config
from digitlab.model.losses import LOSSES
from digitlab.model.network import CHUNK, Network, chunks
from digitlab.model.preparation import Preparation, slants
from digitlab.training.distortion import Warper, rescale


class Inputs:
    """A `Preparation` in compiled form, with distortions if there is a `Warper` for them."""

    def __init__(
        self, images: Split, preparation: Preparation, size: int, warper: Warper | None = None
    ) -> None:
        style, (gain, _) = preparation.style, preparation.gain_and_offset
        self.scale = np.array([style.paper, gain, preparation.input_range[0]], np.float32)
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
        if self.warper:
            self.warper.warp(inputs, self.pixels, rows, self.scale, self.slants)
        else:
            rescale(inputs, self.pixels, rows, self.scale)


class Feed:
    """One epoch's training images: in order, scaled, straightened and freshly distorted."""

    def __init__(
        self,
        images: Split,
        rows: np.ndarray,
        network: Network,
        config: Config,
        random: np.random.Generator,
        block_size: int,
    ) -> None:
        self.preparation, self.shuffle = network.preparation, config.shuffle
        self.order_random, warp_random, style_random = random.spawn(3)
        # Whole batches only, so that blocks change nothing in the mathematics.
        self.size = max(block_size // config.batch_size, 1) * config.batch_size
        self.warper = self.handwriting = None
        if config.affine or config.elastic:
            self.warper = Warper(network.style.shape, config.affine, config.elastic, warp_random)
        if config.styles or config.non_digits:
            from digitlab.training.handwriting import Handwriting

            given = images[rows], network.classes, network.style, config, style_random
            self.handwriting = Handwriting(*given)
        self._use(images, rows)
        self.inputs.fill(self.inputs.block[:0], rows)  # compile now, outside the timed epochs

    def epoch(self) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        """Blocks of inputs and labels, each with the share of the epoch that came before it."""
        if self.handwriting:
            self._use(images := self.handwriting.epoch(), np.arange(len(images)))
        order = self.order_random.permutation(self.rows) if self.shuffle else self.rows
        labels = self.labels[order]
        for start, inputs in zip(itertools.count(0, self.size), self.inputs.blocks(order)):
            yield inputs, labels[start : start + self.size], start / len(order)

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

    def outputs(self, network: Network, is_latest: bool = True) -> np.ndarray:
        """If the network is the trainer's latest, the trainer may have a faster way."""
        blocks = self.inputs.blocks(self.rows)
        if is_latest:
            return self.trainer.outputs(network, blocks, len(self.rows))
        return np.concatenate([network.forward(inputs) for inputs in blocks])

    def accuracy(self, outputs: np.ndarray) -> float:
        return _count_right(outputs, self.images.labels) / len(outputs)

    def loss(self, outputs: np.ndarray) -> float:
        losses = LOSSES[self.trainer.config.loss].value(outputs.ravel()[self.counted], self.targets)
        return float(losses.sum()) / len(outputs)


@kernel
def _count_right(outputs: np.ndarray, labels: np.ndarray) -> int:
    """How often `argmax` gives the label. NumPy's is slow on short rows."""
    count = 0
    for image in range(len(labels)):
        row, label, rivals = outputs[image], labels[image], 0
        for i in range(len(row)):
            rivals += (row[i] > row[label]) | ((row[i] == row[label]) & (i < label))
        count += (rivals == 0) & (not np.isnan(row[label]))
    return count
