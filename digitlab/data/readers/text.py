"""The formats of text: delimited tables, ARFF, LIBSVM, and bitmaps of zeros and ones."""

import io
import itertools
import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from charset_normalizer import from_bytes

from digitlab.data import files
from digitlab.data.images import Options, check_size
from digitlab.data.readers import table
from digitlab.data.readers.table import NARROW, PADDING, Line
from digitlab.errors import DigitlabError

ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb2312"]  # as Excel saves text; the last is GBK's core
SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas"}  # commas can be decimal
LONGEST_LINE = 1 << 22
ARFF = re.compile(r"(?i)\s*(%.*\n\s*)*(@relation|\Z)")
LIBSVM = re.compile(r"(#.*\n)*\s*[-+\d.e]+[ \t]+(qid:\d+ )?\d+:[-+\d.e]+\s")
BITMAPS = re.compile(r"(?m)^(\s*[01]{8,}[ \t]*$){8,}\s+\w{1,3}\s")  # a label follows each
IN_ONE_CELL = re.compile(r"(?i)(?=.*,)(\w*,)*(pixels|image)(,\w+)*\n.{0,99}([\d.]+,? ){16}")


def read(path: Path, file: IO[bytes], options: Options) -> dict[str, Any]:
    # Labels are no prose, so the detector is told to accept any characters that decode.
    matches = from_bytes(file.read(1 << 28), cp_isolation=ENCODINGS, chunk_size=1, threshold=99)
    if not matches:
        raise DigitlabError(f"{path} is no format that we read. Save a table as CSV UTF-8")
    file.seek(0)
    with io.TextIOWrapper(file, matches[0].encoding) as text:
        top = list(itertools.islice(lines := filled_lines(path, text), 99))
        head, lines = "".join(f"{x}\n" for _, x in top), itertools.chain(top, lines)
        if LIBSVM.match(head):
            return _libsvm(path, lines, options)
        if BITMAPS.search(head):
            return _labelled_bitmaps(path, lines)
        if ARFF.match(head):
            return {path.name: table.parse(path, _arff_as_csv(lines), ",", "ARFF", options)}
        if IN_ONE_CELL.match(head):
            raise DigitlabError(f"{path} has each image in one cell: give each pixel a column")
        separator = _separator([x.rstrip(PADDING) for _, x in top[:20][-3:]])
        layout = f"text parted by {SEPARATORS.get(separator or '', 'spaces')}"
        layout += "" if text.encoding == "utf_8" else f" in {text.encoding}"
        found = table.parse(path, lines, separator, layout, options)
    words = (str(x) for column in found.words.values() for x in np.unique(column))
    if not text.encoding.startswith("utf") and (odd := [x for x in words if not x.isascii()]):
        options.remarks.append(
            f"{path.name} does not state its encoding, and is read as {text.encoding}. "
            f"If a name such as {odd[0]} is garbled, save the file as CSV UTF-8."
        )
    return {path.name: found}


