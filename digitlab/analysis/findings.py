"""The answer in plain sentences. Each function speaks only where the runs bear on its question."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from digitlab.analysis.ranking import Ranking, Setting
from digitlab.analysis.statistics import estimate, sampling_error
from digitlab.analysis.wording import listing, name_of, percent, points
from digitlab.search.design import shown
from digitlab.search.proposals import share_of_range

LONG_TRAINING = 20  # epochs; a shorter curve says little about when to stop
EDGE = 0.1  # the share of a range that counts as its edge
FEW = 4  # settings that are compared one by one


def findings(ranking: Ranking) -> list[str]:
    questions = _winner, _rivals, _rules, _size, _rates, _duration, _speed
    return [sentence for question in questions for sentence in question(ranking)]


def cautions(ranking: Ranking) -> list[str]:
    return [*_edges(ranking), *_incomplete(ranking)]


def _name(ranking: Ranking, setting: Setting) -> str:
    return name_of(setting, ranking.varied or ranking.tuned or ["hidden"])


def _winner(ranking: Ranking) -> Iterator[str]:
    best = ranking.best
    seeds = f"the mean of {count} fresh seeds" if (count := best.accuracy.count) > 1 else "one seed"
    yield (
        f"The best result comes with {_name(ranking, best)}: "
        f"{percent(best.accuracy)} validation accuracy ({seeds})."
    )


def _rivals(ranking: Ranking) -> Iterator[str]:
    others, tied = ranking.settings[1:], ranking.contenders[1:]
    if ranking.varied and len(others) < FEW:
        for setting in others:
            if gap := setting.shortfall:
                yield (
                    f"With {_name(ranking, setting)} it is {setting.accuracy.mean:.2%}, "
                    f"{points(gap.seeds)} points less: {gap.verdict}."
                )
    elif tied and ranking.varied:
        names = listing(f"({x})" if "," in (x := _name(ranking, s)) else x for s in tied)
        yield f"There is no clear difference from that with {names}."
    elif tied:
        yield f"There is no clear difference from that for {len(tied)} of the other finalists."
    elif others:
        yield "Every other finalist is worse."
    smallest = ranking.smallest
    if smallest.parameters < 0.9 * ranking.best.parameters and smallest.shortfall:
        yield (
            f"The smallest network that is not clearly worse has {name_of(smallest, ['hidden'])}: "
            f"{smallest.parameters / ranking.best.parameters:.0%} of the parameters, "
            f"and {points(smallest.shortfall.seeds)} points less."
        )


def _rules(ranking: Ranking) -> Iterator[str]:
    if ranking.varied != ["hidden"] or any(len(x.config.hidden) > 1 for x in ranking.settings):
        return
    families: dict[str, list[Setting]] = defaultdict(list)
    for setting in sorted(ranking.settings, key=lambda setting: setting.parameters):
        for rule in setting.families:
            families[rule].append(setting)
    for rule, members in families.items():
        sizes = _span([x.config.hidden[0] for x in members], "{}")
        accuracies = [x.accuracy.mean for x in members]
        gaps = _span([100 * (ranking.best.accuracy.mean - x) for x in accuracies], "{:.2f}")
        verdict = f"{gaps} points below the best"
        if members == [ranking.best]:
            verdict = "the best of all"
        elif all(x in ranking.contenders for x in members):
            verdict += ", which is no clear difference"
        yield f"The rule {rule} gives {sizes} nodes and {_span(accuracies, '{:.2%}')}: {verdict}."


def _size(ranking: Ranking) -> Iterator[str]:
    sizes = sorted(ranking.settings, key=lambda setting: setting.parameters)
    if (
        ranking.varied != ["hidden"]
        or len(sizes) < 3
        or sizes[-1].parameters < 2 * sizes[0].parameters
    ):
        return
    largest = sizes[-1]
    fit = (
        f"the largest, with {_name(ranking, largest)}, reads {largest.mean('train_accuracy'):.2%} "
        f"of its training images and {largest.accuracy.mean:.2%} of the validation images"
    )
    if largest in ranking.contenders:
        yield f"Size brings no overfitting that hurts: {fit}, and no smaller one is clearly better."
    elif largest.mean("train_accuracy") >= ranking.best.mean("train_accuracy"):
        yield f"Large networks overfit here: {fit}, below the best on validation alone."
    else:
        yield (
            f"Large networks do worse here, but not by overfitting: {fit}. "
            "That is below the best on both, so it has learnt less."
        )


def _rates(ranking: Ranking) -> Iterator[str]:
    if "learning_rate" not in ranking.varied:
        return
    others = [name for name in ranking.varied if name != "learning_rate"]
    networks: dict[str, list[Setting]] = defaultdict(list)
    for setting in ranking.settings + ranking.diverged:
        networks[name_of(setting, others or ["hidden"])].append(setting)
    for network, settings in networks.items():
        unstable = [x.config.rate for x in settings if x.diverged]
        limit = f"training first diverges at {min(unstable):g}" if unstable else "no rate diverges"
        if (top := settings[0]).runs:
            limit = f"the best rate is {top.config.rate:g} ({percent(top.accuracy)}), and {limit}"
        yield f"With {network}, {limit}."


def _duration(ranking: Ranking) -> Iterator[str]:
    if "epochs" in [*ranking.varied, *ranking.tuned] or ranking.best.config.epochs < LONG_TRAINING:
        return
    for setting in ranking.settings[:FEW]:
        accuracy, loss = setting.curves("validation_accuracy"), setting.curves("validation_loss")
        curve, lowest = accuracy.mean(axis=0), int(loss.mean(axis=0).argmin())
        peak = int(curve.argmax())
        slack = sampling_error(curve[peak], ranking.study.design["validation_images"])
        near = int(np.argmax(curve >= curve[peak] - slack))
        overfitting = "Validation loss shows no clear rise, so overfitting does not appear."
        if estimate(loss[:, -1] - loss[:, lowest]).is_positive:
            drop = estimate(accuracy[:, peak] - accuracy[:, -1])
            harm = (
                f"falls by {points(drop)} points" if drop.is_positive else "does not clearly fall"
            )
            overfitting = (
                f"Overfitting appears: validation loss rises after epoch {lowest + 1}, "
                f"and by epoch {len(curve)} accuracy {harm}."
            )
        yield (
            f"With {_name(ranking, setting)}, accuracy peaks at epoch {peak + 1} "
            f"({curve[peak]:.2%}) and is within sampling error of that from epoch {near + 1}. "
            f"{overfitting}"
        )


def _speed(ranking: Ranking) -> Iterator[str]:
    if ranking.varied == ["backend"] and len(ranking.settings) > 1:
        by_time = sorted((x.mean("train_seconds"), x.config.backend) for x in ranking.settings)
        times = (
            f"{time:.1f} s with {name} ({time / by_time[0][0]:.1f}x)" for time, name in by_time
        )
        yield f"Training takes {listing(times)}."


def _edges(ranking: Ranking) -> Iterator[str]:
    best = ranking.best
    for name, distribution in ranking.tuned.items():
        share = share_of_range(distribution, value := number(best, name) or 0)
        if share is not None and (share > 1 - EDGE or (share < EDGE and value > 0)):
            yield _at_edge(best, name, share > 0.5)
    for name in ranking.varied:
        values = [number(setting, name) for setting in ranking.settings + ranking.diverged]
        tried = sorted({value for value in values if value is not None})
        if None not in values and len(tried) > 2 and values[0] in (tried[0] or None, tried[-1]):
            yield _at_edge(best, name, values[0] == tried[-1])


def _at_edge(setting: Setting, name: str, is_upper: bool) -> str:
    return (
        f"The best value of {name}, {shown(setting.config, name)}, lies at the "
        f"{'upper' if is_upper else 'lower'} edge of its range: a better one may lie beyond."
    )


def _incomplete(ranking: Ranking) -> Iterator[str]:
    if not ranking.study.finished:
        yield "The study is unfinished: run its script again to finish it."
    if ranking.best.accuracy.count == 1:
        yield "One seed gives no interval, and comparisons allow only for the choice of images."
    smallest = ranking.smallest
    if any(
        x not in ranking.contenders for x in ranking.settings[: ranking.settings.index(smallest)]
    ):
        yield (
            "The smallest network that is not clearly worse owes its place to a wide interval: "
            "one with a higher mean is clearly worse. Raise --seeds before you rely on it."
        )
    causes = Counter(run.cause for run in ranking.runs if run.ending == "failed")
    for cause, count in causes.most_common(3):
        yield f"{count} of the runs failed: {cause}"


def number(setting: Setting, name: str) -> float | None:
    """A field's value, if it has a place on an axis."""
    try:
        return float(shown(setting.config, name))
    except ValueError:
        return None


def _span(values: list[float] | list[int], form: str) -> str:
    return " to ".join(dict.fromkeys(form.format(x) for x in (min(values), max(values))))
