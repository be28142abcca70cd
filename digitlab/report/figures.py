"""Which figures a study's report has."""

from collections.abc import Iterator

from digitlab.analysis.effects import effects
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import Run
from digitlab.analysis.wording import title
from digitlab.errors import DigitlabError
from digitlab.report import comparisons, rows
from digitlab.report.canvas import styled
from digitlab.report.evaluation import panels_of
from digitlab.report.pages import Panel
from digitlab.search.journal import importances
from digitlab.tracking.models import load_model, network_of
from digitlab.tracking.runs import StoredDetails
from digitlab.tracking.workspace import Workspace

FEWEST_FOR_IMPORTANCE, MOST_FOR_IMPORTANCE = 10, 200  # complete trials


@styled()
def draw_figures(workspace: Workspace, ranking: Ranking) -> list[Panel]:
    subject = f"the best seed with {title(ranking, ranking.smallest)} on the validation images"
    return [*_of_study(ranking), *_of_winner(workspace, ranking.smallest.best_run, subject)]


def _of_study(ranking: Ranking) -> Iterator[Panel]:
    if len(ranking.baseline_gaps) > 1:
        yield Panel(
            "gaps",
            "answer",
            rows.gaps(ranking),
            "Each model's gap to the baseline, with an interval over seeds and images that allows "
            "for the number of models. The shaded band is the tolerance.",
        )
    yield Panel(
        "accuracy",
        "results" if ranking.baseline else "answer",
        comparisons.accuracy(ranking),
        f"Mean validation {ranking.metric_title}, with 95% intervals over seeds. Where the table "
        "gives the range of the seeds, so does the bar.",
    )
    if found := effects(ranking):
        yield Panel(
            "effects",
            "effects",
            rows.effects(found),
            "Each varied setting's share of the variance among the finalists' means, and what each "
            "pair adds to the sum of the two. Grey bars are within chance.",
        )
    sizes = sorted({run.size for run in ranking.runs if run.size})
    if len(sizes) > (1 if ranking.outline.has_models else 2) and sizes[-1] > 1.1 * sizes[0]:
        yield Panel(
            "pareto",
            "results",
            comparisons.pareto(ranking),
            f"Mean {ranking.metric_title} against size and against time. No cheaper "
            "finalist has a higher mean than one on the Pareto front.",
        )
    if any(x.best_run.best_epoch for x in ranking.settings):
        yield Panel(
            "curves",
            "results",
            comparisons.curves(ranking),
            "Learning curves, as means over seeds: solid on validation images, dashed on "
            "training images. Bands span the seeds.",
        )
    # Among varied groups, importance would only mirror the values that were chosen to compare.
    if ranking.trials and not ranking.varied:
        yield Panel(
            "search",
            "search",
            comparisons.search_history(ranking),
            "Each tuning trial. The best of these owes something to luck, so "
            "finalists are repeated.",
        )
        complete = sorted((x for x in ranking.trials if x.score), key=lambda x: x.score or 0)
        spread = complete[:: len(complete) // MOST_FOR_IMPORTANCE + 1]
        differ = len({run.score for run in spread}) > 2
        if len(ranking.tuned) > 1 and len(spread) >= FEWEST_FOR_IMPORTANCE and differ:
            yield Panel(
                "importance",
                "search",
                rows.importance(importances(ranking, spread)),
                "Which settings mattered among the complete trials, by fANOVA. It is a rough "
                "guide, and depends on the ranges searched.",
            )


def _of_winner(workspace: Workspace, run: Run, subject: str) -> Iterator[Panel]:
    try:
        network = (
            load_model(workspace, run.location) if run.unstored else network_of(workspace, run)
        )
    except DigitlabError:  # a user has deleted the model
        return
    yield from panels_of(network, StoredDetails(workspace).arrays(run), network.classes, subject)
