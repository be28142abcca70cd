"""The paired difference of two studies or runs on their validation images, or of models on any."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.analysis.ranking import Finalist
from digitlab.analysis.records import TOLERANCE
from digitlab.analysis.statistics import Sample
from digitlab.analysis.verdicts import Gap, Verdict, compare_with_baseline, confirming_seeds
from digitlab.analysis.wording import warning_clause
from digitlab.errors import DigitlabError
from digitlab.model.predictor import Predictor
from digitlab.model.scoring import METRICS, metric_name
from digitlab.prediction.examples import examples_for
from digitlab.tracking.loading import known_run, load_network
from digitlab.tracking.models import RUN_URI, source_run
from digitlab.tracking.runs import StoredDetails, get_run
from digitlab.tracking.studies import find_study, load_ranking
from digitlab.tracking.workspace import Workspace
from digitlab.workflows.evaluation import assess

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
    learnt: tuple[int | None, int | None] = 0, 0  # of the images, by each; None if not known

    def __str__(self) -> str:
        sources = "seeds and images" if self.covers_seeds else "images, for these seeds alone"
        title = METRICS[self.metric].title
        kind = "a range of seeds" if "every seed" in self.verdict else "a 95% interval"
        lines = [
            f"A: {self.score_a:.2%} {title}  {self.a}",
            f"B: {self.score_b:.2%} {title}  {self.b}",
            f"A minus B is {100 * self.difference:+.2f} points, with {kind} of "
            f"{100 * self.low:+.2f} to {100 * self.high:+.2f} over {sources}: {self.verdict}.",
        ]
        return "\n".join(lines + self.remarks)


def compare(
    a: Any, b: Any, *, data: Any = None, metric: str | None = None, tolerance: float = TOLERANCE
) -> Comparison:
    """Compare two runs or studies, by id or by name. A study stands for its best finalist.

    With `data`, they may be any models, and are measured as `evaluate` does it.
    The metric is by default that of `a`.
    """
    if data is not None:
        return _on_data([_as_model(a), _as_model(b)], data, metric, tolerance)
    workspace = Workspace.existing()
    sides = [_side(workspace, name) for name in (a, b)]
    metric = metric_name(metric or sides[0].metric)
    images = [[run.origin.validation_fingerprint for run in x.by_seed[0]] for x in sides]
    if images[0] != images[1]:
        raise DigitlabError(
            f"{a} and {b} were validated on different images, so they can't be paired: "
            "give --data, or two studies with the same data and --folds"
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
    names = [f"{name} ({side.label})" for name, side in zip((a, b), sides, strict=True)]
    accuracies = [float(side.scores_by("accuracy").mean()) for side in sides]
    return _comparison(names, accuracies, metric, [one, other], gap, remarks)


def _as_model(given: Any) -> Any:
    """A study stands for its best run."""
    is_name = isinstance(given, str) and ":/" not in given and not RUN_URI.fullmatch(given)
    if is_name and not Path(given).exists():
        return _side(Workspace.existing(), given).best_run.id
    return given


def _on_data(models: list[Any], data: Any, metric: str | None, tolerance: float) -> Comparison:
    metric = metric_name(metric or getattr(known_run(models[0]), "metric", "accuracy"))
    networks = [load_network(model) for model in models]
    readings = [examples_for(network, data) for network in networks]
    both = np.intersect1d(readings[0].keys, readings[1].keys)
    a, b = (
        assess(model, network, examples[np.isin(examples.keys, both)])
        for model, network, examples in zip(models, networks, readings, strict=True)
    )
    texts = [np.array(x.classes)[y] for x in (a, b) for y in (x.labels, x.metrics.predicted)]
    labels, of_a, _, of_b = np.unique(texts, return_inverse=True)[1]

    def paired(rows: Any, remarks: list[str]) -> Comparison:
        samples = [Sample.of(METRICS[metric], labels[rows], x[None, rows]) for x in (of_a, of_b)]
        one, other = (replace(x, is_seedless=True) for x in samples)
        [gap] = compare_with_baseline(one, [other], tolerance / 100)
        names = ["a model" if isinstance(x, Predictor) else str(x) for x in models]
        accuracies = [float(x.is_right[rows].mean()) for x in (a, b)]
        return _comparison(names, accuracies, metric, [one, other], gap, remarks)

    counts = ["an unknown number" if x.learnt is None else f"{x.learnt:,}" for x in (a, b)]
    remarks = [f"Of these {len(labels):,} images, A has learnt {counts[0]} and B {counts[1]}."]
    if 1 < len(new := np.intersect1d(a.new_rows, b.new_rows)) < len(labels):
        fair = paired(new, [])
        remarks.append(
            f"On the {len(new):,} that neither has learnt, A has {fair.score_a:.2%} and B "
            f"{fair.score_b:.2%}: {fair.verdict}."
        )
    return replace(paired(slice(None), remarks), learnt=(a.learnt, b.learnt))


def _comparison(
    names: list[str],
    accuracies: list[float],
    metric: str,
    samples: list[Sample],
    gap: Gap,
    remarks: list[str],
) -> Comparison:
    return Comparison(
        a=names[0],
        b=names[1],
        accuracy_a=accuracies[0],
        accuracy_b=accuracies[1],
        metric=metric,
        score_a=float(samples[0].scores.mean()),
        score_b=float(samples[1].scores.mean()),
        difference=gap.mean,
        low=gap.mean if gap.low is None else gap.low,
        high=gap.mean if gap.high is None else gap.high,
        verdict=WORDS.get(gap.verdict, str(gap.verdict)),
        covers_seeds=not samples[0].is_seedless and min(len(x.scores) for x in samples) > 1,
        remarks=remarks,
    )


def _side(workspace: Workspace, name: str) -> Finalist:
    if ":/" in str(name):
        name = source_run(workspace, name).id
    if not re.fullmatch("[0-9a-f]{32}", name):
        return load_ranking(workspace, find_study(workspace, name)).best
    run, details = get_run(workspace, name), StoredDetails(workspace)
    if run.score is None:
        raise DigitlabError(f"run {name} has no validation accuracy to compare")
    if not details.predictions(run):
        raise DigitlabError(f"the files of {name} are gone")
    return Finalist(run.setting.label(["hidden"]), [run], details, metric=run.metric)
