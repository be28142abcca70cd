"""Figures and settings as the report and the terminal both show them."""

from collections.abc import Iterable
from pathlib import PurePath

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.statistics import Estimate
from digitlab.analysis.verdicts import ON_EVERY_SEED, Gap
from digitlab.model.scoring import says_chance
from digitlab.model.setting import MODEL, Setting

WIDEST_MARGIN = 0.1
LONGEST_LISTING = 130  # characters
PHRASES = {
    MODEL: "{}",
    "hidden": "{} hidden nodes",
    "hidden none": "no hidden layer",
    "conv": "{} channels",
    "conv none": "no convolution",
    "epochs": "{} epochs",
    "backend": "the {} backend",
    "deskew True": "deskewing",
    "deskew False": "no deskewing",
    "train_size": "{} training images",
    "train_size none": "all training images",
    "bias True": "biases",
    "bias False": "no biases",
    "optimizer": "the {} optimiser",
}


def is_erratic(value: Estimate) -> bool:
    """Its interval is too wide to mean anything, so the range of its seeds is shown."""
    margin = value.margin or 0
    return margin > min(WIDEST_MARGIN, value.mean, max(1 - value.mean, WIDEST_MARGIN / 10))


def percent(value: Estimate) -> str:
    if is_erratic(value):
        return f"{value.mean:.2%} (seeds {value.lowest:.1%} to {value.highest:.1%})"
    return f"{value.mean:.2%}" + ("" if value.margin is None else f" ± {100 * value.margin:.2f}")


def gain(gap: Gap) -> str:
    """A gap as points above the baseline."""
    text = f"{0 - 100 * gap.mean:+.2f}"
    if gap.low is None or gap.high is None or gap.low == gap.high:
        return text
    kind = "seeds " if gap.verdict in ON_EVERY_SEED else ""
    return f"{text} ({kind}{-100 * gap.high:+.2f} to {-100 * gap.low:+.2f})"


def points(gap: Gap) -> str:
    if gap.low is None or gap.high is None or gap.low == gap.high:
        return f"{100 * gap.mean:.2f}"
    kind = "seeds " if gap.verdict in ON_EVERY_SEED else ""
    return f"{100 * gap.mean:.2f} ({kind}{100 * gap.low:.2f} to {100 * gap.high:.2f})"


def seconds(value: float) -> str:
    return f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def listing(items: Iterable[str], most: int = 6) -> str:
    *first, last = names = list(items)
    if len(names) > most:
        first, last = names[: most - 1], f"{len(names) - most + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def size(count: int) -> str:
    """Of bytes."""
    count = int(float(f"{count:.3g}"))
    unit = min((len(str(count)) - 1) // 3, 3)
    return f"{count / 1000**unit:.3g} {('B', 'kB', 'MB', 'GB')[unit]}"


def brief(setting: Setting, name: str) -> str:
    """A field for a reader: a sampler's long fractions are cut, and a file goes by its name."""
    text, number = setting.text(name), setting.number(name)
    if name == "backend":
        return PurePath(text.rpartition("@")[0] or text).name
    return f"{number:.5g}" if number is not None and len(text) > 12 else text


def name_of(finalist: Finalist, names: Iterable[str]) -> str:
    """A setting in words, by some of its fields."""
    setting, phrases = finalist.setting, []
    for name in names:
        if MODEL not in setting.values or name in setting.values:
            text = brief(setting, name)
            usual = PHRASES.get(name, name.replace("_", " ") + " {}").format(text)
            phrases.append(PHRASES.get(f"{name} {text}", usual))
    return ", ".join(phrases)


def names_of(finalists: list[Finalist], names: list[str]) -> str:
    """Several settings in words: "397, 533 and 800 hidden nodes". Too many are only counted."""
    if names == ["hidden"] and all(x.setting.text("hidden") != "none" for x in finalists):
        by_size = sorted(finalists, key=lambda x: x.parameters)
        return f"{listing((x.setting.text('hidden') for x in by_size), 8)} hidden nodes"
    brackets = "({})" if len(names) > 1 and len(finalists) > 1 else "{}"
    text = listing((brackets.format(name_of(x, names)) for x in finalists), 8)
    if len(text) > LONGEST_LISTING and len(finalists) > 1:
        return f"{len(finalists)} of the {'models' if MODEL in names else 'settings'}"
    return text


def figure(ranking: Ranking, finalist: Finalist) -> str:
    """Its score in a sentence, with what the interval covers and what the figure hides."""
    count = finalist.score.count
    seeds = f"the mean of {count} fresh seeds" if count > 1 else "one seed"
    if finalist.is_seedless:
        seeds = "the same on every seed"
    elif finalist.score.margin is not None and not is_erratic(finalist.score):
        seeds += ", with its 95% interval over seeds"
    text = f"{percent(finalist.score)} validation {ranking.metric_title} ({seeds})"
    return f"{text}, but {warning_clause(finalist.warning)}" if finalist.warning else text


def warning_clause(warning: str) -> str:
    return f"it {warning}" if says_chance(warning) else f"it gets {warning}"


def span(values: list[float] | list[int], form: str) -> str:
    return " to ".join(dict.fromkeys(form.format(x) for x in (min(values), max(values))))


def verdict(ranking: Ranking, finalist: Finalist) -> str:
    if finalist.diverged:
        unit = "runs" if ranking.outline.folds else "seeds"
        return f"diverged on {len(finalist.diverged)} of {len(finalist.repeats)} {unit}"
    return str(ranking.judged[finalist].verdict)


def title(ranking: Ranking, finalist: Finalist) -> str:
    """A finalist in words, by the fields that tell it from the others."""
    return name_of(finalist, ranking.outline.telling_fields)
