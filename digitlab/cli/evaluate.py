"""Measure any model on labelled data, and write a report with the labels that may be wrong.

It takes the data's own test part if there is one, and else all its images.

example:
  digitlab evaluate models:/mnist@champion --data scans/
"""

import argparse
from pathlib import Path

from digitlab.cli.data_options import add_data_options, plain_warnings, source_from
from digitlab.cli.shell import add_json_option, print_json

FIELDS = "accuracy", "images", "learnt", "thresholds", "robustness", "findings"


def configure(parser: argparse.ArgumentParser) -> None:
    hint = "a URI, run id, folder or .npz (default: the champion)"
    parser.add_argument("model", nargs="?", metavar="MODEL", help=hint)
    parser.add_argument("--export", type=Path, metavar="FOLDER", help="write the files there")
    add_json_option(parser)
    add_data_options(parser, default=None, required=True)


def run(args: argparse.Namespace) -> None:
    from digitlab.workflows.evaluation import evaluate

    with plain_warnings():
        found = evaluate(args.model, source_from(args), export=args.export)
    if not args.json:
        return print(found)
    files = {"report": str(found.path), "likely_wrong_labels": str(found.suspects_path)}
    return print_json({name: getattr(found, name) for name in FIELDS} | files)
