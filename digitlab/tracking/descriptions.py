"""What the UI shows above a study. Our text is replaced, and whatever a user added stays."""

import re
from collections.abc import Callable
from functools import partial

from mlflow.utils.mlflow_tags import MLFLOW_RUN_NOTE as NOTE

from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.workspace import Workspace

OURS = "mlflow.digitlab.note"  # what we last wrote; the UI hides tags with this prefix
LONGEST = 5_000  # characters in a tag
EARLIER = "**Earlier description**"


@translate_store_errors()
def describe(
    workspace: Workspace, experiment_id: str, parent_id: str | None, paragraphs: list[str]
) -> None:
    """Put plain text at the top of the description of an experiment and of its parent run."""
    client = workspace.client
    ours = [re.sub(r"([\\`*_<\[\]#|~])", r"\\\1", x) for x in paragraphs]
    tags = client.get_experiment(experiment_id).tags
    _update(tags, ours, partial(client.set_experiment_tag, experiment_id), was_reported=False)
    if parent_id and (run := client.get_run(parent_id)).info.lifecycle_stage == "active":
        _update(run.data.tags, ours, partial(client.set_tag, parent_id), bool(run.data.metrics))


def _update(
    tags: dict[str, str], ours: list[str], set_tag: Callable[[str, str], object], was_reported: bool
) -> None:
    theirs, before = tags.get(NOTE, "").replace("\r\n", "\n"), tags.get(OURS)
    for paragraph in sorted(filter(None, (before or "").split("\n\n")), key=len, reverse=True):
        theirs = re.sub(rf"{re.escape(paragraph)} ?\n{{0,2}}", "", theirs, count=1)
    if (theirs := theirs.strip()) and before is None and was_reported:
        theirs = f"{EARLIER}\n\n{theirs}"  # format 1 did not note which part of it was ours
    while ours and len("\n\n".join([*ours, theirs])) > LONGEST:
        ours = ours[:-1]
    text = "\n\n".join(ours)
    if (note := f"{text}\n\n{theirs}".strip()) != tags.get(NOTE):
        # A kill between these steps leaves both texts known as ours.
        set_tag(OURS, f"{text}\n\n{before or ''}"[:LONGEST])
        set_tag(NOTE, note)
        set_tag(OURS, text)
