"""Cells that a spreadsheet shows and never runs."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import IO

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEGATIVE = re.compile(r"-([0-9]*\.?[0-9]+)?")


def write_csv(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([as_text(cell) for cell in row] for row in (header, *rows))


def as_text(cell: object) -> object:
    """Put an apostrophe before text that would be taken for a formula. A minus sign is none."""
    is_formula = isinstance(cell, str) and cell.startswith(FORMULA_STARTS)
    return f"'{cell}" if is_formula and not NEGATIVE.fullmatch(str(cell)) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
