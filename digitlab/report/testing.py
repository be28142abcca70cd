"""A study's finalists on the test images, where a user asks for that. No ranking sees them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from digitlab.analysis.records import StoredStudy
from digitlab.analysis.statistics import estimates
from digitlab.analysis.wording import Table, percent
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.model.metrics import Metrics, evaluate
from digitlab.tracking.origin import reload_data
from digitlab.tracking.runs import load_ranking, network_of
from digitlab.tracking.studies import note_test_opened
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True)
class TestResults:
    dataset: Dataset
    metrics: dict[str, list[list[Metrics]]]  # for each finalist, seed and fold

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "setting": name,
                "test_accuracy": float(self._scores(name).mean()),
                "class_accuracy": self._by_class(name),
            }
            for name in self.metrics
        ]

    def table(self) -> Table:
        overall = estimates(
            [self._scores(name) for name in self.metrics], len(self.dataset.test or ())
        )
        rows = [
            [name, percent(value), *(f"{x:.2%}" for x in self._by_class(name).values())]
            for name, value in zip(self.metrics, overall, strict=True)
        ]
        return ["setting", "test accuracy, 95%", *self._by_class(rows[0][0])], rows

    def cautions(self) -> list[str]:
        count = self.dataset.test_overlap
        return [f"{count:,} of the test images are also training images."] * bool(count)

    def _scores(self, name: str) -> np.ndarray:
        return np.mean([[x.accuracy for x in seed] for seed in self.metrics[name]], axis=1)

    def _by_class(self, name: str) -> dict[str, float]:
        shares = np.mean([x.class_accuracy for seed in self.metrics[name] for x in seed], axis=0)
        pairs = zip(self.dataset.classes, shares.tolist(), strict=True)
        return {str(label): share for label, share in pairs if not np.isnan(share)}


def open_test_set(workspace: Workspace, study: StoredStudy, moved: Dataset | None) -> TestResults:
    if not study.finished:
        raise DigitlabError(f"study {study.name} is unfinished: finish it before you test it")
    ranking = load_ranking(workspace, study)
    dataset = reload_data(workspace, ranking.best.best_run.origin, moved)
    if not (test := dataset.test):
        raise DigitlabError(f"{dataset.name} has no test images")
    note_test_opened(workspace, study)
    metrics = {
        finalist.label: [
            [
                evaluate(network_of(workspace, x).scores(test.pixels), test.labels, x.config)
                for x in runs
            ]
            for runs in finalist.by_seed
        ]
        for finalist in ranking.settings
    }
    return TestResults(dataset, metrics)
