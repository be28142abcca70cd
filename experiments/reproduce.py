"""Run the four tutorial programs as recipes, and compare with their published results.

example:
  python experiments/reproduce.py
  python experiments/reproduce.py sklearn_bitmaps --data bitmaps/
"""

import argparse
import statistics
from dataclasses import replace
from pathlib import Path

from digitlab import Config, DigitlabError, Result, load_data, train_evaluate
from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import execute, print_table, say
from digitlab.cli.train import show_classes

FOLDER = Path(__file__).parent
# The published accuracy, and the range that plain scripts of the same recipe stay within.
EXPECTED = {
    "scratch_book": ("97.5%", "97.2 to 97.8%"),
    "scratch_textbook": ("none", "87.5 to 91.5%"),
    "keras_wide": ("none", "97.6 to 98.7%"),  # held against the median of the last ten epochs
    "sklearn_bitmaps": ("none", "96 to 98.5% on the bitmaps"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipes", nargs="*", metavar="RECIPE", help=", ".join(EXPECTED))
    parser.add_argument("--mnist", default="mnist", metavar="PATH", help="your own copy of MNIST")
    parser.add_argument("--quick", action="store_true", help="at most 5,000 images and 2 epochs")
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.tracking.single import RECIPES, SingleRuns
    from digitlab.tracking.workspace import Workspace

    if unknown := set(args.recipes) - set(EXPECTED):
        raise DigitlabError(
            f"there is no recipe {unknown.pop()}: choose from {', '.join(EXPECTED)}"
        )
    names = args.recipes or list(EXPECTED)
    if "sklearn_bitmaps" in names and not args.data:
        say("No --data: sklearn_bitmaps runs on digits, the 8x8 form of the 32x32 bitmaps.")
    mnist, bitmaps = load_data(args.mnist), dataset_from(args) if args.data else load_data("digits")
    workspace, rows = Workspace(FOLDER), []
    for name in names:
        config = Config.from_toml(FOLDER / f"{name}.toml")
        dataset = bitmaps if name == "sklearn_bitmaps" else mnist
        if args.quick:
            config = config.replace(epochs=min(config.epochs, 2))
            dataset = replace(dataset, training_limit=5_000)
        runs = SingleRuns(workspace, dataset, RECIPES)
        print(f"\n{name} on {dataset.name}", flush=True)
        result = train_evaluate(config, dataset, test=True)
        runs.record(result, f"{name}-quick" if args.quick else name)
        report(name, result)
        known: tuple[str, ...] = () if args.quick else EXPECTED[name]
        rows.append(
            [name, dataset.name, *known, measured(name, result), f"{result.train_seconds:.1f}"]
        )
    print("\nThese short runs only show that each recipe starts.\n" if args.quick else "")
    known = () if args.quick else ("published", "expected")
    print_table(["recipe", "data", *known, "measured", "seconds"], rows)


def measured(name: str, result: Result) -> str:
    if not result.test_metrics:
        return result.ending
    if name != "keras_wide":
        return f"{result.test_accuracy:.2%}"
    # At its constant rate, single epochs scatter by most of a point.
    late = [x.test_accuracy or 0.0 for x in result.history[-10:]]
    return f"{statistics.median(late):.2%}, the median of the last {len(late)} epochs"


def report(name: str, result: Result) -> None:
    """What the tutorial itself prints."""
    if (test := result.test_metrics) is None:
        return
    if name == "scratch_textbook":
        show_classes(test, result.network.classes)
    elif name == "keras_wide":
        rows = [(x.number, f"{x.test_accuracy:.2%}", f"{x.seconds:.1f}") for x in result.history]
        print_table(["epoch", "test accuracy", "seconds"], rows)
    elif name == "sklearn_bitmaps":
        total = len(test.predicted)
        shares = {"exact match": 1 - test.exact_match, "argmax": 1 - test.accuracy}
        counts = [(rule, total, round(x * total), f"{x:.2%}") for rule, x in shares.items()]
        print_table(["right by", "total", "wrong", "error rate"], counts)
    epochs = f"epoch {len(result.history)}, in {result.train_seconds:.1f} s"
    print(f"Test accuracy {test.accuracy:.2%}, after {epochs}")


if __name__ == "__main__":
    execute("python experiments/reproduce.py", __doc__, configure, run, None)
