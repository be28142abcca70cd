"""How a study was done, in paragraphs that a paper could quote."""

from collections import Counter

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.statistics import interval
from digitlab.analysis.verdicts import confirming_seeds
from digitlab.analysis.wording import listing


def method(ranking: Ranking) -> list[str]:
    run, study = ranking.smallest.best_run, ranking.study
    settings = ", ".join(f"{name}={value}" for name, value in run.config.as_text().items())
    versions = ", ".join(" ".join(pair) for pair in run.origin.versions.items())
    test = "No test image played a part in the search or the ranking."
    if study.test_opened:
        test += f" The test set was first opened for a report on {study.test_opened}."
    return [
        f"{_data(ranking)} {_search(ranking)}{_scoring(ranking)} {test}",
        _statistics(ranking),
        f"The recommended model's settings: {settings}.",
        f"Data fingerprint {run.origin.fingerprint}. Made with {versions}.",
    ]


def _data(ranking: Ranking) -> str:
    x = ranking.outline
    if x.folds:
        return (
            f"Finalists were cross-validated in {x.folds} stratified folds of the "
            f"{x.validation_images:,} training images of {x.data}."
        )
    return (
        f"Networks were trained on {x.training_images:,} images of {x.data}, and validated on "
        f"{x.validation_images:,} others."
    )


def _search(ranking: Ranking) -> str:
    if not ranking.trials:
        return ""
    outline, endings = ranking.outline, Counter(run.ending for run in ranking.trials)
    spaces = [ranking.ranges(run) for run in ranking.trials]
    ranges = [
        f"{name} {listing(dict.fromkeys(str(space[name]) for space in spaces), 3)}"
        for name in ranking.tuned
    ]
    seeds = "one seed"
    if outline.trial_seeds > 1 and ranking.study.is_cross_fitted:
        seeds = f"{outline.trial_seeds} seeds each"
    choice = "Each group's best trial was its finalist."
    if outline.groups:
        choice = "A Gaussian process fitted to all trials chose each group's finalist."
    return (
        f"Optuna ran {endings.total()} tuning trials on {seeds} "
        f"({', '.join(f'{count} {ending}' for ending, count in endings.most_common())}) with "
        f"{listing(filter(None, [outline.sampler, outline.pruner]))}, over {'; '.join(ranges)}. "
        f"{choice} Finalists were trained again on fresh seeds, and only those runs are ranked. "
    )


def _scoring(ranking: Ranking) -> str:
    kept = f"A run keeps the epoch with the highest validation {ranking.metric_title}"
    if not ranking.study.is_cross_fitted:
        return f"{kept}, and is ranked by that maximum."
    return (
        f"{kept}. Its score is cross-fitted: each half of the validation images is scored at the "
        "epoch that the other half chose."
    )


def _statistics(ranking: Ranking) -> str:
    outline, (low, high) = ranking.outline, interval(ranking.best.sample)
    folds = " Nadeau and Bengio's correction allows for the overlap of the folds."
    return (
        "Each ± is half of a 95% Student's t interval over seeds, with the variance pooled among "
        f"settings of like score. Over seeds and images, the best score lies between {low:.2%} and "
        f"{high:.2%}. The interval of a gap covers seeds and images (by a paired jackknife), and "
        "allows for the number of comparisons (Holm), for having picked the best (Hsu), and for "
        f"the further seeds that an open verdict gets.{folds if outline.folds else ''} A setting "
        f"is equivalent if that interval ends below {outline.tolerance:g} points on at least "
        f"{confirming_seeds(outline.tolerance / 100)} seeds, and clearly worse if it starts above "
        "zero and reaches further. One whose seeds scatter too widely for that, though each alone "
        "is far behind, is worse on every seed, and the range of its seeds is given. The best of "
        "many settings looks a little better than it is; a test score has no such bias."
    )