def filled_lines(path: Path, file: IO[str]) -> Iterator[Line]:
    for number, text in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):
        check_size(path, images=number // 2)  # every other line may be blank
        if len(text) == LONGEST_LINE or "\0" in text:
            raise DigitlabError(f"{path} is no format that we read: line {number} is not text")
        if (text := text.lstrip("\ufeff").rstrip(" \r\n\x1a")).strip(PADDING + '"'):
            yield number, text


def is_narrow(path: Path) -> bool:
    """Whether this is text without rows of pixels: a table of labels, or prose."""
    if files.suffix(path) not in (".csv", ".tsv", ".txt"):
        return False
    gaps = (re.findall(r'[,;\t|]|[\d"] +(?=[-\d"])', x) for x in _start(path).splitlines())
    return all(len(x) < NARROW - 1 for x in gaps) and not BITMAPS.search(_start(path))


def is_bitmap(path: Path) -> bool:
    """Whether this is a text file of one image, in unbroken rows of zeros and ones."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    head = _start(path)
    return bool(re.search(r"(?m)^\W*[01]{4,}\s*$", head[:1024])) and not BITMAPS.search(head)


def bitmap(path: Path, lines: list[Line]) -> np.ndarray:
    if not (rows := {number: text.strip() for number, text in lines}):
        raise DigitlabError(f"{path} is empty")
    width = len(rows[lines[0][0]])
    for number, row in rows.items():
        if row.strip("01"):
            raise DigitlabError(f"{path}, line {number}: a text bitmap holds only 0 and 1")
        if len(row) != width:
            raise DigitlabError(f"{path}, line {number}: {len(row)} pixels, not {width}")
    return np.frombuffer("".join(rows.values()).encode(), np.uint8).reshape(-1, width) - ord("0")


def _start(path: Path) -> str:
    """The ASCII characters at the start of a text, whatever its encoding."""
    return files.first_bytes(path).decode("ascii", "ignore").replace("\0", "").replace("\r", "\n")


def _separator(rows: list[str]) -> str | None:
    """The mark that is frequent in a row of pixels, or that stands in each of some short rows."""
    longest = max(rows, key=len, default="")
    found = [x for x in SEPARATORS if longest.count(x) > 2]
    if len(longest.split()) < NARROW:
        found += [x for x in SEPARATORS if all(x in row for row in rows)]
    return found[0] if found else None


def _labelled_bitmaps(path: Path, lines: Iterator[Line]) -> dict[str, np.ndarray]:
    """UCI's form: a description, and then the rows and the label of each image."""
    rows = list(itertools.dropwhile(lambda x: not re.fullmatch(r"\s*[01]{8,}", x[1]), lines))
    height = next(index for index, (_, text) in enumerate(rows) if len(text.strip()) < 4)
    labels = np.array([text for _, text in rows[height :: height + 1]])
    del rows[height :: height + 1]
    if len(pixels := bitmap(path, rows)) != len(labels) * height:
        raise DigitlabError(f"{path} is cut short")
    return {"bitmaps": pixels.reshape(len(labels), height, -1), "labels": labels}


def _libsvm(path: Path, lines: Iterator[Line], options: Options) -> dict[str, np.ndarray]:
    """A label, then index:value for each pixel that is not 0. Indices count from 1."""
    from sklearn.datasets import load_svmlight_file

    content = "\n".join(text for _, text in lines).encode()
    from_zero = b"indices are zero-based" in content[:200] or "auto"
    rows, labels = load_svmlight_file(io.BytesIO(content), zero_based=from_zero)
    count, width = rows.shape
    side = math.isqrt(width - 1) + 1
    if rows[:, -1].nnz < count / 2:  # the last rows may be blank: the true side lines up the ink
        mean = np.asarray(rows.mean(axis=0)).ravel()
        side = max(range(side, side * 5 // 4 + 1), key=lambda x: mean[x:] @ mean[:-x])
    size = max(math.prod(options.image_shape or (side, side)), width)
    check_size(path, count, 4 * count * size)
    if from_zero == "auto" and width < size and not re.search(rb"\s0:", content):
        options.remarks.append(
            f"{path.name}: its indices could count from 0 or from 1, and are read from 1. If "
            "scikit-learn wrote it, begin it with the line: # Column indices are zero-based"
        )
    rows.resize(count, size)
    return {"pixels": rows.astype(np.float32).toarray(), "labels": labels}


def _arff_as_csv(lines: Iterator[Line]) -> Iterator[Line]:
    attribute = re.compile(r"""(?i)\s*@attribute\s+('.*?'|".*?"|[^\s{]+)\s*(\{([^,}]*))?""")
    names, blank = [], []  # a sparse row leaves out zeros, and a nominal attribute's first value
    for number, text in lines:
        if match := attribute.match(text):
            names.append(match[1].strip("'\""))
            blank.append(match[3] or "0")
        elif re.match(r"(?i)\s*@data", text):
            yield number, ",".join(f'"{name}"' for name in names)
            break
    for number, text in lines:
        text = re.sub(r"""('.*?'|".*?")|%.*""", r"\1", text) if "%" in text else text  # a comment
        if (text := text.strip()).startswith("{"):
            given = dict(x.split(None, 1) for x in text.strip("{}").split(",") if x.strip())
            text = ",".join(given.get(str(index), zero) for index, zero in enumerate(blank))
        if text:
            yield number, re.sub(r"\s*'(.*?)'", r'"\1"', text) if "'" in text else text
