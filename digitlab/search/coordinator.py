"""The one process that decides and records. Workers only train."""

import math
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.learners.behaviour import Behaviour
from digitlab.learners.code import portable
from digitlab.legacy import studies as legacy
from digitlab.search.design import SEED_STRIDE, Design
from digitlab.search.jobs import Job
from digitlab.search.journal import Journal
from digitlab.search.plan import Plan
from digitlab.search.recording import Recorder
from digitlab.search.signals import interrupt_deferred
from digitlab.search.workers import OTHER_CODE, Outcome, Task, Workers
from digitlab.tracking.running import OpenStudy
from digitlab.tracking.runs import StoredDetails, find_runs
from digitlab.tracking.studies import load_ranking
from digitlab.training.results import Failure

PATIENCE = 4  # a study stops if this many trials fail before any succeeds
LOG_SECONDS = 10  # between progress lines, where they can't overwrite each other


class Coordinator:
    def __init__(
        self,
        design: Design,
        dataset: Dataset,
        study: OpenStudy,
        behaviour: Behaviour,
        storage: str | None,
    ) -> None:
        self.study, self.behaviour, self.folds = study, behaviour, design.folds
        details = StoredDetails(study.workspace)
        self.runs = [run for run in find_runs(study.workspace, study.id) if run.role]
        self.before = None  # the study as this start found it, if it has ever finished
        if study.before and (study.before.finished or study.before.evidence):
            self.before = load_ranking(study.workspace, study.before, details, self.runs)
        evidence = self.before and self.before.study.evidence
        self.plan = Plan(design, dataset, self.runs, details, evidence or {})
        journal = Journal(design, dataset, study, storage, self.runs)
        self.recorder = Recorder(study, dataset, details, journal)
        self.succeeded = any(run.score is not None for run in self.runs)
        self.lost: list[Run] = []  # since this start
        self.running = 0
        self.ended: queue.SimpleQueue[tuple[Job, Outcome]] = queue.SimpleQueue()

    def run(self, make_workers: Callable[[], Workers], timeout: float | None) -> None:
        """Train what is left. After `timeout` seconds only finalists are started."""
        if self._is_settled():
            return
        if first := self.plan.next_job():
            self.study.mark_unfinished()
            self.workers, self.deadline = make_workers(), time.monotonic() + (timeout or math.inf)
            self._start(first)
            # After each small product here, idle BLAS threads would spin on the workers' cores.
            with (
                threadpool_limits(1),
                interrupt_deferred() as interrupted,
                self._progress_bar() as bar,
                self.recorder,
            ):
                while self.running:
                    self._step(interrupted, bar)
        if not self.succeeded:
            raise self._nothing_trained()
        self.study.mark_finished(self.plan.evidence, self.plan.tuning.was_cut_short)

    def _is_settled(self) -> bool:
        if not self.before or self.before.problem or self.plan.tuning.left:
            return False
        return legacy.keeps_its_answer(self.before.study, self.plan.outline)

    def _step(self, interrupted: threading.Event, bar: tqdm) -> None:
        if time.monotonic() > self.deadline:
            self.plan.tuning.stop()
        ended = self._receive()
        if not interrupted.is_set():
            self._fill()  # first, so that no worker waits
        for job, outcome in ended:
            self._record(job, outcome)
        if interrupted.is_set():
            self.workers.close()  # which leaves the cores to the last writes
            raise KeyboardInterrupt
        if not self.succeeded and self._is_hopeless():
            raise self._nothing_trained()
        self._fill()
        done = self.plan.done
        bar.total = done + self.plan.left
        if done != bar.n:
            bar.update(done - bar.n)
        self.recorder.check(done, bar.total)

    def _receive(self) -> list[tuple[Job, Outcome]]:
        try:
            ended = [self.ended.get(timeout=0.1)]
        except queue.Empty:
            return []
        ended += [self.ended.get() for _ in range(self.ended.qsize())]
        self.running -= len(ended)
        return ended

    def _fill(self) -> None:
        capacity = self.workers.capacity(look_ahead=self.deadline == math.inf)
        while self.running < capacity and (job := self.plan.next_job()):
            self._start(job)

    def _start(self, job: Job) -> None:
        self.running += 1
        learner, is_trial = portable(job.learner, job.learner.model), job.trial is not None
        metric = self.plan.design.metric
        task = Task(learner, is_trial, self.behaviour, metric, self._fold(job), job.pruning)
        if is_trial and self.study.is_cross_fitted:
            last = job.learner.seed + SEED_STRIDE - 1  # no finalist gets that far
            seeds = range(last, last - self.plan.outline.trial_seeds + 1, -1)
            task = replace(task, further_seeds=tuple(seeds))
        self.workers.start(task, lambda outcome: self.ended.put((job, outcome)))

    def _fold(self, job: Job) -> tuple[int, int] | None:
        return (job.fold, self.folds) if job.fold is not None and self.folds else None

    def _record(self, job: Job, outcome: Outcome) -> None:
        if isinstance(outcome, Failure) and outcome.cause.startswith(OTHER_CODE):
            raise DigitlabError(
                f"a worker can't be used: {outcome.cause}. "
                "Give all machines the same code, and run the study again."
            )
        outcome = replace(outcome, config=job.learner.described)
        if not isinstance(outcome, Failure) and not self.study.is_cross_fitted:
            outcome = replace(outcome, cross_fitted=None)  # all runs of a study follow one rule
        self.runs.append(run := self.recorder.record(job, self._fold(job), outcome))
        self.succeeded |= run.score is not None
        if run.cause:
            self.lost.append(run)
        if isinstance(outcome, Failure):
            tqdm.write(f"{job.name} failed: {run.cause}", sys.stderr)
            if outcome.lost_worker and not job.retried:
                job.retried = True
                self._start(job)
                return
        self.plan.finish(job, run)

    def _progress_bar(self) -> tqdm:
        in_place = sys.stderr.isatty() or "ipykernel" in sys.modules
        shape = "{desc}: {n} of {total} runs |{bar:20}| {elapsed}, about {remaining} left"
        return tqdm(
            desc=self.study.name,
            initial=self.plan.done,
            total=self.plan.done + self.plan.left,
            bar_format=shape if in_place else "{desc}: {n} of {total} runs in {elapsed}\n",
            mininterval=0.1 if in_place else LOG_SECONDS,
            miniters=1,
            smoothing=0,
        )

    def _is_hopeless(self) -> bool:
        if self.plan.design.models:  # one model's failure says nothing of the others
            return False
        # Divergence is cheap, and may be what a study looks for: every group gets its turn first.
        errors, design = sum(run.ending == "failed" for run in self.lost), self.plan.design
        turns = max(self.plan.outline.groups, PATIENCE)
        turns *= 2 if design.tune else design.seeds * (design.folds or 1)
        return errors >= PATIENCE or len(self.lost) >= turns

    def _nothing_trained(self) -> DigitlabError:
        last = (self.lost or self.runs)[-1]
        remedy = ": lower the learning rate" if last.ending == "diverged" else ""
        return DigitlabError(f"no trial has succeeded. The last one: {last.cause}{remedy}")
