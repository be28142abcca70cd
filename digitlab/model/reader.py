"""The model that ships: a detector of digits in pictures, and a classifier of single digits."""

import functools
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from digitlab.model.activations import softmax
from digitlab.model.network import Network
from digitlab.model.predictor import Classes, Predictor
from digitlab.model.preparation import Preparation

NAME = "reader"
# Powers of the scores, which calibrate them on real writing. Made rows are harder than real ones.
DETECTOR_IN_A_ROW, DETECTOR_ALONE, CLASSIFIER_ALONE = 1.5, 0.7, 0.55


@dataclass(frozen=True, eq=False)
class Reader(Predictor):
    weights: dict[str, np.ndarray] = field(repr=False)  # the detector's
    classifier: Network = field(repr=False)  # of images like MNIST's
    preparation: Preparation
    classes: Classes
    temperature: float = 1.0

    @classmethod
    def load(cls, file: Path | IO[bytes]) -> "Reader":
        with np.load(file) as stored:
            arrays = dict(stored)
        classifier = Network.load(io.BytesIO(arrays.pop("classifier").tobytes()))
        weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        return cls(weights, classifier, classifier.preparation, classifier.classes)

    @property
    def size(self) -> int:
        return self.classifier.size + sum(x.nbytes for x in self.weights.values())

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return self.classifier.probabilities(self.classifier.forward(inputs))

    def combined(
        self, detected: np.ndarray, pixels: np.ndarray, is_alone: np.ndarray
    ) -> np.ndarray:
        """Calibrated scores from the detector's, and from the redrawn digits.

        The classifier has a say only where no neighbour's strokes can be in the drawing.
        """
        logits = np.log(detected + 1e-9)
        logits[~is_alone] *= DETECTOR_IN_A_ROW
        logits[is_alone] *= DETECTOR_ALONE
        scores = self.classifier.scores(pixels[is_alone])
        trust = scores.max(axis=1, keepdims=True)  # it scores low on a drawing that is no digit
        logits[is_alone] += CLASSIFIER_ALONE * trust * np.log(scores + 1e-9)
        return softmax(logits)


def save(path: Path, weights: dict[str, Any], classifier: Network) -> None:
    classifier.save(file := io.BytesIO())
    np.savez_compressed(path, classifier=np.frombuffer(file.getvalue(), np.uint8), **weights)


@functools.cache
def shipped() -> Reader:
    return Reader.load(Path(__file__).with_name("reader.npz"))
