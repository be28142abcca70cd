"""Figures that compare a study's settings."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.records import number
from digitlab.analysis.wording import is_erratic, name_of
from digitlab.report.canvas import BLUE, COLOURS, GREY, ORANGE, new_figure

TITLES = {"hidden": "hidden nodes", "train_size": "training images"}
WIDE = 12  # points of accuracy; a wider span is drawn on the logarithm of the error
LOG_TICKS = 10, 50, 70, 80, 90, 95, 97, 98, 99, 99.5, 100


def accuracy(ranking: Ranking) -> Figure:
    """Along the last varied field if that is a number, else as a list."""
    finalists = ranking.settings + ranking.diverged
    values = {_place(ranking, x) for x in finalists} if ranking.varied else {None}
    return _side_by_side(ranking) if None in values or len(values) < 3 else _along_axis(ranking)


def pareto(ranking: Ranking) -> Figure:
    """Accuracy against size, and beside it against training time."""
    left, right = (figure := new_figure()).subplots(1, 2, sharey=True)
    kinds: dict[str, list[Finalist]] = defaultdict(list)
    for x in ranking.settings:
        kinds[name_of(x, ["conv"]) if "conv" in ranking.varied else "finalist"].append(x)
    trials = [] if ranking.varied else [run for run in ranking.trials if run.score is not None]
    for axes, cost in (left, "parameters"), (right, "train_seconds"):
        if trials:
            places = [getattr(x, cost) for x in trials], [100 * (x.score or 0) for x in trials]
            axes.plot(*places, ".", color=GREY, alpha=0.5, label="tuning trial")
        for (kind, members), colour in zip(sorted(kinds.items()), cycle(COLOURS)):
            costs = [getattr(x, cost) for x in members]
            _error_bars(axes, costs, members, fmt="o", color=colour, label=kind)
        front: list[Finalist] = []
        for x in sorted(ranking.settings, key=lambda x: (getattr(x, cost), -x.score.mean)):
            if not front or x.score.mean > front[-1].score.mean:
                front.append(x)
        places = [getattr(x, cost) for x in front], [100 * x.score.mean for x in front]
        axes.step(*places, where="post", color=GREY, linewidth=1, label="Pareto front")
        _mark_recommended(axes, getattr(ranking.smallest, cost), 100 * ranking.smallest.score.mean)
        _scale_x(axes, every=(1,) if axes is left else (1, 3))
    left.set(xlabel="parameters", ylabel=_axis_title(ranking))
    right.set(xlabel="training time (s)")
    _scale_y(left)
    figure.legend(*left.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def curves(ranking: Ranking) -> Figure:
    by_size = sorted(ranking.settings, key=lambda setting: setting.parameters)
    others = [by_size[0], by_size[len(by_size) // 2], by_size[-1]]
    if "learning_rate" in ranking.varied or len(by_size) <= 4:
        others = ranking.settings
    chosen = list(dict.fromkeys([ranking.smallest, ranking.best, *others]))[:4]
    # Only accuracy is measured on the training images.
    score = "accuracy" if ranking.outline.metric == "accuracy" else "score"
    left, right = (figure := new_figure(8, 4.6)).subplots(1, 2)
    for setting, colour in zip(chosen, COLOURS, strict=False):
        for axes, measure, factor in (left, score, 100), (right, "loss", 1):
            validation = factor * setting.curves(f"validation_{measure}")
            epochs = np.arange(1, validation.shape[1] + 1)
            name = _short_name(ranking, setting) if axes is left else None
            axes.plot(epochs, validation.mean(axis=0), ".-", color=colour, label=name, markersize=3)
            axes.fill_between(
                epochs, validation.min(0), validation.max(0), color=colour, alpha=0.15
            )
            if measure != "score":
                training = factor * setting.curves(f"train_{measure}").mean(axis=0)
                axes.plot(epochs, training, "--", color=colour, linewidth=1)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    left.set(xlabel="epoch", ylabel=f"{ranking.metric_title} (%)")
    right.set(xlabel="epoch", ylabel="loss", ylim=(0, None))
    _scale_y(left)
    figure.legend(loc="outside upper center", ncols=2, fontsize=10)
    return figure


def search_history(ranking: Ranking) -> Figure:
    axes = (figure := new_figure()).subplots()
    for ending, marker, colour in ("complete", "o", BLUE), ("pruned", "x", GREY):
        trials = [
            (run.role.trial, 100 * run.score_so_far)
            for run in ranking.trials
            if run.role and run.score_so_far and (run.score is None) == (ending == "pruned")
        ]
        if trials:
            axes.plot(*zip(*trials, strict=True), marker, color=colour, label=ending)
    axes.set(xlabel="trial", ylabel=_axis_title(ranking))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _scale_y(axes)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def importance(shares: dict[str, float]) -> Figure:
    axes = (figure := new_figure(8, 1 + 0.35 * len(shares))).subplots()
    bars = axes.barh(list(shares), [100 * share for share in shares.values()], color=BLUE)
    axes.bar_label(bars, fmt="%.0f%%", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel="relative importance (%), scaled to add up to 100")
    return figure


def _along_axis(ranking: Ranking) -> Figure:
    figure, finalists = new_figure(8, 4.6), ranking.settings + ranking.diverged
    # What diverged has no accuracy, so it gets a strip of its own below the scale.
    if any(x.diverged for x in finalists):
        axes, strip = figure.subplots(2, sharex=True, height_ratios=[9, 1])
        strip.set_yticks([0.5], ["diverged"])
        strip.set_ylim(0, 1)
        strip.grid(False, axis="y")
    else:
        axes = strip = figure.subplots()
    *others, field = ranking.varied
    lines: dict[str, list[Finalist]] = defaultdict(list)
    for x in sorted(finalists, key=lambda x: _place(ranking, x)):
        lines[name_of(x, others)].append(x)
    for index, (name, line) in enumerate(sorted(lines.items())):
        colour, trained = COLOURS[index % len(COLOURS)], [x for x in line if x.runs]
        places = [_place(ranking, x) for x in trained]
        _error_bars(axes, places, trained, fmt="o-", color=colour, label=name or None)
        if lost := [_place(ranking, x) for x in line if x.diverged]:
            strip.plot(lost, [(index + 0.5) / len(lines)] * len(lost), "x", color=colour, mew=2)
    tied = ranking.contenders
    axes.plot(
        [_place(ranking, x) for x in tied],
        [100 * x.score.mean for x in tied],
        "o",
        markersize=17,
        color="none",
        markeredgecolor="black",
        label="too close to name a winner" if ranking.is_close else "best",
    )
    _mark_recommended(axes, _place(ranking, ranking.smallest), 100 * ranking.smallest.score.mean)
    strip.set_xlabel(TITLES.get(field, field.replace("_", " ")))
    axes.set_ylabel(_axis_title(ranking))
    _scale_x(axes)
    _scale_y(axes)
    _mark_rules(axes, ranking)
    figure.legend(loc="outside upper center", ncols=3, fontsize=10)
    return figure


def _place(ranking: Ranking, finalist: Finalist) -> Any:
    """Its value of the last varied field."""
    value, everything = number(finalist.config, ranking.varied[-1]), ranking.outline.training_images
    return min(value or everything, everything) if ranking.varied[-1] == "train_size" else value


def _side_by_side(ranking: Ranking) -> Figure:
    settings = ranking.settings[:30]
    figure = new_figure(8, 1.2 + 0.5 * len(settings))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    rows = range(len(settings))
    means, margins = _bars(settings)
    left.errorbar(means, rows, xerr=margins, fmt="o", color=BLUE, capsize=3)
    left.set_yticks(rows, [_short_name(ranking, setting) for setting in settings])
    left.set(xlabel=_axis_title(ranking), ylim=(len(settings) - 0.5, -0.5))
    left.xaxis.set_major_locator(MaxNLocator(5))
    bars = right.barh(rows, [setting.train_seconds for setting in settings], 0.5, color=GREY)
    right.bar_label(bars, fmt="%.1f", padding=3)
    right.set(xlabel="training time (s)")
    return figure


def _mark_rules(axes: Axes, ranking: Ranking) -> None:
    places: dict[str, list[Any]] = defaultdict(list)
    for setting in ranking.settings if len(ranking.varied) == 1 else ():
        for rule in setting.families:
            places[rule].append(_place(ranking, setting))
    names: dict[tuple[float, float], list[str]] = defaultdict(list)
    for rule, values in places.items():
        names[min(values), max(values)].append(rule[:30])
    for (low, high), rules in names.items():
        axes.axvspan(low, high, color=ORANGE, alpha=0.15 if high > low else 0.5, linewidth=1)
        look: Any = {"rotation": 90, "color": ORANGE, "fontsize": 10, "textcoords": "offset points"}
        axes.annotate(", ".join(rules), (low, 0.14), (-13, 0), axes.get_xaxis_transform(), **look)


def _mark_recommended(axes: Axes, x: float, y: float) -> None:
    axes.plot(x, y, "*", markersize=15, color=ORANGE, label="recommended", zorder=1.9)


def _axis_title(ranking: Ranking) -> str:
    return f"validation {ranking.metric_title} (%)"


def _short_name(ranking: Ranking, setting: Finalist) -> str:
    name = name_of(setting, ranking.varied or ["hidden"])
    if not ranking.varied:
        name = f"{ranking.settings.index(setting) + 1}. {name}"
    is_pick = setting is ranking.smallest and len(ranking.settings) > 1
    return f"{name} (recommended)" if is_pick else name


def _bars(finalists: Sequence[Finalist]) -> tuple[np.ndarray, np.ndarray]:
    """The means, and how far each bar reaches down and up: as the table has it."""
    rows = [
        (x.mean, x.mean - x.lowest, x.highest - x.mean)
        if is_erratic(x)
        else (x.mean, x.margin or 0, min(x.margin or 0, 1 - x.mean))
        for x in (finalist.score for finalist in finalists)
    ]
    table = 100 * np.reshape(rows, (-1, 3)).T.clip(0)
    return table[0], table[1:]


def _error_bars(axes: Axes, places: list[Any], finalists: list[Finalist], **look: Any) -> None:
    axes.errorbar(places, *_bars(finalists), capsize=2, markersize=4, **look)


def _scale_x(axes: Axes, every: tuple[int, ...] = (1, 3)) -> None:
    low, high = axes.dataLim.intervalx
    if low > 0 and high > 8 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=every if high > 30 * low else (1, 3)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.10g}"))


def _scale_y(axes: Axes) -> None:
    """Show every point, without letting poor ones squash the good ones."""
    low, high = axes.dataLim.intervaly
    if high - low > WIDE and high > 80:
        axes.set_yscale("function", functions=(_stretch, lambda y: 100.5 - np.exp(-y)))
        axes.set_yticks(LOG_TICKS, [f"{tick:g}" for tick in LOG_TICKS])
        axes.set_ylim(100.5 - 1.1 * (100.5 - low), 100.5 - 0.85 * (100.5 - high))


def _stretch(accuracy: Any) -> Any:
    return -np.log(np.maximum(100.5 - accuracy, 1e-3))
