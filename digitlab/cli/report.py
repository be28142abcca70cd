"""Rebuild a study's report from its stored runs. Nothing is trained.

example:
  digitlab report hidden-size
  digitlab report backends --test --export handout
"""

import argparse
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import add_json_option, print_json, print_table, say
from digitlab.errors import command_line

if TYPE_CHECKING:
    from digitlab.report.report import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", metavar="STUDY", help="default: the latest")
    add = parser.add_argument
    add("--test", action="store_true", help="open the test set, and add the finalists' accuracy")
    add("--export", type=Path, metavar="DIR", help="write each figure and table as files")
    add_json_option(parser)
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.report.report import open_report

    report = open_report(args.study, test=args.test, data=dataset_from(args) if args.data else None)
    if args.export:
        say(f"Wrote {len(report.export(args.export))} files in {args.export}")
    show_report(report, args.json)


def show_report(report: "Report", as_json: bool) -> None:
    from digitlab.analysis.tables import summary

    ranking = report.ranking
    if as_json:
        return print_json(
            {
                "study": ranking.study.name,
                "best": summary(ranking, ranking.best),
                "smallest": summary(ranking, ranking.smallest),
                "contenders": [summary(ranking, x) for x in ranking.contenders],
                "test": report.test and report.test.records(),
                "findings": report.findings,
                "cautions": report.cautions,
                "report": str(report.path),
            }
        )
    for table in report.tables.values():
        print()
        print_table(*table)
    print()
    for sentence in report.findings + report.cautions:
        print(textwrap.fill(sentence, 100, subsequent_indent="  "))
    register = command_line("digitlab", "register", ranking.study.name)
    register += " --smallest" if ranking.smallest is not ranking.best else ""
    if ranking.smallest.best_run.unstored:
        return print(f"\nReport: {report.path}\nNext:\n  digitlab ui  # browse the runs")
    print(f"\nReport: {report.path}\nNext:\n  {'digitlab ui':{len(register)}}  # browse the runs")
    return print(f"  {register}  # test the recommended model and make it the champion")
