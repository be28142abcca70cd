"""What is left to train, worked out from the design and the runs so far."""

import itertools
from collections import Counter, defaultdict, deque

from digitlab.analysis.ranking import Finalist, gaps_to_baseline, gaps_to_best, ranked
from digitlab.analysis.records import Details, Evidence, Run, usable
from digitlab.analysis.verdicts import seeds_due
from digitlab.data.dataset import Dataset
from digitlab.search.design import Design
from digitlab.search.jobs import Job
from digitlab.search.tuning import Tuning


class Plan:
    """Tuning; then each finalist's seeds; then more for those whose verdict needs them."""

    def __init__(
        self, design: Design, dataset: Dataset, runs: list[Run], details: Details, before: Evidence
    ) -> None:
        self.before = before  # what its last answer rested on, none of which may be dropped
        self.design, self.dataset, self.details = design, dataset, details
        self.outline, runs = design.outline(dataset), usable(runs, details)
        self.tuning = Tuning(design, dataset, runs, details)
        self.repeats: dict[str, dict[tuple[int, int | None], Run]] = defaultdict(dict)
        for run in runs:  # what failed at an earlier start gets another chance
            if run.phase == "repeat" and run.ending != "failed":
                self._keep(run)
        self.finalists: dict[str, Job] | None = None  # known once tuning is over
        self.seeds: dict[str, int] = {}  # how many each is due
        self.started: set[tuple[str, int, int | None]] = set()  # finalists' seeds and folds
        self.waiting: deque[Job] = deque()
        self.running = 0

    @property
    def left(self) -> int:
        """The trainings that have not ended, as far as they are known."""
        if self.finalists is not None:
            return len(self.waiting) + self.running
        design = self.design
        finalists = self.outline.groups * (design.finalists if self.outline.tuned else 1)
        repeats = finalists * design.seeds * (design.folds or 1)
        stored = sum(map(len, self.repeats.values()))
        return self.tuning.left + self.running + max(repeats - stored, 0)

    @property
    def done(self) -> int:
        """The trainings that have ended and still count."""
        return self.tuning.done + sum(
            run.ending != "failed"
            for key, runs in self.repeats.items()
            if self.finalists is None or key in self.finalists
            for run in runs.values()
        )

    @property
    def evidence(self) -> Evidence:
        """Each finalist's seeds that trained on every fold."""
        found = {}
        for key in self.seeds:
            runs = self.repeats[key].values()
            folds = Counter(run.setting.seed for run in runs if run.ending != "failed")
            found[key] = [x for x in self._fresh_seeds(key) if folds[x] == (self.design.folds or 1)]
        return found

    def next_job(self) -> Job | None:
        job = self.tuning.next_job() if self.finalists is None else None
        if not job and not self.running and self.finalists is None and self.tuning.is_over:
            self._choose_finalists()
        while not (job or self.waiting or self.running) and (due := self._seeds_due()):
            self._add_seeds(due)
        job = job or (self.waiting.popleft() if self.waiting else None)
        self.running += job is not None
        return job

    def finish(self, job: Job, run: Run) -> None:
        self.running -= 1
        if job.trial is None:
            self._keep(run)
            if job.learner.may_ignore_seed:  # and now that is known
                self._add_seeds({run.setting.id: self.seeds[run.setting.id]})
        else:
            self.tuning.finish(job, run)

    def _keep(self, run: Run) -> None:
        self.repeats[run.setting.id][run.setting.seed, run.fold] = run

    def _choose_finalists(self) -> None:
        jobs = [
            Job(x, x.learner.replace(**values), values) for x, values in self.tuning.finalists()
        ]
        # The most expensive first, so that no long training is left for last.
        jobs.sort(
            key=lambda x: -x.learner.cost(self.dataset) * (x.learner.setting.number("epochs") or 1)
        )
        self.finalists = {job.learner.setting.id: job for job in jobs}
        had = {key: max(x, default=0) - self.design.seed for key, x in self.before.items()}
        self._add_seeds({key: max(self.design.seeds, had.get(key, 0)) for key in self.finalists})

    def _add_seeds(self, counts: dict[str, int]) -> None:
        assert self.finalists is not None
        folds: list[int | None] = [*range(self.design.folds or 0)] or [None]
        for key, count in counts.items():
            self.seeds[key], job = count, self.finalists[key]
            for seed, fold in itertools.product(self._fresh_seeds(key), folds):
                if (seed, fold) not in self.repeats[key] and (key, seed, fold) not in self.started:
                    self.started.add((key, seed, fold))
                    learner = job.learner.replace(seed=seed)
                    name = learner.setting.label(self.outline.telling_fields)
                    self.waiting.append(Job(job.group, learner, job.values, fold=fold, label=name))

    def _fresh_seeds(self, key: str) -> list[int]:
        """One, for a model that has not been seen to draw a random number."""
        assert self.finalists is not None
        count, runs = self.seeds[key], self.repeats[key].values()
        if self.finalists[key].learner.may_ignore_seed and all(
            run.is_seedless or run.ending == "failed" for run in runs
        ):
            count = 1
        return [self.design.seed + 1 + i for i in range(count)]

    def _seeds_due(self) -> dict[str, int]:
        """The finalists that need more seeds than they have, and how many in all."""
        if self.finalists is None or self.design.seeds < 2:
            return {}
        design, finalists = self.design, []
        for key in self.finalists:
            seeds = self._fresh_seeds(key)
            runs = [run for (seed, _), run in self.repeats[key].items() if seed in seeds]
            finalists.append(Finalist(key, runs, self.details, design.folds or 1, design.metric))
        finalists = ranked(finalists, self.outline.validation_images)
        to_baseline = gaps_to_baseline(finalists, self.outline)
        if not (gaps := to_baseline or gaps_to_best(finalists, self.outline)):
            return {}
        # Beside a baseline every equivalence is a finding, and not only that of the cheapest.
        had, costs = (
            [self.seeds[x.label] for x in gaps],
            [bool(to_baseline) or x.cost for x in gaps],
        )
        due = seeds_due(list(gaps.values()), had, costs, design.seeds, design.tolerance / 100)
        counts = {x.label: count for x, count in zip(gaps, due, strict=True)}
        return {x: counts[x] for x in self.finalists if counts.get(x, 0) > self.seeds[x]}
