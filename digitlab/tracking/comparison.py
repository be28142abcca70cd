"""The paired difference of two studies or runs that were validated on the same images."""

import re
from dataclasses import dataclass

from digitlab.analysis.ranking import Finalist
from digitlab.analysis.records import TOLERANCE, label
from digitlab.analysis.statistics import Verdict, paired_difference
from digitlab.errors import DigitlabError
from digitlab.tracking.runs import StoredDetails, get_run, load_ranking
from digitlab.tracking.studies import find_study
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    accuracy_a: float
    accuracy_b: float
    difference: float  # a less b
    low: float  # its 95% interval
    high: float
    verdict: str
    covers_seeds: bool  # else the interval covers the choice of images alone

    def __str__(self) -> str:
        chance = "seeds and images" if self.covers_seeds else "images, for these seeds alone"
        return (
            f"A: {self.accuracy_a:.2%}  {self.a}\nB: {self.accuracy_b:.2%}  {self.b}\n"
            f"A minus B is {100 * self.difference:+.2f} points, with a 95% interval of "
            f"{100 * self.low:+.2f} to {100 * self.high:+.2f} over {chance}: {self.verdict}."
        )


def compare(a: str, b: str, *, tolerance: float = TOLERANCE) -> Comparison:
    """Compare two runs or studies, by id or by name. A study stands for its best finalist."""
    workspace = Workspace.existing()
    sides = [_side(workspace, name) for name in (a, b)]
    images = [[run.origin.validation_fingerprint for run in x.by_seed[0]] for x in sides]
    if images[0] != images[1]:
        raise DigitlabError(
            f"{a} and {b} were validated on different images, so they can't be paired: "
            "give two studies with the same data and --folds, or two runs of the same fold"
        )
    one, other = (x.sample for x in sides)
    if one.correct is None or other.correct is None:
        raise DigitlabError(f"the files of {a if one.correct is None else b} are gone")
    folds = sides[0].folds if sides[0].folds > 1 else None
    difference, margin = paired_difference(one, other, one.correct.shape[1], folds)
    if one.correct.shape == other.correct.shape and (one.correct == other.correct).all():
        verdict, margin = str(Verdict.IDENTICAL), 0.0
    elif abs(difference) > margin:
        verdict = f"{'A' if difference > 0 else 'B'} is clearly better"
    else:
        is_close = abs(difference) + margin < tolerance / 100
        verdict = str(Verdict.EQUIVALENT if is_close else Verdict.OPEN)
    return Comparison(
        f"{a} ({sides[0].label})",
        f"{b} ({sides[1].label})",
        float(one.scores.mean()),
        float(other.scores.mean()),
        difference,
        difference - margin,
        difference + margin,
        verdict,
        covers_seeds=min(len(one.scores), len(other.scores)) > 1,
    )


def _side(workspace: Workspace, name: str) -> Finalist:
    if not re.fullmatch("[0-9a-f]{32}", name):
        return load_ranking(workspace, find_study(workspace, name)).best
    if (run := get_run(workspace, name)).score is None:
        raise DigitlabError(f"run {name} has no validation accuracy to compare")
    return Finalist(label(run.config, ["hidden"]), [run], StoredDetails(workspace))
