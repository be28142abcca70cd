"""Figures and settings as the report and the terminal both show them."""

from collections.abc import Iterable
from pathlib import PurePath

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.records import shown
from digitlab.analysis.statistics import Estimate
from digitlab.analysis.verdicts import ON_EVERY_SEED, Gap
from digitlab.model.config import OWN_FILE, Config

WIDEST_MARGIN = 0.1

Table = tuple[list[str], list[list[str]]]  # the header and the rows


def is_erratic(value: Estimate) -> bool:
    """Its interval is too wide to mean anything, so the range of its seeds is shown."""
    margin = value.margin or 0
    return margin > min(WIDEST_MARGIN, value.mean, max(1 - value.mean, WIDEST_MARGIN / 10))


def percent(value: Estimate) -> str:
    if is_erratic(value):
        return f"{value.mean:.2%} (seeds {value.lowest:.1%} to {value.highest:.1%})"
    return f"{value.mean:.2%}" + ("" if value.margin is None else f" ± {100 * value.margin:.2f}")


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


def brief(config: Config, name: str) -> str:
    """A field for a reader: a sampler's long fractions are cut, and a file goes by its name."""
    text = shown(config, name)
    if name == "backend" and (own := OWN_FILE.fullmatch(text)):
        return PurePath(own[1]).name
    return (
        f"{float(text):.5g}"
        if isinstance(getattr(config, name), float) and len(text) > 12
        else text
    )


def name_of(finalist: Finalist, names: Iterable[str]) -> str:
    """A setting in words, by some of its fields."""
    config = finalist.config
    phrases = {
        "hidden": "{} hidden nodes",
        "conv": "no convolution" if shown(config, "conv") == "none" else "{} channels",
        "epochs": "{} epochs",
        "backend": "the {} backend",
        "deskew": "deskewing" if config.deskew else "no deskewing",
        "train_size": "{} training images" if config.train_size else "all training images",
        "bias": "biases" if config.bias else "no biases",
        "optimizer": "the {} optimiser",
    }
    return ", ".join(
        phrases.get(name, name.replace("_", " ") + " {}").format(brief(config, name))
        for name in names
    )


def names_of(finalists: list[Finalist], names: list[str]) -> str:
    """Several settings in words: "397, 533 and 800 hidden nodes"."""
    if names == ["hidden"]:
        by_size = sorted(finalists, key=lambda x: x.parameters)
        return f"{listing((shown(x.config, 'hidden') for x in by_size), 8)} hidden nodes"
    brackets = "({})" if len(names) > 1 and len(finalists) > 1 else "{}"
    return listing(brackets.format(name_of(x, names)) for x in finalists)


def figure(ranking: Ranking, finalist: Finalist) -> str:
    """Its score in a sentence, with what the interval covers and what the figure hides."""
    count = finalist.score.count
    seeds = f"the mean of {count} fresh seeds" if count > 1 else "one seed"
    if finalist.score.margin is not None and not is_erratic(finalist.score):
        seeds += ", with its 95% interval over seeds"
    text = f"{percent(finalist.score)} validation {ranking.metric_title} ({seeds})"
    return f"{text}, but {warning_clause(finalist.warning)}" if finalist.warning else text


def warning_clause(warning: str) -> str:
    return f"it {warning}" if warning.startswith("always") else f"it gets {warning}"


def span(values: list[float] | list[int], form: str) -> str:
    return " to ".join(dict.fromkeys(form.format(x) for x in (min(values), max(values))))


def leaderboard(ranking: Ranking) -> Table:
    """Best first, with the answer in the first columns."""
    naming = ranking.varied or ["hidden"]
    rows = []
    for x in ranking.settings + ranking.diverged:
        gap, judged = ranking.gaps.get(x), verdict(ranking, x)
        if len(ranking.settings) > 1 and x is ranking.smallest:
            judged += ", recommended"
        rows.append(
            {
                **{name: brief(x.config, name) for name in naming},
                f"{ranking.metric_title}, 95% over seeds": percent(x.score) if x.runs else "",
                "warning": x.warning if x.runs else "",
                "verdict": judged,
                "below best": points(gap) if gap and x is not ranking.best else "",
                "rule": ", ".join(x.rules),
                "parameters": f"{x.parameters:,}",
                **{name: brief(x.config, name) for name in columns(ranking)},
                "seeds": str(len(x.by_seed)),
                "seconds": seconds(x.train_seconds) if x.runs else "",
            }
        )
    return as_table(rows)


def as_table(rows: list[dict[str, str]]) -> Table:
    """Without the columns that are empty. A name that ends in a space is a user's own text."""
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    return [name.rstrip() if name[-1] == " " else name.replace("_", " ") for name in names], [
        [row[x] for x in names] for row in rows
    ]


def summary(ranking: Ranking, finalist: Finalist) -> dict[str, object]:
    """A leaderboard's row as plain values. `run_id` is its best seed, which would be registered."""
    config, trained, gap = finalist.config, bool(finalist.runs), ranking.gaps.get(finalist)
    fields = {name: getattr(config, name) for name in columns(ranking)}
    return {
        "run_id": finalist.best_run.id if trained else None,
        **{
            k: config.as_text().get(k, "") if isinstance(x, tuple) else x for k, x in fields.items()
        },
        "learning_rate": config.rate,
        "rule": "; ".join(finalist.rules),
        "parameters": finalist.parameters,
        "seeds": len(finalist.by_seed),
        "diverged": len(finalist.diverged),
        "validation_accuracy": finalist.best_run.validation_accuracy if trained else None,
        "mean_validation_accuracy": finalist.accuracy.mean if trained else None,
        f"mean_validation_{finalist.metric}": finalist.score.mean if trained else None,
        "margin": finalist.score.margin if trained else None,
        "warning": finalist.warning if trained else "",
        "verdict": verdict(ranking, finalist),
        "below_best": gap and gap.mean,
        "below_best_low": gap and gap.low,
        "below_best_high": gap and gap.high,
        "train_seconds": finalist.train_seconds if trained else None,
    }


def columns(ranking: Ranking) -> list[str]:
    names = [*ranking.varied, "hidden", "learning_rate", "epochs", *ranking.tuned]
    return list(dict.fromkeys(names))


def verdict(ranking: Ranking, finalist: Finalist) -> str:
    if finalist.diverged:
        unit = "runs" if ranking.outline.folds else "seeds"
        return f"diverged on {len(finalist.diverged)} of {len(finalist.repeats)} {unit}"
    return str(ranking.gaps[finalist].verdict)


def title(ranking: Ranking, finalist: Finalist) -> str:
    """A finalist in words, by the fields that tell it from the others."""
    return name_of(finalist, ranking.outline.telling_fields)
