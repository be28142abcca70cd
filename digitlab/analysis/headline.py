"""A study's answer in a few sentences: in words, in figures, and how far it holds."""

from collections.abc import Callable, Iterator

import numpy as np

from digitlab.analysis.effects import effects
from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.statistics import sampling_error
from digitlab.analysis.verdicts import AS_GOOD, Verdict
from digitlab.analysis.wording import (
    brief,
    figure,
    name_of,
    names_of,
    span,
    title,
    warning_clause,
)

EDGE = 0.1  # the share of a range that counts as its edge
LONG_TRAINING = 20  # epochs; a shorter curve says little about when to stop


def headline(ranking: Ranking) -> list[str]:
    return [*filter(None, [_in_words(ranking)]), *_result(ranking), *_limits(ranking)]


def asks_for_duration(ranking: Ranking) -> bool:
    asks_otherwise = {"epochs", "train_size"} & {*ranking.varied, *ranking.tuned}
    if ranking.outline.has_models or len(ranking.varied) > 2:
        return False
    return not asks_otherwise and (ranking.best.setting.number("epochs") or 0) >= LONG_TRAINING


def enough_epochs(ranking: Ranking, finalist: Finalist) -> int:
    """The first epoch whose mean accuracy is within sampling error of the highest."""
    curve = finalist.curves("validation_accuracy").mean(axis=0)
    slack = sampling_error(curve.max(initial=0), ranking.outline.validation_images)
    return int(np.argmax(curve >= curve.max() - slack)) + 1 if len(curve) else 0


def tuned_edges(ranking: Ranking, finalist: Finalist) -> dict[str, str]:
    """The tuned settings that ended at an edge of their range, and at which."""
    found = {}
    for name, allowed in ranking.ranges(finalist.repeats[0]).items():
        value = finalist.setting.number(name)
        if value is None or allowed.choices or (name == "epochs" and ranking.shares_budget):
            continue
        if allowed.share(value) > 1 - EDGE:
            found[name] = "upper"
        elif allowed.share(value) < EDGE and value > 0:
            found[name] = "lower"
    return found


def _in_words(ranking: Ranking) -> str:
    """The answer to the question that a study of this design asks, if it is a usual one."""
    varied, pick = ranking.varied, ranking.smallest
    if ranking.baseline:
        return _on_baseline(ranking, ranking.baseline)
    if not varied and ranking.tuned:
        return f"The best that the search found is {pick.score.mean:.2%} {ranking.metric_title}."
    if varied == ["backend"] and len(ranking.gaps) > 1:
        return _on_backends(ranking)
    if len(varied) > 2 and (found := effects(ranking)):
        if not found[0].is_clear:
            return "No varied setting is shown to matter."
        return f"What matters most is {found[0].title}."
    if "learning_rate" in varied:
        return f"The best learning rate is {brief(ranking.best.setting, 'learning_rate')}."
    if "train_size" in varied:
        return _on_more_data(ranking)
    if "conv" in varied:
        return _helps(ranking, "Convolutions", lambda x: x.setting.text("conv") != "none")
    if varied == ["hidden"] and any("x" in x.setting.text("hidden") for x in ranking.gaps):
        return _helps(ranking, "More layers", lambda x: "x" in x.setting.text("hidden"))
    if asks_for_duration(ranking) and not ranking.tuned:
        return f"About {enough_epochs(ranking, pick)} epochs are enough."
    if varied == ["hidden"] and len(ranking.gaps) > 1 and not pick.warning:
        return _on_size(ranking)
    return ""


def _on_baseline(ranking: Ranking, baseline: Finalist) -> str:
    kinds = {
        "better": (Verdict.BETTER, Verdict.BETTER_ON_EVERY_SEED),
        "equivalent": (Verdict.EQUIVALENT, Verdict.IDENTICAL),
        "worse": (Verdict.WORSE, Verdict.WORSE_ON_EVERY_SEED),
        "not clearly different": (Verdict.OPEN,),
    }
    parts = []
    for word, verdicts in kinds.items():
        if found := [x for x, gap in ranking.baseline_gaps.items() if gap.verdict in verdicts]:
            names = names_of(found, ranking.outline.telling_fields)
            parts.append(f"{names} {'is' if len(found) == 1 else 'are'} {word}")
    return f"Compared with {title(ranking, baseline)}: {'; '.join(parts)}." if parts else ""


def _on_backends(ranking: Ranking) -> str:
    alike = "The backends differ in what they learn"
    if len(ranking.with_verdict(*AS_GOOD)) == len(ranking.settings):
        alike = "The backends learn equally well"
    elif len(ranking.contenders) == len(ranking.settings):
        alike = "No backend is shown to learn better than another"
    fastest = min(ranking.settings, key=lambda x: x.train_seconds)
    return f"{alike}, and {brief(fastest.setting, 'backend')} is the fastest."


