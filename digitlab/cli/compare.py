"""Give the paired difference of two studies or runs on the same validation images.

A study stands for its best finalist, on all its seeds.

example:
  digitlab compare hidden-size depth
"""

import argparse
from dataclasses import asdict

from digitlab.cli.shell import add_json_option, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    for name in "ab":
        parser.add_argument(name, metavar=name.upper(), help="a study or a run id")
    parser.add_argument("--metric", metavar="NAME", help="default: the one that ranked A")
    add_json_option(parser)


def run(args: argparse.Namespace) -> None:
    from digitlab.workflows.comparison import compare

    comparison = compare(args.a, args.b, metric=args.metric)
    return print_json(asdict(comparison)) if args.json else print(comparison)
