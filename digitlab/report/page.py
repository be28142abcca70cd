"""Put a study's findings, table and figures on one page, and on its parent run."""

import base64
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from digitlab.analysis.findings import cautions, findings
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.statistics import sampling_error
from digitlab.analysis.wording import leaderboard
from digitlab.data.atomic import atomic_write
from digitlab.data.spreadsheet import write_csv
from digitlab.errors import DigitlabError
from digitlab.report import classes, comparisons, galleries
from digitlab.report.canvas import save, styled
from digitlab.search.journal import importances
from digitlab.search.plan import best_trials
from digitlab.tracking.runs import evaluation, network_of
from digitlab.tracking.studies import StoredStudy, publish
from digitlab.tracking.workspace import Workspace

FEWEST_FOR_IMPORTANCE, MOST_FOR_IMPORTANCE = 10, 200  # complete trials


@dataclass(frozen=True)
class Report:
    ranking: Ranking = field(repr=False)
    findings: list[str]
    cautions: list[str]
    path: Path


def write_report(workspace: Workspace, study: StoredStudy) -> Report:
    ranking = Ranking(workspace, study)
    path = workspace.study_folder(study.name) / "report.html"
    report = Report(ranking, findings(ranking), cautions(ranking), path)
    header, rows = leaderboard(ranking)
    with tempfile.TemporaryDirectory() as temporary, styled():
        folder, figures = Path(temporary), {}
        for name, figure in _figures(ranking):
            save(figure, picture := folder / f"{name}.png")
            figures[name] = base64.b64encode(picture.read_bytes()).decode()
        page = _render(report, header=header, rows=rows, figures=figures).encode()
        with atomic_write(path) as file:
            file.write(page)
        (folder / path.name).write_bytes(page)
        with (folder / "leaderboard.csv").open("w", encoding="utf-8", newline="") as table:
            write_csv(table, header, rows)
        best = {"best_mean_validation_accuracy": ranking.best.accuracy.mean}
        publish(workspace, study, folder, report.findings, best)
    return report


def _figures(ranking: Ranking) -> Iterator[tuple[str, Figure]]:
    yield "accuracy", comparisons.accuracy(ranking)
    sizes = sorted({run.metrics["parameters"] for run in ranking.runs})
    if len(sizes) > 2 and sizes[-1] > 1.1 * sizes[0]:
        yield "pareto", comparisons.pareto(ranking)
    yield "curves", comparisons.curves(ranking)
    # Among varied groups, importance would only mirror the values that were chosen to compare.
    if ranking.trials and not ranking.varied:
        yield "search", comparisons.search_history(ranking)
        complete = best_trials(ranking.trials)
        spread = complete[:: len(complete) // MOST_FOR_IMPORTANCE + 1]
        differ = len({run.score for run in spread}) > 2
        if len(ranking.tuned) > 1 and len(spread) >= FEWEST_FOR_IMPORTANCE and differ:
            yield "importance", comparisons.importance(importances(spread, ranking.tuned))

    winner = ranking.best.best_run
    try:
        network = network_of(ranking.workspace, winner)
    except DigitlabError:  # a user has deleted the model
        return
    marks = evaluation(ranking.workspace, winner)
    yield "confusion", classes.confusion_matrix(marks["confusion"], network.classes)
    yield "classes", classes.class_accuracy(marks["confusion"], network.classes)
    if len(marks["wrong"]):
        yield "mistakes", galleries.mistakes(network, marks)
    yield "weights", galleries.first_weights(network)


def _render(report: Report, **parts: object) -> str:
    ranking = report.ranking
    best, design = ranking.best, ranking.study.design
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("page.html").render(
        report=report,
        study=ranking.study,
        design=design,
        best=best,
        winner=best.best_run,
        tuned=ranking.tuned,
        endings=Counter(run.ending for run in ranking.trials),
        sampling_error=sampling_error(best.accuracy.mean, design["validation_images"]),
        **parts,
    )