def _on_more_data(ranking: Ranking) -> str:
    others = [name for name in ranking.varied if name != "train_size"]
    line = [x for x in ranking.settings if name_of(x, others) == name_of(ranking.best, others)]
    line.sort(key=lambda x: x.setting.number("train_size") or np.inf)
    if len(line) < 2:
        return ""
    gain = 100 * (line[-1].score.mean - line[0].score.mean)
    first, last = (x.setting.text("train_size") for x in (line[0], line[-1]))
    change = "gains" if gain >= 0 else "loses"
    return f"Going from {first} to {last} training images {change} {abs(gain):.1f} points."


def _helps(ranking: Ranking, subject: str, has_it: Callable[[Finalist], bool]) -> str:
    without = {gap.verdict for x, gap in ranking.gaps.items() if not has_it(x)}
    if not without or not any(map(has_it, ranking.gaps)):
        return ""
    if without & {Verdict.IDENTICAL, Verdict.EQUIVALENT}:
        return f"{subject} gain less than {ranking.outline.tolerance:g} points."
    if without & {Verdict.BEST, Verdict.OPEN}:
        return f"{subject} are not shown to help."
    return f"{subject} help."


def _on_size(ranking: Ranking) -> str:
    pick, least = ranking.smallest, min(ranking.contenders, key=lambda x: x.parameters)
    if least.setting.text("hidden") == "none":
        return "A hidden layer is not shown to help."
    nodes = f"{pick.setting.text('hidden')} hidden nodes"
    is_largest = pick.parameters == max(x.parameters for x in ranking.settings)
    answer = f"{nodes}, the most that were tried, do best" if is_largest else f"{nodes} are enough"
    if least is not pick:
        return f"{answer}, though as few as {least.setting.text('hidden')} may do."
    return f"{answer}."


def _result(ranking: Ranking) -> Iterator[str]:
    best, tied, pick = ranking.best, ranking.contenders, ranking.smallest
    if len(ranking.settings) == 1:
        yield f"The result with {title(ranking, best)} is {figure(ranking, best)}."
        return
    if len(tied) == 1:
        yield f"The best result comes with {title(ranking, best)}: {figure(ranking, best)}."
        return
    names = (
        names_of(tied, ranking.outline.telling_fields)
        if ranking.varied
        else f"{len(tied)} finalists"
    )
    if ranking.baseline:  # whose verdicts have been given, and are not those against the best
        yield f"The highest mean comes with {title(ranking, best)}: {figure(ranking, best)}."
    elif len(ranking.with_verdict(Verdict.IDENTICAL)) == len(tied) - 1:
        yield f"The scores with {names} are identical: {figure(ranking, best)}."
    else:
        aside = ", too close to name a winner" if ranking.is_close else ""
        means = span([x.score.mean for x in tied], "{:.2%}")
        yield f"The best results come with {names}{aside}: {means} {ranking.metric_title}."
    yield f"We recommend {title(ranking, pick)}: {_reason(ranking)}."
    if pick.warning:
        yield f"But {warning_clause(pick.warning)}."


def _reason(ranking: Ranking) -> str:
    within = f"shown to be within {ranking.outline.tolerance:g} points of the best"
    as_good = ranking.with_verdict(*AS_GOOD)
    if len(as_good) == 1:
        return f"it has the highest mean, and no other is {within}"
    if ranking.varied == ["backend"]:
        return f"the fastest that is {within}"
    if len({x.cost for x in as_good}) > 1:
        return f"the smallest that is {within}"
    if ranking.smallest is ranking.baseline:
        return f"it is {within}, and the others are no cheaper"
    return "it has the highest mean, and the others are no cheaper"


def _limits(ranking: Ranking) -> Iterator[str]:
    improving = [x for x in ranking.settings if x.is_improving]
    if improving and "epochs" not in ranking.varied:
        epochs = span([int(x.setting.number("epochs") or 0) for x in improving], "{}")
        budget = (
            f"This holds only for a budget of {epochs} {'epoch' if epochs == '1' else 'epochs'}"
        )
        if len(ranking.settings) == 1:
            yield f"{budget}: it was still improving."
        else:
            yield (
                f"{budget}: {len(improving)} of the {len(ranking.settings)} finalists were still "
                "improving, so longer training may change the order."
            )
    edges = {name: (ranking.best, side) for name, side in _varied_edges(ranking)}
    for finalist in ranking.best, ranking.smallest:
        edges |= {name: (finalist, side) for name, side in tuned_edges(ranking, finalist).items()}
    for name, (finalist, side) in edges.items():
        yield (
            f"The best value of {name}, {brief(finalist.setting, name)}, lies at the {side} edge "
            "of its range: a better one may lie beyond."
        )


def _varied_edges(ranking: Ranking) -> Iterator[tuple[str, str]]:
    for name in ranking.varied:
        values = {x.setting.number(name) for x in ranking.settings + ranking.diverged}
        tried, best = sorted(x for x in values if x is not None), ranking.best.setting.number(name)
        # A winner at the edge says little if its neighbours are as good.
        is_alone = {x.setting.number(name) for x in ranking.contenders} == {best}
        if is_alone and name != "train_size" and None not in values and len(tried) > 2:
            if best == tried[-1]:
                yield name, "upper"
            elif best == tried[0] != 0:
                yield name, "lower"
