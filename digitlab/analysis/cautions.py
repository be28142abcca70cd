"""What a reader should know before relying on a study's findings."""

from collections import Counter
from collections.abc import Iterator

from digitlab.analysis.headline import tuned_edges
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import FEW_IMAGES
from digitlab.analysis.verdicts import Verdict, confirming_seeds
from digitlab.analysis.wording import listing, names_of


def cautions(ranking: Ranking) -> list[str]:
    return [text for check in (_incomplete, _edges, _power) for text in check(ranking)]


def _incomplete(ranking: Ranking) -> Iterator[str]:
    if any(len(x.repeats) < ranking.outline.seeds * x.folds for x in ranking.settings):
        yield f"Some finalists lack seeds, whose runs failed: {ranking.study.remedy}."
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
    """The headline has the edges of the best. A rival at an edge may have been held back."""
    rivals = [x for x in ranking.settings if x not in (ranking.best, ranking.smallest)]
    counts = Counter(edge for x in rivals for edge in tuned_edges(ranking, x).items())
    for (name, side), count in counts.items():
        yield (
            f"For {count} of the other finalists, {name} lies at the {side} edge of its range: "
            "a wider range may narrow the gap."
        )


def _power(ranking: Ranking) -> Iterator[str]:
    outline = ranking.outline
    close = [x for x, gap in ranking.gaps.items() if gap.lacks_seeds]
    undecided = len(ranking.with_verdict(Verdict.OPEN)) - len(close)
    if ranking.best.score.count == 1:
        yield "One seed gives no interval: raise --seeds before you rely on a verdict."
    elif undecided:
        remedy = "More --seeds may settle it."
        if outline.validation_images < FEW_IMAGES and not outline.folds:
            remedy = f"{outline.validation_images:,} validation images are few: try --folds 5."
        yield (
            f"For {undecided} of the finalists the runs can't tell: the gap to the best may be "
            f"zero, or over {outline.tolerance:g} points. {remedy}"
        )
    if close:
        needed = confirming_seeds(outline.tolerance / 100)
        yield (
            f"With {names_of(close, ranking.outline.telling_fields)} the gap is within "
            f"{outline.tolerance:g} points so far, but a rare bad seed may not have shown. "
            f"To be called equivalent, a setting needs --seeds {needed}."
        )
    lengths = {x.config.epochs for x in ranking.settings}
    if ranking.varied and "epochs" in ranking.tuned and len(lengths) > 1:
        yield (
            f"The finalists train for {min(lengths)} to {max(lengths)} epochs, as tuning chose. "
            "Part of a gap between them may be due to that."
        )
