"""Look at any model on any labelled data."""

import hashlib
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.analysis.assessment import Assessment
from digitlab.errors import DigitlabError
from digitlab.model.metrics import Metrics
from digitlab.model.predictor import Predictor
from digitlab.prediction.examples import Examples, examples_for
from digitlab.prediction.scoring import fast_scores
from digitlab.tracking.loading import choose_model, known_run, load_network
from digitlab.tracking.seen import seen_by
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Evaluation:
    accuracy: float
    images: int
    learnt: int | None  # how many of them the model trained on; None if that is not known
    metrics: Metrics = field(repr=False)
    thresholds: dict[float, tuple[float, float] | None]  # a confidence, and the share answered
    robustness: dict[str, dict[int, float]] = field(repr=False)
    suspects: list[dict[str, Any]] = field(repr=False)
    findings: list[str] = field(repr=False)
    figures: dict[str, Any] = field(repr=False)
    path: Path  # of the report
    suspects_path: Path

    def __str__(self) -> str:
        files = f"Report: {self.path}", f"Likely wrong labels: {self.suspects_path}"
        return "\n".join([*self.findings, "", *files])

    def _repr_html_(self) -> str:
        from digitlab.report.pages import framed

        return framed(self.path)


def evaluate(model: Any, data: Any, *, export: str | Path | None = None) -> Evaluation:
    """Measure a model on data's own test part, or else on all its images, and write a report.

    `model` is what `load_network` takes, and `data` what `load_data` takes. The files go into the
    workspace, or into the folder `export`.
    """
    from digitlab.prediction.probing import imagined, robustness
    from digitlab.report.evaluation import PAGE, SUSPECTS, write_evaluation

    model = model or choose_model().uri
    network = load_network(model)
    found = assess(model, network, examples := examples_for(network, data))
    rows = found.new_rows if len(found.new_rows) else slice(None)
    accuracies = robustness(network, examples.pixels[rows], found.labels[rows])
    name = "A model" if isinstance(model, Predictor) else str(model)
    folder = Path(export) if export else _folder(examples.name, found)
    shown = examples.pixels, accuracies, imagined(network, examples.pixels)
    figures = write_evaluation(folder, f"{name} on {examples.name}", network, found, *shown)
    return Evaluation(
        found.metrics.accuracy,
        len(found.labels),
        found.learnt,
        found.metrics,
        found.thresholds,
        accuracies,
        found.suspects,
        found.findings(),
        figures,
        folder / PAGE,
        folder / SUSPECTS,
    )


def assess(model: Any, network: Predictor, examples: Examples) -> Assessment:
    classes = list(map(str, network.classes))
    texts, which = np.unique(examples.labels, return_inverse=True)
    if not {*texts} & {*classes}:
        raise DigitlabError(
            f"{examples.name} has labels such as {texts[0]}, and the model reads "
            f"{', '.join(classes[:12])}: they have none in common"
        )
    classes += [str(x) for x in texts if x not in classes]
    probabilities = np.zeros((len(which), len(classes)), np.float32)
    own = network.probabilities(fast_scores(network, examples.pixels))
    probabilities[:, : own.shape[1]] = own
    seen = (run := known_run(model)) and seen_by(Workspace.existing(), run)
    is_learnt = np.isin(examples.keys, seen.learnt) if seen else None
    labels = np.array([classes.index(x) for x in texts])[which]
    return Assessment(
        classes, len(network.classes), labels, probabilities, examples.names, is_learnt
    )


def _folder(name: str, found: Assessment) -> Path:
    workspace = Workspace.if_any()
    if not (workspace and workspace.is_writable):
        return Path(tempfile.mkdtemp(prefix="digitlab-"))
    digest = hashlib.sha256(found.probabilities.tobytes() + found.labels.tobytes()).hexdigest()
    return workspace.folder("evaluations", f"{name}-{digest[:8]}")
