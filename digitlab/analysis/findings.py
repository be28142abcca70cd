"""The answer in plain sentences. Each function speaks only where the runs bear on its question."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np

from digitlab.analysis.effects import effects, effects_sentence
from digitlab.analysis.headline import LONG_TRAINING, asks_for_duration, enough_epochs, headline
from digitlab.analysis.ranking import Finalist, Ranking, gaps_to_best
from digitlab.analysis.statistics import late_rise
from digitlab.analysis.verdicts import AS_GOOD, Verdict
from digitlab.analysis.wording import (
    brief,
    figure,
    gain,
    listing,
    name_of,
    percent,
    points,
    seconds,
    size,
    span,
    title,
    verdict,
    warning_clause,
)

COLLAPSE = 0.75  # of the best rate's accuracy; below it, learning has collapsed
MANY = 12  # models that are set beside the baseline in a sentence each
FEW = 4  # settings that are compared one by one


def findings(ranking: Ranking) -> list[str]:
    """The headline, and then the details."""
    questions: tuple[Callable[[Ranking], Iterator[str]], ...]
    questions = _recommended, _rivals, _budget, _rules, _size, _rates, _more_data, _architectures
    questions += _duration, _speed, _effects, _costs
    details = [sentence for question in questions for sentence in question(ranking)]
    return [" ".join(headline(ranking)), *details]


def _recommended(ranking: Ranking) -> Iterator[str]:
    if len(ranking.contenders) > 1 and not ranking.baseline:
        yield f"With {title(ranking, ranking.smallest)} it is {figure(ranking, ranking.smallest)}."


def _rivals(ranking: Ranking) -> Iterator[str]:
    if ranking.baseline:
        for x, own in list(ranking.baseline_gaps.items())[:MANY]:
            if x is not ranking.baseline:
                aside = f", and {warning_clause(x.warning)}" if x.warning else ""
                yield (
                    f"With {title(ranking, x)} the mean is {x.score.mean:.2%}, {gain(own)} points "
                    f"beside the baseline: {own.verdict}{aside}."
                )
        return
    others, tied = ranking.settings[1:], ranking.contenders
    if ranking.varied and len(others) < FEW:
        for x in others:
            if (gap := ranking.gaps.get(x)) and gap.verdict != Verdict.IDENTICAL:
                aside = f", and {warning_clause(x.warning)}" if x.warning else ""
                yield (
                    f"With {title(ranking, x)} the mean is {x.score.mean:.2%}, "
                    f"{points(gap)} points below the best: {gap.verdict}{aside}."
                )
    elif len(tied) < len(ranking.settings):
        worse = len(ranking.settings) - len(tied)
        yield f"{worse} {'finalist is' if worse == 1 else 'finalists are'} worse than the best."


def _budget(ranking: Ranking) -> Iterator[str]:
    if ranking.shares_budget:
        yield (
            f"Every finalist trains for {ranking.best.setting.text('epochs')} epochs, the "
            "study's budget: none was found to do better with fewer."
        )


def _rules(ranking: Ranking) -> Iterator[str]:
    if ranking.varied != ["hidden"] or not all(
        x.setting.number("hidden") for x in ranking.settings if x.rules
    ):
        return
    families: dict[str, list[Finalist]] = defaultdict(list)
    for finalist in sorted(ranking.settings, key=lambda x: x.parameters):
        for rule in finalist.families:
            families[rule].append(finalist)
    for rule, members in families.items():
        sizes = span([x.setting.value("hidden") for x in members], "{}")
        means = [x.score.mean for x in members]
        gaps = span([100 * (ranking.best.score.mean - x) for x in means], "{:.2f}")
        verdicts = " or ".join(dict.fromkeys(verdict(ranking, x) for x in members))
        outcome = f"{gaps} points below the best, {verdicts}"
        if members == [ranking.best]:
            outcome = "the best" if len(ranking.contenders) == 1 else "among the best"
        yield f"The rule {rule} gives {sizes} nodes and {span(means, '{:.2%}')}: {outcome}."


def _size(ranking: Ranking) -> Iterator[str]:
    sizes = sorted(ranking.gaps, key=lambda x: x.parameters)
    if ranking.varied != ["hidden"] or len(sizes) < 3:
        return
    if (largest := sizes[-1]).parameters < 2 * sizes[0].parameters:
        return
    gap = ranking.gaps[largest]
    fit = (
        f"the largest, with {title(ranking, largest)}, classifies "
        f"{largest.train_accuracy:.2%} of its training images correctly, and "
        f"{largest.accuracy.mean:.2%} of the validation images"
    )
    if gap.verdict == Verdict.BEST:
        yield f"There is no sign that size hurts: {fit}, the highest mean."
    elif gap.verdict in AS_GOOD:
        yield f"Size costs less than {ranking.outline.tolerance:g} points, if anything: {fit}."
    elif gap.verdict == Verdict.OPEN:
        yield f"The runs can't tell whether size hurts: {fit}, {points(gap)} points below the best."
    elif largest.train_accuracy >= ranking.best.train_accuracy:
        yield f"Large networks overfit here: {fit}, below the best on validation alone."
    else:
        yield f"Large networks do worse here, and on their training images too: {fit}."


def _lines(ranking: Ranking, field: str) -> Iterator[tuple[str, list[Finalist]]]:
    """The finalists that differ in this field alone, best first, under their common name."""
    others = [name for name in ranking.varied if name != field]
    lines: dict[str, list[Finalist]] = defaultdict(list)
    for finalist in ranking.settings + ranking.diverged if field in ranking.varied else ():
        lines[name_of(finalist, others or ["hidden"])].append(finalist)
    if len(lines) <= FEW:  # with more, the effects say it in fewer words
        yield from lines.items()


def _rates(ranking: Ranking) -> Iterator[str]:
    def rate(finalist: Finalist) -> float:
        return finalist.setting.number("learning_rate") or 0

    for network, line in _lines(ranking, "learning_rate"):
        facts, gaps = [], gaps_to_best([x for x in line if x.runs], ranking.outline)
        top = line[0]
        if tied := [x for x, gap in gaps.items() if gap.verdict in (*AS_GOOD, Verdict.OPEN)]:
            facts.append(f"the best rate is {rate(top):g} ({percent(top.score)} over seeds)")
            if len(tied) > 1:
                rates = listing(f"{x:g}" for x in sorted(rate(x) for x in tied[1:]))
                facts.append(f"though the runs can't tell it from {rates}")
        unstable = [rate(x) for x in line if x.diverged]
        poor = [x for x in gaps if x.score.mean < COLLAPSE * top.score.mean]
        collapsed = [rate(x) for x in poor if rate(x) > rate(top)] + unstable
        limit = "no rate that was tried makes learning collapse"
        if collapsed:
            limit = f"learning collapses at {min(collapsed):g}"
            if unstable:
                where = "there" if min(unstable) == min(collapsed) else f"at {min(unstable):g}"
                limit += f", and training first diverges {where}"
        yield f"With {network}, {'; '.join(filter(None, [', '.join(facts), limit]))}."


def _more_data(ranking: Ranking) -> Iterator[str]:
    everything = ranking.outline.training_images
    for network, line in _lines(ranking, "train_size"):
        sizes = {
            min(x.setting.number("train_size") or everything, everything): x for x in line if x.runs
        }
        if len(sizes) > 1:
            steps = [(size, sizes[size].score.mean) for size in sorted(sizes)]
            shown = dict.fromkeys([steps[0], steps[-2], steps[-1]])
            course = listing(f"{accuracy:.2%} from {size:,.0f}" for size, accuracy in shown)
            yield f"With {network}, {ranking.metric_title} is {course} training images."


def _architectures(ranking: Ranking) -> Iterator[str]:
    kinds: dict[str, list[Finalist]] = defaultdict(list)
    for finalist in ranking.settings if "conv" in ranking.varied else ():
        kinds[name_of(finalist, ["conv"])].append(finalist)
    for kind, members in kinds.items():
        sizes = span([x.parameters for x in members], "{:,}")
        means = span([x.score.mean for x in members], "{:.2%}")
        yield f"With {kind}, {sizes} parameters give {means}."


def _duration(ranking: Ranking) -> Iterator[str]:
    if not asks_for_duration(ranking):
        return
    for finalist in (chosen := ranking.settings[:FEW]):
        accuracy, loss = (finalist.curves(f"validation_{x}") for x in ("accuracy", "loss"))
        if not len(curve := accuracy.mean(axis=0)):
            continue
        peak, near = int(curve.argmax()), enough_epochs(ranking, finalist)
        yield (
            f"With {title(ranking, finalist)}, accuracy peaks at epoch {peak + 1} "
            f"({curve[peak]:.2%}) and is within sampling error of that from epoch {near}. "
            f"{overfitting(loss, accuracy, len(chosen))}"
        )


def overfitting(loss: np.ndarray, accuracy: np.ndarray, tests: int = 1) -> str:
    """What (seeds, epochs) validation curves show, as one of `tests` such statements."""
    if len(loss) < 2 or loss.shape[1] < LONG_TRAINING // 2:
        return "There are too few seeds or epochs to test for overfitting."
    _, low, high = late_rise(loss, tests)
    if high < 0:
        return "Validation loss is still falling at the end, so overfitting does not appear."
    if low <= 0:
        return f"Validation loss shows no clear rise, though one of up to {high:.2g} may be missed."
    drop, least, most = (100 * x for x in late_rise(-accuracy, tests))
    harm = f"falls by {drop:.2f} points ({least:.2f} to {most:.2f})"
    if least <= 0:
        harm = f"falls by {most:.2f} points at most" if most > 0 else "still rises"
    return (
        f"Overfitting appears: validation loss rises after about epoch "
        f"{loss.mean(axis=0).argmin() + 1}, and towards the end accuracy {harm}."
    )


def _speed(ranking: Ranking) -> Iterator[str]:
    if ranking.varied == ["backend"] and len(ranking.settings) > 1:
        by_time = sorted((x.train_seconds, brief(x.setting, "backend")) for x in ranking.settings)
        times = (
            f"{seconds(time)} s with {name} ({time / by_time[0][0]:.1f}x)" for time, name in by_time
        )
        yield f"Training takes {listing(times)}."


def _effects(ranking: Ranking) -> Iterator[str]:
    if found := effects(ranking):
        yield effects_sentence(found)


def _costs(ranking: Ranking) -> Iterator[str]:
    """Times are left to the table, since they differ from one machine to the next."""
    known = sorted((x for x in ranking.settings if x.size), key=lambda x: x.size)
    if ranking.outline.has_models and len({x.size for x in known}) > 1:
        small, large = known[0], known[-1]
        yield (
            f"Sizes run from {size(small.size)} ({title(ranking, small)}) to {size(large.size)} "
            f"({title(ranking, large)})."
        )
