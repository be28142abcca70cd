"""The default study's search and verdicts, judged by a full grid that it never sees."""

import os
import runpy
from collections.abc import Iterable

import numpy as np
from joblib import Parallel, delayed

from benchmarks.commands import STUDY
from benchmarks.measuring import Rows, new_workspace
from digitlab import Config, Study, train_evaluate
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import FEW_IMAGES
from digitlab.analysis.verdicts import AS_GOOD, Verdict
from digitlab.data.dataset import Dataset

FIRST_SEED = 900  # no study uses these
RATES = 6


def fairness(dataset: Dataset, count: int = 5) -> Rows:
    """Points by which the hidden-size study's finalists fall short of a grid's best rate."""
    study: Study = runpy.run_path(STUDY)["study"]
    groups = study.groups(dataset)
    # Of the square-root rule's ten sizes, the grid has the first, a middle one and the last.
    inner = {f"sqrt(in+out)+{a}" for a in (1, 2, 3, 5, 6, 7, 8)}
    groups = [x for x in groups if not x.rules or set(x.rules) - inner]
    allowed, longest = groups[0].ranges["learning_rate"], groups[0].ranges["epochs"].high
    rates = [allowed.at(share) for share in np.linspace(0, 1, RATES).tolist()]
    configs = [
        x.learner.model.replace(learning_rate=r, epochs=longest) for x in groups for r in rates
    ]
    table = _accuracies(configs, dataset).reshape(len(groups), RATES)
    grid = {group.learner.model.hidden: row for group, row in zip(groups, table, strict=True)}

    yield ["", *(str(size[0]) for size in grid), "mean", "on its seeds", "contradicted"]
    for rate, column in zip(rates, table.T, strict=True):
        yield [f"grid at {rate}", *(f"{x:.2f}" for x in column), "", "", ""]
    for seed in range(count):
        with new_workspace():
            ranking = study.run(dataset, seed=seed).ranking
            means = {x.config.hidden: 100 * x.accuracy.mean for x in ranking.settings}
            short = [row.max() - means.get(size, 0) for size, row in grid.items()]
            wrong = _contradicted(ranking, {size: row.max() for size, row in grid.items()})
        # This leaves out the luck of the finalists' own few seeds.
        finalists = [x.config for x in ranking.settings if x.config.hidden in grid]
        paired = table.max(axis=1).mean() - _accuracies(finalists, dataset).mean()
        means_short = f"{np.mean(short):.3f}", f"{paired:.3f}"
        yield [f"--seed {seed}", *(f"{x:.2f}" for x in short), *means_short, wrong]


def _accuracies(configs: Iterable[Config], dataset: Dataset) -> np.ndarray:
    # On few images seeds scatter by points, and the best of six means of three is mostly luck.
    seeds = range(FIRST_SEED, FIRST_SEED + (30 if len(dataset.validation) < FEW_IMAGES else 3))

    def mean(config: Config) -> float:
        results = (train_evaluate(config.replace(seed=seed), dataset) for seed in seeds)
        return 100 * float(np.mean([result.score or 0 for result in results]))

    return np.array(Parallel(os.cpu_count())(delayed(mean)(config) for config in configs))


def _contradicted(ranking: Ranking, best: dict[tuple[int, ...], float]) -> str:
    """Sizes called as good though beyond the tolerance in the grid, or worse though its best."""
    found = []
    for finalist, gap in ranking.gaps.items():
        if (size := finalist.config.hidden) in best and gap.verdict != Verdict.OPEN:
            behind = max(best.values()) - best[size]
            if behind > ranking.outline.tolerance if gap.verdict in AS_GOOD else behind == 0:
                found.append(f"{size[0]} {gap.verdict}")
    return ", ".join(found) or "none"
