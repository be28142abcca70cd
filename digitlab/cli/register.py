"""Measure a model on the test images, register it, and make it champion if it is no worse.

Of a study it takes the setting with the best mean validation accuracy, and its best seed.

example:
  digitlab register
  digitlab register hidden-size --smallest --refit
"""

import argparse

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import add_json_option, print_json
from digitlab.cli.train import show_epoch


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", metavar="STUDY, RUN_ID or URI", help="default: the latest study")
    add("--smallest", action="store_true", help="take the smallest that is equivalent to the best")
    hint = "with --smallest: the smallest that is shown to reach this score"
    add("--at-least", type=float, metavar="PERCENT", help=hint)
    add("--refit", action="store_true", help="train it again, on the validation images too")
    add("--name", help="of the registered model (default: that of the data)")
    add("--force", action="store_true", help="move the champion alias in any case")
    add_json_option(parser)
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.workflows.registration import register

    flags = {x: getattr(args, x) for x in ("smallest", "at_least", "refit", "force", "name")}
    data = dataset_from(args) if args.data else None
    done = register(args.source, data=data, on_epoch=show_epoch, **flags)
    return print_json(done.as_json()) if args.json else print(done)
