"""Rebuild a study's report from its stored runs. Nothing is trained.

example:
  digitlab report hidden-size
"""

import argparse
import shlex
import textwrap
from typing import TYPE_CHECKING

from digitlab.cli.shell import add_json_option, print_json, print_table

if TYPE_CHECKING:
    from digitlab.report.page import Report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", metavar="STUDY", help="default: the latest")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    from digitlab.report.page import write_report
    from digitlab.tracking.studies import find_study
    from digitlab.tracking.workspace import Workspace

    workspace = Workspace()
    show_report(write_report(workspace, find_study(workspace, args.study)), args.json)


def show_report(report: "Report", as_json: bool) -> None:
    from digitlab.analysis.wording import leaderboard, summary

    ranking = report.ranking
    if as_json:
        return print_json(
            {
                "study": ranking.study.name,
                "best": summary(ranking, ranking.best),
                "smallest": summary(ranking, ranking.smallest),
                "findings": report.findings,
                "cautions": report.cautions,
                "report": str(report.path),
            }
        )
    print()
    print_table(*leaderboard(ranking))
    print()
    for sentence in report.findings + report.cautions:
        print(textwrap.fill(sentence, 100, subsequent_indent="  "))
    register = f"digitlab register {shlex.quote(ranking.study.name)}"
    print(f"\nReport: {report.path}\nNext:\n  {'digitlab ui':{len(register)}}  # browse the runs")
    return print(f"  {register}  # test the best model and make it the champion")
