"""Which figures a study's report has."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import Run
from digitlab.errors import DigitlabError
from digitlab.report import classes, comparisons, galleries
from digitlab.report.canvas import styled
from digitlab.search.journal import importances
from digitlab.tracking.runs import StoredDetails, network_of
from digitlab.tracking.workspace import Workspace

FEWEST_FOR_IMPORTANCE, MOST_FOR_IMPORTANCE = 10, 200  # complete trials


@styled()
def draw_figures(workspace: Workspace, ranking: Ranking) -> dict[str, Figure]:
    return dict([*_of_study(ranking), *_of_winner(workspace, ranking.best.best_run)])


def _of_study(ranking: Ranking) -> Iterator[tuple[str, Figure]]:
    yield "accuracy", comparisons.accuracy(ranking)
    sizes = sorted({run.parameters for run in ranking.runs})
    if len(sizes) > 2 and sizes[-1] > 1.1 * sizes[0]:
        yield "pareto", comparisons.pareto(ranking)
    yield "curves", comparisons.curves(ranking)
    # Among varied groups, importance would only mirror the values that were chosen to compare.
    if ranking.trials and not ranking.varied:
        yield "search", comparisons.search_history(ranking)
        complete = sorted((x for x in ranking.trials if x.score), key=lambda x: x.score or 0)
        spread = complete[:: len(complete) // MOST_FOR_IMPORTANCE + 1]
        differ = len({run.score for run in spread}) > 2
        if len(ranking.tuned) > 1 and len(spread) >= FEWEST_FOR_IMPORTANCE and differ:
            yield "importance", comparisons.importance(importances(ranking, spread))


def _of_winner(workspace: Workspace, run: Run) -> Iterator[tuple[str, Figure]]:
    try:
        network = network_of(workspace, run)
    except DigitlabError:  # a user has deleted the model
        return
    if evaluation := StoredDetails(workspace).evaluation(run):
        yield "confusion", classes.confusion_matrix(evaluation["confusion"], network.classes)
        yield "classes", classes.class_accuracy(evaluation["confusion"], network.classes)
        if (ranks := evaluation.get("wrong_ranks")) is not None:
            yield "coverage", classes.coverage(ranks, evaluation["confusion"].sum())
        if len(evaluation["wrong"]):
            yield "mistakes", galleries.mistakes(network, evaluation)
    yield "filters" if run.config.conv else "weights", galleries.first_weights(network)
