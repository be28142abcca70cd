"""Figures that compare a study's settings."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from digitlab.analysis.findings import number
from digitlab.analysis.ranking import Ranking, Setting
from digitlab.analysis.wording import name_of
from digitlab.report.canvas import BLUE, COLOURS, GREY, ORANGE, new_figure

ACCURACY = "validation accuracy (%)"
TITLES = {"hidden": "hidden nodes"}
FAR_BELOW = 12  # points under the best, past which a setting would squash the rest of a plot


def accuracy(ranking: Ranking) -> Figure:
    """Along the last varied field if that is a number, else as a list."""
    settings = ranking.settings + ranking.diverged
    values = {number(x, ranking.varied[-1]) for x in settings} if ranking.varied else {None}
    return _side_by_side(ranking) if None in values or len(values) < 3 else _along_axis(ranking)


def pareto(ranking: Ranking) -> Figure:
    axes = (figure := new_figure()).subplots()
    scored = [run for run in ranking.trials if run.score is not None]
    if scored and not ranking.varied:
        sizes = [run.metrics["parameters"] for run in scored]
        scores = [100 * run.metrics["validation_accuracy"] for run in scored]
        axes.plot(sizes, scores, ".", color=GREY, alpha=0.5, label="tuning trial, one seed")
    settings = sorted(ranking.settings, key=lambda x: (x.parameters, -x.accuracy.mean))
    _error_bars(axes, [x.parameters for x in settings], settings, fmt="o", label="finalist")
    front: list[Setting] = []
    for setting in settings:
        if not front or setting.accuracy.mean > front[-1].accuracy.mean:
            front.append(setting)
    places = [x.parameters for x in front], [100 * x.accuracy.mean for x in front]
    axes.step(*places, "D-", where="post", color=ORANGE, zorder=3, label="Pareto front")
    axes.set(xlabel="parameters", ylabel=ACCURACY)
    _scale(axes)
    _zoom(axes, ranking)
    axes.legend(loc="lower right")
    return figure


def curves(ranking: Ranking) -> Figure:
    by_size = sorted(ranking.settings, key=lambda setting: setting.parameters)
    chosen = [ranking.best, by_size[0], by_size[len(by_size) // 2], by_size[-1]]
    if "learning_rate" in ranking.varied:
        chosen = ranking.settings[:4]
    left, right = (figure := new_figure(8, 4.6)).subplots(1, 2)
    for setting, colour in zip(dict.fromkeys(chosen), COLOURS, strict=False):
        for axes, measure, factor in (left, "accuracy", 100), (right, "loss", 1):
            validation = factor * setting.curves(f"validation_{measure}")
            epochs = np.arange(1, validation.shape[1] + 1)
            name = _short_name(ranking, setting) if axes is left else None
            axes.plot(epochs, validation.mean(axis=0), ".-", color=colour, label=name, markersize=3)
            axes.fill_between(
                epochs, validation.min(0), validation.max(0), color=colour, alpha=0.15
            )
            training = factor * setting.curves(f"train_{measure}").mean(axis=0)
            axes.plot(epochs, training, "--", color=colour, linewidth=1)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    left.set(xlabel="epoch", ylabel="accuracy (%)")
    right.set(xlabel="epoch", ylabel="loss", ylim=(0, None))
    figure.legend(loc="outside upper center", ncols=2, fontsize=10)
    return figure


def search_history(ranking: Ranking) -> Figure:
    axes = (figure := new_figure()).subplots()
    measured = [run for run in ranking.trials if "validation_accuracy" in run.metrics]
    for pruned, marker, colour in (False, "o", BLUE), (True, "x", GREY):
        if runs := [run for run in measured if (run.ending == "pruned") == pruned]:
            numbers = [int(run.tags["trial"]) for run in runs]
            scores = [100 * run.metrics["validation_accuracy"] for run in runs]
            axes.plot(
                numbers, scores, marker, color=colour, label="pruned" if pruned else "complete"
            )
    axes.set(xlabel="trial", ylabel=ACCURACY)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _zoom(axes, ranking)
    axes.legend(loc="lower right")
    return figure


def importance(shares: dict[str, float]) -> Figure:
    axes = (figure := new_figure(8, 1 + 0.35 * len(shares))).subplots()
    bars = axes.barh(list(shares), [100 * share for share in shares.values()], color=BLUE)
    axes.bar_label(bars, fmt="%.0f%%", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel="share of the variance in accuracy (%)")
    return figure


def _along_axis(ranking: Ranking) -> Figure:
    axes = (figure := new_figure(8, 4.6)).subplots()
    *others, field = ranking.varied
    lines: dict[str, list[tuple[Any, Setting]]] = defaultdict(list)
    for setting in ranking.settings + ranking.diverged:
        lines[name_of(setting, others)].append((number(setting, field), setting))
    for index, (name, line) in enumerate(sorted(lines.items())):
        colour, height = COLOURS[index % len(COLOURS)], 0.04 + 0.06 * index
        line.sort(key=lambda point: point[0])
        trained = [point for point in line if point[1].runs]
        places, settings = [x for x, _ in trained], [x for _, x in trained]
        _error_bars(axes, places, settings, fmt="o-", color=colour, label=name or None)
        if lost := [place for place, setting in line if setting.diverged]:
            look: Any = {
                "transform": axes.get_xaxis_transform(),
                "color": colour,
                "markeredgewidth": 2,
            }
            axes.plot(lost, [height] * len(lost), "x", label=f"{name} diverged".strip(), **look)
    best: Any = number(ranking.best, field), 100 * ranking.best.accuracy.mean
    axes.plot(*best, "o", markersize=13, color="none", markeredgecolor="black", label="best")
    axes.set(xlabel=TITLES.get(field, field.replace("_", " ")), ylabel=ACCURACY)
    _scale(axes)
    _zoom(axes, ranking)
    _mark_rules(axes, ranking, field)
    figure.legend(loc="outside upper center", ncols=3, fontsize=10)
    return figure


def _side_by_side(ranking: Ranking) -> Figure:
    settings = ranking.settings[:30]
    figure = new_figure(8, 1.2 + 0.5 * len(settings))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    rows = range(len(settings))
    means, margins = _means(settings)
    left.errorbar(means, rows, xerr=margins, fmt="o", color=BLUE, capsize=3)
    left.set_yticks(rows, [_short_name(ranking, setting) for setting in settings])
    left.set(xlabel=ACCURACY, ylim=(len(settings) - 0.5, -0.5))
    left.xaxis.set_major_locator(MaxNLocator(5))
    bars = right.barh(
        rows, [setting.mean("train_seconds") for setting in settings], 0.5, color=GREY
    )
    right.bar_label(bars, fmt="%.1f", padding=3)
    right.set(xlabel="training time (s)")
    return figure


def _mark_rules(axes: Axes, ranking: Ranking, field: str) -> None:
    places: dict[str, list[Any]] = defaultdict(list)
    for setting in ranking.settings if len(ranking.varied) == 1 else ():
        for rule in setting.families:
            places[rule].append(number(setting, field))
    names: dict[tuple[float, float], list[str]] = defaultdict(list)
    for rule, values in places.items():
        names[min(values), max(values)].append(rule[:30])
    for (low, high), rules in names.items():
        axes.axvspan(low, high, color=ORANGE, alpha=0.15 if high > low else 0.5, linewidth=1)
        look: Any = {"rotation": 90, "color": ORANGE, "fontsize": 10, "textcoords": "offset points"}
        axes.annotate(", ".join(rules), (low, 0.14), (-13, 0), axes.get_xaxis_transform(), **look)


def _short_name(ranking: Ranking, setting: Setting) -> str:
    if ranking.varied:
        return name_of(setting, ranking.varied)
    return f"{ranking.settings.index(setting) + 1}. {name_of(setting, ['hidden'])}"


def _means(settings: Sequence[Setting]) -> tuple[list[float], list[float]]:
    found = [setting.accuracy for setting in settings]
    return [100 * x.mean for x in found], [100 * (x.margin or 0) for x in found]


def _error_bars(axes: Axes, places: list[Any], settings: list[Setting], **look: Any) -> None:
    """A point below the plot gets no bar, since the bar alone would reach into it."""
    means, margins = _means(settings)
    floor = max(means, default=0) - FAR_BELOW
    margins = [margin * (mean > floor) for mean, margin in zip(means, margins, strict=True)]
    axes.errorbar(places, means, margins, capsize=2, markersize=4, **{"color": BLUE, **look})


def _scale(axes: Axes) -> None:
    low, high = axes.dataLim.intervalx
    if low > 0 and high > 8 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))


def _zoom(axes: Axes, ranking: Ranking) -> None:
    (low, high), best = axes.get_ylim(), 100 * ranking.best.accuracy.mean
    axes.set_ylim(max(low, best - FAR_BELOW), min(high, best + FAR_BELOW / 8, 100.2))
