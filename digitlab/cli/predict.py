"""Read the digits in pictures, text bitmaps and data files. Pictures need no editing.

example:
  digitlab predict photo.jpg scans/ --preview seen.png
  digitlab predict test.csv --csv --model models:/mnist/2
"""

import argparse
import itertools
import sys
from collections import Counter
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from digitlab.cli.data_options import add_reading_options
from digitlab.cli.shell import add_json_option, print_json, print_table, say
from digitlab.data.spreadsheet import write_csv

if TYPE_CHECKING:
    from digitlab.model.network import Network
    from digitlab.prediction.reading import Reading

FIELDS = "file", "label", "confidence", "runner_up", "runner_up_confidence", "row", "position"
PREVIEWED = 48


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="FILE", help="files or folders")
    parser.add_argument("--model", metavar="URI", help="default: the champion")
    parser.add_argument(
        "--preview",
        nargs="?",
        const=Path("preview.png"),
        type=Path,
        metavar="FILE.png",
        help="draw each picture beside what the network saw (default: preview.png)",
    )
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--csv", action="store_true", help="print CSV; for a table, Kaggle's form")
    add_json_option(formats)
    add_reading_options(parser)


def run(args: argparse.Namespace) -> None:
    from digitlab.prediction.reading import BLANK, find_network, predict

    network = find_network(args.model)
    options = {name: getattr(args, name) for name in ("label_column", "image_shape", "transpose")}
    readings = predict(args.paths, network, **options)
    failures = [x.problem for x in readings if x.problem not in (None, BLANK)]
    read = [x for x in readings if x.problem in (None, BLANK)]
    if args.json:
        print_json([_record(reading, *FIELDS, "truth", "problem") for reading in readings])
    elif (
        args.csv and len({x.file for x in read}) == 1 and not (read[0].position or read[0].problem)
    ):
        write_csv(sys.stdout, ["ImageId", "Label"], [(x.row, x.label) for x in read])
    elif args.csv:
        header = *FIELDS, "problem"
        write_csv(sys.stdout, header, [[*_record(x, *header).values()] for x in readings])
    elif read:
        _print_readings(read)
    with redirect_stdout(sys.stderr if args.json or args.csv else sys.stdout):
        _print_marks([reading for reading in readings if reading.truth is not None])
    if args.preview:
        _draw_preview(readings, network, args.preview)
    if failures:
        sys.exit("\n".join(f"error: {failure}" for failure in failures))


def _record(reading: "Reading", *names: str) -> dict[str, Any]:
    values = {name: getattr(reading, name) for name in names}
    return {name: round(x, 6) if isinstance(x, float) else x for name, x in values.items()}


def _print_readings(readings: list["Reading"]) -> None:
    counts, rows = Counter(reading.file for reading in readings), []
    for x in readings:
        place = f"{x.file} #{x.row}" + (f".{x.position}" if x.position else "")
        marks = [x.problem, "", ""]
        if not x.problem:
            marks = [f"{x.label}", f"{x.confidence:.1%}"]
            marks.append(f"{x.runner_up} ({x.runner_up_confidence:.1%})")
        rows.append([place if counts[x.file] > 1 else x.file, *marks])
    print_table(["file", "label", "confidence", "runner-up"], rows)
    several = (x for x in readings if x.position and counts[x.file] > 1)
    for file, digits in itertools.groupby(several, lambda x: x.file):
        lines = itertools.groupby(digits, lambda x: x.row)
        print(f"\n{file} reads", " / ".join("".join(str(x.label) for x in y) for _, y in lines))


def _print_marks(labelled: list["Reading"]) -> None:
    if not labelled:
        return
    pairs = Counter((reading.truth, reading.label) for reading in labelled)
    right = sum(count for (truth, label), count in pairs.items() if truth == label)
    print(f"\nAccuracy: {right / len(labelled):.2%} ({right:,} of {len(labelled):,})\n")
    classes = sorted({x for pair in pairs for x in pair}, key=lambda x: (isinstance(x, str), x))
    rows = [[truth, *(pairs[truth, label] or "." for label in classes)] for truth in classes]
    print_table(["true \\ read", *classes], rows)


def _draw_preview(readings: list["Reading"], network: "Network", path: Path) -> None:
    import numpy as np

    from digitlab.prediction.reading import picture_in, seen_by
    from digitlab.report.canvas import save
    from digitlab.report.galleries import gallery

    images, titles = [], []
    for reading in [x for x in readings if x.pixels is not None][:PREVIEWED]:
        original = network.style.darkness(np.asarray(reading.pixels))
        if reading.position:
            (picture := picture_in(Path(reading.file))).thumbnail((200, 200))
            original = np.asarray(picture)
        images += [original, seen_by(network, reading)]
        titles += [Path(reading.file).name[-14:], f"{reading.label} ({reading.confidence:.0%})"]
    save(gallery(images, titles), path)
    say(f"Drew {len(images) // 2} of them in {path}")
