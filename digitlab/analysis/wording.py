"""Figures and settings as the report and the terminal both show them."""

from collections.abc import Iterable

from digitlab.analysis.ranking import Ranking, Setting
from digitlab.analysis.statistics import Estimate
from digitlab.search.design import shown


def percent(value: Estimate) -> str:
    return f"{value.mean:.2%}{_margin(value)}"


def points(value: Estimate) -> str:
    return f"{100 * value.mean:.2f}{_margin(value)}"


def listing(items: Iterable[str], most: int = 6) -> str:
    *first, last = names = list(items)
    if len(names) > most:
        first, last = names[: most - 1], f"{len(names) - most + 1} more"
    return f"{', '.join(first)} and {last}" if first else last


def name_of(setting: Setting, names: Iterable[str]) -> str:
    """A setting in words, by some of its fields."""
    config = setting.config
    phrases = {
        "hidden": "{} hidden nodes",
        "epochs": "{} epochs",
        "backend": "the {} backend",
        "deskew": "deskewing" if config.deskew else "no deskewing",
    }
    return ", ".join(
        phrases.get(name, name.replace("_", " ") + " {}").format(shown(config, name))
        for name in names
    )


def leaderboard(ranking: Ranking) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, best first."""
    fields = columns(ranking)
    has_rules = any(setting.rules for setting in ranking.settings + ranking.diverged)
    header = [fields[0], *["rule"] * has_rules, "parameters", *fields[1:]]
    header = [name.replace("_", " ") for name in header]
    header += ["accuracy, 95%", "below best", "verdict", "seconds"]
    rows = []
    for setting in ranking.settings + ranking.diverged:
        first, *others = (shown(setting.config, name) for name in fields)
        row = [first, *[", ".join(setting.rules)] * has_rules, f"{setting.parameters:,}", *others]
        row.append(percent(setting.accuracy) if setting.runs else "")
        row += [
            points(setting.shortfall.seeds) if setting.shortfall else "",
            _verdict(ranking, setting),
        ]
        rows.append([*row, f"{setting.mean('train_seconds'):.1f}" if setting.runs else ""])
    return header, rows


def summary(ranking: Ranking, setting: Setting) -> dict[str, object]:
    """A leaderboard's row as plain values. `run_id` is its best seed, which would be registered."""
    config, trained = setting.config, bool(setting.runs)
    return {
        "run_id": setting.best_run.id if trained else None,
        **{name: getattr(config, name) for name in columns(ranking)},
        "hidden": config.as_text()["hidden"],
        "learning_rate": config.rate,
        "rule": "; ".join(setting.rules),
        "parameters": setting.parameters,
        "seeds": len(setting.runs),
        "diverged": len(setting.diverged),
        "validation_accuracy": setting.best_run.score if trained else None,
        "mean_validation_accuracy": setting.accuracy.mean if trained else None,
        "margin": setting.accuracy.margin if trained else None,
        "verdict": _verdict(ranking, setting),
        "train_seconds": setting.mean("train_seconds") if trained else None,
    }


def columns(ranking: Ranking) -> list[str]:
    return list(
        dict.fromkeys([*ranking.varied, "hidden", "learning_rate", "epochs", *ranking.tuned])
    )


def _verdict(ranking: Ranking, setting: Setting) -> str:
    if setting.diverged:
        return (
            f"diverged on {len(setting.diverged)} of {len(setting.diverged + setting.runs)} seeds"
        )
    if setting is ranking.best:
        return "best"
    return setting.shortfall.verdict if setting.shortfall else "no seed in common"


def _margin(value: Estimate) -> str:
    return "" if value.margin is None else f" ± {100 * value.margin:.2f}"
