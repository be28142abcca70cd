"""Train a stored run again from what was logged, and compare the weights. Nothing is stored.

example:
  digitlab rerun RUN_ID
"""

import argparse
import sys

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import add_json_option, print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run_id", metavar="RUN_ID", help="from `digitlab runs STUDY --csv` or the UI"
    )
    add_json_option(parser)
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.workflows.rerun import rerun

    say(f"Training run {args.run_id} again.")
    result = rerun(args.run_id, data=dataset_from(args) if args.data else None)
    if args.json:
        print_json(result.as_json())
    else:
        print(result)
    if not result.matches:
        sys.exit(1)
