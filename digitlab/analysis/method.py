"""How a study was done, in paragraphs that a paper could quote."""

from collections import Counter

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.statistics import interval
from digitlab.analysis.verdicts import confirming_seeds
from digitlab.analysis.wording import listing


def method(ranking: Ranking) -> list[str]:
    run, study = ranking.smallest.best_run, ranking.study
    versions = ", ".join(" ".join(pair) for pair in run.origin.versions.items())
    test = "No test image played a part in the search or the ranking."
    if study.test_opened:
        test += f" The test set was first opened for a report on {study.test_opened}."
    return [
        f"{_data(ranking)} {_search(ranking)}{_scoring(ranking)} {test}",
        _statistics(ranking),
        _models(ranking),
        f"Data fingerprint {run.origin.fingerprint}. Made with {versions}.",
    ]


def _models(ranking: Ranking) -> str:
    if not ranking.outline.has_models:
        return (
            f"The recommended model has the default settings, but for {_recipe(ranking.smallest)}."
        )
    each = "; ".join(f"{x.label}: {_recipe(x)}" for x in ranking.settings)
    return f"The models have the default settings, but for these. {each}."


def _recipe(finalist: Finalist) -> str:
    setting = finalist.setting
    names = [name for name in setting.telling if name != "seed"]
    return ", ".join(f"{name}={setting.text(name)}" for name in names) or "its seed"


def _data(ranking: Ranking) -> str:
    x = ranking.outline
    if x.folds:
        return (
            f"Finalists were cross-validated in {x.folds} stratified folds of the "
            f"{x.validation_images:,} training images of {x.data}."
        )
    return (
        f"Models were trained on {x.training_images:,} images of {x.data}, and validated on "
        f"{x.validation_images:,} others."
    )


def _search(ranking: Ranking) -> str:
    if not ranking.trials:
        return ""
    outline, endings = ranking.outline, Counter(run.ending for run in ranking.trials)
    spaces = [ranking.ranges(run) for run in ranking.trials]
    ranges = [
        f"{name} {listing(dict.fromkeys(str(space[name]) for space in spaces if name in space), 3)}"
        for name in ranking.tuned
        if any(name in space for space in spaces)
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
    allowance = "(Holm), for having picked the best (Hsu),"
    if ranking.baseline:
        allowance = "with the baseline (Bonferroni),"
    folds = " Nadeau and Bengio's correction allows for the overlap of the folds."
    return (
        "Each ± is half of a 95% Student's t interval over seeds, with the variance pooled among "
        f"settings of like score. Over seeds and images, the best score lies between {low:.2%} and "
        f"{high:.2%}. The interval of a gap covers seeds and images (by a paired jackknife), and "
        f"allows for the number of comparisons {allowance} and for "
        f"the further seeds that an open verdict gets.{folds if outline.folds else ''} A setting "
        f"is equivalent if that interval stays within {outline.tolerance:g} points on at least "
        f"{confirming_seeds(outline.tolerance / 100)} seeds, and clearly worse or better if it "
        "leaves out zero and reaches further. One whose seeds scatter too widely for that, though "
        "each alone is far behind, is worse on every seed, and the range of its seeds is given. "
        "The best of many settings looks a little better than it is; a test score has no such bias."
    )
