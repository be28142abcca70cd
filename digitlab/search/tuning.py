"""The tuning trials: asked of Optuna in a fixed order, whatever the number of workers.

Neighbourhoods of groups take turns. A trial is proposed from the results up to a fixed number of
turns before it, and waits until those are in, so neither timing nor a restart changes it.
"""

import copy
import math
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import optuna
from optuna.trial import TrialState, create_trial

from digitlab.analysis.records import Details, Run
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.search.design import Design
from digitlab.search.groups import Group
from digitlab.search.jobs import Job
from digitlab.search.pruning import Pruning
from digitlab.search.sampler import SurfaceSampler, choose_finalists
from digitlab.search.surface import Observation, Point, Surface, Values, place_of, sizes_of

optuna.logging.set_verbosity(optuna.logging.WARNING)

NEAR = math.log(1.99)  # sizes that are less than a doubling apart share their trials
ATTEMPTS = 20  # to get untried values from a sampler, before a small space counts as exhausted
CURVES_COMPARED = 50  # the latest trials, by a pruner
GOLDEN = (5**0.5 - 1) / 2


@dataclass(eq=False)
class Neighbourhood:
    """Groups so alike that they share one Optuna study and one budget of trials."""

    groups: list[Group]
    study: optuna.Study
    stored: dict[int, list[Run]] = field(default_factory=lambda: defaultdict(list))  # by trial
    tried: set[str] = field(default_factory=set)
    is_exhausted: bool = False


@dataclass(eq=False)
class Turn:
    owner: Neighbourhood
    runs: list[Run] = field(default_factory=list)
    job: Job | None = None  # until it ends
    trial: optuna.Trial | None = None  # None for what an earlier start stored


