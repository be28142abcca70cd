"""The options with which every command and study is told what data to read."""

import argparse
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from digitlab.cli.shell import say

if TYPE_CHECKING:
    from digitlab.data.dataset import Dataset, Source


def add_data_options(
    parser: argparse.ArgumentParser, default: str | None = "mnist", required: bool = False
) -> None:
    parser.add_argument(
        "--data",
        default=default,
        required=required,
        metavar="PATH",
        help="a file or folder of labelled images, or the bundled mnist or digits"
        + (" (default: %(default)s)" if default else ""),
    )
    add_test_data_option(parser)
    add_reading_options(parser)


def add_test_data_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--test-data",
        metavar="PATH",
        help="the test images (default: the data's own test part, else a seventh of the images)",
    )
    parser.add_argument(
        "--as-is",
        action="store_true",
        help="do not turn images upright, shift labels or invert the test images' ink",
    )
    parser.add_argument("--grey", "--gray", action="store_true", help="drop colour")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for files that can be read in more than one way")
    group.add_argument(
        "--label-column",
        metavar="COLUMN",
        help="first, last, none, a name, a number counted from 1, or one-hot columns as 257-266",
    )
    group.add_argument(
        "--image-shape", type=_image_shape, metavar="HxW", help="height and width, as in 28x28"
    )
    group.add_argument(
        "--transpose",
        action=argparse.BooleanOptionalAction,
        help="swap the rows and columns of each image (default: where they lie on their side)",
    )


def dataset_from(args: argparse.Namespace) -> "Dataset":
    from digitlab.data.loading import load

    dataset = load(source_from(args))
    for remark in dataset.remarks:
        say(f"Note: {remark}")
    return dataset


def source_from(args: argparse.Namespace) -> "Source":
    from digitlab.data.dataset import Source
    from digitlab.data.loading import BUNDLED, address

    if args.data in BUNDLED and Path(args.data).exists():
        say(f"Reading the bundled {args.data}. For your own folder, write ./{args.data}")
    given = {x: getattr(args, x) for x in ("label_column", "image_shape", "transpose", "as_is")}
    return Source(address(args.data), address(args.test_data), grey=args.grey, **given)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print warnings about the data as plain notes."""
    from digitlab.data.images import DataWarning

    with warnings.catch_warnings(action="always", category=DataWarning):
        warnings.showwarning = lambda message, *_: say(f"Note: {message}")
        yield


def _image_shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX*,\u00d7]\s*([1-9]\d*)\s*", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a height and a width, as in 28x28")
    return int(match[1]), int(match[2])
