"""A study's finalists as a table: in words for a reader, and as plain values for a program."""

from typing import Any

from digitlab.analysis.ranking import Finalist, Ranking
from digitlab.analysis.wording import brief, gain, percent, points, seconds, size, verdict
from digitlab.model.setting import MODEL

Table = tuple[list[str], list[list[str]]]  # the header and the rows
USUAL = "hidden", "learning_rate", "epochs"
PAPER_WIDTH = 92  # characters


def leaderboard(ranking: Ranking, for_paper: bool = False) -> Table:
    """Best first, with the answer in the first columns."""
    rows = [_row(ranking, x) for x in ranking.settings + ranking.diverged]
    rows += [{MODEL: name, "verdict": "failed"} for name in ranking.failed_models]
    header, cells = as_table([dict.fromkeys(rows[0], "") | row for row in rows])
    if not for_paper:
        return header, cells
    # A paper's table keeps the answer, and of the rest what differs and fits.
    kept, width = [], 0
    for i, column in enumerate(zip(*cells, strict=True)):
        if i <= header.index("verdict") + 1 or len(set(column)) > 1:
            width += max(map(len, [*column, *header[i].split()])) + 2
            if i <= header.index("verdict") + 1 or width <= PAPER_WIDTH:
                kept.append(i)
    return [header[i] for i in kept], [[row[i] for i in kept] for row in cells]


def as_table(rows: list[dict[str, str]]) -> Table:
    """Without the columns that are empty. A name that ends in a space is a user's own text."""
    names = [name for name in (rows[0] if rows else ()) if any(row[name] for row in rows)]
    header = [name.rstrip() if name[-1] == " " else name.replace("_", " ") for name in names]
    return header, [[row[name] for name in names] for row in rows]


def records(ranking: Ranking) -> list[dict[str, Any]]:
    rows = [summary(ranking, x) for x in ranking.settings + ranking.diverged]
    lost = [{MODEL: name, "seeds": 0, "verdict": "failed"} for name in ranking.failed_models]
    return [dict.fromkeys(rows[0]) | row for row in rows + lost]


def summary(ranking: Ranking, finalist: Finalist) -> dict[str, Any]:
    """A row as plain values. `run_id` is its best seed, which would be registered."""
    trained, gap = bool(finalist.runs), ranking.gaps.get(finalist)
    fields = *ranking.varied, *(() if ranking.outline.has_models else USUAL), *ranking.tuned
    row = {
        "run_id": finalist.best_run.id if trained else None,
        **{name: finalist.setting.value(name) for name in fields},
        "rule": "; ".join(finalist.rules),
        "parameters": finalist.parameters or None,
        "size_bytes": finalist.size,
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
        "predict_ms": finalist.predict_ms,
    }
    if ranking.baseline:
        gap = ranking.baseline_gaps.get(finalist)
        ends = {"": gap.mean, "_low": gap.high, "_high": gap.low} if gap else {}
        for end in "", "_low", "_high":
            below = ends.get(end)
            row[f"above_baseline{end}"] = None if below is None else 0 - below
    return row


def _row(ranking: Ranking, x: Finalist) -> dict[str, str]:
    gap, judged = ranking.judged.get(x), verdict(ranking, x)
    if len(ranking.settings) > 1 and x is ranking.smallest:
        judged += ", recommended"
    naming = ranking.varied or ranking.outline.telling_fields[:1]
    row = {name: brief(x.setting, name) for name in naming}
    row[f"{ranking.metric_title}, 95% over seeds"] = percent(x.score) if x.runs else ""
    row |= {"warning": x.warning if x.runs else "", "verdict": judged}
    if ranking.baseline:
        row["above baseline"] = gain(gap) if gap and x is not ranking.baseline else ""
    else:
        row["below best"] = points(gap) if gap and x is not ranking.best else ""
    row["rule"] = ", ".join(x.rules)
    if ranking.outline.has_models:
        row["size"] = size(x.size) if x.size else "unknown"
        row["ms for 1,000 images"] = seconds(x.predict_ms) if x.predict_ms else ""
        tuned = ranking.ranges(x.repeats[0])
        row["tuned"] = ", ".join(f"{name}={brief(x.setting, name)}" for name in tuned)
    else:
        row |= {"parameters": f"{x.parameters:,}"} if x.parameters else {"size": size(x.size)}
        # With several varied fields there is no room for what all share. It is in the method.
        usual = [name for name in USUAL if name in x.setting.values and len(ranking.varied) < 3]
        row |= {name: brief(x.setting, name) for name in (*usual, *ranking.tuned)}
    row["seeds"] = str(len(x.by_seed))
    return row | {"seconds": seconds(x.train_seconds) if x.runs else ""}
