"""Which values to try next in one group, and which trials to give up on."""

import functools
import heapq
import json
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState, create_trial
from scipy.stats import qmc

from digitlab.tracking.runs import Run

optuna.logging.set_verbosity(optuna.logging.WARNING)

Values = dict[str, Any]

# TPE sees the best and the latest trials, so that the thousandth costs no more than the hundredth.
BEST_REMEMBERED, LATEST_REMEMBERED = 30, 70
CHECKPOINTS = 10  # trials of unequal length are compared at equal shares of their schedule
ATTEMPTS = 200  # to find untried values, before a small space counts as exhausted


class Proposer:
    """The first trials spread evenly over the space, the same in every group. Then TPE leads."""

    def __init__(
        self,
        space: Mapping[str, BaseDistribution],
        start: Mapping[str, Sequence[Any]],
        label: str,
        curve_of: Callable[[Run], list[float]] | None,  # given only if trials are pruned
    ) -> None:
        self.space, self.label, self.curve_of = dict(space), label, curve_of
        count = max(min(2 * len(space), 8), *map(len, start.values()), 0)
        self.starts = [self._at(point) for point in _spread(count, len(space))] if space else []
        for name, firsts in start.items():
            for values, value in zip(self.starts, firsts, strict=False):
                values[name] = _nearest(self.space[name], value)
        self.history: list[Run] = []
        self._trials: dict[Run, FrozenTrial] = {}

    def candidates(self, number: int) -> Iterator[tuple[Values, optuna.Trial | None]]:
        """Values for trial `number`, the most promising first, each with its judge if prunable."""
        if number < len(self.starts):
            yield self.starts[number], None
        seed = zlib.crc32(f"{self.label} {number}".encode())  # so that a resumed study is the same
        scout = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=2),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=3),
        )
        best = heapq.nlargest(BEST_REMEMBERED, self.history, key=lambda run: run.score or 0)
        remembered = dict.fromkeys(best + self.history[-LATEST_REMEMBERED:])
        scout.add_trials([self._trial(run) for run in remembered])
        trial = scout.ask(self.space)
        judge = trial if self.curve_of else None
        yield {name: _nearest(self.space[name], x) for name, x in trial.params.items()}, judge
        for point in np.random.default_rng(seed).random((ATTEMPTS, len(self.space))):
            yield self._at(point), judge

    def _at(self, point: np.ndarray) -> Values:
        shares = zip(self.space.items(), point.tolist(), strict=True)
        return {name: _value_at(each, share) for (name, each), share in shares}

    def _trial(self, run: Run) -> FrozenTrial:
        if run not in self._trials:
            curve = self.curve_of(run) if self.curve_of else []
            self._trials[run] = create_trial(
                state=TrialState.PRUNED if run.ending == "pruned" else TrialState.COMPLETE,
                value=run.metrics.get("validation_accuracy", 0),  # 0 steers clear of divergence
                params=json.loads(run.tags["tuned"]),
                distributions=self.space,
                intermediate_values={
                    step: accuracy
                    for epoch, accuracy in enumerate(curve, 1)
                    for step in _checkpoints(epoch, run.config.epochs)
                },
            )
        return self._trials[run]


def should_prune(judge: optuna.Trial, epoch: int, epochs: int, accuracy: float) -> bool:
    for step in (steps := _checkpoints(epoch, epochs)):
        judge.report(accuracy, step)
    return bool(steps) and judge.should_prune()


def share_of_range(distribution: Any, value: float) -> float | None:
    """0 at a numeric range's low end and 1 at its high end, on the scale of the search."""
    if isinstance(distribution, CategoricalDistribution):
        return None
    scale = math.log if distribution.log else float
    low, high = scale(distribution.low), scale(distribution.high)
    return (scale(value) - low) / (high - low) if high > low else 0.5


@functools.cache
def _spread(count: int, dimensions: int) -> list[np.ndarray]:
    """A Latin hypercube, from its middle outwards, so that a few trials still try sound values."""
    cube = qmc.LatinHypercube(dimensions, scramble=False, optimization="random-cd", rng=0)
    return sorted(cube.random(count), key=lambda point: np.abs(point - 0.5).tolist())


def _checkpoints(epoch: int, epochs: int) -> range:
    """The checkpoints that an epoch passes."""
    return range(CHECKPOINTS * (epoch - 1) // epochs + 1, CHECKPOINTS * epoch // epochs + 1)


def _value_at(distribution: Any, share: float) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[int(share * len(distribution.choices))]
    low, high = distribution.low, distribution.high
    value = low * (high / low) ** share if distribution.log else low + (high - low) * share
    return _nearest(distribution, value)


def _nearest(distribution: Any, value: Any) -> Any:
    """The closest value in the distribution. Three digits are enough to tell settings apart."""
    if isinstance(distribution, CategoricalDistribution):
        return value if value in distribution.choices else distribution.choices[0]
    low, step = distribution.low, distribution.step
    value = round(low + round((value - low) / step) * step, 12) if step else float(f"{value:.3g}")
    value = min(max(value, low), distribution.high)
    return int(value) if isinstance(distribution, IntDistribution) else value
