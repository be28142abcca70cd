"""How well a network's outputs match the labels."""

from dataclasses import dataclass, field

import numpy as np

from digitlab.model.config import Config
from digitlab.model.losses import LOSSES
from digitlab.model.scoring import Counts, balanced_accuracy, macro_f1

MISTAKES_KEPT = 24
TEMPERATURES = 0.2, 5.0  # the range of a calibration


@dataclass(frozen=True, eq=False)
class Metrics:
    """The results of one network on one set of images. Arrays follow the order of its classes."""

    accuracy: float
    loss: float
    exact_match: float  # the share whose outputs are all on the right side of 0.5
    confusion: np.ndarray = field(repr=False)  # [true class, predicted class]
    labels: np.ndarray = field(repr=False)  # for each image, a position in the classes
    predicted: np.ndarray = field(repr=False)  # the same
    confidence: np.ndarray = field(repr=False)  # for each image, its highest output

    @property
    def recall(self) -> np.ndarray:
        """Of each class's images, the share read correctly; NaN for a class with none."""
        return _share(self.confusion.diagonal(), self.confusion.sum(axis=1))

    class_accuracy = recall

    @property
    def counts(self) -> Counts:
        return Counts.of_confusion(self.confusion)

    @property
    def balanced_accuracy(self) -> float:
        return float(balanced_accuracy(self.counts))

    @property
    def macro_f1(self) -> float:
        return float(macro_f1(self.counts))

    @property
    def precision(self) -> np.ndarray:
        """Of the images read as each class, the share that were; NaN for a class never read."""
        return _share(self.confusion.diagonal(), self.confusion.sum(axis=0))

    def mistakes(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """What a report shows of these images, so that it can do without them."""
        wrong = np.flatnonzero(self.predicted != self.labels)
        ranks = np.argsort(np.argsort(-self.confidence, kind="stable"))[wrong]  # 0 is the surest
        worst = wrong[np.argsort(ranks)[:MISTAKES_KEPT]]
        return {
            "confusion": self.confusion,
            "wrong": wrong,
            "wrong_ranks": ranks,
            "worst_pixels": pixels[worst],
            "worst_labels": self.labels[worst],
            "worst_predicted": self.predicted[worst],
            "worst_confidence": self.confidence[worst],
        }


def evaluate(outputs: np.ndarray, labels: np.ndarray, config: Config | None = None) -> Metrics:
    config = config or Config()
    classes, predicted = outputs.shape[1], outputs.argmax(axis=1)
    is_label = labels[:, None] == np.arange(classes)
    losses = LOSSES[config.loss].value(outputs, target_table(classes, config)[labels])
    return Metrics(
        accuracy=float(np.mean(predicted == labels)),
        loss=float(losses.sum()) / len(outputs),
        exact_match=float(np.mean(((outputs > 0.5) == is_label).all(axis=1))),
        confusion=confusion_matrix(labels, predicted, classes),
        labels=labels,
        predicted=predicted,
        confidence=np.take_along_axis(outputs, predicted[:, None], axis=1)[:, 0],
    )


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1)


def target_table(classes: int, config: Config) -> np.ndarray:
    """The outputs that a perfect network would give: a row for each label, then for NO_CLASS."""
    wrong, right = config.targets
    table = np.where(np.eye(classes, dtype=bool), right, wrong)
    table += config.label_smoothing * (table.mean() - table)
    return np.vstack([table, table.mean(axis=0)]).astype(np.float32)


def fit_temperature(outputs: np.ndarray, labels: np.ndarray) -> float:
    """The temperature that makes the labels likeliest (Guo and others, 2017)."""
    logs = np.log(np.maximum(outputs.T, 1e-30, order="C"))  # (classes, N), which sums quickly
    logs -= logs.max(axis=0)
    # As if one more image had been misread, so that a small, flawless set claims no certainty.
    observed = (logs[labels, np.arange(len(labels))].sum() + logs.mean()) / len(labels)
    sharpness = 1.0
    for _ in range(12):  # Newton's method
        weights = np.exp(sharpness * logs)
        weights /= weights.sum(axis=0)
        expected = (weighted := weights * logs).sum(axis=0)
        curvature = np.vdot(weighted, logs) / len(labels) - np.mean(expected**2)
        step = (observed - expected.mean()) / max(curvature, 1e-6) / sharpness
        sharpness *= 1 + float(np.clip(step, -0.4, 0.7))
        if abs(step) < 0.02:
            break
    return round(float(np.clip(1 / sharpness, *TEMPERATURES)), 3)


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)
