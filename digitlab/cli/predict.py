"""Read the digits in pictures, text bitmaps and data files. Pictures need no editing.

example:
  digitlab predict photo.jpg scans/ --preview seen.png
  digitlab predict test.csv --csv --model models:/mnist/2
"""

import argparse
import itertools
import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from digitlab.cli.data_options import add_reading_options, plain_warnings
from digitlab.cli.shell import add_json_option, print_json, print_table, say
from digitlab.data.spreadsheet import write_csv

if TYPE_CHECKING:
    from digitlab.prediction.readings import Reading

OTHER = "(none)"  # in the confusion matrix: blank, unreadable, or several digits
FIELDS = "file", "label", "confidence", "runner_up", "runner_up_confidence", "row", "position"
PICTURE_FIELDS = "file", "text", "confidence", "unsure", "problem"
LATER_FIELDS = "unsure", "number", "separator", "page", "box"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE", help="files or folders")
    hint = "or reader (default: the champion; for pictures the reader, unless that is of your data)"
    parser.add_argument("--model", metavar="URI", help=hint)
    parser.add_argument(
        "--preview",
        nargs="?",
        const=Path("preview.png"),
        type=Path,
        metavar="FILE.png",
        help="draw each picture with its boxes, and what the network saw (default: preview.png)",
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV; for a table, Kaggle's form")
    add_json_option(formats)
    hint = "with --csv or --json, a row for each digit (the default) or for each picture"
    parser.add_argument("--by", choices=["digit", "picture"], default="digit", help=hint)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from digitlab.prediction.reading import predict
    from digitlab.prediction.readings import BLANK
    from digitlab.tracking.loading import choose_model, choose_models, load_network

    for_rows, for_pictures = [choose_model(args.model)] * 2 if args.model else choose_models()
    options = {name: getattr(args, name) for name in ("label_column", "image_shape", "transpose")}
    with plain_warnings():
        readings = predict(args.paths, args.model, **options)
    used = (for_pictures if x.box or x.problem else for_rows for x in readings)
    say(" ".join(dict.fromkeys(choice.remark for choice in used)))
    failures = [x.problem for x in readings if x.problem not in (None, BLANK)]
    read = [x for x in readings if x.problem in (None, BLANK)]
    is_one_table = len({x.file for x in read}) == 1 and not (read[0].position or read[0].problem)
    if args.by == "picture":
        _print_pictures(readings, args)
    elif args.json:
        names = *FIELDS, *LATER_FIELDS, "truth", "problem"
        lines = (json.dumps(dict(zip(names, _values(x, names), strict=True))) for x in readings)
        print("[", ",\n".join(lines), "]", sep="\n")
    elif args.csv and is_one_table:
        write_csv(sys.stdout, ["ImageId", "Label"], [(x.row, x.label) for x in read])
    elif args.csv:
        columns = *FIELDS, "problem", *LATER_FIELDS[:-1]
        rows = ([*_values(x, columns), *(x.box or [None] * 4)] for x in readings)
        write_csv(sys.stdout, [*columns, "left", "top", "right", "bottom"], rows)
    elif read:
        _print_readings(read)
    with redirect_stdout(sys.stderr if args.json or args.csv else sys.stdout):
        _print_accuracy(readings)
    if args.preview:
        from digitlab.cli.preview import preview
        from digitlab.report.canvas import save

        figure, shown = preview(readings, load_network(for_pictures.uri))
        save(figure, args.preview)
        is_full = shown < sum(x.pixels is not None for x in readings)
        remark = ", which has no more room" if is_full else ""
        say(f"Drew {shown:,} of them in {args.preview}{remark}")
    if failures:
        sys.exit("\n".join(f"error: {failure}" for failure in failures))


def _values(reading: "Reading", names: tuple[str, ...]) -> list[Any]:
    values = [getattr(reading, name) for name in names]
    return [round(x, 6) if isinstance(x, float) else x for x in values]


def _print_readings(readings: list["Reading"]) -> None:
    counts, rows = Counter(reading.file for reading in readings), []
    for x in readings:
        place = f"{x.file} #{x.row}" + (f".{x.position}" if x.position else "")
        cells = [x.problem, "", ""]
        if not x.problem:
            cells = [f"{x.label}", f"{x.confidence:.1%}" + (" unsure" if x.unsure else "")]
            cells.append(f"{x.runner_up} ({x.runner_up_confidence:.1%})")
        rows.append([place if counts[x.file] > 1 else x.file, *cells])
    print_table(["file", "label", "confidence", "runner-up"], rows)
    numbers = (x for x in readings if x.position and (counts[x.file] > 1 or x.separator))
    for file, group in itertools.groupby(numbers, lambda x: x.file):
        digits = list(group)
        unsure = sum(x.unsure for x in digits)
        print(f"\n{file} reads {_text(digits)}" + (f" ({unsure} unsure)" if unsure else ""))


def _text(digits: list["Reading"]) -> str:
    lines = itertools.groupby(digits, lambda x: x.row)
    return " / ".join("".join(f"{x.separator}{x.label}" for x in line) for _, line in lines)


def _print_pictures(readings: list["Reading"], args: argparse.Namespace) -> None:
    """Each row of a table counts as a picture."""
    rows = []
    for _, group in itertools.groupby(
        readings, lambda x: (x.file, 0 if x.box or x.problem else x.row)
    ):
        own = list(group)
        digits = [x for x in own if not x.problem]
        lowest = min((round(x.confidence or 0, 6) for x in digits), default=None)
        problem = None if digits else own[0].problem
        rows.append([own[0].file, _text(digits), lowest, any(x.unsure for x in digits), problem])
    if args.json:
        print_json([dict(zip(PICTURE_FIELDS, row, strict=True)) for row in rows])
    elif args.csv:
        write_csv(sys.stdout, PICTURE_FIELDS, rows)
    else:
        print_table(PICTURE_FIELDS, [["" if x is None else x for x in row] for row in rows])


def _print_accuracy(readings: list["Reading"]) -> None:
    import numpy as np

    from digitlab.model.metrics import confusion_matrix

    # A picture that bears one label counts once, and is wrong unless it is read as just that.
    labelled = (x for x in readings if x.truth is not None)
    place = itertools.groupby(labelled, lambda x: (x.file, x.page, 0 if x.box else x.row))
    if not (groups := [list(group) for _, group in place]):
        return
    pairs = [(x.truth, OTHER if more or x.problem else x.label) for x, *more in groups]
    classes = sorted({x for pair in pairs for x in pair}, key=lambda x: (isinstance(x, str), x))
    places = {label: i for i, label in enumerate(classes)}
    truths, labels = np.array([(places[truth], places[label]) for truth, label in pairs]).T
    confusion = confusion_matrix(truths, labels, len(classes))
    right = confusion.trace()
    print(f"\nAccuracy: {right / len(pairs):.2%} ({right:,} of {len(pairs):,})")
    if unread := [x[0].file for x, pair in zip(groups, pairs, strict=True) if pair[1] == OTHER]:
        print(f"Wrong, as not read as one digit: {len(unread):,}, such as {unread[0]}")
    if others := list(dict.fromkeys(x.file for x in readings if x.truth is None)):
        print(f"Not counted, with no label: {len(others):,}, such as {others[0]}")
    marked = (any(x.unsure for x in group) for group in groups)
    if unsure := [a != b for a, b in itertools.compress(pairs, marked)]:
        print(f"Unsure: {len(unsure):,}, with {sum(unsure):,} of the {len(pairs) - right:,} wrong")
    rows = [
        [x, *(n or "." for n in row)]
        for x, row in zip(classes, confusion, strict=True)
        if x != OTHER
    ]
    print()
    print_table(["true \\ read", *classes], rows)
