"""Which images a stored model has seen, by their keys."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.tracking.origin import SPLIT, keys_seen, reload_data
from digitlab.tracking.runs import StoredDetails, get_run
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Seen:
    learnt: np.ndarray  # by it, or by the model that it was fine-tuned from
    validated: np.ndarray  # in the order of its stored predictions


def seen_by(workspace: Workspace, run: Run | None, data: Dataset | None = None) -> Seen | None:
    """None if the run has not stored them and its data has changed. `data` is its own."""
    if run is None:
        return None
    stored = StoredDetails(workspace).arrays(run, SPLIT) or {}
    if "learnt" not in stored:
        try:
            stored = keys_seen(data or reload_data(workspace, run), run.config)
        except DigitlabError:
            return None
    learnt = stored["learnt"]
    with suppress(DigitlabError):  # that run may have been deleted
        if run.started_from and (start := seen_by(workspace, get_run(workspace, run.started_from))):
            learnt = np.union1d(learnt, start.learnt)
    return Seen(learnt, stored["validated"])
