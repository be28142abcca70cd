"""Say how a dataset is read: its layout, shape, range and classes.

example:
  digitlab data digits --preview samples.png
  digitlab data mnist --export mnist.csv
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from digitlab.cli.data_options import add_reading_options, add_test_data_option, dataset_from
from digitlab.cli.shell import add_json_option, print_json, print_table, say

if TYPE_CHECKING:
    from digitlab.data.dataset import Dataset


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="PATH", help="a file or folder, or mnist or digits")
    add_test_data_option(parser)
    parser.add_argument(
        "--preview", type=Path, metavar="FILE.png", help="draw labelled training images"
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="FILE",
        help="write NAME.npz, NAME.mat, NAME.csv (as NAME_train.csv and NAME_test.csv), "
        "or a folder NAME of IDX files",
    )
    add_json_option(parser)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    dataset = dataset_from(args)
    facts = _facts(dataset)
    if args.preview:
        from digitlab.report.canvas import save
        from digitlab.report.galleries import class_samples

        save(class_samples(dataset), args.preview)
        say(f"Drew {args.preview}")
    if args.export:
        from digitlab.data.export import export

        say(f"Wrote {', '.join(map(str, export(dataset, args.export)))}")
    if args.json:
        return print_json(facts)
    print(*(x for x in dataset.notes if x not in dataset.remarks), sep="\n")
    print(
        "\n{name}: {samples:,} images of {image_shape[0]}x{image_shape[1]} pixels{tone}, "
        "from {pixel_range[0]:g} to {pixel_range[1]:g}\n"
        "{train:,} for training, of which {validation:,} are held out for validation, "
        "and {test:,} for testing\n"
        "{in_train_and_test:,} of the test images are also training images\n".format(
            **facts, tone=" in colour" if dataset.channels > 1 else ""
        )
    )
    return print_table(["class", "images"], facts["class_counts"].items())


def _facts(dataset: "Dataset") -> dict[str, Any]:
    import numpy as np

    train, test = dataset.train, dataset.test or dataset.train[:0]
    counts = np.bincount(np.r_[train.labels, test.labels], minlength=len(dataset.classes))
    return {
        "name": dataset.name,
        "layout": dataset.notes,
        "samples": len(train) + len(test),
        "train": len(train),
        "validation": len(dataset.validation_rows),
        "test": len(test),
        "image_shape": dataset.image_shape,
        "channels": dataset.channels,
        "pixel_range": dataset.pixel_range,
        "class_counts": dict(zip(dataset.classes, counts.tolist(), strict=True)),
        "in_train_and_test": dataset.test_overlap,
        "fingerprint": dataset.fingerprint,
    }
