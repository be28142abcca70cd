"""Whole studies on made-up predictions whose true scores are known."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from digitlab.analysis.statistics import Sample
from digitlab.analysis.verdicts import Verdict, compare_with_best, seeds_due
from digitlab.model.scoring import METRICS, Counts

TOLERANCE = 0.0025
WORSE = Verdict.WORSE, Verdict.WORSE_ON_EVERY_SEED
EVEN = (0.1,) * 10
SKEWED = (0.5, 0.25, 0.15, *[0.1 / 7] * 7)


@dataclass(frozen=True)
class World:
    """An image is missed if its hardness passes a threshold. As with MNIST's wide networks, most
    of that hardness is the image's own, a little is the setting's, and some is the seed's."""

    images: int = 10_000
    score: float = 0.983  # the best setting's
    seeds: int = 3
    metric: str = "accuracy"
    shares: tuple = EVEN  # of the classes; rare ones are harder
    folds: int | None = None
    scatter: float = 0  # of the last setting's seeds, on top of the usual
    bad_seeds: float = 0  # the share of the last setting's seeds that lose two points

    def miss_rates(self, level):
        return special.ndtr(level - 0.25 * np.log(np.array(self.shares) * len(self.shares)))

    def truth(self, level):
        """A missed image is taken for the next class."""
        shares = np.array(self.shares)
        missed = shares * self.miss_rates(level)
        counts = shares - missed, shares, shares - missed + np.roll(missed, 1)
        return float(METRICS[self.metric].of_counts(Counts(*(1e9 * x for x in counts))))

    def studies(self, behind, count, seed=0):
        """For each study, the gaps of settings that truly lie so far behind the best."""
        random = np.random.default_rng(seed)
        grid = np.linspace(-5, 1, 400)
        losses = [-self.truth(x) for x in grid]
        labels = np.searchsorted(
            np.cumsum(self.shares), (np.arange(self.images) + 0.5) / self.images
        )
        for _ in range(count):
            yield self._study(behind, labels, lambda x: np.interp(-x, losses, grid), random)

    def _study(self, behind, labels, level_of, random):
        common = 0.92 * random.standard_normal(self.images)
        hardness = [common + 0.15 * random.standard_normal(self.images) for _ in behind]
        predicted = [[] for _ in behind]

        def train(i):
            score = self.score - behind[i]
            if i == len(behind) - 1:
                score += random.normal(0, self.scatter)
                score += 0.02 * (self.bad_seeds - (random.random() < self.bad_seeds))
            thresholds = special.ndtri(self.miss_rates(level_of(score)))
            own = (1 - 0.92**2 - 0.15**2) ** 0.5 * random.standard_normal(self.images, np.float32)
            return (labels + (hardness[i] + own < thresholds[labels])) % len(self.shares)

        seeds = np.full(len(behind), self.seeds)
        samples = [None] * len(behind)
        while True:
            for i, rows in enumerate(predicted):
                if len(rows) < seeds[i]:
                    rows += [train(i) for _ in range(seeds[i] - len(rows))]
                    samples[i] = Sample.of(METRICS[self.metric], labels, np.array(rows))
            order = np.argsort([-x.scores.mean() for x in samples], kind="stable")
            gaps = compare_with_best([samples[i] for i in order], TOLERANCE, self.folds)
            gaps = [gaps[i] for i in np.argsort(order)]
            due = seeds_due(gaps, seeds, [0] * len(gaps), self.seeds, TOLERANCE)
            if due == list(seeds):
                return gaps
            seeds = due

    def rates(self, count, settings=4, seed=0):
        """The shares of studies with each kind of false verdict, and of intervals that cover."""
        equal = list(self.studies([0] * settings, count, seed))
        behind = [0] + [1.04 * TOLERANCE] * (settings - 1)
        beyond = list(self.studies(behind, count, seed))
        pairs = [(x, 0) for gaps in equal for x in gaps]
        pairs += [
            (x, truth or -behind[1])
            for gaps in beyond
            for x, truth in zip(gaps, behind, strict=True)
        ]
        return {
            "worse": np.mean([any(x.verdict in WORSE for x in gaps) for gaps in equal]),
            "equivalent": np.mean(
                [any(x.verdict == Verdict.EQUIVALENT for x in gaps[1:]) for gaps in beyond]
            ),
            "covered": np.mean(
                [x.low <= truth <= x.high for x, truth in pairs if x.low is not None]
            ),
        }
