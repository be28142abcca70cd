"""Figures of how one network does on each class."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from digitlab.analysis.statistics import wilson_interval
from digitlab.report.canvas import BLUE, new_figure

MOST_NUMBERED = 20  # classes; with more, counts would not fit their cells


def confusion_matrix(confusion: np.ndarray, classes: Sequence[object]) -> Figure:
    axes = (figure := new_figure(5.6, 5.2)).subplots()
    errors = confusion - np.diag(confusion.diagonal())
    axes.imshow(errors, cmap="Oranges", norm=PowerNorm(0.7, 0, 1.5 * max(errors.max(), 1)))
    for (row, column), count in np.ndenumerate(confusion):
        if count and len(classes) <= MOST_NUMBERED:
            colour, size = BLUE if row == column else "black", min(95 / len(classes), 12)
            axes.text(column, row, str(count), ha="center", va="center", color=colour, size=size)
    places, names, look = _ticks(classes)
    axes.set_xticks(places, names, **look)
    axes.set_yticks(places, names, size=look["size"])
    axes.set(xlabel="read as", ylabel="true class")
    axes.grid(False)
    return figure


def class_accuracy(confusion: np.ndarray, classes: Sequence[object]) -> Figure:
    axes = (figure := new_figure(5.6, 5.2)).subplots()
    for index, row in enumerate(confusion):
        if total := int(row.sum()):
            axes.vlines(index, *100 * np.array(wilson_interval(row[index], total)), color=BLUE)
            axes.plot(index, 100 * row[index] / total, "o", color=BLUE)
    places, names, look = _ticks(classes)
    axes.set_xticks(places, names, **look)
    axes.set(xlabel="true class", ylabel="accuracy (%)")
    return figure


def coverage(wrong_ranks: np.ndarray, images: int) -> Figure:
    """`wrong_ranks` are the misread images' places, when all are ordered from the surest."""
    axes = (figure := new_figure(8, 3.4)).subplots()
    answered = np.arange(1, images + 1)
    accuracy = 1 - np.searchsorted(np.sort(wrong_ranks), answered) / answered
    axes.plot(100 * answered[images // 2 :] / images, 100 * accuracy[images // 2 :], color=BLUE)
    axes.set(xlabel="coverage: images answered, the surest first (%)", ylabel="accuracy (%)")
    return figure


def _ticks(classes: Sequence[object]) -> tuple[range, list[str], dict]:
    places = range(0, len(classes), -(-len(classes) // 62))
    names = [str(classes[place])[:14] for place in places]
    turn = 90 if sum(map(len, names)) > 3 * len(names) else 0
    return places, names, {"rotation": turn, "size": min(300 / len(names), 11)}
