"""Whether a new version takes the champion's place: if it is no worse on images new to both."""

from collections.abc import Callable

import numpy as np

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import first_line
from digitlab.model.predictor import Predictor
from digitlab.model.scoring import METRICS
from digitlab.prediction.examples import Examples, examples_for
from digitlab.tracking.entries import REFIT_OF
from digitlab.tracking.models import load_model, network_of
from digitlab.tracking.registry import Version, run_behind
from digitlab.tracking.runs import StoredDetails
from digitlab.tracking.seen import Seen, seen_by
from digitlab.tracking.workspace import Workspace


def challenge(
    workspace: Workspace, run: Run, champion: Version, data: Callable[[], Dataset]
) -> tuple[bool, str]:
    """The decision and its reason. `data` loads the dataset of the challenger, `run`."""
    rival, runs = f"version {champion.number}", (run, run_behind(workspace, champion))
    if champion.tags.get(REFIT_OF) == run.id:
        return False, f"{rival} is its own refit"
    try:
        networks = network_of(workspace, run), load_model(workspace, champion.location)
        dataset = data()
        readings = [examples_for(x, dataset, everything=True) for x in networks]
    except ValueError as error:
        return False, f"it can't be compared with {rival} ({first_line(error)})"
    if lost := {*map(str, networks[1].classes)} - {*map(str, networks[0].classes)}:
        return False, f"it lacks the class {min(lost)}, which {rival} has"
    seen = seen_by(workspace, run, dataset), seen_by(workspace, runs[1])
    keys, part = _new_to_both(readings, dataset, [x.learnt for x in seen if x])
    if not len(keys):
        return False, f"there is no image that neither it nor {rival} has learnt"

    metric, scores, are_right = METRICS[run.metric], [], []
    for own, network, examples, known in zip(runs, networks, readings, seen, strict=True):
        examples = examples[np.isin(examples.keys, keys)]
        answers = _answers(workspace, own, network, examples, known)
        labels, predicted = np.unique([examples.labels, answers], return_inverse=True)[1]
        scores.append(metric(labels, predicted))
        are_right.append(labels == predicted)
    images = f"{len(examples.keys):,} {part} images that neither has learnt"
    if not seen[1]:
        images = f"{len(examples.keys):,} {part} images, some of which {rival} may have learnt"
    images += " (cross-fitted)" if part == "validation" else ""
    reason = f"it has {scores[0]:.2%} {metric.title} and {rival} has {scores[1]:.2%}, on {images}"
    if scores[0] >= scores[1]:
        return True, reason
    standard_error = np.sum(np.not_equal(*are_right)) ** 0.5 / len(labels)
    has_learnt_more = seen[0] and seen[1] and len(seen[0].learnt) > len(seen[1].learnt)
    if has_learnt_more and scores[1] - scores[0] <= standard_error:
        return True, f"{reason}: that is level, and it has learnt more"
    return False, reason


def _new_to_both(
    readings: list[Examples], dataset: Dataset, learnt: list[np.ndarray]
) -> tuple[np.ndarray, str]:
    """The test images join in only if most validation images are learnt, as by a refit."""
    new = np.intersect1d(readings[0].keys, readings[1].keys)
    new = np.setdiff1d(new, np.concatenate([new[:0], *learnt]))
    validation = dataset.validation.keys
    if np.isin(validation, new).mean() >= 0.5 or not dataset.test:
        return np.intersect1d(new, validation), "validation"
    return np.intersect1d(new, np.r_[validation, dataset.test.keys]), "held-out"


def _answers(
    workspace: Workspace, run: Run | None, network: Predictor, examples: Examples, seen: Seen | None
) -> np.ndarray:
    """As text. For the images that chose its epoch, they are the cross-fitted ones."""
    positions = network.scores(examples.pixels).argmax(axis=1)
    stored = run and run.cross_fitted and StoredDetails(workspace).predictions(run)
    if stored and seen:
        cross_fitted = dict(zip(seen.validated.tolist(), stored.predicted.tolist(), strict=False))
        positions = np.array(list(map(cross_fitted.get, examples.keys.tolist(), positions)))
    return np.array(network.classes, str)[positions]
