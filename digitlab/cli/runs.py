"""List the studies, or show one study's leaderboard. `train` and `recipes` list single runs.

example:
  digitlab runs
  digitlab runs hidden-size --csv
"""

import argparse
import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

from digitlab.cli.shell import add_json_option, print_json, print_table, say
from digitlab.data.spreadsheet import write_csv
from digitlab.tracking.location import first_step

if TYPE_CHECKING:
    from digitlab.analysis.records import Run
    from digitlab.tracking.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", metavar="STUDY", help="default: list them all")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print the table as CSV")
    add_json_option(formats)


def run(args: argparse.Namespace) -> None:
    from digitlab.analysis import tables
    from digitlab.analysis.tables import as_table, leaderboard
    from digitlab.tracking.single import RECIPES, SINGLE_RUNS, single_runs
    from digitlab.tracking.studies import find_study, load_ranking
    from digitlab.tracking.workspace import Workspace

    if args.study is None:
        records = _studies(workspace) if (workspace := Workspace.if_any()) else []
    elif (singles := single_runs(workspace := Workspace.existing(), args.study)) or (
        args.study in (SINGLE_RUNS, RECIPES)
    ):
        records = [_single(run) for run in singles]
    else:
        ranking = load_ranking(workspace, find_study(workspace, args.study))
        if ranking.state != "finished":  # no order and no verdicts, only what there is
            say(f"No ranking: {ranking.problem}.")
            names = ranking.outline.telling_fields
            counts = Counter(x.setting.label(names) for x in ranking.runs if x.phase == "repeat")
            records = [
                {"setting": name, "runs": count, "verdict": ranking.state}
                for name, count in sorted(counts.items())
            ]
            if not records and not args.json:
                return None
        elif args.csv or args.json:
            records = tables.records(ranking)
        else:
            return print_table(*leaderboard(ranking))

    if args.json:
        return print_json(records)
    if not records:
        return say(f"There is no study yet, and there are no runs: {first_step()}.")
    header, rows = list(records[0]), [list(record.values()) for record in records]
    if args.csv:
        return write_csv(sys.stdout, header, rows)
    if all(x.get("metric", "") in ("", "accuracy") for x in records):
        header = [name for name in header if name not in ("metric", "score")]
    return print_table(
        *as_table([{name: _cell(name, x[name]) for name in header} for x in records])
    )


def _studies(workspace: "Workspace") -> list[dict[str, Any]]:
    from digitlab.tracking.running import note_stopped
    from digitlab.tracking.runs import find_runs
    from digitlab.tracking.single import other_experiments
    from digitlab.tracking.studies import list_studies, load_ranking

    note_stopped(workspace)
    rows: list[tuple[Any, ...]] = []
    for study in list_studies(workspace):
        ranking = load_ranking(workspace, study)
        best: tuple[Any, ...] = "", None, study.outline.metric, None, ""
        if ranking.settings:
            x = ranking.best
            best = x.label, x.accuracy.mean, x.metric, x.score.mean, x.warning
        if ranking.problem:
            say(f"Note: {ranking.problem}.")
        rows.append((study.name, study.outline.data, len(ranking.runs), ranking.state, *best))
    for name, experiment_id in reversed(other_experiments(workspace).items()):
        if not (runs := find_runs(workspace, experiment_id)):
            continue
        data = ", ".join(sorted({run.origin.data for run in runs}))
        state = "damaged: run its script" if any(run.role for run in runs) else "single runs"
        rows.append((name, data, len(runs), state, "", None, "", None, ""))
    names: tuple[str, ...] = "study", "data", "runs", "state", "best", "mean_validation_accuracy"
    names += "metric", "score", "warning"
    return [dict(zip(names, row, strict=True)) for row in rows]


def _single(run: "Run") -> dict[str, Any]:
    settings = run.setting.values
    return {
        "run_id": run.id,
        "data": run.origin.data,
        **{
            name: settings.get(name)
            for name in ("backend", "hidden", "learning_rate", "epochs", "seed")
        },
        "ending": run.ending,
        **{x: getattr(run, x) for x in ("validation_accuracy", "test_accuracy", "train_seconds")},
        "warning": run.warning,
    }


def _cell(name: str, value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2%}" if name.endswith(("accuracy", "score")) else f"{value:.1f}"
    return "" if value is None else str(value)
