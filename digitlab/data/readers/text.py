"""Text as a table of numbers, or as bitmaps. `columns` decides what a table means."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from digitlab.data.images import Options, check_size, compact
from digitlab.data.labels import as_numbers
from digitlab.data.names import LABEL_WORDS
from digitlab.errors import DigitlabError

SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}  # commas can be decimal
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gbk"]  # as Excel saves text
LABEL_NAMES = LABEL_WORDS | {"digit", "category", "character"}
INDEX_NAME = re.compile(r"|unnamed: \d+(\.\d+)?|(image|row|sample)?[ _]?(id|index|idx)|file(name)?")
LABELLED_BITMAP = rb"(?s:.*?[\r\n])??(?:[01]{8,}[ \r\n]+){8,}\w{1,3}[ \r\n]"
PADDING = ' \t\r\n,;|"\x1a'
NARROW = 16  # a table of fewer columns holds no images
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

    @property
    def is_narrow(self) -> bool:
        return self.numbers.shape[1] < NARROW

    def cells(self, index: int) -> np.ndarray:
        return self.words[index] if index in self.words else self.numbers[:, index]

    def column(self, index: int) -> np.ndarray:
        return as_numbers(self.words[index]) if index in self.words else self.numbers[:, index]


def read(path: Path, file: IO[bytes], options: Options) -> Table:
    """Read delimited text, or ARFF."""
    encoding = _encoding(path, file)
    with io.TextIOWrapper(file, encoding) as text:
        return _read(
            path, _filled_lines(path, text), f" in {encoding}" * (encoding != "utf_8"), options
        )


def _read(path: Path, lines: Iterator[Line], remark: str, options: Options) -> Table:
    top = list(itertools.islice(lines, 20))
    lines = itertools.chain(top, lines)
    if top and re.match(r"(?i)\s*(%|@relation)", top[0][1]) and path.suffix != ".csv":
        return _table(path, _arff_lines(lines), ",", "ARFF", options)
    longest = max((text for _, text in top[-3:]), key=len, default="")
    in_all = (x for x in SEPARATORS if all(x in text for _, text in top[-3:]))
    separator = next((x for x in SEPARATORS if longest.count(x) > 2), None)
    separator = separator or (next(in_all, None) if len(longest.split()) < NARROW else None)
    layout = f"text parted by {SEPARATORS.get(separator or '', 'spaces')}"
    return _table(path, lines, separator, layout + remark, options)


def from_cells(path: Path, rows: list[list[Any]], layout: str, options: Options) -> Table:
    """Read a spreadsheet's rows as the CSV that it would save."""
    csv.writer(text := io.StringIO()).writerows(rows)
    text.seek(0)
    return _table(path, _filled_lines(path, text), ",", layout, options)


def from_columns(columns: dict[str, np.ndarray], layout: str) -> Table:
    words = {i: x.astype(str) for i, x in enumerate(columns.values()) if x.dtype.kind not in "buif"}
    numbers = [np.zeros(len(x)) if i in words else x for i, x in enumerate(columns.values())]
    header = [name.strip().lower() for name in columns]
    return Table(np.array(list(map(compact, numbers))).T, words, header, None, layout)


def read_bitmaps(path: Path, content: bytes) -> tuple[list[np.ndarray], list[str]]:
    """Read rows of zeros and ones: one image, or UCI's form, where a label follows each."""
    labelled = re.match(LABELLED_BITMAP, content[:4096])
    images: list[list[str]] = [[]]
    labels: list[str] = []
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        row, first = line.strip().strip("\x1a"), images[0]
        if not row or (labelled and not first and not re.fullmatch("[01]{8,}", row)):
            continue  # UCI's files open with a description
        if labelled and len(row) < 4:
            if len(images[-1]) != len(first):
                raise DigitlabError(
                    f"{path}, line {number}: {len(images[-1])} rows, not {len(first)}"
                )
            labels.append(row)
            images.append([])
        elif row.strip("01"):
            raise DigitlabError(f"{path}, line {number}: a text bitmap holds only 0 and 1")
        elif first and len(row) != len(first[0]):
            raise DigitlabError(f"{path}, line {number}: {len(row)} pixels, not {len(first[0])}")
        else:
            images[-1].append(row)
    if not images[0] or (labelled and images.pop()):
        raise DigitlabError(f"{path} is {'cut short' if labelled else 'empty'}")
    flat = (np.frombuffer("".join(rows).encode(), np.uint8) - ord("0") for rows in images)
    return [x.reshape(len(images[0]), -1) for x in flat], labels


def _encoding(path: Path, file: IO[bytes]) -> str:
    """Judged by the bytes past ASCII, which the digits around them would drown out."""
    blocks = iter(lambda: file.read(1 << 20) + file.readline(LONGEST_LINE), b"")
    block = next((x for x in blocks if not x.isascii()), b"")
    file.seek(0)
    if not block:
        return "utf_8"
    from charset_normalizer import from_bytes

    sample = block[:4096] if b"\0" in block else b" ".join(re.findall(rb"[\x80-\xff]+", block))
    if not (matches := from_bytes(sample, cp_isolation=ENCODINGS, threshold=99)):
        raise DigitlabError(f"{path} is no format that we read. Save a table as CSV UTF-8")
    return min((x.encoding for x in matches), key=lambda name: name != "utf_8")


