"""A study's finalists on the test images, where a user asks for that. No ranking sees them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.records import Run
from digitlab.analysis.statistics import Sample, interval
from digitlab.analysis.tables import Table, as_table
from digitlab.analysis.wording import listing
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.learners import DECLARED, declared
from digitlab.model.predictor import Predictor
from digitlab.model.scoring import METRICS, Counts, typical
from digitlab.tracking.entries import TEST
from digitlab.tracking.models import network_of
from digitlab.tracking.origin import reload_data
from digitlab.tracking.runs import StoredDetails
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True)
class TestResults:
    metric: str
    rows: list[dict[str, Any]]  # a finalist each

    def records(self) -> list[dict[str, Any]]:
        return self.rows

    def table(self) -> Table:
        heading = f"test {METRICS[self.metric].title}, 95% over seeds and images"
        return as_table(
            [
                {
                    "setting": row["setting"],
                    heading: f"{row[f'test_{self.metric}']:.2%} "
                    f"({100 * row['low']:.2f} to {100 * row['high']:.2f})",
                    "warning": row["warning"],
                    # The space keeps a class from taking the place of a column of its name.
                    **{f"{name} ": f"{x:.2%}" for name, x in row["class_accuracy"].items()},
                }
                for row in self.rows
            ]
        )


def predict_test_images(
    workspace: Workspace, ranking: Ranking, details: StoredDetails, moved: Dataset | None
) -> list[str]:
    """Store each ranked run's predictions, so that no later report needs the data or the model.

    A model that could not be stored is trained again. Returns what a reader should be told.
    """
    runs = [run for x in ranking.settings for run in x.runs if not details.arrays(run, TEST)]
    untested = [run for run in runs if run.unstored and run.config.code not in DECLARED]
    data = functools.cache(lambda: reload_data(workspace, runs[0], moved))
    for run in (run for run in runs if run not in untested):
        if not (test := data().test):
            raise DigitlabError(f"{data().name} has no test images")
        network = _trained_again(run, data()) if run.unstored else network_of(workspace, run)
        arrays = {"labels": test.labels, "classes": np.array(data().classes, str)}
        details.add_arrays(run, TEST, arrays | {"predicted": network.scores(test.pixels).argmax(1)})
    if not untested:
        return []
    names = listing(dict.fromkeys(run.setting.label(ranking.varied) for run in untested))
    return [
        f"The test table lacks {names}, whose code no store holds: {ranking.study.remedy}, "
        "with --test or test=True."
    ]


def _trained_again(run: Run, dataset: Dataset) -> Predictor:
    learner = declared(run.config.code, run.role.tuned if run.role else {}, run.setting.seed)
    assert learner
    fold = run.origin.source.get("fold")
    sealed = replace(dataset.sealed(), fold=fold and tuple(fold))
    return learner.fit(sealed, metric=run.metric).network


def stored_test_results(ranking: Ranking, details: StoredDetails) -> TestResults | None:
    rows = [row for x in ranking.settings if (row := _row(x, details))]
    return TestResults(ranking.outline.metric, rows) if rows else None


def _row(finalist: Finalist, details: StoredDetails) -> dict[str, Any] | None:
    by_seed = ([details.arrays(run, TEST) for run in runs] for runs in finalist.by_seed)
    if not (stored := [x for folds in by_seed if all(folds) for x in folds if x]):
        return None
    labels, predicted = stored[0]["labels"], np.array([x["predicted"] for x in stored])
    sample = Sample.of(METRICS[finalist.metric], labels, predicted)
    low, high = interval(
        replace(sample, scores=sample.scores.reshape(-1, finalist.folds).mean(axis=1))
    )
    is_right = predicted == labels
    return {
        "setting": finalist.label,
        "test_accuracy": float(is_right.mean()),
        f"test_{finalist.metric}": float(sample.scores.mean()),
        "low": low,
        "high": high,
        "warning": typical([Counts.of(labels, row) for row in predicted]).warning,
        "class_accuracy": {
            str(stored[0]["classes"][label]): float(is_right[:, labels == label].mean())
            for label in np.unique(labels)
        },
    }
