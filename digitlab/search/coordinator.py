"""The one process that decides and records. Workers only train."""

import functools
import math
import queue
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.search.behaviour import Behaviour
from digitlab.search.design import SEED_STRIDE, Design
from digitlab.search.jobs import Job
from digitlab.search.journal import Journal
from digitlab.search.plan import Plan
from digitlab.search.signals import interrupt_deferred
from digitlab.search.workers import OTHER_CODE, Order, Outcome, Workers
from digitlab.tracking.runs import Recorder, StoredDetails, find_runs
from digitlab.tracking.studies import OpenStudy
from digitlab.training.loop import Failure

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
        workspace, self.study, self.behaviour = study.workspace, study, behaviour
        self.folds = design.folds
        self.recorder = functools.cache(
            lambda fold: Recorder(
                workspace, study.id, replace(dataset, fold=fold) if fold else dataset
            )
        )
        self.runs = [run for run in find_runs(workspace, study.id) if run.role]
        self.plan = Plan(design, dataset, self.runs, StoredDetails(workspace))
        self.journal = Journal(design, dataset, study, storage, self.runs)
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
            ):
                while self.running:
                    self._step(interrupted, bar)
        if not self.succeeded:
            raise self._nothing_trained()
        self.study.mark_finished(self.plan.former_finalists, self.plan.tuning.was_cut_short)

    def _is_settled(self) -> bool:
        """A finished study keeps its answer until it is asked for more, or has lost runs."""
        before, now = self.study.before, self.plan.outline
        if not (before and before.finished) or self.study.is_cross_fitted or self.plan.tuning.left:
            return False
        budgets = {(x.seeds, x.finalists, x.tolerance) for x in (before.outline, now)}
        ranking = Ranking(before, self.runs, self.plan.details)
        is_whole = all(len(x.repeats) >= now.seeds * x.folds for x in ranking.settings)
        return len(budgets) == 1 and is_whole and not ranking.missing_groups

    def _step(self, interrupted: threading.Event, bar: tqdm) -> None:
        if time.monotonic() > self.deadline:
            self.plan.tuning.stop()
        self.study.beat()
        ended = self._receive()
        if not interrupted.is_set():
            self._fill()  # first, so that no worker waits for the recording
        for job, outcome in ended:
            self._record(job, outcome)
            bar.total = len(self.runs) + self.plan.left
            bar.update()
            self.study.show_progress(len(self.runs), bar.total)
        if interrupted.is_set():
            raise KeyboardInterrupt
        if not self.succeeded and self._is_hopeless():
            raise self._nothing_trained()
        self._fill()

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
        order = Order(
            job.config, self.behaviour, self.plan.design.metric, self._fold(job), job.pruning
        )
        if job.trial is not None and self.study.is_cross_fitted:
            last = job.config.seed + SEED_STRIDE - 1  # no finalist gets that far
            seeds = range(last, last - self.plan.outline.trial_seeds + 1, -1)
            order = replace(order, further_seeds=tuple(seeds))
        self.workers.start(order, lambda outcome: self.ended.put((job, outcome)))

    def _fold(self, job: Job) -> tuple[int, int] | None:
        return (job.fold, self.folds) if job.fold is not None and self.folds else None

    def _record(self, job: Job, outcome: Outcome) -> None:
        if isinstance(outcome, Failure) and outcome.cause.startswith(OTHER_CODE):
            raise DigitlabError(
                f"a worker can't be used: {outcome.cause}. "
                "Give all machines the same code, and run the study again."
            )
        if not isinstance(outcome, Failure) and not self.study.is_cross_fitted:
            outcome = replace(outcome, cross_fitted=None)  # all runs of a study follow one rule
        recorder = self.recorder(self._fold(job))
        self.runs.append(run := recorder.record(outcome, job.name, job.role, self.study.parent_id))
        self.journal.add(run)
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
            initial=len(self.runs),
            total=len(self.runs) + self.plan.left,
            bar_format=shape if in_place else "{desc}: {n} of {total} runs in {elapsed}\n",
            mininterval=0.1 if in_place else LOG_SECONDS,
            miniters=1,
            smoothing=0,
        )

    def _is_hopeless(self) -> bool:
        # Divergence is cheap, and may be what a study looks for: every group gets its turn first.
        errors, design = sum(run.ending == "failed" for run in self.lost), self.plan.design
        turns = max(self.plan.outline.groups, PATIENCE)
        turns *= 2 if design.tune else design.seeds * (design.folds or 1)
        return errors >= PATIENCE or len(self.lost) >= turns

    def _nothing_trained(self) -> DigitlabError:
        last = (self.lost or self.runs)[-1]
        remedy = ": lower the learning rate" if last.ending == "diverged" else ""
        return DigitlabError(f"no trial has succeeded. The last one: {last.cause}{remedy}")
