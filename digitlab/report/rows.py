"""Figures with a row for each model, setting or effect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from digitlab.analysis.effects import Effect
from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.verdicts import Verdict
from digitlab.analysis.wording import brief, is_erratic, title
from digitlab.report.canvas import BLUE, GREEN, GREY, ORANGE, new_figure, shortened

MOST_ROWS = 40
COLOURS = {Verdict.BETTER: BLUE, Verdict.BETTER_ON_EVERY_SEED: BLUE}
COLOURS |= {Verdict.WORSE: ORANGE, Verdict.WORSE_ON_EVERY_SEED: ORANGE}
COLOURS |= {Verdict.EQUIVALENT: GREEN, Verdict.IDENTICAL: GREEN}


def scores(ranking: Ranking) -> Figure:
    """Each finalist's score, beside a narrow column for each field that tells it apart."""
    finalists, fields = ranking.settings[:MOST_ROWS], ranking.outline.telling_fields
    figure = new_figure(8, 1.3 + _pitch(len(finalists)) * len(finalists))
    if len(fields) > 1 and not ranking.outline.has_models:
        columns = [
            [x.replace("_", "\n"), *(brief(y.setting, x) for y in finalists)] for x in fields
        ]
        widths = [min(max(map(len, "\n".join(x).split("\n"))), 14) + 1.5 for x in columns]
        ratios = sum(widths), max(95 - sum(widths), 40)
        table, axes = figure.subplots(1, 2, sharey=True, width_ratios=ratios)
        _write_columns(table, columns, widths, ranking.settings.index(ranking.smallest))
        axes.set_yticks(range(len(finalists)), [])
    else:
        axes = figure.subplots()
        axes.set_yticks(range(len(finalists)), [shortened(title(ranking, x)) for x in finalists])
    means, margins = bars(finalists)
    axes.errorbar(means, range(len(finalists)), xerr=margins, fmt="o", color=BLUE, capsize=2, ms=5)
    if len(finalists) > 1 and ranking.smallest in finalists:
        mark_recommended(axes, 100 * ranking.smallest.score.mean, finalists.index(ranking.smallest))
        figure.legend(loc="outside upper right")
    axes.set(xlabel=f"validation {ranking.metric_title} (%)", ylim=(len(finalists) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return figure


def gaps(ranking: Ranking) -> Figure:
    assert ranking.baseline
    shown = [x for x in ranking.baseline_gaps.items() if x[0] is not ranking.baseline][:MOST_ROWS]
    axes = (figure := new_figure(8, 1 + _pitch(len(shown)) * len(shown))).subplots()
    tolerance = ranking.outline.tolerance
    axes.axvspan(-tolerance, tolerance, color=GREEN, alpha=0.12, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    for row, (_, gap) in enumerate(shown):
        colour = COLOURS.get(gap.verdict, GREY)
        axes.plot(-100 * gap.mean, row, "o", color=colour, markersize=5)
        if gap.low is not None and gap.high is not None:
            axes.plot([-100 * gap.high, -100 * gap.low], [row, row], "|-", color=colour)
        look: Any = {"color": colour, "va": "center", "size": 10}
        axes.text(1.02, row, gap.verdict, transform=axes.get_yaxis_transform(), **look)
    axes.set_yticks(range(len(shown)), [shortened(title(ranking, x)) for x, _ in shown])
    name = shortened(title(ranking, ranking.baseline))
    axes.set(xlabel=f"points of {ranking.metric_title} above {name}", ylim=(len(shown) - 0.5, -0.5))
    return figure


def effects(found: list[Effect]) -> Figure:
    found = found[:15]
    axes = (figure := new_figure(8, 1 + 0.3 * len(found))).subplots()
    colours = [BLUE if x.is_clear else GREY for x in found]
    drawn = axes.barh([x.title for x in found], [100 * x.share for x in found], color=colours)
    axes.bar_label(drawn, [f"{x.points:.2f} points" for x in found], padding=3, size=9)
    axes.set(xlabel="share of the variance (%)", ylim=(len(found) - 0.4, -0.6))
    axes.margins(x=0.2)
    return figure


def importance(shares: dict[str, float]) -> Figure:
    axes = (figure := new_figure(8, 1 + 0.35 * len(shares))).subplots()
    drawn = axes.barh(list(shares), [100 * share for share in shares.values()], color=BLUE)
    axes.bar_label(drawn, fmt="%.0f%%", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel="relative importance (%), scaled to add up to 100")
    return figure


def bars(finalists: Sequence[Finalist]) -> tuple[np.ndarray, np.ndarray]:
    """The means, and how far each bar reaches down and up: as the table has it."""
    rows = [
        (x.mean, x.mean - x.lowest, x.highest - x.mean)
        if is_erratic(x)
        else (x.mean, x.margin or 0, min(x.margin or 0, 1 - x.mean))
        for x in (finalist.score for finalist in finalists)
    ]
    table = 100 * np.reshape(rows, (-1, 3)).T.clip(0)
    return table[0], table[1:]


def mark_recommended(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "*", markersize=15, color=ORANGE, label="recommended", zorder=1.9)


def _pitch(rows: int) -> float:
    """In inches."""
    return 0.36 if rows <= 12 else 0.22


def _write_columns(axes: Axes, columns: list[list[str]], widths: list[float], marked: int) -> None:
    axes.set_axis_off()
    axes.set_xlim(0, sum(widths))
    for (heading, *cells), left in zip(columns, np.cumsum([0, *widths]), strict=False):
        axes.text(left, -0.7, heading, size=9, color=GREY, va="bottom")
        for row, cell in enumerate(cells):
            color = ORANGE if row == marked else "black"
            axes.text(left, row, shortened(cell, 14), size=9, va="center", color=color)
