"""The paired difference of two studies or runs that were validated on the same images."""

import re
from dataclasses import dataclass, replace

from digitlab.analysis.ranking import Finalist
from digitlab.analysis.records import TOLERANCE
from digitlab.analysis.verdicts import Verdict, compare_with_baseline, confirming_seeds
from digitlab.analysis.wording import warning_clause
from digitlab.errors import DigitlabError
from digitlab.model.scoring import METRICS, metric_name
from digitlab.tracking.runs import StoredDetails, get_run
from digitlab.tracking.studies import find_study, load_ranking
from digitlab.tracking.workspace import Workspace

WORDS = {
    Verdict.WORSE: "A is clearly better",
    Verdict.BETTER: "B is clearly better",
    Verdict.WORSE_ON_EVERY_SEED: "A is better on every seed",
    Verdict.BETTER_ON_EVERY_SEED: "B is better on every seed",
}


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    accuracy_a: float
    accuracy_b: float
    metric: str
    score_a: float
    score_b: float
    difference: float  # of the scores, a less b
    low: float  # its 95% interval
    high: float
    verdict: str
    covers_seeds: bool  # else the interval covers the choice of images alone
    remarks: list[str]

    def __str__(self) -> str:
        chance = "seeds and images" if self.covers_seeds else "images, for these seeds alone"
        title = METRICS[self.metric].title
        kind = "a range of seeds" if "every seed" in self.verdict else "a 95% interval"
        lines = [
            f"A: {self.score_a:.2%} {title}  {self.a}",
            f"B: {self.score_b:.2%} {title}  {self.b}",
            f"A minus B is {100 * self.difference:+.2f} points, with {kind} of "
            f"{100 * self.low:+.2f} to {100 * self.high:+.2f} over {chance}: {self.verdict}.",
        ]
        return "\n".join(lines + self.remarks)


def compare(
    a: str, b: str, *, metric: str | None = None, tolerance: float = TOLERANCE
) -> Comparison:
    """Compare two runs or studies, by id or by name. A study stands for its best finalist.

    The metric is by default that of `a`.
    """
    workspace = Workspace.existing()
    sides = [_side(workspace, name) for name in (a, b)]
    metric = metric_name(metric or sides[0].metric)
    images = [[run.origin.validation_fingerprint for run in x.by_seed[0]] for x in sides]
    if images[0] != images[1]:
        raise DigitlabError(
            f"{a} and {b} were validated on different images, so they can't be paired: "
            "give two studies with the same data and --folds, or two runs of the same fold"
        )
    remarks = []
    for letter, name, side in zip("AB", (a, b), sides, strict=True):
        if side.warning:
            remarks.append(f"The figure of {letter} hides that {warning_clause(side.warning)}.")
        if not side.runs[0].cross_fitted:
            if metric != "accuracy":
                raise DigitlabError(
                    f"{name} stored too little for {metric}: give --metric accuracy"
                )
            remarks.append(f"{letter} is not cross-fitted: its best epoch flatters it a little.")

    one, other = (replace(x, metric=metric).sample for x in sides)
    covers_seeds = min(len(one.scores), len(other.scores)) > 1
    if not covers_seeds:
        one, other = replace(one, is_seedless=True), replace(other, is_seedless=True)
    folds = sides[0].folds if sides[0].folds > 1 else None
    [gap] = compare_with_baseline(one, [other], tolerance / 100, folds)
    if gap.lacks_seeds:
        remarks.append(
            f"To be called equivalent, it needs {confirming_seeds(tolerance / 100)} seeds."
        )
    return Comparison(
        f"{a} ({sides[0].label})",
        f"{b} ({sides[1].label})",
        float(sides[0].scores_by("accuracy").mean()),
        float(sides[1].scores_by("accuracy").mean()),
        metric,
        float(one.scores.mean()),
        float(other.scores.mean()),
        gap.mean,
        gap.mean if gap.low is None else gap.low,
        gap.mean if gap.high is None else gap.high,
        WORDS.get(gap.verdict, str(gap.verdict)),
        covers_seeds,
        remarks,
    )


def _side(workspace: Workspace, name: str) -> Finalist:
    if not re.fullmatch("[0-9a-f]{32}", name):
        return load_ranking(workspace, find_study(workspace, name)).best
    run, details = get_run(workspace, name), StoredDetails(workspace)
    if run.score is None:
        raise DigitlabError(f"run {name} has no validation accuracy to compare")
    if not details.predictions(run):
        raise DigitlabError(f"the files of {name} are gone")
    return Finalist(run.setting.label(["hidden"]), [run], details, metric=run.metric)
