"""The registered model to which a run belongs: that of its data, however much that has grown."""

import re

import numpy as np

from digitlab.analysis.records import Run
from digitlab.data.loading import BUNDLED
from digitlab.errors import DigitlabError
from digitlab.tracking.models import network_of
from digitlab.tracking.registry import Version, run_behind
from digitlab.tracking.seen import seen_by
from digitlab.tracking.studies import numbered
from digitlab.tracking.workspace import Workspace


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise DigitlabError(
            f"a model can't be named {name!r}: use up to 100 letters, digits, - . _"
        )
    return name


def model_name(workspace: Workspace, run: Run, versions: list[Version]) -> str:
    """Else it is the dataset's name, with a number if a model of other data has that."""
    latest = {x.name: x for x in reversed(versions)} | {
        x.name: x for x in versions if x.is_champion
    }
    for name in sorted(latest, key=lambda x: (not x.startswith(run.origin.data), x)):
        is_named_so = bool(re.fullmatch(rf"{re.escape(run.origin.data)}(-\d+)?", name))
        if (other := run_behind(workspace, latest[name])) is None:
            fingerprint = latest[name].tags.get("data_fingerprint", run.origin.fingerprint)
            belongs = is_named_so and fingerprint == run.origin.fingerprint
        elif other.origin.fingerprint == run.origin.fingerprint:
            belongs = is_named_so or other.origin.source.get("data") not in BUNDLED
        else:
            belongs = _is_kin(workspace, run, other)
        if belongs:
            return name
    return next(name for name in numbered(run.origin.data) if name not in latest)


def _is_kin(workspace: Workspace, run: Run, older: Run) -> bool:
    """Under the same name, whether they share many images; under another, whether it has grown."""
    places = [x.origin.source.get("data") for x in (run, older)]
    is_named_alike = run.origin.data == older.origin.data
    if not is_named_alike and {*places} & {*BUNDLED}:
        return False
    ours, theirs = (seen_by(workspace, x) for x in (run, older))
    if not (ours and theirs):
        return places[0] == places[1]
    new, old = (np.union1d(x.learnt, x.validated) for x in (ours, theirs))
    shared = len(np.intersect1d(new, old))
    if is_named_alike:
        return 2 * shared > min(len(new), len(old))
    if len(new) <= len(old) or shared < 0.8 * len(old) or not older.model_id:
        return False
    return {*network_of(workspace, older).classes} <= {*network_of(workspace, run).classes}
