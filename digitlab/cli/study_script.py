"""The command line that every study script shares."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.report import show_report
from digitlab.cli.shell import add_json_option, execute
from digitlab.errors import DigitlabError
from digitlab.model.scoring import METRICS

if TYPE_CHECKING:
    from digitlab.report.report import Report
    from digitlab.search.design import Design

Runner = Callable[..., "Report"]  # takes the design, the data and the flags
FLAGS = "quick", "backend", "trials", "seeds", "seed", "tolerance", "folds", "timeout", "name"


def main(study: "Design", run_study: Runner, arguments: Sequence[str] | None) -> None:
    script = sys.modules["__main__"]
    path = Path(getattr(script, "__file__", "study.py"))
    question = study.question or (script.__doc__ or "").strip().partition("\n")[0]
    program = f"python {path.parent.name}/{path.name}"
    manual = (
        f"{question}\nRun again, the study resumes, or shows its result without training.\n"
        f"\nexample:\n  {program} --quick\n  {program} --data digits --seeds 5"
    )
    run = partial(_run, partial(run_study, replace(study, question=question)), path.parent)
    execute(program, manual, partial(_configure, study), run, arguments)


def _configure(study: "Design", parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="a study of its own: 5,000 images, fewer runs")
    add("--backend", metavar="NAME", help="scratch, sklearn, keras or a .py file of your own")
    add("--hidden", nargs="+", metavar="SIZE", help="sizes to compare: 30,100; layers: 100x50")
    add("--trials", type=int, metavar="N", help=f"for each group (default: {study.trials})")
    add("--seeds", type=int, metavar="N", help=f"for each finalist (default: {study.seeds})")
    add("--seed", type=int, metavar="N", help="run the study on another set of seeds")
    hint = f"the largest drop in the metric to ignore (default: {study.tolerance:g})"
    add("--tolerance", type=float, metavar="POINTS", help=hint)
    add("--folds", type=int, metavar="K", help="cross-validate the finalists, for small datasets")
    add("--metric", metavar="NAME", help=f"{', '.join(METRICS)} (default: {study.metric})")
    add("--timeout", type=float, metavar="SECONDS", help="stop tuning after this time")
    add("--test", action="store_true", help="then open the test set, as `digitlab report` does")
    add("--name", help=f"to store it under (default: from {study.name} and these flags)")
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--scheduler", metavar="tcp://HOST:PORT", help="train on a Dask cluster instead")
    add("--storage", metavar="URL", help="copy ended trials to this Optuna database")
    add_json_option(parser)
    add_data_options(parser)


def _run(run_study: Runner, folder: Path, args: argparse.Namespace) -> None:
    try:
        report = run_study(
            dataset_from(args),
            hidden=args.hidden and _sizes(args.hidden),
            scheduler=args.scheduler,
            near=folder,
            **{
                name: getattr(args, name)
                for name in (*FLAGS, "metric", "test", "workers", "storage")
            },
        )
    except KeyboardInterrupt:
        raise KeyboardInterrupt(
            "Finished trials are kept: run the same command to resume."
        ) from None
    show_report(report, args.json)


def _sizes(words: list[str]) -> list[str]:
    if len(words) > 1 and any(re.search(r"\d,\d", word) for word in words):
        raise DigitlabError(f"--hidden {' '.join(words)} is ambiguous: join layers as in 100x50")
    return [size for word in words for size in word.split(",") if size.strip()]
