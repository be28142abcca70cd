"""Whether a study's gap on few images is the gap on images that it never saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.measuring import Rows, new_workspace
from digitlab import Config, Study, load_network
from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.verdicts import Verdict
from digitlab.data.dataset import Dataset, Split

SETS, IMAGES = 20, 1_500
# Long and noisy training against short and calm: the best epoch flatters the first more.
STUDY = Study(
    "selection",
    Config(optimizer="adam", learning_rate=0.01),
    vary={"epochs": [8, 50], "schedule": ["cosine", "constant"], "dropout": [0, 0.5]},
)
LONG, SHORT = "epochs=50 schedule=constant dropout=0.5", "epochs=8 schedule=cosine dropout=0.0"


def selection(dataset: Dataset) -> Rows:
    """Points by which 50 epochs with dropout lead 8 cosine epochs, on disjoint small sets."""
    rows = np.random.default_rng(0).permutation(len(dataset.train))
    size = min(IMAGES, len(rows) // (SETS + 5))
    unseen = dataset.train[rows[SETS * size :][:10_000]]
    yield ["folds", "reported", "at the best epoch", "unseen", "intervals cover", "falsely worse"]
    for folds in None, 5:
        found = []
        for part in rows[: SETS * size].reshape(SETS, size):
            with new_workspace():
                small = replace(dataset, name="small", train=dataset.train[part], source=None)
                found.append(_judge(STUDY.run(small, folds=folds).ranking, unseen))
        means = np.mean(found, axis=0)
        yield [folds or 1, *(f"{100 * x:.2f}" for x in means[:3]), *(f"{x:.0%}" for x in means[3:])]


def _judge(ranking: Ranking, unseen: Split) -> list[Any]:
    def on_unseen(finalist: Finalist) -> float:
        outputs = (load_network(run.id).scores(unseen.pixels) for run in finalist.runs)
        return float(np.mean([x.argmax(axis=1) == unseen.labels for x in outputs]))

    truth = {x: on_unseen(x) for x in ranking.gaps}
    covered, is_false = [], False
    for finalist, gap in ranking.gaps.items():
        behind = max(score for x, score in truth.items() if x is not finalist) - truth[finalist]
        if gap.low is not None and gap.high is not None:
            covered.append(gap.low <= behind <= gap.high)
            is_false |= gap.verdict == Verdict.WORSE and behind <= 0
    long, short = (next(x for x in truth if x.label == label) for label in (LONG, SHORT))
    peaks = [np.mean([run.validation_accuracy or 0 for run in x.runs]) for x in (long, short)]
    reported = long.score.mean - short.score.mean
    return [reported, peaks[0] - peaks[1], truth[long] - truth[short], np.mean(covered), is_false]
