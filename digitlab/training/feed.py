"""Deliver one epoch's inputs: in order, scaled, straightened and freshly distorted."""

from collections.abc import Iterator

import numpy as np

from digitlab.data.dataset import Split
from digitlab.model.config import Config
from digitlab.model.network import CHUNK, Network, slants
from digitlab.training.distortion import random_warps, rescale, warp


class Feed:
    """Inputs come a block at a time, so that the dataset is never copied as floats."""

    def __init__(
        self,
        images: Split,
        rows: np.ndarray,
        network: Network,
        config: Config,
        random: np.random.Generator,
        block_size: int,
    ) -> None:
        self.images, self.rows, self.config = images, rows, config
        self.style = network.style
        self.order_random, self.warp_random = random.spawn(2)
        # Whole batches only, so that blocks change nothing in the mathematics.
        block_size = min(max(block_size // config.batch_size, 1) * config.batch_size, len(rows))
        self.block = np.empty((block_size, images.pixels.shape[1]), np.float32)
        self.slants = np.zeros((len(images), 3), np.float32)
        if config.deskew:
            for start in range(0, len(images), CHUNK):
                darkness = self.style.darkness(images.pixels[start : start + CHUNK])
                self.slants[start : start + CHUNK] = slants(darkness, self.style.shape)
        self._inputs(rows[:0])  # compile now, outside the timed epochs

    def epoch(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of inputs and labels. Each block overwrites the one before."""
        order = self.order_random.permutation(self.rows) if self.config.shuffle else self.rows
        for start in range(0, len(order), len(self.block)):
            rows = order[start : start + len(self.block)]
            yield self._inputs(rows), self.images.labels[rows]

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        config, style, inputs = self.config, self.style, self.block[: len(rows)]
        low, high = config.input_range
        scale = np.array([style.paper, (high - low) / (style.ink - style.paper), low], np.float32)
        pixels = self.images.pixels.view()
        pixels.flags.writeable = False  # as a worker's shared copy is, so that one kernel serves
        if config.deskew or config.affine or config.elastic:
            warps = random_warps(
                self.slants[rows], style.shape, config.affine, config.elastic, self.warp_random
            )
            warp(inputs, pixels, rows, scale, *warps)
        else:
            rescale(inputs, pixels, rows, scale)
        return inputs
