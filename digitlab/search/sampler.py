"""The default Optuna sampler, and the choice of finalists. Both follow the `Surface`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from digitlab.search.groups import Group
from digitlab.search.surface import Point, Surface, Values

CANDIDATES = 200
OPTIMISM = 2.0  # standard deviations by which a candidate gets the benefit of the doubt
CAUTION = 1.0  # and by which a finalist does not: far from any trial there may be a cliff
CLEARLY = 3.0  # and by which fewer epochs must win: many candidates get the chance


@dataclass
class SurfaceSampler(BaseSampler):
    """Proposes one trial of one group, from what the trials of all groups imply."""

    group: Group
    number: int  # of the trial, counted over all groups
    seed: int
    surface: Surface | None  # None while there are too few results for one
    pending: Sequence[Point]
    is_new: Callable[[Values], bool]

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, Any]:
        return self.group.space

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: Any) -> Values:
        random, axes = np.random.default_rng([self.seed, self.number]), len(self.group.space)
        shares = np.vstack([self._spread(axes), random.uniform(-0.1, 1.1, (CANDIDATES, axes))])
        if self.surface:  # in many dimensions, random points alone would all miss the best region
            tried = [self._shares(x.values) for x in self.surface.points]
            expected = self.surface.predict([Point(self.group, self._at(x)) for x in tried])[0]
            nearby = tried[expected.argmin()] + random.normal(0, 0.2, (CANDIDATES // 2, axes))
            shares = np.vstack([shares[: CANDIDATES // 2], nearby])
        points = [Point(self.group, self._at(x)) for x in shares]
        order: Any = range(len(points))
        if self.surface:
            mean, covariance = self.surface.predict(points, self.pending)
            # What counts is the uncertainty of beating the best, not of the group's level.
            order = np.argsort(
                mean - OPTIMISM * _standard_error(covariance, mean.argmin()), kind="stable"
            )
        ranked = (points[i].values for i in order)
        return next(filter(self.is_new, ranked), points[0].values)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, name: str, distribution: BaseDistribution
    ) -> Any:
        return self.group.ranges[name].at(0.5)  # reached only for a range of one value

    def _spread(self, axes: int) -> np.ndarray:
        """This trial's point of Roberts' evenly spread sequence, which starts near the middle."""
        ratio = 2.0
        for _ in range(30):
            ratio = (1 + ratio) ** (1 / (axes + 1))
        start = np.random.default_rng(self.seed).uniform(0.4, 0.6, axes)
        return (start + self.number / ratio ** np.arange(1, axes + 1)) % 1

    def _at(self, shares: np.ndarray) -> Values:
        pairs = zip(self.group.ranges.items(), shares.clip(0, 1).tolist(), strict=True)
        return {name: allowed.at(share) for (name, allowed), share in pairs}

    def _shares(self, values: Values) -> np.ndarray:
        return np.array(
            [
                (x.choices.index(x.nearest(values[name])) + 0.5) / len(x.choices)
                if x.choices
                else x.share(x.nearest(values[name]))
                for name, x in self.group.ranges.items()
            ]
        )


def choose_finalists(
    surface: Surface, group: Group, tried: Sequence[Point], count: int, equal_epochs: bool
) -> list[Values]:
    """The group's best values by the surface, among those that trained to their end in any group.

    With `equal_epochs`, they train for the most epochs allowed unless fewer are clearly better.
    """
    found = [x.values for x in tried if x.group.space == group.space]
    epochs = group.ranges.get("epochs") if equal_epochs else None
    longest = max(epochs.choices or [epochs.high]) if epochs else None
    found += [{**values, "epochs": longest} for values in found if longest]
    if not (found := list({repr(values): values for values in found}.values())):
        return []
    mean, covariance = surface.predict([Point(group, values) for values in found])
    cautious = mean + CAUTION * np.sqrt(np.maximum(covariance.diagonal(), 0))
    allowed = np.ones(len(found), bool)
    for i, values in enumerate(found):
        if longest and values["epochs"] != longest:
            longer = found.index({**values, "epochs": longest})
            allowed[i] = mean[i] + CLEARLY * _standard_error(covariance, longer)[i] < mean[longer]
    return [found[i] for i in np.argsort(cautious, kind="stable") if allowed[i]][:count]


def _standard_error(covariance: np.ndarray, other: int | np.intp) -> np.ndarray:
    """The standard deviation of each point's difference from one of them."""
    variance = covariance.diagonal() + covariance[other, other] - 2 * covariance[other]
    return np.sqrt(np.maximum(variance, 0))
