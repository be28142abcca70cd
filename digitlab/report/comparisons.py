"""Figures that compare a study's settings."""

from collections import defaultdict
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.wording import brief, name_of
from digitlab.report import rows
from digitlab.report.canvas import BLUE, COLOURS, GREY, ORANGE, new_figure, shortened
from digitlab.report.labels import label_points

TITLES = {"hidden": "hidden nodes", "train_size": "training images"}
MOST_NAMED = 16  # with more points, only those on the Pareto front are named
WIDE = 12  # points of accuracy; a wider span is drawn on the logarithm of the error
LOG_TICKS = 10, 50, 70, 80, 90, 95, 97, 98, 99, 99.5, 100


def accuracy(ranking: Ranking) -> Figure:
    """Along the last varied field if that is a number, else as a list."""
    finalists = ranking.settings + ranking.diverged
    values = {_place(ranking, x) for x in finalists} if ranking.varied else {None}
    lines = {name_of(x, ranking.varied[:-1]) for x in finalists}
    if None in values or len(values) < 3 or len(ranking.varied) > 2 or len(lines) > len(COLOURS):
        return rows.scores(ranking)
    return _along_axis(ranking)


def pareto(ranking: Ranking) -> Figure:
    """The score against size, and beside it against time."""
    left, right = (figure := new_figure(8, 4.6)).subplots(1, 2, sharey=True)
    costs = {"parameters": "parameters", "train_seconds": "training time (s)"}
    if ranking.outline.has_models or not all(x.parameters for x in ranking.settings):
        costs = {"size": "size (bytes)", "predict_ms": "time to predict 1,000 images (ms)"}
    kinds: dict[str, list[Finalist]] = defaultdict(list)
    for x in ranking.settings:
        kinds[name_of(x, ["conv"]) if "conv" in ranking.varied else "finalist"].append(x)
    trials = [] if ranking.varied else [run for run in ranking.trials if run.score is not None]
    names: dict[Axes, dict[tuple[float, float], str]] = {}
    for axes, cost in zip((left, right), costs, strict=True):
        places = {x: (getattr(x, cost), 100 * x.score.mean) for x in ranking.settings}
        if trials:
            tried = [getattr(x, cost) for x in trials], [100 * (x.score or 0) for x in trials]
            axes.plot(*tried, ".", color=GREY, alpha=0.5, label="tuning trial")
        for (kind, members), colour in zip(sorted(kinds.items()), cycle(COLOURS)):
            across = [places[x][0] for x in members]
            _error_bars(axes, across, members, fmt="o", color=colour, label=kind)
        front: list[Finalist] = []
        for x in sorted(places, key=lambda x: (places[x][0], -places[x][1])):
            if not front or x.score.mean > front[-1].score.mean:
                front.append(x)
        steps = np.array([places[x] for x in front]).T
        axes.step(*steps, where="post", color=GREY, linewidth=1, label="Pareto front")
        rows.mark_recommended(axes, *places[ranking.smallest])
        _scale_x(axes, every=(1,))
        axes.margins(0.1)
        axes.set_xlabel(costs[cost])
        others = ranking.settings if len(ranking.settings) <= MOST_NAMED else []
        names[axes] = {
            places[x]: _values(ranking, x) for x in (ranking.smallest, *front[::-1], *others)
        }
    left.set_ylabel(_axis_title(ranking))
    if "size" in costs:
        left.xaxis.set_major_formatter(EngFormatter())
    _scale_y(left)
    handles = left.get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=3, title=_key(ranking))
    label_points(figure, names)
    return figure


def curves(ranking: Ranking) -> Figure:
    trained = [x for x in ranking.settings if x.best_run.best_epoch]  # an estimator has no epochs
    by_size = sorted(trained, key=lambda setting: setting.size)
    others = [by_size[0], by_size[len(by_size) // 2], by_size[-1]]
    if "learning_rate" in ranking.varied or len(by_size) <= 4:
        others = trained
    wanted = dict.fromkeys([ranking.smallest, ranking.best, ranking.baseline, *others])
    chosen = [x for x in wanted if x and x in trained][:4]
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
    figure.legend(loc="outside upper center", ncols=2, fontsize=10, title=_key(ranking))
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
    rows.mark_recommended(
        axes, _place(ranking, ranking.smallest), 100 * ranking.smallest.score.mean
    )
    strip.set_xlabel(TITLES.get(field, field.replace("_", " ")))
    axes.set_ylabel(_axis_title(ranking))
    _scale_x(axes)
    _scale_y(axes)
    _mark_rules(axes, ranking)
    figure.legend(loc="outside upper center", ncols=3, fontsize=10)
    return figure


def _place(ranking: Ranking, finalist: Finalist) -> Any:
    """Its value of the last varied field."""
    value, everything = finalist.setting.number(ranking.varied[-1]), ranking.outline.training_images
    return min(value or everything, everything) if ranking.varied[-1] == "train_size" else value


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


def _axis_title(ranking: Ranking) -> str:
    return f"validation {ranking.metric_title} (%)"


def _values(ranking: Ranking, finalist: Finalist) -> str:
    """A finalist in few signs: by its name, its varied values, or its rank."""
    if not ranking.varied:
        return f"no. {ranking.settings.index(finalist) + 1}"
    return shortened(", ".join(brief(finalist.setting, name) for name in ranking.varied))


def _key(ranking: Ranking) -> str | None:
    """What those values are."""
    return f"named by {', '.join(ranking.varied).replace('_', ' ')}" if ranking.varied[1:] else None


def _short_name(ranking: Ranking, finalist: Finalist) -> str:
    name = _values(ranking, finalist)
    if len(ranking.varied) == 1:
        name = shortened(name_of(finalist, ranking.varied))
    is_pick = finalist is ranking.smallest and len(ranking.settings) > 1
    return f"{name} (recommended)" if is_pick else name


def _error_bars(axes: Axes, places: list[Any], finalists: list[Finalist], **look: Any) -> None:
    axes.errorbar(places, *rows.bars(finalists), capsize=2, markersize=4, **look)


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
