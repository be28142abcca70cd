"""The report on one model, and the figures that a study's report has of its winner too."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from digitlab.analysis.assessment import Assessment
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor
from digitlab.report import classes, galleries, handout
from digitlab.report.canvas import BLUE, as_png, new_figure, styled
from digitlab.report.pages import Panel, render

PAGE, SUSPECTS = "report.html", "likely_wrong_labels.csv"
SUSPECT_COLUMNS = "image", "label", "read_as", "confidence", "label_probability", "learnt"


def write_evaluation(
    folder: Path,
    title: str,
    network: Predictor,
    found: Assessment,
    pixels: np.ndarray,
    robustness: dict[str, dict[int, float]],
    imagined: np.ndarray,
) -> dict[str, Figure]:
    with styled():
        panels = [*panels_of(network, found.metrics.mistakes(pixels), found.classes, title)]
        caption = "Accuracy on disturbed copies of up to 1,000 images: new ones, if there are any."
        panels.append(Panel("robustness", "probes", _robustness(robustness), caption))
        images = [network.style.shown(row) for row in imagined]
        titles = [x[:12] for x in found.classes[: len(images)]]
        figure = galleries.gallery(images, titles, 10, cmap=galleries.shades(network))
        caption = "Each class as the model imagines it: the mean image, changed until it is sure."
        panels.append(Panel("imagined", "probes", figure, caption))
    pictures = {panel.name: as_png(panel.figure) for panel in panels}
    page = render("evaluation.html", panels, pictures, title=title, found=found, suspects=SUSPECTS)
    files = {
        PAGE: page.encode(),
        SUSPECTS: handout.as_csv(found.suspects, SUSPECT_COLUMNS).encode(),
    }
    handout.write_files(folder, files | {f"{name}.png": x for name, x in pictures.items()})
    return {panel.name: panel.figure for panel in panels}


def panels_of(
    network: Predictor,
    mistakes: dict[str, np.ndarray] | None,
    names: Sequence[object],
    subject: str,
) -> Iterator[Panel]:
    if mistakes:
        confusion = mistakes["confusion"]
        figure = classes.confusion_matrix(confusion, names)
        yield Panel(
            "confusion", "pair", figure, f"Confusion matrix of {subject}. Mistakes are shaded."
        )
        caption = f"Each class's accuracy of {subject}, with Wilson's 95% interval."
        yield Panel("classes", "pair", classes.class_accuracy(confusion, names), caption)
        if (ranks := mistakes.get("wrong_ranks")) is not None:
            yield Panel(
                "coverage",
                "winner",
                classes.coverage(ranks, confusion.sum()),
                "Accuracy against coverage: what is gained by leaving the least confident images "
                "to a person.",
            )
        if len(mistakes["wrong"]):
            figure = galleries.mistakes(network, mistakes, names)
            yield Panel("mistakes", "winner", figure, f"The most confident mistakes of {subject}.")
    if isinstance(network, Network):
        name, caption = "weights", "The weights of its strongest first-layer nodes."
        if network.weights[0].ndim > 2:
            name, caption = "filters", "The filters of its first convolution."
        key = "Red is positive and blue negative." if network.style.channels == 1 else "Grey is 0."
        yield Panel(name, "winner", galleries.first_weights(network), f"{caption} {key}")


def _robustness(accuracies: dict[str, dict[int, float]]) -> Figure:
    row = (figure := new_figure(8, 3)).subplots(1, len(accuracies), sharey=True)
    for axes, (name, own) in zip(row, accuracies.items(), strict=True):
        axes.plot(list(own), [100 * x for x in own.values()], "o-", color=BLUE)
        axes.set_xlabel(name)
    row[0].set_ylabel("accuracy (%)")
    return figure
