"""Measure digitlab beside its peers. Run it alone on the machine; all parts take about 40 minutes.

JAX and PyTorch take part where they are installed.

example:
  python experiments/benchmark.py online dense
  python experiments/benchmark.py shapes --also fashion-mnist/ --seed 1
"""

import argparse
import os
import platform
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks import commands, epochs, fairness, selection, shapes
from benchmarks.measuring import Rows

from digitlab import DigitlabError, load_data
from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import execute, print_table

PARTS: dict[str, Callable[..., Rows]] = {
    part.__name__: part
    for part in (
        *(epochs.cores, epochs.online, epochs.dense, epochs.conv, epochs.sprint, shapes.shapes),
        *(commands.overheads, commands.scale, commands.workers, commands.study, fairness.fairness),
        selection.selection,
    )
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    add("--quick", action="store_true", help="train on 2,000 images: only a check")
    add("--seed", type=int, default=0, help="of the shapes that are drawn")
    add("--count", type=int, metavar="N", help="how many shapes (24), or studies for fairness (5)")
    add("--also", metavar="PATH", help="a second dataset for shapes, such as Fashion-MNIST")
    add_data_options(parser)


def run(args: argparse.Namespace) -> None:
    if unknown := set(args.parts) - set(PARTS):
        raise DigitlabError(f"there is no part {unknown.pop()}: choose from {', '.join(PARTS)}")
    dataset = replace(dataset_from(args), training_limit=2_000 if args.quick else None)
    others = [load_data(args.also)] if args.also else []
    parts = PARTS | {
        "shapes": partial(shapes.shapes, others=others, count=args.count or 24, seed=args.seed),
        "fairness": partial(fairness.fairness, count=args.count or 5),
    }
    print(f"{dataset.name} on {platform.platform()}, {os.cpu_count()} cores")
    for name in args.parts or PARTS:
        print(f"\n{PARTS[name].__doc__}", flush=True)
        header, *rows = parts[name](dataset)
        print_table(header, rows)


if __name__ == "__main__":
    execute("python experiments/benchmark.py", __doc__, configure, run, None)
