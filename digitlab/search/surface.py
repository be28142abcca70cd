"""A smooth model of the error over groups and tuned values, through which trials share evidence.

It is a Gaussian process on the logarithm of the error rate, where seeds scatter about equally for
good and poor networks. It has three parts: a level for each group, a response to the tuned values
that all groups have in common, and a smaller one that changes gradually from group to group.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize

from digitlab.search.groups import Group

Values = dict[str, Any]

# Log-normal priors, as (median, spread), keep a few trials from fitting nonsense.
LEVEL, COMMON, OWN, NOISE = (1.0, 0.5), (0.3, 0.7), (0.15, 0.9), (0.04, 0.7)
ACROSS_GROUPS = 2.0, 0.4  # a length scale, in factors of e for a size
WITHIN_RANGE = 0.6, 0.5  # the same, in widths of a tuned range
SQUEEZE = 0.3  # errors further above a group's best are compressed: a cliff is no smooth thing
MOST_TRIALS = 150  # the best and the latest, so that the thousandth trial is proposed as quickly


class Point(NamedTuple):
    group: Group
    values: Values


class Observation(NamedTuple):
    point: Point
    accuracy: float
    is_partial: bool = False  # it was pruned, so its accuracy is only a hint


class Surface:
    def __init__(self, varied: Sequence[str], seen: Sequence[Observation], images: int) -> None:
        self.varied = varied
        best = sorted(range(len(seen)), key=lambda i: -seen[i].accuracy)[: MOST_TRIALS // 3]
        latest = [i for i in range(len(seen)) if i not in best][len(best) - MOST_TRIALS :]
        seen = [seen[i] for i in sorted(best + latest)]
        self.points = [x.point for x in seen]
        self.noisiness = np.array([25.0 if x.is_partial else 1.0 for x in seen])

        errors = np.log([1 - x.accuracy + 2 / images for x in seen])
        distances = self._distances(self.points, self.points)
        near = distances[: len(varied)].sum(axis=0) < 0.25
        floor = np.min(np.where(near, errors, np.inf), axis=1)
        errors = floor + SQUEEZE * np.arcsinh((errors - floor) / SQUEEZE)
        self.errors = errors - errors.mean()

        tuned = len(distances) - len(varied)
        priors = [
            LEVEL,
            COMMON,
            OWN,
            NOISE,
            *[ACROSS_GROUPS] * len(varied),
            *[WITHIN_RANGE] * tuned,
        ]
        centre, spread = np.log([x for x, _ in priors]), np.array([x for _, x in priors])
        bounds = list(zip(centre - 4 * spread, centre + 4 * spread, strict=True))
        given = distances, centre, spread
        fit = optimize.minimize(self._nll, centre, given, jac=True, bounds=bounds, tol=1e-6)
        self.scales = np.exp(fit.x)

    def predict(
        self, points: Sequence[Point], pending: Sequence[Point] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected log error at each point, and the covariance of those expectations.

        Trials that are `pending` lessen the uncertainty around them, before their results are in.
        """
        known, count = [*self.points, *pending], len(self.points)
        noise = self.scales[3] ** 2 * np.r_[self.noisiness, np.ones(len(pending))]
        among, cross = (
            self._covariance(known, known) + np.diag(noise),
            self._covariance(known, points),
        )
        mean = linalg.solve(among[:count, :count], self.errors, assume_a="pos") @ cross[:count]
        explained = cross.T @ linalg.solve(among, cross, assume_a="pos")
        return mean, self._covariance(points, points) - explained

    def _covariance(self, one: Sequence[Point], other: Sequence[Point]) -> np.ndarray:
        return sum(self._parts(self._distances(one, other), self.scales), np.zeros(()))

    def _parts(self, distances: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
        scaled, count = distances / scales[4:, None, None] ** 2, len(self.varied)
        groups, values = (np.exp(-x.sum(axis=0) / 2) for x in (scaled[:count], scaled[count:]))
        return scales[0] ** 2 * groups, scales[1] ** 2 * values, scales[2] ** 2 * groups * values

    def _nll(
        self, logs: np.ndarray, distances: np.ndarray, centre: np.ndarray, spread: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The negative log posterior of the scales, and its gradient."""
        scales = np.exp(logs)
        level, common, own = self._parts(distances, scales)
        noise = np.diag(scales[3] ** 2 * self.noisiness)
        factor = linalg.cho_factor(level + common + own + noise)
        inverse = linalg.cho_solve(factor, np.eye(len(noise)))
        weights, deviations = inverse @ self.errors, (logs - centre) / spread
        nll = self.errors @ weights / 2 + np.log(factor[0].diagonal()).sum()
        slope = inverse - np.outer(weights, weights)
        gradient = [np.vdot(slope, part) for part in (level, common, own, noise)]
        for axis, (squares, length) in enumerate(zip(distances, scales[4:], strict=True)):
            part = own + (level if axis < len(self.varied) else common)
            gradient.append(np.vdot(slope * part, squares) / length**2 / 2)
        return nll + deviations @ deviations / 2, gradient + deviations / spread

    def _distances(self, one: Sequence[Point], other: Sequence[Point]) -> np.ndarray:
        """Squared, along each varied and each tuned field: (fields, len(one), len(other))."""
        kinds: dict[object, int] = {}
        groups = {
            group: place_of(group, self.varied) for group in {x.group for x in [*one, *other]}
        }

        def places(point: Point) -> list[tuple[float, int]]:
            found = list(groups[point.group])
            for name, allowed in point.group.ranges.items():
                value = point.values[name]
                found.append((0, value) if allowed.choices else (allowed.share(value), None))
            return [(place, kinds.setdefault(kind, len(kinds))) for place, kind in found]

        a, b = (np.array([places(x) for x in points], float).T for points in (one, other))
        apart = np.where(np.arange(a.shape[1]) < len(self.varied), 4.0, 0.5)[:, None, None]
        is_other_kind = a[1, :, :, None] != b[1, :, None]
        return (a[0, :, :, None] - b[0, :, None]) ** 2 + apart * is_other_kind


def place_of(group: Group, varied: Sequence[str]) -> list[tuple[float, object]]:
    """For each varied field, a place on a log scale, and the kind of value that it is."""
    found: list[tuple[float, object]] = []
    for name in varied:
        if sizes := sizes_of(group, name):
            found.append((float(np.log(sizes).mean()), len(sizes)))
        else:
            found.append((0.0, group.setting.text(name)))
    return found


def sizes_of(group: Group, name: str) -> list[float]:
    """The numbers in a field, such as its layers, if all are positive."""
    try:
        sizes = [float(x) for x in re.split("[x,]", group.setting.text(name))]
    except ValueError:
        return []
    return sizes if min(sizes) > 0 else []
