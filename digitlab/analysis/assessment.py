"""One model on some labelled images: its figures, safe confidences and doubtful labels."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from digitlab.analysis.statistics import wilson_interval
from digitlab.analysis.tables import Table
from digitlab.analysis.wording import listing, warning_clause
from digitlab.model.metrics import Metrics, evaluate

ERROR_RATES = 0.01, 0.001
DOUBTFUL = 0.2  # the most probability that the model gives a label which may be wrong


@dataclass(frozen=True, eq=False)
class Assessment:
    classes: list[str]  # the model's, and then those that only the data has
    known: int  # how many of them are the model's
    labels: np.ndarray = field(repr=False)  # positions in them
    probabilities: np.ndarray = field(repr=False)  # (images, classes), calibrated
    names: np.ndarray = field(repr=False)
    is_learnt: np.ndarray | None = field(repr=False)  # None if that is not known

    @cached_property
    def metrics(self) -> Metrics:
        return evaluate(self.probabilities, self.labels)

    @property
    def learnt(self) -> int | None:
        return None if self.is_learnt is None else int(self.is_learnt.sum())

    @property
    def new_rows(self) -> np.ndarray:
        is_learnt = np.zeros(len(self.labels), bool) if self.is_learnt is None else self.is_learnt
        return np.flatnonzero(~is_learnt)

    @property
    def is_right(self) -> np.ndarray:
        return self.metrics.predicted == self.labels

    @cached_property
    def thresholds(self) -> dict[float, tuple[float, float] | None]:
        """For each error rate, the least confidence that keeps it, and the share that reach it.

        Learnt images are left out. A rate needs as many answers as make one error.
        """
        confidence = self.metrics.confidence[self.new_rows]
        order = np.argsort(-confidence, kind="stable")
        answered, errors = (
            np.arange(1, len(order) + 1),
            np.cumsum(~self.is_right[self.new_rows][order]),
        )
        can_end = np.diff(confidence[order], append=-1) < 0  # equal ones pass together
        found: dict[float, tuple[float, float] | None] = dict.fromkeys(ERROR_RATES)
        for rate in ERROR_RATES:
            if len(ends := np.flatnonzero(can_end & (errors + 1 <= rate * answered))):
                found[rate] = float(confidence[order[ends[-1]]]), (ends[-1] + 1) / len(order)
        return found

    @cached_property
    def suspects(self) -> list[dict[str, Any]]:
        """The images whose labels the model doubts, the least likely label first."""
        own = self.probabilities[np.arange(len(self.labels)), self.labels]
        rows = np.flatnonzero(~self.is_right & (own < DOUBTFUL) & (self.labels < self.known))
        return [
            {
                "image": str(self.names[row]),
                "label": self.classes[self.labels[row]],
                "read_as": self.classes[self.metrics.predicted[row]],
                "confidence": round(float(self.metrics.confidence[row]), 6),
                "label_probability": round(float(own[row]), 6),
                "learnt": None if self.is_learnt is None else bool(self.is_learnt[row]),
            }
            for row in rows[np.argsort(own[rows], kind="stable")]
        ]

    def findings(self) -> list[str]:
        found = [f"Accuracy is {_share(self.is_right)}"]
        warning = self.metrics.counts.warning
        found[0] += f", but {warning_clause(warning)}." if warning else "."
        if self.learnt is None:
            found.append("How many of these images the model has learnt is not known.")
        elif self.learnt and len(self.new_rows):
            others = _share(self.is_right[self.new_rows])
            found.append(
                f"The model has learnt {self.learnt:,} of them. On the rest it is {others}."
            )
        else:
            found.append(f"The model has learnt {'all' if self.learnt else 'none'} of them.")
        for rate, threshold in self.thresholds.items():
            if threshold:
                found.append(
                    f"A confidence of at least {math.ceil(1e4 * threshold[0]) / 1e4} kept errors "
                    f"under {100 * rate:g}% among the new images, and answered {threshold[1]:.1%}."
                )
            elif len(self.new_rows) < 1 / rate:
                found.append(f"There are too few new images to show errors under {100 * rate:g}%.")
            else:
                found.append(f"No confidence kept errors under {100 * rate:g}% on enough images.")
        if unknown := self.classes[self.known :]:
            found.append(f"The model has no class {listing(unknown, 5)}, so those count as wrong.")
        return [*found, f"Labels that may be wrong: {len(self.suspects):,}."]

    def class_table(self) -> Table:
        shares = zip(self.metrics.recall, self.metrics.precision, strict=True)
        rows = [
            [name, f"{count:,}", *("" if np.isnan(x) else f"{x:.2%}" for x in own)]
            for name, count, own in zip(
                self.classes, self.metrics.counts.labelled, shares, strict=True
            )
        ]
        return ["class", "images", "accuracy (recall)", "precision"], rows


def _share(is_right: np.ndarray) -> str:
    low, high = wilson_interval(int(is_right.sum()), len(is_right))
    interval = f"95% interval {100 * low:.2f} to {100 * high:.2f}"
    return f"{is_right.mean():.2%} ({is_right.sum():,} of {len(is_right):,} images; {interval})"
