"""Studies, runs and workspaces of formats 1 and 2, in today's terms."""

import re
import sqlite3
from collections import defaultdict
from contextlib import suppress

import numpy as np

from digitlab.analysis.records import Evidence, Outline, Predictions, Run, StoredStudy

FORMER_FINALISTS = "digitlab.former_finalists"  # format 2: those that more trials replaced
OUR_NOTE = "mlflow.digitlab.note"  # format 2: the text that it last put into a description
EARLIER = "**Earlier description**"
RULE = (
    "This study is ranked by the rule of digitlab 0.2 and before: each run counts with its best "
    "epoch, on the images that chose that epoch. That flatters long and noisy training. For "
    "cross-fitted scores, run its script under another --name."
)


def evidence_of(outline: Outline, tags: dict[str, str], runs: list[Run]) -> Evidence:
    """What a finished study's answer rested on, from its runs, deleted ones included."""
    seeds: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for run in runs:
        if run.phase == "repeat" and run.ending != "failed":
            seeds[run.setting.label(outline.varied)][run.setting.id].add(run.setting.seed)
    first = min((min(x) for group in seeds.values() for x in group.values()), default=1)
    trials = {run.setting.id: run.score or 0 for run in runs if run.phase == "tune"}
    former, evidence = set(tags.get(FORMER_FINALISTS, "").split()), {}
    for group in seeds.values():
        # Format 1 noted no former finalists: its best trials won.
        best_first = sorted(group.keys() - former, key=lambda x: (-trials.get(x, 0), x))
        for key in best_first[: outline.finalists]:
            evidence[key] = sorted(group[key] | set(range(first, first + outline.seeds)))
    # Groups whose runs are gone for good. One that only diverged or failed never had a finalist.
    tried = {run.setting.label(outline.varied) for run in runs}
    sound = {run.setting.label(outline.varied) for run in runs if run.score is not None}
    lost = max(outline.groups, len(tried)) - len(seeds) - len(tried - sound - seeds.keys())
    return evidence | {f"lost {number}": [first] for number in range(lost)}


def keeps_its_answer(before: StoredStudy, outline: Outline) -> bool:
    """Today's search would choose other finalists and seeds, so it waits until it is asked."""
    budgets = {(x.seeds, x.finalists, x.tolerance) for x in (before.outline, outline)}
    return before.finished and not before.is_cross_fitted and len(budgets) == 1


def has_identity(stored: str | None, identity: str) -> bool:
    """They lack the last part, which stands for the arguments of a sampler or pruner."""
    return stored in (identity, identity.partition(":")[0])


def predictions_of(evaluation: dict[str, np.ndarray]) -> Predictions:
    """They kept only which images were wrong, and that is all that accuracy needs."""
    is_wrong = np.isin(np.arange(evaluation["confusion"].sum()), evaluation["wrong"])
    return Predictions(np.zeros(len(is_wrong), int), is_wrong.astype(int), evaluation["confusion"])


def without_our_note(text: str, tags: dict[str, str], was_reported: bool) -> str:
    """A description from before our paragraphs were marked."""
    if OUR_NOTE not in tags:  # format 1 did not note which part of it was ours
        return f"{EARLIER}\n\n{text}" if was_reported and text else text
    for paragraph in sorted(filter(None, tags[OUR_NOTE].split("\n\n")), key=len, reverse=True):
        text = re.sub(rf"{re.escape(paragraph)} ?\n{{0,2}}", "", text, count=1)
    return text


def take_former_places(connection: sqlite3.Connection) -> list[str]:
    """Where format 1 last saw `mlruns/`. It kept that in a table of its own."""
    with suppress(sqlite3.OperationalError):
        found = connection.execute("SELECT artifacts FROM digitlab").fetchall()
        connection.execute("DROP TABLE digitlab")
        return [artifacts.removesuffix("/artifacts") for [artifacts] in found]
    return []
