"""The model that ships. It finds the digits in a picture, and also classifies MNIST's rows."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np

from digitlab.model import detector
from digitlab.model.activations import softmax
from digitlab.model.predictor import Classes, Predictor
from digitlab.model.preparation import ImageStyle, Preparation

NAME = "reader"
MNIST = ImageStyle((28, 28), 0, 255, box=(20, 20), stroke=2.7, centre=(0.5, 0.5), wander=0.5)


@dataclass(frozen=True, eq=False)
class Reader(Predictor):
    weights: dict[str, np.ndarray] = field(repr=False)
    preparation: Preparation = Preparation(MNIST, contrast=255)  # noqa: RUF009
    classes: Classes = tuple(range(10))
    temperature: float = 1.0

    @classmethod
    def load(cls, file: Path | IO[bytes]) -> "Reader":
        with np.load(file) as stored:
            return cls({name: stored[name].astype(np.float32) for name in stored})

    @property
    def size(self) -> int:
        return sum(x.nbytes for x in self.weights.values())

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The digit at each image's likeliest centre."""
        framed = np.pad(inputs.reshape(-1, *MNIST.shape), ((0, 0), (2, 2), (2, 2)))
        maps, _ = detector.run(self.weights, np.array([detector.normalised(1 - x) for x in framed]))
        centres, logits = (x[..., 0, :].reshape(len(x), -1, x.shape[-1]) for x in maps[::3])
        return softmax(logits[np.arange(len(logits)), centres[..., 0].argmax(axis=1), :10])


@functools.cache
def shipped() -> Reader:
    return Reader.load(Path(__file__).with_name("reader.npz"))
