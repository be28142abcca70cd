"""Parse lines of delimited text as a table. `columns` decides what a table means."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self
from warnings import catch_warnings

import numpy as np

from digitlab.data.images import NARROW, Options, compact
from digitlab.data.labels import as_numbers
from digitlab.data.names import INDEX_HEADING, LABEL_HEADINGS
from digitlab.data.spreadsheet import from_text
from digitlab.errors import DigitlabError

PADDING = " \t,;|"
NUMBER = re.compile(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)")
BLOCK = 2000  # lines parsed at once

Line = tuple[int, str]  # its number, and its text


@dataclass(frozen=True, eq=False)
class Table:
    numbers: np.ndarray  # (rows, columns), with zeros in the columns of `words`
    words: dict[int, np.ndarray] = field(default_factory=dict)  # columns that may hold text
    header: list[str] = field(default_factory=list)  # in lower case
    lines: np.ndarray | None = None  # each row's line in its file
    layout: str = "one matrix"

    @classmethod
    def of_columns(cls, columns: dict[str, np.ndarray], layout: str) -> Self:
        values = list(columns.values())
        words = {i: x.astype(str) for i, x in enumerate(values) if x.dtype.kind not in "buif"}
        numbers = [compact(np.zeros(len(x)) if i in words else x) for i, x in enumerate(values)]
        return cls(np.array(numbers).T, words, [x.strip().lower() for x in columns], None, layout)

    @property
    def width(self) -> int:
        return self.numbers.shape[1]

    def cells(self, index: int) -> np.ndarray:
        """A column as it is written."""
        return self.words.get(index, self.numbers[:, index])

    def column(self, index: int) -> np.ndarray:
        """A column as numbers, if all its cells are."""
        return as_numbers(self.cells(index))

    def block(self, columns: Iterable[int]) -> np.ndarray:
        return np.column_stack([self.column(index) for index in columns])


def parse(
    path: Path, lines: Iterator[Line], separator: str | None, layout: str, options: Options
) -> Table:
    """Read the rows below a title and a header, if there are any. No separator means spaces."""
    top = _below_title(list(itertools.islice(lines, 20)), separator)
    first = [_cells(text.rstrip(PADDING), separator) for _, text in top[:2]]
    headings = top.pop(0)[1] if top and _is_header(first) else ""
    if not top:
        raise DigitlabError(f"{path} has no rows of pixels")
    header = _cells(headings.removeprefix("#").rstrip(PADDING).lower(), separator)
    width = len(first[bool(headings)])
    if header and len(header) == width - 1:
        header.insert(0, "")  # R gives its row names no heading
    width = len(header) or width

    words: dict[int, list[str]] = {index: [] for index in _text_columns(header, width, options)}
    rows = (line for line in itertools.chain(top, lines) if line[1] != headings)
    rows = ((number, _trimmed(text, separator, width)) for number, text in rows)
    blocks, numbers = [], []
    while block := list(itertools.islice(rows, BLOCK)):
        if separator != "," and width >= NARROW:
            block = [(number, _with_points(x)) for number, x in block]
        blocks.append(compact(_parse_block(path, block, separator, width, words)))
        numbers += [number for number, _ in block]
    columns = {index: np.array(column) for index, column in words.items()}
    layout += ", with a header" if header else ", with no header"
    return Table(np.concatenate(blocks), columns, header, np.array(numbers), layout)


def _cells(text: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in text.split()]
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator))]


def _trimmed(text: str, separator: str | None, width: int) -> str:
    """Drop the separators at the end of a row, unless they stand for its empty cells."""
    is_whole = separator and text.count(separator) == width - 1
    return text if is_whole else text.rstrip(PADDING)


def _below_title(top: list[Line], separator: str | None) -> list[Line]:
    """Drop a title, which has words in it and far fewer cells than a row."""
    filled = [sum(map(bool, _cells(text, separator))) for _, text in top]
    for index, (_, text) in enumerate(top):
        if 2 * filled[index] > max(filled) or not re.search(r"[^\W\d_]|#", text):
            return top[index:]
    return top


def _is_header(rows: list[list[str]]) -> bool:
    """Judge the first row by its middle cells, which in a row of images are always pixels."""
    cells = [cell.lower() for cell in rows[0]]
    middle = cells[2:-1] if len(cells) > 6 else cells[1:-1]
    values = as_numbers(np.array(middle))
    if values.dtype.kind == "f" and len(values) > 2 and (np.diff(values) == 1).all():
        return True
    if len(cells) >= NARROW:
        return 2 * sum(not cell or bool(NUMBER.fullmatch(cell)) for cell in middle) < len(middle)
    if any(x in LABEL_HEADINGS or INDEX_HEADING.fullmatch(x) for x in cells if len(x) != 1):
        return True
    return not any(map(NUMBER.fullmatch, cells)) and any(map(NUMBER.fullmatch, rows[-1]))


def _text_columns(header: list[str], width: int, options: Options) -> Iterable[int]:
    """The columns that may be an index, labels or notes."""
    if width < NARROW:
        return range(width)
    chosen = (options.label_column or "").lower()
    labels = {i for i, x in enumerate(header) if x in LABEL_HEADINGS or x == chosen}
    labels |= {i for i in range(width) if str(i + 1) == chosen}
    notes = {i for i, x in enumerate(header) if not re.search(r"\d", x)}
    return {0, 1, 2, width - 1} | labels | (notes if len(notes) < NARROW else set())


def _parse_block(
    path: Path, block: list[Line], separator: str | None, width: int, words: dict[int, list[str]]
) -> np.ndarray:
    """Return the block's numbers, and add the cells of its text columns to `words`."""
    for kind in (np.uint8, np.float64) if width >= NARROW else ():  # bytes parse twice as fast
        kept: dict[int, list[str]] = {index: [] for index in words}
        keepers: Any = {index: partial(_keep, column) for index, column in kept.items()}
        # Before NumPy 2.3, a fraction read as a byte is cut short with only this warning.
        with suppress(ValueError), catch_warnings(action="error", category=DeprecationWarning):
            texts = (text for _, text in block)
            values = np.loadtxt(texts, kind, None, separator, keepers, ndmin=2, quotechar='"')
            if values.shape == (len(block), width):
                for index, column in kept.items():
                    words[index] += column
                return values
    # Row by row is slow, but it finds the fault. It reads a table without pixels, too.
    for number, text in block:
        place, cells = f"{path}, line {number}", _cells(text, separator)
        if len(cells) > width or NARROW <= width != len(cells):
            raise DigitlabError(f"{place}: {len(cells)} values, where the first row has {width}")
        for index, cell in enumerate(cells + [""] * (width - len(cells))):
            if index in words:
                _keep(words[index], cell)
            elif not NUMBER.fullmatch(cell):
                raise not_a_number(place, index, cell)
    if width >= NARROW:
        raise DigitlabError(f"{path}, from line {block[0][0]}: a quote or a number is malformed")
    return np.zeros((len(block), width))


def not_a_number(place: str, index: int, cell: str) -> DigitlabError:
    return DigitlabError(f"{place}: column {index + 1} holds {cell[:20]!r}, not a number")


def _keep(column: list[str], cell: str) -> int:
    column.append(from_text(cell.strip()))
    return 0


def _with_points(text: str) -> str:
    """Turn decimal commas into points, and leave a label's comma alone."""
    if not re.search(r",(?!\d)", text):
        return text.replace(",", ".")
    return re.sub(r",(?=\d)", ".", text)