class Tuning:
    def __init__(self, design: Design, dataset: Dataset, runs: list[Run], details: Details) -> None:
        self.design, self.details, self.images = design, details, len(dataset.validation_rows)
        self.groups = {group.label: group for group in design.groups(dataset)}
        self.start = design.starting_values(dataset)
        self.neighbourhoods = [
            Neighbourhood(groups, self._new_study()) for groups in self._neighbours()
        ]
        homes = {group: x for x in self.neighbourhoods for group in x.groups}
        for run in runs:  # what failed at an earlier start gets another chance
            if run.role and run.role.trial is not None and run.ending != "failed":
                home = homes[self._point(run).group]
                home.stored[run.role.trial].append(run)
                home.tried.add(run.setting.key)
        self.trials = design.trials
        self.done = sum(len(runs) for x in self.neighbourhoods for runs in x.stored.values())
        self.was_cut_short = False
        self.turns: list[Turn] = []
        self.told = 0  # the turns whose results the samplers have seen

    @property
    def left(self) -> int:
        """The trials that are still to be started."""
        count, taken = len(self.neighbourhoods), len(self.turns)
        return sum(
            max(self.trials - (first := (taken - i + count - 1) // count), 0)
            - sum(first <= number < self.trials for number in x.stored)
            for i, x in enumerate(self.neighbourhoods)
            if not x.is_exhausted
        )

    @property
    def is_over(self) -> bool:
        return not any(turn.job for turn in self.turns[self.told :]) and not self.left

    def next_job(self) -> Job | None:
        count = len(self.neighbourhoods)
        while (number := len(self.turns)) < self.trials * count and self.left:
            trial, owner = number // count, self.neighbourhoods[number % count]
            turn = Turn(owner, owner.stored.get(trial, []))
            if not turn.runs and not owner.is_exhausted:
                # The lag grows with the study, so that a long one can keep a cluster busy.
                if not self._tell(number + 1 - max(count, 2, number // 4)):
                    return None
                self._ask(turn, trial)
            self.turns.append(turn)
            if turn.job:
                return turn.job
        return None

    def finish(self, job: Job, run: Run) -> None:
        turn = next(turn for turn in self.turns[self.told :] if turn.job is job)
        turn.job, turn.runs = None, [run] if run.ending != "failed" else []
        self.done += len(turn.runs)

    def stop(self) -> None:
        """Start no more trials, but for the one that each neighbourhood is owed."""
        planned, self.trials = self.left, min(self.trials, 1)
        self.was_cut_short |= self.left < planned

    def finalists(self) -> list[tuple[Group, Values]]:
        """Each group's best values, by what all trials imply."""
        stored = [run for x in self.neighbourhoods for runs in x.stored.values() for run in runs]
        runs = {*stored, *(run for turn in self.turns for run in turn.runs)}
        families: dict[str, list[Run]] = defaultdict(list)
        for run in sorted(runs, key=lambda x: (x.role and x.role.trial, x.setting.key)):
            families[self._point(run).group.family].append(run)
        surfaces = {family: self._surface(own) for family, own in families.items()}
        has_rivals = sum(not group.family for group in self.groups.values()) > 1
        found: list[tuple[Group, Values]] = []
        for group in self.groups.values():
            sound = [self._point(run) for run in families[group.family] if run.score is not None]
            if not group.space:
                found.append((group, {}))
            elif sound:
                count, equal_epochs = self.design.finalists, has_rivals and not group.family
                chosen = choose_finalists(surfaces[group.family], group, sound, count, equal_epochs)
                found += [(group, values) for values in chosen]
        return found

    def _tell(self, count: int) -> bool:
        """Give Optuna the results of the first turns. False if one of them is still running."""
        while self.told < count:
            if (turn := self.turns[self.told]).job:
                return False
            study, scores = turn.owner.study, [x.score_so_far or 0 for x in turn.runs]
            if turn.trial:
                with suppress(RuntimeError):  # a grid that is complete tries to stop its study
                    state = TrialState.COMPLETE if scores else TrialState.FAIL
                    study.tell(turn.trial, next(iter(scores), None), state)
            self.told += 1
        return True

    def _ask(self, turn: Turn, number: int) -> None:
        owner = turn.owner
        group = owner.groups[int((number + 0.5) * GOLDEN % 1 * len(owner.groups))]
        related = [x for x in self.turns if x.owner.groups[0].family == group.family]
        told = {*self.turns[: self.told]}
        study, known = owner.study, [run for x in related if x in told for run in x.runs]
        self._add_stored(owner, number)

        def is_new(values: Values) -> bool:
            return group.learner.replace(**values).setting.key not in owner.tried

        if not self.design.sampler:
            pending = [self._pending(x) for x in related if x not in told and (x.job or x.runs)]
            is_informed = len(known) >= min(2 * len(group.space) + 1, 8)
            surface, seed = self._surface(known) if is_informed else None, self.design.seed
            study.sampler = SurfaceSampler(group, len(self.turns), seed, surface, pending, is_new)
        first = {name: x[number] for name, x in self.start.items() if number < len(x)}
        first = {} if group.family else first
        # After a restart, a seeded sampler first repeats what it proposed before.
        for attempt in range(ATTEMPTS + len(owner.tried) if self.design.sampler else 2):
            with warnings.catch_warnings(action="ignore"):
                if first and not attempt:
                    study.enqueue_trial({k: group.ranges[k].nearest(x) for k, x in first.items()})
                trial = _ask(study, group)
            if is_new(values := trial.params):
                learner = group.learner.replace(**values)
                owner.tried.add(learner.setting.key)
                pruning = None if first else self._pruning(owner, known, number)
                turn.trial, turn.job = trial, Job(group, learner, values, number, pruning=pruning)
                return
            with suppress(RuntimeError):
                study.tell(trial, state=TrialState.FAIL)
        owner.is_exhausted = True

    def _add_stored(self, owner: Neighbourhood, before: int) -> None:
        """Bring what earlier starts trained into the Optuna study."""
        known = owner.study.user_attrs.get("stored", 0)
        for run in (run for n in range(known, before) for run in owner.stored.get(n, ())):
            group, values = self._point(run)
            score = run.score_so_far or 0
            owner.study.add_trial(
                create_trial(value=score, params=values, distributions=group.space)
            )
        owner.study.set_user_attr("stored", before)

    def _pruning(self, owner: Neighbourhood, known: list[Run], number: int) -> Pruning | None:
        if not (pruner := self.design.chosen_pruner) or owner.groups[0].learner.kind == "estimator":
            return None
        own = [x for x in known if x.score_so_far and self._point(x).group in owner.groups]
        name = "validation_accuracy" if self.design.metric == "accuracy" else "validation_score"
        earlier = {
            run.role.trial: (self.details.curve(run, name), run.setting.value("epochs"))
            for run in own[-CURVES_COMPARED:]
            if run.role and run.role.trial is not None
        }
        return Pruning(pruner, earlier, number)

    def _surface(self, runs: list[Run]) -> Surface:
        seen = [
            Observation(self._point(x), x.score_so_far or 0, x.ending == "pruned") for x in runs
        ]
        varied = [] if seen[0].point.group.family else list(self.design.vary)
        return Surface(varied, seen, self.images)

    def _point(self, run: Run) -> Point:
        assert run.role
        return Point(self.groups[run.role.group], run.role.tuned)

    def _pending(self, turn: Turn) -> Point:
        return Point(turn.job.group, turn.job.values) if turn.job else self._point(turn.runs[0])

    def _new_study(self) -> optuna.Study:
        sampler = self.design.sampler or optuna.samplers.RandomSampler()
        with suppress(TypeError):  # the genetic ones hold a lock, and are shared instead
            sampler = copy.deepcopy(sampler)
        return optuna.create_study(direction="maximize", sampler=sampler)

    def _neighbours(self) -> list[list[Group]]:
        """The largest networks come first, so that no long training is left for last."""
        others = [name for name in self.design.vary if name != "hidden"]
        found: list[list[Group]] = []
        searched = [group for group in self.groups.values() if group.space]
        for group in sorted(searched, key=lambda x: (-sum(sizes_of(x, "hidden")), x.setting.key)):
            [(size, depth)] = place_of(group, ["hidden"])
            for members in found:
                [(first_size, first_depth)] = place_of(first := members[0], ["hidden"])
                is_alike = not (first.family or group.family) and all(
                    first.setting.text(name) == group.setting.text(name) for name in others
                )
                is_near = depth == first_depth == 1 and abs(size - first_size) < NEAR
                if is_alike and is_near and first.space == group.space:
                    members.append(group)
                    break
            else:
                found.append([group])
        return found


def _ask(study: optuna.Study, group: Group) -> optuna.Trial:
    try:
        return study.ask(group.space)
    except (ValueError, ImportError) as error:
        raise DigitlabError(f"the sampler {study.sampler} failed: {error}") from error
