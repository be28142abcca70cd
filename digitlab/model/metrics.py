"""How well a network's outputs match the labels."""

from dataclasses import dataclass, field

import numpy as np

from digitlab.model.config import Config

TINY = float(np.finfo(np.float32).eps)  # outputs are clipped to this before a logarithm


@dataclass(frozen=True, eq=False)
class Metrics:
    """The marks of one network on one set of images. Arrays follow the order of its classes."""

    accuracy: float
    loss: float
    exact_match: float  # the share whose outputs are all on the right side of 0.5
    confusion: np.ndarray = field(repr=False)  # [true class, predicted class]
    predicted: np.ndarray = field(repr=False)  # for each image, a position in the classes
    confidence: np.ndarray = field(repr=False)  # for each image, its highest output

    @property
    def recall(self) -> np.ndarray:
        """Of each class's images, the share read correctly; NaN for a class with none."""
        return _share(self.confusion.diagonal(), self.confusion.sum(axis=1))

    class_accuracy = recall

    @property
    def precision(self) -> np.ndarray:
        """Of the images read as each class, the share that were; NaN for a class never read."""
        return _share(self.confusion.diagonal(), self.confusion.sum(axis=0))


def evaluate(outputs: np.ndarray, labels: np.ndarray, config: Config) -> Metrics:
    classes = outputs.shape[1]
    predicted = outputs.argmax(axis=1)
    is_label = labels[:, None] == np.arange(classes)
    return Metrics(
        accuracy=float(np.mean(predicted == labels)),
        loss=total_loss(outputs, targets_for(labels, classes, config), config.loss) / len(labels),
        exact_match=float(np.mean(((outputs > 0.5) == is_label).all(axis=1))),
        confusion=confusion_matrix(labels, predicted, classes),
        predicted=predicted,
        confidence=outputs.max(axis=1),
    )


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1)


def targets_for(labels: np.ndarray, classes: int, config: Config) -> np.ndarray:
    """The outputs that a perfect network would give, (N, classes)."""
    wrong, right = np.array(config.targets, np.float32)
    return np.where(labels[:, None] == np.arange(classes), right, wrong)


def total_loss(outputs: np.ndarray, targets: np.ndarray, loss: str) -> float:
    """The loss summed over the rows."""
    if loss == "squared_error":
        return 0.5 * float(np.sum((outputs - targets) ** 2, dtype=np.float64))
    chance = np.clip(outputs, TINY, 1 - TINY)
    surprise = -targets * np.log(chance)
    if loss == "binary_cross_entropy":
        surprise -= (1 - targets) * np.log1p(-chance)
    return float(surprise.sum(dtype=np.float64))


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
