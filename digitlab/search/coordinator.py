"""The one process that decides and records. Workers only train."""

import itertools
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.search.design import Design
from digitlab.search.journal import Journal
from digitlab.search.plan import Job, Plan
from digitlab.search.progress import Progress
from digitlab.search.proposals import should_prune
from digitlab.search.workers import Workers
from digitlab.tracking.runs import Recorder, Run, curve, find_runs
from digitlab.tracking.studies import STATE, OpenStudy
from digitlab.training.loop import Epoch, Failure, Result

PATIENCE = 4  # a study stops if this many trials fail before any succeeds


class Coordinator:
    def __init__(
        self, design: Design, dataset: Dataset, study: OpenStudy, storage: str | None
    ) -> None:
        workspace = study.workspace
        self.study, self.recorder = study, Recorder(workspace, study.id, dataset)
        self.runs = [run for run in find_runs(workspace, study.id) if "phase" in run.tags]
        self.plan = Plan(
            design, dataset, self.runs, partial(curve, workspace, "validation_accuracy")
        )
        self.journal = Journal(design, dataset, study, storage, self.runs)
        self.succeeded = any(run.score is not None for run in self.runs)
        self.lost: list[Run] = []  # since this start
        self.running: dict[int, Job] = {}
        self.numbers = itertools.count()

    def run(self, make_workers: Callable[[], Workers], timeout: float | None) -> None:
        """Train what is left. After `timeout` seconds only finalists are started."""
        if first := self.plan.next_job():
            self.study.tag(STATE, "unfinished")
            with (
                closing(make_workers()) as workers,
                closing(Progress(self.plan, self.study.name)) as line,
            ):
                self._start(workers, first)
                self._work(workers, line, time.monotonic() + (timeout or math.inf))
        if not self.succeeded:
            raise self._nothing_trained()
        self.study.tag(STATE, "finished")

    def _work(self, workers: Workers, progress: Progress, deadline: float) -> None:
        with _interrupt_deferred() as interrupted:
            while self.running:
                if time.monotonic() > deadline:
                    self.plan.end_tuning()
                self.study.beat()
                ended = self._listen(workers)
                if not interrupted.is_set():
                    self._fill(workers)  # first, so that no worker waits for the recording
                for job, outcome in ended:
                    self._record(job, outcome, workers)
                    progress.advance(job)
                if interrupted.is_set():
                    raise KeyboardInterrupt
                if not self.succeeded and self._is_hopeless():
                    raise self._nothing_trained()
                self._fill(workers)

    def _listen(self, workers: Workers) -> list[tuple[Job, Result | Failure]]:
        ended = []
        for number, news in workers.receive(timeout=0.1):
            if (job := self.running.get(number)) is None:
                continue
            if not isinstance(news, Epoch):
                ended.append((self.running.pop(number), news))
            elif job.judge and news.number > job.epochs_seen:  # a job run anew repeats its epochs
                job.epochs_seen, accuracy = news.number, news.validation_accuracy or 0
                if should_prune(job.judge, news.number, job.config.epochs, accuracy):
                    workers.prune(number)
        return ended

    def _fill(self, workers: Workers) -> None:
        while len(self.running) < workers.capacity() and (job := self.plan.next_job()):
            self._start(workers, job)

    def _start(self, workers: Workers, job: Job) -> None:
        self.running[number := next(self.numbers)] = job
        workers.start(number, job.config)

    def _record(self, job: Job, outcome: Result | Failure, workers: Workers) -> None:
        tags = {**job.tags, "mlflow.parentRunId": self.study.parent_id}
        run = self.recorder.record(outcome, job.name, tags)
        self.journal.add(run)
        self.succeeded |= run.score is not None
        if "cause" in run.tags:
            self.lost.append(run)
        if isinstance(outcome, Failure):
            print(f"\n{job.name} failed: {run.cause}", file=sys.stderr)
            if outcome.lost_worker and not job.retried:
                job.retried = True
                self._start(workers, job)
                return
        self.plan.finish(job, run)

    def _is_hopeless(self) -> bool:
        # Divergence is cheap, and may be what a study looks for: every group gets its turn first.
        errors = sum(run.ending == "failed" for run in self.lost)
        return errors >= PATIENCE or len(self.lost) >= 2 * max(len(self.plan.groups), PATIENCE)

    def _nothing_trained(self) -> DigitlabError:
        last = (self.lost or self.runs)[-1]
        remedy = ": lower the learning rate" if last.ending == "diverged" else ""
        return DigitlabError(f"no trial has succeeded. The last one: {last.cause}{remedy}")


@contextmanager
def _interrupt_deferred() -> Iterator[threading.Event]:
    """Let finished trials be recorded before Ctrl-C or SIGTERM acts. A second one acts at once."""
    interrupted = threading.Event()

    def note(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    in_main = threading.current_thread() is threading.main_thread()
    kinds = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    before = {kind: signal.signal(kind, note) for kind in kinds}
    try:
        yield interrupted
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
    if interrupted.is_set():
        raise KeyboardInterrupt
