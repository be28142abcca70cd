"""What a reader should know before relying on a study's findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from digitlab.analysis.headline import tuned_edges
from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import FEW_IMAGES
from digitlab.analysis.verdicts import Verdict, confirming_seeds
from digitlab.analysis.wording import listing, names_of, title
from digitlab.model.setting import MODEL


def cautions(ranking: Ranking) -> list[str]:
    return [text for check in (_incomplete, _edges, _power) for text in check(ranking)]


def _incomplete(ranking: Ranking) -> Iterator[str]:
    seeded = [x for x in ranking.settings if not x.is_seedless]
    if any(len(x.repeats) < ranking.outline.seeds * x.folds for x in seeded):
        yield f"Some finalists lack seeds, whose runs failed: {ranking.study.remedy}."
    yield from ranking.outline.remarks
    if ranking.study.timed_out:
        yield (
            f"The timeout ended tuning after {len(ranking.trials)} trials, so a gap may be due to "
            "poor tuning: run the script again without it."
        )
    if ranking.lost_groups and not ranking.outline.has_models:
        yield f"Every tuning trial diverged with {listing(sorted(ranking.lost_groups))}."
    for name, cause in ranking.failed_models.items():
        yield f"The model {name} failed, and is not ranked: {cause}"
    if ranking.outline.baseline and not ranking.baseline:
        yield "The baseline did not train, so the gaps are to the best."
    for x in ranking.settings:
        if remark := next(filter(None, (run.remark for run in x.runs)), ""):
            yield f"A warning came with {title(ranking, x)}: {remark}"
    lost = (run for run in ranking.runs if run.ending == "failed")
    causes = Counter(x.cause for x in lost if x.setting.text(MODEL) not in ranking.failed_models)
    for cause, count in causes.most_common(3):
        yield f"{count} of the runs failed: {cause}"


def _edges(ranking: Ranking) -> Iterator[str]:
    """The headline has the edges of the best. A rival at an edge may have been held back."""
    rivals = [x for x in ranking.settings if x not in (ranking.best, ranking.smallest)]
    at_edge = defaultdict(list)
    for rival in rivals:
        for edge in tuned_edges(ranking, rival).items():
            at_edge[edge].append(rival)
    for (name, side), found in at_edge.items():
        which = f"{len(found)} of the other finalists"
        if ranking.outline.has_models:
            which = names_of(found, [MODEL])
        yield (
            f"For {which}, {name} lies at the {side} edge of its range: "
            "a wider range may narrow the gap."
        )


def _power(ranking: Ranking) -> Iterator[str]:
    outline = ranking.outline
    close = [x for x, gap in ranking.judged.items() if gap.lacks_seeds]
    undecided = [x.verdict for x in ranking.judged.values()].count(Verdict.OPEN) - len(close)
    if ranking.best.score.count == 1 and not ranking.best.is_seedless:
        yield "One seed gives no interval: raise --seeds before you rely on a verdict."
    elif undecided:
        remedy = "More --seeds may settle it."
        if outline.validation_images < FEW_IMAGES and not outline.folds:
            remedy = f"{outline.validation_images:,} validation images are few: try --folds 5."
        yield (
            f"For {undecided} of the finalists the runs can't tell: the gap may be zero, "
            f"or over {outline.tolerance:g} points. {remedy}"
        )
    if close:
        needed = confirming_seeds(outline.tolerance / 100)
        yield (
            f"With {names_of(close, ranking.outline.telling_fields)} the gap is within "
            f"{outline.tolerance:g} points so far, but a rare bad seed may not have shown. "
            f"To be called equivalent, a setting needs --seeds {needed}."
        )
    lengths = {x.setting.value("epochs") for x in ranking.settings} - {None}
    if ranking.varied and "epochs" in ranking.tuned and len(lengths) > 1:
        yield (
            f"The finalists train for {min(lengths)} to {max(lengths)} epochs, as tuning chose. "
            "Part of a gap between them may be due to that."
        )
