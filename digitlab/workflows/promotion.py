"""Whether a new version takes the champion's place. Test accuracy plays no part."""

from collections.abc import Callable
from contextlib import suppress

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.model.scoring import METRICS
from digitlab.tracking.entries import CROSS_FITTED, REFIT_OF
from digitlab.tracking.models import load_model
from digitlab.tracking.registry import Version
from digitlab.tracking.workspace import Workspace

IMAGES, METRIC = "validation_fingerprint", "metric"
NON_DIGITS = "non_digits"
NON_DIGITS_WORTH = 0.01  # of accuracy: validation images hold only digits, so they can't show it


def standing(run: Run) -> dict[str, str]:
    """The tags of a version that its rivals are compared with."""
    if run.refit_of:
        return {**run.stands_for, REFIT_OF: run.refit_of}
    tags = {NON_DIGITS: run.setting.text(NON_DIGITS)} if run.setting.number(NON_DIGITS) else {}
    if run.validation_accuracy is not None:
        tags |= score_tags(run.validation_accuracy, run.cross_fitted)
        tags |= {IMAGES: run.origin.validation_fingerprint, METRIC: run.metric}
    return tags


def score_tags(accuracy: float | None, cross_fitted: dict[str, float]) -> dict[str, str]:
    tags = {CROSS_FITTED + name: str(value) for name, value in cross_fitted.items()}
    return {"validation_accuracy": str(accuracy), **tags}


def contest(
    workspace: Workspace, version: Version, champion: Version, data: Callable[[], Dataset]
) -> tuple[bool, str]:
    """The decision and its reason. `data` loads the dataset that `version` was validated on."""
    metric = version.tags[METRIC] if version.tags.get(METRIC) in METRICS else "accuracy"
    ours, theirs = _score(version, metric), _score(champion, metric)
    rival = f"version {champion.number}"
    if ours is None:
        return False, f"it has no validation accuracy to compare with {rival}"
    claim = f"{'its setting' if REFIT_OF in version.tags else 'it'} has {ours:.2%}"
    claim += f" {METRICS[metric].title}"
    is_paired = theirs is not None and version.tags.get(IMAGES, "") == champion.tags.get(IMAGES)
    if not is_paired:
        # Having learnt from these images can only help the champion, so a win here is a real one.
        theirs = _measure(workspace, champion, data, metric)
    if theirs is None:
        return False, f"it and {rival} share no validation data"
    wary = NON_DIGITS in version.tags
    if wary != (NON_DIGITS in champion.tags) and abs(ours - theirs) <= NON_DIGITS_WORTH:
        return wary, (
            f"{claim} on the validation data and {rival} has {theirs:.2%}, but only "
            f"{'it' if wary else rival} has learnt what is no digit, which helps with photos"
        )
    if not is_paired:
        return ours > theirs, (
            f"{claim} on the validation data, and {rival}, which may have learnt from those "
            f"images, has {theirs:.2%}"
        )
    if ours == theirs and (REFIT_OF in version.tags) != (REFIT_OF in champion.tags):
        more = "it" if REFIT_OF in version.tags else rival
        return more == "it", f"both stand at {ours:.2%}, and {more} has learnt from more images"
    return ours >= theirs, f"{claim} on the validation data, and {rival} has {theirs:.2%}"


def _score(version: Version, metric: str) -> float | None:
    """Cross-fitted, unless the version is older than that."""
    for name in CROSS_FITTED + metric, f"validation_{metric}":
        with suppress(KeyError, ValueError):
            return float(version.tags[name])
    return None


def _measure(
    workspace: Workspace, version: Version, data: Callable[[], Dataset], metric: str
) -> float | None:
    try:
        network = load_model(workspace, version.location)
        images = data().with_classes(network.classes).validation
        return METRICS[metric](images.labels, network.scores(images.pixels).argmax(axis=1))
    except ValueError:  # its files or the data are gone, or it reads other images
        return None
