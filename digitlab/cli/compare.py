"""Give the paired difference of two studies or runs on the same validation images.

A study stands for its best finalist, on all its seeds.
With --data, any two models are paired there.

example:
  digitlab compare hidden-size depth
  digitlab compare models:/photos/1 models:/photos/2 --data new-photos/
"""

import argparse
from dataclasses import asdict

from digitlab.cli.data_options import add_data_options, plain_warnings, source_from
from digitlab.cli.shell import add_json_option, print_json


def configure(parser: argparse.ArgumentParser) -> None:
    for name in "ab":
        parser.add_argument(
            name, metavar=name.upper(), help="a study or a run id; with --data, any model"
        )
    parser.add_argument("--metric", metavar="NAME", help="default: the one that ranked A")
    add_json_option(parser)
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.workflows.comparison import compare

    with plain_warnings():
        data = source_from(args) if args.data else None
        comparison = compare(args.a, args.b, metric=args.metric, data=data)
    return print_json(asdict(comparison)) if args.json else print(comparison)
