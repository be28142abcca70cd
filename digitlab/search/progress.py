"""One line that says how far a study is and how long it will take."""

import sys
import time
from datetime import timedelta

from digitlab.search.plan import Job, Plan

LOG_SECONDS = 10  # between lines, where they can't overwrite each other


class Progress:
    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name = plan, name
        self.count, self.work = 0, 0
        self.began = self.shown = time.monotonic()
        self.in_place = sys.stderr.isatty()

    def advance(self, job: Job) -> None:
        self.count += 1
        self.work += job.group.weight
        now, groups = time.monotonic(), self.plan.groups
        left = sum(group.left for group in groups)
        if self.in_place or not left or now - self.shown > LOG_SECONDS:
            self.shown = now
            line = f"{self.name}: {self.count} of {self.count + left} runs"
            line += f" in {_clock(now - self.began)}"
            if left:
                work_left = sum(group.left * group.weight for group in groups)
                line += f", about {_clock((now - self.began) * work_left / self.work)} left"
            sys.stderr.write(f"\r{line:70}" if self.in_place else f"{line}\n")
            sys.stderr.flush()

    def close(self) -> None:
        if self.in_place and self.count:
            sys.stderr.write("\n")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
