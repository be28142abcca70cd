"""Runs are written by a thread of their own, so that no worker waits for the store."""

import functools
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Self

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.search.jobs import Job
from digitlab.search.journal import Journal
from digitlab.search.workers import Outcome
from digitlab.tracking.entries import Entry, role_tags
from digitlab.tracking.origin import origin_tags
from digitlab.tracking.running import OpenStudy
from digitlab.tracking.runs import StoredDetails, write_run

MOST_WAITING = 10**9  # bytes of the models that wait in memory


class Recorder:
    def __init__(
        self, study: OpenStudy, dataset: Dataset, details: StoredDetails, journal: Journal
    ) -> None:
        self.study, self.details, self.journal = study, details, journal
        self.dataset = functools.cache(
            lambda fold: replace(dataset, fold=fold) if fold else dataset
        )
        self.origin = functools.cache(lambda fold: origin_tags(study.workspace, self.dataset(fold)))
        self.thread = ThreadPoolExecutor(1, "recorder")
        self.waiting: deque[tuple[Future, int]] = deque()
        self.progress = 0, 0  # the runs done and planned, for the UI

    def record(self, job: Job, fold: tuple[int, int] | None, outcome: Outcome) -> Run:
        """The run as the plan needs it, at once."""
        tags = (
            self.origin(fold) | role_tags(job.role) | {"mlflow.parentRunId": self.study.parent_id}
        )
        entry = Entry.of(outcome, job.name, self.dataset(fold), tags)
        run = self.details.remember(entry)
        self.waiting.append((self.thread.submit(self._write, entry), run.size))
        return run

    def check(self, done: int, total: int) -> None:
        """Raise what went wrong in writing, and keep the UI up to date."""
        self.progress = done, total
        while self.waiting and (self.waiting[0][0].done() or self._is_full()):
            self.waiting.popleft()[0].result()
        if not self.waiting:
            self.waiting.append((self.thread.submit(self.study.show_progress, done, total), 0))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Whatever stops the study, finished trainings are kept. A second Ctrl-C drops them."""
        try:
            while self.waiting:
                self.waiting.popleft()[0].result()
        finally:
            self.thread.shutdown(cancel_futures=True)

    def _is_full(self) -> bool:
        return sum(size for _, size in self.waiting) > MOST_WAITING

    def _write(self, entry: Entry) -> None:
        self.journal.add(write_run(self.study.workspace, self.study.id, entry))
        self.study.show_progress(*self.progress)
