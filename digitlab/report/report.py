"""A study's report: findings, tables and figures, on one page and as Python values."""

import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from digitlab.analysis.cautions import cautions
from digitlab.analysis.effects import Effect, effects, effects_table
from digitlab.analysis.findings import findings
from digitlab.analysis.headline import headline
from digitlab.analysis.method import method
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import StoredStudy
from digitlab.analysis.tables import Table, leaderboard, records
from digitlab.analysis.wording import figure, title
from digitlab.data.dataset import Dataset
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError, first_line
from digitlab.legacy import studies as legacy
from digitlab.report import handout
from digitlab.report.canvas import as_png
from digitlab.report.figures import draw_figures
from digitlab.report.pages import Panel, framed, render
from digitlab.report.testing import TestResults, predict_test_images, stored_test_results
from digitlab.search.journal import as_optuna_study
from digitlab.tracking.running import note_stopped
from digitlab.tracking.runs import StoredDetails
from digitlab.tracking.studies import REPORT, find_study, load_ranking, note_test_opened, publish
from digitlab.tracking.workspace import Workspace

if TYPE_CHECKING:
    import optuna
    import pandas as pd

CLASSES_ABREAST = 10
RUN_COLUMNS: tuple[str, ...] = "ending", "validation_accuracy", "validation_loss", "train_accuracy"
RUN_COLUMNS += "best_epoch", "parameters", "size", "train_seconds", "predict_ms"


@dataclass(frozen=True)
class Report:
    ranking: Ranking = field(repr=False)
    findings: list[str]
    cautions: list[str]
    path: Path
    panels: list[Panel] = field(repr=False)
    test: TestResults | None = field(default=None, repr=False)

    @property
    def figures(self) -> dict[str, Figure]:
        return {panel.name: panel.figure for panel in self.panels}

    def table(self) -> "pd.DataFrame":
        """A row for each finalist, best first."""
        import pandas as pd

        return pd.DataFrame(self._records["leaderboard"])

    def runs(self) -> "pd.DataFrame":
        """A row for each training, with its settings and its results."""
        import pandas as pd

        return pd.DataFrame(
            {"run_id": run.id, "phase": run.phase, "fold": run.fold}
            | {name: run.setting.value(name) for name in run.setting.values}
            | {name: getattr(run, name) for name in RUN_COLUMNS}
            | {"score": run.score_so_far}
            for run in self.ranking.runs
        )

    @cached_property
    def optuna_study(self) -> "optuna.Study":
        """The tuning trials, or in a plain grid all runs, for `optuna.visualization`."""
        return as_optuna_study(self.ranking, self.ranking.trials or self.ranking.runs)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """As they are printed."""
        found = {"leaderboard": leaderboard(self.ranking)}
        if self.effects:
            found["effects"] = effects_table(self.effects)
        if self.test:
            found["test"] = self.test.table()
        return found

    @cached_property
    def effects(self) -> list[Effect]:
        return effects(self.ranking)

    @property
    def _records(self) -> dict[str, list[dict[str, Any]]]:
        """The same tables as plain values."""
        found: dict[str, Any] = {"leaderboard": records(self.ranking)}
        if self.effects:
            found["effects"] = [
                {"setting": x.title, "share": x.share, "points": x.points, "is_clear": x.is_clear}
                for x in self.effects
            ]
        if self.test:
            found["test"] = [
                {name: value for name, value in x.items() if name != "class_accuracy"}
                | x["class_accuracy"]
                for x in self.test.records()
            ]
        return found

    @cached_property
    def method(self) -> list[str]:
        return method(self.ranking)

    def export(self, folder: str | Path) -> list[Path]:
        """Write each figure and table in the formats that documents take, and the text."""
        texts = {"findings": self.findings, "cautions": self.cautions, "method": self.method}
        texts["captions"] = [f"{panel.name}: {panel.caption}" for panel in self.panels]
        tables = self.tables | {"leaderboard": leaderboard(self.ranking, for_paper=True)}
        return handout.export(Path(folder), self.figures, tables, self._records, texts)

    def _repr_html_(self) -> str:
        return framed(self.path)


def open_report(name: str | None = None, *, test: bool = False, data: Any = None) -> Report:
    """Rebuild the report of a study, by default the latest, from its stored runs.

    `test` opens the test set, and adds the finalists' accuracy on it. `data` says where the
    study's data is, if it has moved.
    """
    study = find_study(workspace := Workspace.existing(), name)
    note_stopped(workspace)
    return write_report(workspace, study, test, None if data is None else load_data(data))


def write_report(
    workspace: Workspace, study: StoredStudy, test: bool = False, moved: Dataset | None = None
) -> Report:
    details, results = StoredDetails(workspace), None
    ranking = load_ranking(workspace, study, details)
    if ranking.problem:
        raise DigitlabError(ranking.problem)
    warnings = cautions(ranking)
    if not study.is_cross_fitted:
        warnings.insert(0, legacy.RULE)
    if test or study.test_opened:
        try:
            warnings += predict_test_images(workspace, ranking, details, moved)
        except (DigitlabError, OSError) as error:
            if test:
                raise
            warnings.append(f"The test table lacks some runs: {first_line(error)}")
        ranking.study = replace(ranking.study, test_opened=note_test_opened(workspace, study))
        results = stored_test_results(ranking, details)
        if overlap := ranking.best.best_run.origin.test_overlap:
            warnings.append(f"{overlap:,} of the test images are also training images.")
    answer, panels = findings(ranking), draw_figures(workspace, ranking)
    report = Report(ranking, answer, warnings, Path(), panels, results)
    pictures = {name: as_png(drawn) for name, drawn in report.figures.items()}
    files = {f"{name}.png": content for name, content in pictures.items()}
    files[REPORT] = _render(report, pictures).encode()
    if not workspace.is_writable:  # it can still be read, and exported elsewhere
        (path := Path(tempfile.mkdtemp(prefix="digitlab-"), REPORT)).write_bytes(files[REPORT])
        return replace(report, path=path)
    files |= {f"{name}.csv": handout.as_csv(x).encode() for name, x in report._records.items()}
    best = {"best_mean_validation_accuracy": ranking.best.accuracy.mean}
    best[f"best_mean_validation_{study.outline.metric}"] = ranking.best.score.mean
    return replace(report, path=publish(workspace, study, files, answer + warnings, best))


def _render(report: Report, pictures: dict[str, bytes]) -> str:
    ranking = report.ranking
    label, tested = ranking.smallest.label, [x["setting"] for x in report._records.get("test", [])]
    return render(
        "page.html",
        report.panels,
        pictures,
        report=report,
        study=report.ranking.study,
        design=report.ranking.outline,
        headline=headline(ranking),
        recommended=ranking.smallest,
        recommended_row=ranking.settings.index(ranking.smallest),
        recommended_test_row=tested.index(label) if label in tested else None,
        recommended_title=title(ranking, ranking.smallest),
        recommended_figure=figure(ranking, ranking.smallest),
        test_tables=_in_parts(report),
    )


def _in_parts(report: Report) -> list[Table]:
    """The test table as several that fit a page: the scores, and then a few classes each."""
    if not report.test:
        return []
    header, rows = report.tables["test"]
    first = len(header) - len(report.test.rows[0]["class_accuracy"])
    parts = [slice(1, first)]
    parts += [slice(i, i + CLASSES_ABREAST) for i in range(first, len(header), CLASSES_ABREAST)]
    return [([header[0], *header[x]], [[row[0], *row[x]] for row in rows]) for x in parts]
