"""A study's finalists in order, with their verdicts, from its stored runs alone."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from digitlab.analysis.records import (
    Details,
    Outline,
    Range,
    Run,
    StoredStudy,
    distinct,
    label,
    setting_id,
)
from digitlab.analysis.statistics import (
    Estimate,
    Gap,
    Sample,
    Verdict,
    compare_with_best,
    estimates,
)
from digitlab.errors import DigitlabError
from digitlab.model.config import Config

AS_GOOD = Verdict.BEST, Verdict.IDENTICAL, Verdict.EQUIVALENT


@dataclass(eq=False)
class Finalist:
    """A setting with its repeats on fresh seeds: one run a seed, or one for each fold."""

    label: str
    repeats: list[Run] = field(repr=False)
    details: Details = field(repr=False)
    folds: int = 1
    accuracy: Estimate = field(init=False)  # pooled with its rivals, by `ranked`

    @property
    def config(self) -> Config:
        return self.repeats[0].config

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
        for run in sorted(self.repeats, key=lambda run: (run.config.seed, run.fold or 0)):
            if run.score is not None:
                seeds[run.config.seed].append(run)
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

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([np.mean([run.score or 0 for run in runs]) for runs in self.by_seed])

    @cached_property
    def sample(self) -> Sample:
        found = [x for run in self.runs if (x := self.details.correct(run)) is not None]
        if len(found) < len(self.runs):
            return Sample(self.scores)
        return Sample(self.scores, np.concatenate(found).reshape(len(self.scores), -1))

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
        key=lambda x: (bool(x.diverged), -round(x.scores.mean(), 12), x.parameters, x.label),
    )
    accuracies = estimates([x.scores for x in found], images) if found else []
    for finalist, accuracy in zip(found, accuracies, strict=True):
        finalist.accuracy = accuracy
    return found


def gaps_to_best(finalists: Sequence[Finalist], outline: Outline) -> dict[Finalist, Gap]:
    """The verdicts among ranked finalists, for those that never diverged."""
    if not (sound := [x for x in finalists if not x.diverged]):
        return {}
    samples, images = [x.sample for x in sound], outline.validation_images
    gaps = compare_with_best(samples, images, outline.tolerance / 100, outline.folds)
    return dict(zip(sound, gaps, strict=True))


class Ranking:
    def __init__(self, study: StoredStudy, runs: Iterable[Run], details: Details) -> None:
        self.study, self.outline, self.details = study, study.outline, details
        self.varied, self.tuned = study.outline.varied, list(study.outline.tuned)
        self.runs = distinct(run for run in runs if run.role)
        self.trials = [run for run in self.runs if run.phase == "tune"]
        finalists = self._finalists()
        self.settings = ranked(finalists, study.outline.validation_images)
        self.diverged = [x for x in finalists if x.diverged and not x.runs]

    @property
    def best(self) -> Finalist:
        if not self.settings:
            raise DigitlabError(
                f"study {self.study.name} has no finalist yet: run its script again to finish it"
            )
        return self.settings[0]

    @cached_property
    def gaps(self) -> dict[Finalist, Gap]:
        return gaps_to_best(self.settings, self.outline)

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
        by_time = self.varied == ["backend"]  # elsewhere, times differ too little to be repeatable
        return min(
            self.with_verdict(*AS_GOOD) or [self.best],
            key=lambda x: (x.parameters, x.config.epochs, x.train_seconds * by_time),
        )

    @cached_property
    def missing_groups(self) -> int:
        """How many groups of a finished study have lost all their repeats since."""
        tried = {label(run.config, self.varied) for run in self.runs if run.ending != "failed"}
        present = {label(x.config, self.varied) for x in self.settings + self.diverged}
        present |= self.lost_groups | {
            label(run.config, self.varied) for run in self.runs if run.ending == "failed"
        }
        return max(self.outline.groups, len(tried)) - len(present) if self.study.finished else 0

    @cached_property
    def lost_groups(self) -> set[str]:
        """The groups that have no finalist because every tuning trial diverged."""
        sound = {label(run.config, self.varied) for run in self.runs if run.ending != "diverged"}
        repeated = {label(x.config, self.varied) for x in self.diverged}
        return {label(run.config, self.varied) for run in self.trials} - sound - repeated

    def ranges(self, run: Run) -> dict[str, Range]:
        space = self.outline.tuned | (run.role.space if run.role else {})
        return {name: Range.from_json(text) for name, text in space.items()}

    def _finalists(self) -> list[Finalist]:
        groups: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in self.runs:
            if run.phase == "repeat" and run.ending != "failed":
                groups[label(run.config, self.varied)][setting_id(run.config)].append(run)
        # More trials can replace a finalist. Format 1 did not note that: its best trial won.
        scores = {setting_id(run.config): run.score or 0 for run in self.trials}
        former, count = self.study.former_finalists, self.outline.finalists
        names = self.varied + (self.tuned if count > 1 or not self.varied else []) or ["hidden"]
        return [
            Finalist(label(runs[key][0].config, names), runs[key], self.details, self._folds)
            for runs in groups.values()
            for key in sorted(runs.keys() - former, key=lambda x: (-scores.get(x, 0), x))[:count]
        ]

    @property
    def _folds(self) -> int:
        return self.outline.folds or 1