def _filled_lines(path: Path, file: IO[str]) -> Iterator[Line]:
    for number, text in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
        check_size(path, images=number // 2)  # every other line may be blank
        if len(text) == LONGEST_LINE or "\0" in text:
            raise DigitlabError(f"{path} is no format that we read: line {number} is not text")
        if text.strip(PADDING):
            yield number, text.lstrip("\ufeff").rstrip(PADDING.replace('"', ""))


def _arff_lines(lines: Iterator[Line]) -> Iterator[Line]:
    """Rewrite Weka's format as CSV."""
    names, blank = [], []  # a sparse row leaves out zeros, and a nominal attribute's first value
    for number, text in lines:
        if match := re.match(
            r"""(?i)\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{([^,}]*))?""", text
        ):
            names.append(match[1].strip("'\""))
            blank.append(match[3] or "0")
        elif re.match(r"(?i)\s*@data", text):
            yield number, ",".join(f'"{name}"' for name in names)
            break
    for number, text in lines:
        if (text := text.strip()).startswith("{"):
            given = dict(x.split(None, 1) for x in text.strip("{}").split(",") if x.strip())
            text = ",".join(given.get(str(index), zero) for index, zero in enumerate(blank))
        if not text.startswith("%"):
            yield number, re.sub(r"\s*'(.*?)'", r'"\1"', text) if "'" in text else text


def _table(
    path: Path, lines: Iterator[Line], separator: str | None, layout: str, options: Options
) -> Table:
    top = _below_title(list(itertools.islice(lines, 20)), separator)
    has_header = top and _is_header([_cells(text, separator) for _, text in top[:2]])
    header_line = top.pop(0)[1] if has_header else None
    if not top:
        raise DigitlabError(f"{path} has no rows of pixels")
    width = len(_cells(top[0][1], separator))
    header = None
    if header_line is not None:
        header = [name.lower() for name in _cells(header_line.removeprefix("#"), separator)]
        if len(header) == width - 1:
            header.insert(0, "")  # R gives its row names no heading
        elif len(header) < width or len(header) > max(width, NARROW):
            raise DigitlabError(
                f"{path}, line {top[0][0]}: {width} values, under {len(header)} headings"
            )
        width = len(header)

    words: dict[int, list[str]] = {i: [] for i in _wordy(header, width, options)}
    rows = (line for line in itertools.chain(top, lines) if line[1] != header_line)
    blocks, numbers = [], []
    while block := list(itertools.islice(rows, BLOCK)):
        if separator != "," and width >= NARROW:
            block = [(number, _with_points(x, options.first_revision)) for number, x in block]
        blocks.append(compact(_parse(path, block, separator, width, words)))
        numbers += [number for number, _ in block]
    cells = {index: np.array(column) for index, column in words.items()}
    layout += ", with a header" if header else ", with no header"
    return Table(np.concatenate(blocks), cells, header, np.array(numbers), layout)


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


def _is_header(rows: list[list[str]]) -> bool:
    """Judged by the middle cells, which in a row of images are always pixels."""
    cells = [cell.lower() for cell in rows[0]]
    middle = cells[2:-1] if len(cells) > 6 else cells[1:-1]
    values = as_numbers(np.array(middle))
    if values.dtype.kind == "f" and len(values) > 2 and (np.diff(values) == 1).all():
        return True
    if len(cells) >= NARROW:
        return 2 * sum(_is_number(cell) or not cell for cell in middle) < len(middle)
    if any(x in LABEL_NAMES or INDEX_NAME.fullmatch(x) for x in cells if len(x) != 1):
        return True
    return not any(map(_is_number, cells)) and any(map(_is_number, rows[-1]))


def _wordy(header: list[str] | None, width: int, options: Options) -> Iterable[int]:
    """The columns that may be an index, labels or notes."""
    if width < NARROW:
        return range(width)
    chosen = (options.label_column or "").lower()
    found = {i for i, x in enumerate(header or []) if x == chosen or not re.search(r"\d", x)}
    if chosen.isdecimal() and 0 < int(chosen) <= width:
        found.add(int(chosen) - 1)
    named = {i for i in found if header and header[i] in LABEL_NAMES | {chosen}}
    return {0, 1, 2, width - 1} | (found if len(found) < NARROW else named)


def _parse(
    path: Path, block: list[Line], separator: str | None, width: int, words: dict[int, list[str]]
) -> np.ndarray:
    if width < NARROW:
        for number, text in block:
            if len(cells := _cells(text, separator)) > width:
                raise DigitlabError(
                    f"{path}, {_first_fault([(number, text)], separator, width, words)}"
                )
            for index, column in words.items():
                column.append(cells[index] if index < len(cells) else "")
        return np.zeros((len(block), width))
    texts = [text for _, text in block]
    for kind in np.uint8, np.float64:  # bytes parse twice as fast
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


def _with_points(text: str, everywhere: bool) -> str:
    """Turn decimal commas into points, and leave a label's comma alone."""
    if everywhere or not re.search(r",(?!\d)", text):
        return text.replace(",", ".")
    return re.sub(r",(?=\d)", ".", text)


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
