"""What is left to train, worked out from the design and the runs so far."""

import json
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import optuna

from digitlab.data.dataset import Dataset
from digitlab.model.config import Config
from digitlab.search.design import Design, Group, label, setting_key
from digitlab.search.proposals import Proposer
from digitlab.tracking.runs import Run
from digitlab.training.initial import parameter_count

FIXED_COST = 60_000  # feeding and measuring take as long as training this many parameters


@dataclass(eq=False)
class Job:
    """One training: a tuning trial, or a finalist's repeat on a fresh seed."""

    group: "GroupPlan"
    config: Config
    name: str
    tags: dict[str, str]
    judge: optuna.Trial | None = None
    epochs_seen: int = 0
    retried: bool = False


@dataclass(eq=False)
class GroupPlan:
    design: Design
    group: Group
    proposer: Proposer
    weight: int  # about what one of its trainings costs
    in_order: bool  # wait for earlier trials, so that the result does not depend on timing
    trained: set[tuple[str, int]] = field(default_factory=set)  # settings with their seeds
    untried: deque[int] = field(default_factory=deque)  # the numbers of tuning trials
    repeats: deque[Job] | None = None  # known once tuning has ended
    started: int = 0
    running: int = 0

    def next_job(self) -> Job | None:
        while self.untried:
            if self.in_order and self.running and self.untried[0] >= len(self.proposer.starts):
                return None
            if job := self._propose(self.untried.popleft()):
                return job
            self.untried.clear()  # every setting has been tried
        if self.repeats is None and not self.running:
            self.repeats = deque(self._repeats())
        return self.repeats.popleft() if self.repeats else None

    @property
    def left(self) -> int:
        finals = self.design.seeds * (self.design.finalists if self.design.tune else 1)
        waiting = finals if self.repeats is None else len(self.repeats)
        return len(self.untried) + waiting + self.running

    def _propose(self, number: int) -> Job | None:
        for values, judge in self.proposer.candidates(number):
            config = self.group.config.replace(**values)
            if self._claim(config):
                tags = {"phase": "tune", "trial": str(number), "tuned": json.dumps(values)}
                return self._job(config, f"trial {number}", tags, judge)
        return None

    def _repeats(self) -> Iterable[Job]:
        finalists = [(self.group.config, "{}")]
        if self.design.tune:
            best = best_trials(self.proposer.history)[: self.design.finalists]
            finalists = [(run.config, run.tags["tuned"]) for run in best]
        for fresh in range(1, self.design.seeds + 1):
            for setting, tuned in finalists:
                if self._claim(config := setting.replace(seed=self.design.base.seed + fresh)):
                    tags = {"phase": "repeat", "tuned": tuned}
                    yield self._job(config, f"seed {config.seed}", tags, None)

    def _claim(self, config: Config) -> bool:
        is_new = (key := (setting_key(config), config.seed)) not in self.trained
        self.trained.add(key)
        return is_new

    def _job(
        self, config: Config, name: str, tags: dict[str, str], judge: optuna.Trial | None
    ) -> Job:
        tags["group"] = self.group.label
        if self.group.rules:
            tags["rule"] = "; ".join(self.group.rules)
        title = self.group.label or label(config, ["hidden"])
        return Job(self, config, f"{title} {name}", tags, judge)


class Plan:
    def __init__(
        self,
        design: Design,
        dataset: Dataset,
        runs: list[Run],
        curve_of: Callable[[Run], list[float]],
    ) -> None:
        groups, start = design.groups(dataset), design.starting_values(dataset)
        self.groups = []
        for group in groups:
            proposer = Proposer(design.tune, start, group.label, curve_of if design.prune else None)
            weight = parameter_count(group.config, dataset) + FIXED_COST
            plan = GroupPlan(design, group, proposer, weight, in_order=len(groups) > 1)
            # What failed at an earlier start gets another chance.
            own = [x for x in runs if x.tags["group"] == group.label and x.ending != "failed"]
            plan.trained = {(setting_key(run.config), run.config.seed) for run in own}
            proposer.history = [run for run in own if run.tags["phase"] == "tune"]
            tried = {int(run.tags["trial"]) for run in proposer.history}
            plan.untried += [
                n for n in range(design.trials if design.tune else 0) if n not in tried
            ]
            self.groups.append(plan)

    def next_job(self) -> Job | None:
        """Groups take turns, the dearest first, so that no long training is left for last."""
        for group in sorted(self.groups, key=lambda group: (group.started, -group.weight)):
            if job := group.next_job():
                group.started += 1
                group.running += 1
                return job
        return None

    def finish(self, job: Job, run: Run) -> None:
        job.group.running -= 1
        if run.tags["phase"] == "tune" and run.ending != "failed":
            job.group.proposer.history.append(run)

    def end_tuning(self) -> None:
        for group in self.groups:
            if group.started or group.proposer.history:  # every group is owed one trial
                group.untried.clear()


def best_trials(runs: Iterable[Run]) -> list[Run]:
    """Tuning trials that trained to their end, the best first; of equals, the earlier."""
    scored = [(-run.score, int(run.tags["trial"]), run) for run in runs if run.score is not None]
    return [run for _, _, run in sorted(scored, key=lambda entry: entry[:2])]
