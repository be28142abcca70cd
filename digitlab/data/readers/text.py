"""Delimited text as a table of numbers. `columns` decides what they mean."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data.files import LABEL_WORDS, check_unpacked_size, open_bytes
from digitlab.data.images import Options, as_numbers, check_size, compact
from digitlab.errors import DigitlabError

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}  # commas can be decimal
LABEL_NAMES = LABEL_WORDS | {"digit", "category", "character"}
PADDING = ' \t\r\n,;|"\x1a'
LONGEST_LINE = 1 << 22
BLOCK = 2000  # lines parsed at once

Line = tuple[int, str]


@dataclass(frozen=True, eq=False)
class Table:
    numbers: np.ndarray  # (rows, columns), with zeros in the columns of `words`
    words: dict[int, np.ndarray] = field(default_factory=dict)  # columns that may hold text
    header: list[str] | None = None  # in lower case
    lines: np.ndarray | None = None  # each row's line in its file
    layout: str = "one matrix"

    def column(self, index: int) -> np.ndarray:
        return as_numbers(self.words[index]) if index in self.words else self.numbers[:, index]


def read(path: Path, options: Options) -> Table:
    check_unpacked_size(path)
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as file:
        lines = _filled_lines(path, file)
        top = list(itertools.islice(lines, 20))
        if not top:
            raise DigitlabError(f"{path} is empty")
        longest = max((text for _, text in top[-3:]), key=len)
        separator = next((x for x in SEPARATORS if longest.count(x) > 2), None)
        top = _below_title(top, separator)
        header_line = top.pop(0)[1] if top and _is_header(_cells(top[0][1], separator)) else None
        if not top or (width := len(_cells(top[0][1], separator))) < 4:
            raise DigitlabError(f"{path} has no rows of pixels, parted by commas, tabs or spaces")
        header = _header(path, header_line, separator, width, top[0][0])

        words: dict[int, list[str]] = {i: [] for i in _wordy(header, width, options)}
        rows = (line for line in itertools.chain(top, lines) if line[1] != header_line)
        blocks, numbers = [], []
        while block := list(itertools.islice(rows, BLOCK)):
            blocks.append(compact(_parse(path, block, separator, width, words)))
            numbers += [number for number, _ in block]
    layout = f"text parted by {SEPARATORS.get(separator or '', 'spaces')}"
    layout += ", with a header" if header else ", with no header"
    cells = {index: np.array(column) for index, column in words.items()}
    return Table(np.concatenate(blocks), cells, header, np.array(numbers), layout)


def _filled_lines(path: Path, file: io.TextIOBase) -> Iterator[Line]:
    for number, text in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
        check_size(path, images=number // 2)  # every other line may be blank
        if len(text) == LONGEST_LINE or "\0" in text:
            raise DigitlabError(f"{path}, line {number}: not a row of UTF-8 text")
        if text.strip(PADDING):
            yield number, text.rstrip(PADDING.replace('"', ""))


def _cells(text: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in text.split()]
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator))]


def _below_title(top: list[Line], separator: str | None) -> list[Line]:
    """A title has words in it, and far fewer cells than a row."""
    filled = [sum(map(bool, _cells(text, separator))) for _, text in top]
    for index, (_, text) in enumerate(top):
        if 2 * filled[index] > max(filled) or not re.search(r"[^\W\d_]|#", text):
            return top[index:]
    return top


def _is_header(cells: list[str]) -> bool:
    """Judged by the middle cells, which in a row of data are always pixels."""
    middle = np.array(cells[2:-1] if len(cells) > 6 else cells[1:-1])
    numeric = np.array([_is_number(cell) or not cell for cell in middle])
    if 2 * numeric.sum() < len(middle):
        return True
    values = as_numbers(middle)
    return values.dtype.kind == "f" and len(values) > 2 and bool((np.diff(values) == 1).all())


def _header(
    path: Path, text: str | None, separator: str | None, width: int, line: int
) -> list[str] | None:
    if text is None:
        return None
    names = [name.lower() for name in _cells(text.removeprefix("#"), separator)]
    if len(names) not in (width, width - 1):
        raise DigitlabError(f"{path}, line {line}: {width} values, under {len(names)} headings")
    return [""] * (width - len(names)) + names  # R gives its row names no heading


def _wordy(header: list[str] | None, width: int, options: Options) -> set[int]:
    """The columns that may be an index or labels."""
    chosen = (options.label_column or "").lower()
    found = {i for i, name in enumerate(header or []) if name in LABEL_NAMES | {chosen or None}}
    if chosen.isdecimal() and 0 < int(chosen) <= width:
        found.add(int(chosen) - 1)
    return {0, 1, 2, width - 1} | found


def _parse(
    path: Path, block: list[Line], separator: str | None, width: int, words: dict[int, list[str]]
) -> np.ndarray:
    texts = [text if separator == "," else text.replace(",", ".") for _, text in block]
    for kind in np.int32, np.float64:  # whole numbers parse twice as fast
        kept: dict[int, list[str]] = {index: [] for index in words}
        keepers: Any = {index: partial(_keep, column) for index, column in kept.items()}
        try:
            values = np.loadtxt(texts, kind, None, separator, keepers, ndmin=2, quotechar='"')
        except ValueError:
            continue
        if values.shape == (len(block), width):
            for index, column in kept.items():
                words[index] += column
            return values
    raise DigitlabError(f"{path}, {_first_fault(block, separator, width, words)}")


def _keep(column: list[str], cell: str) -> int:
    column.append(cell)
    return 0


def _first_fault(
    block: list[Line], separator: str | None, width: int, words: dict[int, list[str]]
) -> str:
    for number, text in block:
        if len(cells := _cells(text, separator)) != width:
            return f"line {number}: {len(cells)} values, where the first row has {width}"
        for index, cell in enumerate(cells):
            if index not in words and not _is_number(cell):
                return f"line {number}: column {index + 1} holds {cell[:20]!r}, not a number"
    return f"lines {block[0][0]} to {block[-1][0]}: a quote is left open, or a number is malformed"


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
