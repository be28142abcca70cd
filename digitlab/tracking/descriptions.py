"""What the UI shows above a study. Our paragraphs are replaced, and whatever a user added stays."""

import re
import zlib
from collections.abc import Callable
from functools import partial

from digitlab.legacy import studies as legacy
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.workspace import Workspace

NOTE = "mlflow.note.content"
IS_MARKED = "mlflow.digitlab.marked"  # the UI hides tags with this prefix
LONGEST = 5_000  # characters in a tag
# Each paragraph of ours ends in a hidden comment with its length and checksum. So any version of
# it is known, even one that a page which was left open saves long after.
MARKED = re.compile(r"(.*?) ?<!-- digitlab (\d+) ([0-9a-f]{8}) -->")


@translate_store_errors()
def describe(
    workspace: Workspace, experiment_id: str, parent_id: str | None, paragraphs: list[str]
) -> None:
    """Put Markdown at the top of the description of an experiment and of its parent run."""
    client = workspace.client
    tags = client.get_experiment(experiment_id).tags
    _update(tags, paragraphs, partial(client.set_experiment_tag, experiment_id), False)
    if parent_id and (run := client.get_run(parent_id)).info.lifecycle_stage == "active":
        set_tag = partial(client.set_tag, parent_id)
        _update(run.data.tags, paragraphs, set_tag, was_reported=bool(run.data.metrics))


def plain(text: str) -> str:
    """Markdown that shows just this text."""
    return re.sub(r"([\\`*_<\[\]#|~])", r"\\\1", " ".join(text.split()))


def _update(
    tags: dict[str, str], ours: list[str], set_tag: Callable[[str, str], object], was_reported: bool
) -> None:
    before = tags.get(NOTE, "").replace("\r\n", "\n")
    theirs = MARKED.sub(_without_ours, before)
    if theirs == before and (IS_MARKED not in tags or legacy.OUR_NOTE in tags):
        theirs = legacy.without_our_note(theirs, tags, was_reported)
    theirs = re.sub(r" *\n\n\s*", "\n\n", theirs).strip() if theirs != before else theirs.strip()
    ours = [f"{x} <!-- digitlab {len(x)} {_checksum(x)} -->" for x in ours]
    while ours and len("\n\n".join([*ours, theirs])) > LONGEST:
        ours = ours[:-1]
    if (note := "\n\n".join([*ours, theirs]).strip()) != before:
        set_tag(NOTE, note)
    if IS_MARKED not in tags:
        set_tag(IS_MARKED, "true")


def _without_ours(match: re.Match[str]) -> str:
    """What a user typed before or after our sentences. If they changed those, all is theirs."""
    line, length = match[1], int(match[2])
    for start in range(len(line) - length + 1):
        if _checksum(line[start : start + length]) == match[3]:
            return line[:start] + line[start + length :]
    return line


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"
