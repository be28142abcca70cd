"""A study's finalists in order, with their verdicts, from its stored runs alone."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from digitlab.analysis.records import Details, Outline, Range, Run, StoredStudy, usable
from digitlab.analysis.statistics import ALPHA, Estimate, Sample, estimates, interval
from digitlab.analysis.verdicts import (
    AS_GOOD,
    Gap,
    Verdict,
    compare_with_baseline,
    compare_with_best,
)
from digitlab.errors import DigitlabError
from digitlab.model.scoring import METRICS, Counts, typical
from digitlab.model.setting import MODEL, Setting

LAST_STRETCH = 0.8  # of the epochs; a run that is best after this was still improving


@dataclass(eq=False)
class Finalist:
    """A setting with its repeats on fresh seeds: one run a seed, or one for each fold."""

    label: str
    repeats: list[Run] = field(repr=False)
    details: Details = field(repr=False)
    folds: int = 1
    metric: str = "accuracy"
    # These two are pooled with its rivals', by `ranked`.
    score: Estimate = field(init=False)  # of the metric
    accuracy: Estimate = field(init=False)

    @property
    def config(self) -> Any:
        return self.repeats[0].config

    @property
    def setting(self) -> Setting:
        return self.repeats[0].setting

    @property
    def size(self) -> int:
        """In bytes. A forest's differs from seed to seed."""
        return round(statistics.median(run.size for run in self.runs or self.repeats))

    @property
    def predict_ms(self) -> float | None:
        times = [run.predict_ms for run in self.runs if run.predict_ms is not None]
        return statistics.median(times) if times else None

    @property
    def is_seedless(self) -> bool:
        return all(run.is_seedless for run in self.runs)

    @property
    def parameters(self) -> int:
        return self.repeats[0].parameters

    @property
    def rules(self) -> tuple[str, ...]:
        return role.rules if (role := self.repeats[0].role) else ()

    @property
    def families(self) -> list[str]:
        """Its rules, with sqrt(in+out)+0 and its like under one name."""
        return [re.sub(r"(?<=\))\+\d+$", "+a", rule) for rule in self.rules]

    @cached_property
    def by_seed(self) -> list[list[Run]]:
        """The seeds that trained to their end, on every fold."""
        seeds = defaultdict(list)
        for run in sorted(self.repeats, key=lambda run: (run.setting.seed, run.fold or 0)):
            if run.score is not None:
                seeds[run.setting.seed].append(run)
        return [runs for runs in seeds.values() if len(runs) == self.folds]

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.by_seed for run in runs]

    @property
    def diverged(self) -> list[Run]:
        return [run for run in self.repeats if run.ending == "diverged"]

    @property
    def best_run(self) -> Run:
        return max(self.runs, key=lambda run: run.score or 0)

    @property
    def cost(self) -> tuple[float, float]:
        return self.size or math.inf, self.setting.number("epochs") or 0

    @cached_property
    def scores(self) -> np.ndarray:
        return self.scores_by(self.metric)

    def scores_by(self, metric: str) -> np.ndarray:
        """For each seed. Folds are scored as one set, since a fold may lack a rare class."""
        if not self.runs[0].cross_fitted:
            return np.array([np.mean([run.score or 0 for run in runs]) for runs in self.by_seed])
        labels, predicted = self._predictions
        return np.array([METRICS[metric](labels, row) for row in predicted])

    @cached_property
    def sample(self) -> Sample:
        losses = [[run.validation_loss for run in runs] for runs in self.by_seed]
        sample = Sample.of(METRICS[self.metric], *self._predictions)
        mean_losses = np.array(losses, float).mean(axis=1)  # NaN where there is none
        return replace(sample, scores=self.scores, losses=mean_losses, is_seedless=self.is_seedless)

    @cached_property
    def warning(self) -> str:
        """What its figure hides, on its typical seed."""
        confusions = ([x.confusion for x in folds] for folds in self._stored)
        seeds = [Counts.of_confusion(np.sum(x, axis=0)) for x in confusions]
        return typical(seeds).warning

    @cached_property
    def is_improving(self) -> bool:
        """Whether its training ran out of epochs while it was still getting better."""
        if not (late := LAST_STRETCH * (self.setting.number("epochs") or 0)):
            return False
        if statistics.median(run.best_epoch for run in self.runs) > late:
            return True
        losses = self.curves("validation_loss").mean(axis=0)  # few images often tie in accuracy
        return bool(len(losses) and losses.argmin() + 1 > late)

    @cached_property
    def _stored(self) -> list[list[Any]]:
        return [[self.details.predictions(run) for run in runs] for runs in self.by_seed]

    @cached_property
    def _predictions(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels of the images of all folds, and a row of predictions for each seed."""
        predicted = [np.concatenate([x.predicted for x in folds]) for folds in self._stored]
        return np.concatenate([x.labels for x in self._stored[0]]), np.array(predicted)

    @property
    def train_seconds(self) -> float:
        return statistics.fmean(run.train_seconds for run in self.runs)

    @property
    def train_accuracy(self) -> float:
        return statistics.fmean(run.train_accuracy or 0 for run in self.runs)

    def curves(self, name: str) -> np.ndarray:
        """One field of `Epoch` as (seeds, epochs), as far as every run went."""
        rows = [self.details.curve(run, name) for run in self.runs]
        table = np.array([row[: min(map(len, rows))] for row in rows])
        return table.reshape(len(self.by_seed), self.folds, -1).mean(axis=1)


def ranked(finalists: Iterable[Finalist], images: int) -> list[Finalist]:
    """Those that trained, best first. One that diverged on any seed can't be relied on."""
    found = sorted(
        (x for x in finalists if x.runs),
        key=lambda x: (bool(x.diverged), -round(x.scores.mean(), 12), x.size, x.label),
    )
    if found:
        scores = estimates([x.scores for x in found], images)
        accuracies = estimates([x.scores_by("accuracy") for x in found], images)
        for finalist, score, accuracy in zip(found, scores, accuracies, strict=True):
            finalist.score, finalist.accuracy = score, accuracy
    return found


def gaps_to_best(finalists: Sequence[Finalist], outline: Outline) -> dict[Finalist, Gap]:
    """The verdicts among ranked finalists, for those that never diverged."""
    if not (sound := [x for x in finalists if not x.diverged]):
        return {}
    gaps = compare_with_best([x.sample for x in sound], outline.tolerance / 100, outline.folds)
    return dict(zip(sound, gaps, strict=True))


def gaps_to_baseline(finalists: Sequence[Finalist], outline: Outline) -> dict[Finalist, Gap]:
    """The same beside the baseline. Nothing if there is none, or if it did not train."""
    sound = [x for x in finalists if not x.diverged]
    if not (own := [x for x in sound if x.setting.values.get(MODEL, "") == outline.baseline]):
        return {}
    others = [x for x in sound if x is not own[0]]
    samples, tolerance = [x.sample for x in others], outline.tolerance / 100
    found = compare_with_baseline(own[0].sample, samples, tolerance, outline.folds)
    gaps = {own[0]: Gap(0, None, None, Verdict.BASELINE), **dict(zip(others, found, strict=True))}
    return {x: gaps[x] for x in sound}


class Ranking:
    def __init__(self, study: StoredStudy, runs: Iterable[Run], details: Details) -> None:
        self.study, self.outline, self.details = study, study.outline, details
        self.varied, self.tuned = study.outline.varied, list(study.outline.tuned)
        self.metric_title = METRICS[study.outline.metric].title
        self.runs = usable((run for run in runs if run.role), details)
        self.trials = [run for run in self.runs if run.phase == "tune"]
        repeats = self._repeats()
        expected = sum(map(len, (study.evidence or {}).values())) * (self.outline.folds or 1)
        self.lost_runs = expected - sum(map(len, repeats))
        # No answer comes from a part of the evidence.
        finalists = self._finalists(repeats) if self.state == "finished" else []
        self.settings = ranked(finalists, study.outline.validation_images)
        self.diverged = [x for x in finalists if x.diverged and not x.runs]

    @property
    def state(self) -> str:
        if not self.study.finished:
            return "unfinished"
        return "incomplete" if self.lost_runs else "finished"

    @property
    def problem(self) -> str:
        """Why the study has no answer, and what mends that; or nothing."""
        name, remedy = self.study.name, self.study.remedy
        if not self.study.finished:
            return f"study {name} is unfinished: if it has stopped, {remedy}"
        if self.lost_runs:
            return (
                f"study {name} is incomplete: {self.lost_runs} of the runs behind its answer "
                f"were deleted, or lost their files. Restore them, or {remedy}"
            )
        return "" if self.settings else f"no finalist of study {name} trained to its end"

    @property
    def best(self) -> Finalist:
        if self.problem:
            raise DigitlabError(self.problem)
        return self.settings[0]

    @cached_property
    def gaps(self) -> dict[Finalist, Gap]:
        return gaps_to_best(self.settings, self.outline)

    @cached_property
    def baseline_gaps(self) -> dict[Finalist, Gap]:
        return gaps_to_baseline(self.settings, self.outline)

    @property
    def judged(self) -> dict[Finalist, Gap]:
        """The gaps whose verdicts are shown."""
        return self.baseline_gaps or self.gaps

    @property
    def baseline(self) -> Finalist | None:
        own = (x for x, gap in self.baseline_gaps.items() if gap.verdict == Verdict.BASELINE)
        return next(own, None)

    def with_verdict(self, *verdicts: Verdict) -> list[Finalist]:
        return [finalist for finalist, gap in self.gaps.items() if gap.verdict in verdicts]

    @property
    def contenders(self) -> list[Finalist]:
        """The best, and those that can't be told apart from it."""
        return self.with_verdict(*AS_GOOD, Verdict.OPEN) or [self.best]

    @property
    def is_close(self) -> bool:
        """Whether some contender may be no worse than the best at all."""
        return any((self.gaps[x].low or 0) <= 0 for x in self.contenders if x is not self.best)

    @property
    def smallest(self) -> Finalist:
        """The cheapest of those shown to be as good as the best, so that noise earns nothing."""
        as_good = self.with_verdict(*AS_GOOD) or [self.best]
        if self.varied == ["backend"]:  # elsewhere, times differ too little to be repeatable
            return min(as_good, key=lambda x: x.train_seconds)
        return min(as_good, key=lambda x: (x.cost, x is not self.baseline))

    def smallest_reaching(self, percent: float) -> Finalist:
        """The cheapest stored one whose lower bound, over seeds and images, is at least this."""
        if not 1 < percent <= 100:
            raise DigitlabError(f"--at-least can't be {percent:g}: give a percentage, such as 97")
        bounds = {x: 100 * interval(x.sample, ALPHA / len(self.gaps))[0] for x in self.gaps}
        if not (reaching := [x for x in bounds if bounds[x] >= percent]):
            raise DigitlabError(
                f"no model of {self.study.name} is shown to reach {percent:g}%: the most that can "
                f"be shown is {math.floor(100 * max(bounds.values(), default=0)) / 100:.2f}%"
            )
        return min(reaching, key=lambda x: (bool(x.best_run.unstored), x.cost))

    @cached_property
    def failed_models(self) -> dict[str, str]:
        """The named models that have no finalist, each with the cause of its last loss."""
        present = {x.setting.values.get(MODEL) for x in self.settings + self.diverged}
        lost = {run.setting.text(MODEL): run.cause for run in self.runs if run.cause}
        return {x: lost[x] for x in lost if self.outline.has_models and x not in present}

    @cached_property
    def lost_groups(self) -> set[str]:
        """The groups that have no finalist because every tuning trial diverged."""
        sound = {run.setting.label(self.varied) for run in self.runs if run.ending != "diverged"}
        repeated = {x.setting.label(self.varied) for x in self.diverged}
        return {run.setting.label(self.varied) for run in self.trials} - sound - repeated

    @property
    def shares_budget(self) -> bool:
        """Whether there are rivals, and all train for the most epochs that the search allows."""
        if "epochs" not in self.tuned or self.outline.has_models or len(self.settings) < 2:
            return False
        return all(
            x.setting.number("epochs") == self.ranges(x.repeats[0])["epochs"].high
            for x in self.settings
        )

    def ranges(self, run: Run) -> dict[str, Range]:
        return {name: Range.from_json(x) for name, x in run.space(self.outline.tuned).items()}

    def _repeats(self) -> list[list[Run]]:
        """Of each finalist, the runs that the answer rests on and that are still there."""
        evidence, found = self.study.evidence or {}, defaultdict(list)
        for run in self.runs:
            if run.phase == "repeat" and run.ending != "failed":
                key = run.setting.id
                if run.setting.seed in evidence.get(key, ()):
                    found[key].append(run)
        return list(found.values())

    def _finalists(self, repeats: list[list[Run]]) -> list[Finalist]:
        common = self.details, self.outline.folds or 1, self.outline.metric
        names = self.outline.telling_fields
        return [Finalist(runs[0].setting.label(names), runs, *common) for runs in repeats]
