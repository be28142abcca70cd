"""What a reader should know before relying on a study's findings."""

from collections import Counter
from collections.abc import Iterator

from digitlab.analysis.findings import shares_budget
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import number, shown
from digitlab.analysis.statistics import Verdict
from digitlab.analysis.wording import listing

EDGE = 0.1  # the share of a range that counts as its edge
FEW_IMAGES = 2_000  # with fewer validation images, cross-validation is worth its time


def cautions(ranking: Ranking) -> list[str]:
    return [text for check in (_incomplete, _edges, _power) for text in check(ranking)]


def _incomplete(ranking: Ranking) -> Iterator[str]:
    if not ranking.study.finished:
        yield "The study is unfinished: run its script again to finish it."
    elif ranking.missing_groups > 0:
        yield (
            f"{ranking.missing_groups} of the compared settings are missing, since their runs were "
            "deleted: restore them, or run the script again."
        )
    elif any(len(x.repeats) < ranking.outline.seeds * x.folds for x in ranking.settings):
        yield "Some finalists lack seeds, whose runs were deleted or failed: run the script again."
    yield from ranking.outline.remarks
    if ranking.study.timed_out:
        yield (
            f"The timeout ended tuning after {len(ranking.trials)} trials, so a gap may be due to "
            "poor tuning: run the script again without it."
        )
    if ranking.lost_groups:
        yield f"Every tuning trial diverged with {listing(sorted(ranking.lost_groups))}."
    causes = Counter(run.cause for run in ranking.runs if run.ending == "failed")
    for cause, count in causes.most_common(3):
        yield f"{count} of the runs failed: {cause}"


def _edges(ranking: Ranking) -> Iterator[str]:
    best = ranking.best
    for name, allowed in ranking.ranges(best.repeats[0]).items():
        value = number(best.config, name)
        is_budget = name == "epochs" and len(ranking.settings) > 1 and shares_budget(ranking)
        if value is not None and not allowed.choices and not is_budget:
            share = allowed.share(value)
            if share > 1 - EDGE or (share < EDGE and value > 0):
                yield _at_edge(ranking, name, share > 0.5)
    for name in set(ranking.varied) - {"train_size"}:
        values = [number(x.config, name) for x in ranking.settings + ranking.diverged]
        tried = sorted({value for value in values if value is not None})
        # A winner at the edge says little if its neighbours are as good.
        is_alone = {number(x.config, name) for x in ranking.contenders} == {values[0]}
        at_edge = (
            None not in values and len(tried) > 2 and values[0] in (tried[0] or None, tried[-1])
        )
        if is_alone and at_edge:
            yield _at_edge(ranking, name, values[0] == tried[-1])


def _at_edge(ranking: Ranking, name: str, is_upper: bool) -> str:
    return (
        f"The best value of {name}, {shown(ranking.best.config, name)}, lies at the "
        f"{'upper' if is_upper else 'lower'} edge of its range: a better one may lie beyond."
    )


def _power(ranking: Ranking) -> Iterator[str]:
    outline, undecided = ranking.outline, len(ranking.with_verdict(Verdict.OPEN))
    if ranking.best.accuracy.count == 1:
        yield "One seed gives no interval: raise --seeds before you rely on a verdict."
    elif undecided:
        remedy = "More --seeds may settle it."
        if outline.validation_images < FEW_IMAGES and not outline.folds:
            remedy = f"{outline.validation_images:,} validation images are few: try --folds 5."
        yield (
            f"For {undecided} of the finalists the runs can't tell: the gap to the best may be "
            f"zero, or over {outline.tolerance:g} points. {remedy}"
        )
    lengths = {x.config.epochs for x in ranking.settings}
    if ranking.varied and "epochs" in ranking.tuned and len(lengths) > 1:
        yield (
            f"The finalists train for {min(lengths)} to {max(lengths)} epochs, as tuning chose. "
            "Part of a gap between them may be due to that."
        )
