"""Whether a new version takes the champion's place. Test accuracy plays no part."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.tracking.models import load_model
from digitlab.tracking.registry import Version
from digitlab.tracking.workspace import Workspace

ACCURACY, IMAGES, REFIT_OF = "validation_accuracy", "validation_fingerprint", "refit_of"
NON_DIGITS = "non_digits"
NON_DIGITS_WORTH = 0.01  # of accuracy: validation images hold only digits, so they can't show it


def standing(run: Run) -> dict[str, str]:
    """The tags of a version that its rivals are compared with."""
    tags = {NON_DIGITS: str(run.config.non_digits)} if run.config.non_digits else {}
    if run.validation_accuracy is not None:
        tags |= {ACCURACY: str(run.validation_accuracy), IMAGES: run.origin.validation_fingerprint}
    return tags


def contest(
    workspace: Workspace, version: Version, champion: Version, data: Callable[[], Dataset]
) -> tuple[bool, str]:
    """The decision and its reason. `data` loads the dataset that `version` was validated on."""
    ours, theirs, rival = _accuracy(version), _accuracy(champion), f"version {champion.number}"
    if ours is None:
        return False, f"it has no validation accuracy to compare with {rival}"
    claim = f"{'its setting' if REFIT_OF in version.tags else 'it'} has {ours:.2%}"
    is_paired = theirs is not None and version.tags.get(IMAGES, "") == champion.tags.get(IMAGES)
    if not is_paired:
        # Having learnt from these images can only help the champion, so a win here is a real one.
        theirs = _measure(workspace, champion, data)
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


def _accuracy(version: Version) -> float | None:
    with suppress(KeyError, ValueError):
        return float(version.tags[ACCURACY])
    return None


def _measure(workspace: Workspace, version: Version, data: Callable[[], Dataset]) -> float | None:
    try:
        network = load_model(workspace, version.location)
        images = data().with_classes(network.classes).validation
        return float(np.mean(network.scores(images.pixels).argmax(axis=1) == images.labels))
    except ValueError:  # its files or the data are gone, or it reads other images
        return None
