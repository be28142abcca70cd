"""A study's report: findings, tables and figures, on one page and as Python values."""

import base64
import html
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from matplotlib.figure import Figure

from digitlab.analysis.cautions import cautions
from digitlab.analysis.findings import findings
from digitlab.analysis.method import method
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import StoredStudy
from digitlab.analysis.wording import Table, leaderboard, summary
from digitlab.data.atomic import atomic_write
from digitlab.data.loading import load_data
from digitlab.report import handout
from digitlab.report.canvas import save
from digitlab.report.figures import Panel, draw_figures
from digitlab.report.testing import TestResults, open_test_set
from digitlab.search.journal import as_optuna_study
from digitlab.tracking.runs import load_ranking
from digitlab.tracking.studies import find_study, publish
from digitlab.tracking.workspace import Workspace

if TYPE_CHECKING:
    import optuna
    import pandas as pd

RUN_COLUMNS = "ending", "validation_accuracy", "validation_loss", "train_accuracy", "best_epoch"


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
            | run.config.model_dump()
            | {"hidden": run.config.as_text()["hidden"], "learning_rate": run.config.rate}
            | {name: getattr(run, name) for name in (*RUN_COLUMNS, "parameters", "train_seconds")}
            for run in self.ranking.runs
        )

    @cached_property
    def optuna_study(self) -> "optuna.Study":
        """The tuning trials, or in a plain grid all runs, for `optuna.visualization`."""
        return as_optuna_study(self.ranking, self.ranking.trials or self.ranking.runs)

    @cached_property
    def tables(self) -> dict[str, Table]:
        """As they are printed."""
        test = {"test": self.test.table()} if self.test else {}
        return {"leaderboard": leaderboard(self.ranking), **test}

    @property
    def _records(self) -> dict[str, list[dict[str, Any]]]:
        """The same tables as plain values."""
        finalists = self.ranking.settings + self.ranking.diverged
        found: dict[str, Any] = {"leaderboard": [summary(self.ranking, x) for x in finalists]}
        if self.test:
            found["test"] = [
                {
                    "setting": x["setting"],
                    "test_accuracy": x["test_accuracy"],
                    **x["class_accuracy"],
                }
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
        return handout.export(Path(folder), self.figures, self.tables, self._records, texts)

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style leaves the notebook's alone."""
        page = html.escape(self.path.read_text("utf-8"))
        return f'<iframe srcdoc="{page}" sandbox style="width:100%;height:48rem;border:0"></iframe>'


def open_report(name: str | None = None, *, test: bool = False, data: Any = None) -> Report:
    """Rebuild the report of a study, by default the latest, from its stored runs.

    `test` opens the test set, and adds the finalists' accuracy on it. `data` says where the
    study's data is, if it has moved.
    """
    study, results = find_study(workspace := Workspace.existing(), name), None
    if test:
        results = open_test_set(workspace, study, None if data is None else load_data(data))
        study = find_study(workspace, study.name)
    return write_report(workspace, study, results)


def write_report(
    workspace: Workspace, study: StoredStudy, test: TestResults | None = None
) -> Report:
    ranking = load_ranking(workspace, study)
    path = workspace.study_folder(study.name) / "report.html"
    answer, warnings = findings(ranking), cautions(ranking) + (test.cautions() if test else [])
    panels = draw_figures(workspace, ranking)
    report = Report(ranking, answer, warnings, path, panels, test)
    with tempfile.TemporaryDirectory() as temporary:
        folder, pictures = Path(temporary), {}
        for name, figure in report.figures.items():
            save(figure, picture := folder / f"{name}.png")
            pictures[name] = base64.b64encode(picture.read_bytes()).decode()
        page = _render(report, pictures).encode()
        with atomic_write(path) as file:
            file.write(page)
        (folder / path.name).write_bytes(page)
        for name, records in report._records.items():
            (folder / f"{name}.csv").write_text(handout.as_csv(records), "utf-8")
        best = {"best_mean_validation_accuracy": ranking.best.accuracy.mean}
        publish(workspace, study, folder, answer + warnings, best)
    return report


def _render(report: Report, pictures: dict[str, str]) -> str:
    sections = defaultdict(list)
    for panel in report.panels:
        sections[panel.section].append(panel)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("page.html").render(
        report=report,
        study=report.ranking.study,
        design=report.ranking.outline,
        winner=report.ranking.best.best_run,
        sections=sections,
        pictures=pictures,
    )
