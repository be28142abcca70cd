"""Decide which columns of a table are an index, labels and pixels. Doubt is never guessed away."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.data.images import (
    Images,
    Options,
    checked_images,
    compact,
    is_image_size,
)
from digitlab.data.labels import is_one_hot
from digitlab.data.readers.text import INDEX_NAME, LABEL_NAMES, NARROW, Table
from digitlab.data.spreadsheet import from_text
from digitlab.errors import DigitlabError

MOST_CLASSES = 200  # a longer column of values that all differ is an index
NONE = range(0)


def split(origin: Path | str, table: Table, options: Options) -> Images:
    width = table.numbers.shape[1]
    numbered = _numbered_pixels(table, list(range(width)), options)
    if width < NARROW and not (numbered or options.image_shape or options.first_revision):
        raise DigitlabError(
            f"{origin} holds no images, only {width} columns. If it labels pictures, give the "
            f"folder that holds both. For images of under {NARROW} pixels, give --image-shape."
        )
    labels = _named_labels(origin, table, options.label_column)
    first = 0
    while first < 2 and first not in (labels or NONE) and _is_index(table, first, labels, options):
        first += 1
    if labels is None:
        labels = _likely_labels(origin, table, first, options)

    others = [index for index in range(first, width) if index not in labels]
    kept = _numbered_pixels(table, others, options) or others
    pixels = table.numbers.take(kept, axis=1)
    for index in sorted(table.words.keys() & set(kept)):
        values = _pixel_column(origin, table, index)
        pixels = pixels.astype(np.result_type(pixels, values), copy=False)
        pixels[:, kept.index(index)] = values

    layout = table.layout + (", an index in column 1" if first else "")
    layout += ", pixels picked by their headings" if kept != others else ""
    if spare := sorted(set(others) - set(kept)):
        names = [(table.header or [])[index] for index in spare]
        options.leave_out(names, f"as columns of {Path(origin).name} that are not pixels")
    if len(labels) > 1:
        block = np.column_stack([table.column(index) for index in labels])
        if not is_one_hot(block):
            raise DigitlabError(f"{origin}: columns {_span(labels)} are not one-hot")
        found, layout = block.argmax(axis=1), f"{layout}, one-hot labels in columns {_span(labels)}"
    elif labels:
        found, layout = table.cells(labels[0]), f"{layout}, labels in column {labels[0] + 1}"
        if found.dtype.kind == "U":
            distinct, which = np.unique(found, return_inverse=True)
            found = np.array([from_text(name.strip()) for name in distinct])[which]
    else:
        found, layout = None, f"{layout}, no labels"
    images = checked_images(origin, pixels, found, layout, options, table.lines)
    return replace(images, ids=table.column(0)) if first else images


def labels_alone(table: Table) -> np.ndarray | None:
    """The labels in a table that has no pixels: a column, a row, or one-hot rows."""
    rows, width = table.numbers.shape
    block = np.column_stack([table.column(index) for index in range(width)])
    if rows == 1 or width == 1:
        return table.cells(0) if width == 1 else block[0]
    for hot in block, block[:, 1:]:
        if block.dtype.kind != "U" and hot.shape[1] > 1 and is_one_hot(hot):
            return hot.argmax(axis=1)
    index = label_column(table, list(range(1, width)), None)  # the first is an id
    return None if index is None else table.cells(index)


def label_column(table: Table, columns: list[int], choice: str | None) -> int | None:
    """In a table without pixels, the column that is chosen, headed as labels, or the only one."""
    if choice:
        return next(iter(_named_labels("the table of labels", table, choice) or NONE), None)
    named = [index for index, name in enumerate(table.header or []) if name in LABEL_NAMES]
    return (named or columns)[0] if len(named or columns) == 1 else None


def _named_labels(origin: Path | str, table: Table, option: str | None) -> range | None:
    """The label columns that the user or the header names."""
    width, header = table.numbers.shape[1], table.header or []
    if option is None:
        named = [index for index, name in enumerate(header) if name in LABEL_NAMES]
        if len(named) > 1:
            names = " and ".join(header[index] for index in named)
            raise DigitlabError(f"{origin} has the columns {names}: choose with --label-column")
        return range(named[0], named[0] + 1) if named else None
    word = option.strip().lower()
    if word == "none":
        return NONE
    first = 2 if header and INDEX_NAME.fullmatch(header[0]) else 1
    word = {"first": str(first), "last": str(width)}.get(word, word)
    if match := re.fullmatch(r"(\d+)(?:-(\d+))?", word):
        start, stop = int(match[1]) - 1, int(match[2] or match[1])
        if 0 <= start < stop <= width:
            return range(start, stop)
    elif word in header:
        return range(header.index(word), header.index(word) + 1)
    raise DigitlabError(
        f"{origin} has no column {option!r}: give first, last, none, a heading or 1 to {width}"
    )


def _numbered_pixels(table: Table, columns: list[int], options: Options) -> list[int] | None:
    """Headings such as pixel0, pixel1, pixel10 give the order, and tell pixels from notes."""
    series: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index in columns:
        if table.header and (match := re.fullmatch(r"(\D*)(\d{1,9})", table.header[index])):
            series[match[1]].append((int(match[2]), index))
    longest = max(series.values(), key=len, default=[])
    if 2 * len(longest) > len(columns) and is_image_size(len(longest), options.image_shape):
        return [index for _, index in sorted(longest)]
    return None


def _is_index(table: Table, index: int, labels: range | None, options: Options) -> bool:
    rest = table.numbers.shape[1] - index - 1
    if table.header and INDEX_NAME.fullmatch(table.header[index]):
        return True
    values = table.column(index)
    if values.dtype.kind == "U" and not any(values):
        return True  # the margin of a spreadsheet
    if not _all_differ(values):
        return False
    if labels is not None:
        return is_image_size(rest - len(labels), options.image_shape)
    return len(values) > MOST_CLASSES or is_image_size(rest - 1, options.image_shape)


def _likely_labels(origin: Path | str, table: Table, first: int, options: Options) -> range:
    last, shape = table.numbers.shape[1] - 1, options.image_shape
    count = last + 1 - first
    columns = list(range(first, last + 1))
    spare = set(columns) - set(_numbered_pixels(table, columns, options) or columns)
    if len(spare) == 1 and not _may_count_rows(table.column(index := spare.pop())):
        return range(index, index + 1)  # a heading that we don't know, beside pixel0, pixel1...
    if is_image_size(count - 1, shape):
        head, tail = _likeness(table, first, first + 1), _likeness(table, last, last - 1)
        if head > tail and _may_count_rows(table.column(first)):
            doubt = (
                "its first column could be labels or an index: give --label-column first or none"
            )
        elif head != tail:
            return range(first, first + 1) if head > tail else range(last, last + 1)
        else:
            doubt = "the labels could be first or last: give --label-column first or last"
        raise DigitlabError(f"{origin}: {doubt}")
    if one_hot := next(_one_hot_blocks(table, first, shape), None):
        return one_hot
    if is_image_size(count, shape):
        return NONE
    image = f"{shape[0]}x{shape[1]}" if shape else "square"
    raise DigitlabError(
        f"{origin}: {count} columns make no {image} image, with or without labels: "
        "give --image-shape, or --label-column"
    )


def _likeness(table: Table, index: int, neighbour: int) -> int:
    """How much a column at an end looks like labels. A corner pixel is like the one beside it."""
    values, beside = table.column(index), table.column(neighbour)
    if values.dtype.kind == "U":
        return 4 if np.mean(np.strings.isdigit(np.strings.replace(values, ".", ""))) < 0.5 else 3
    same = np.mean(values == beside) if beside.dtype.kind != "U" else 0
    if same == 1 or np.mean(values != np.round(values)) > 0.1:
        return 0
    return 1 if same > 0.5 or len(np.unique(values)) > MOST_CLASSES / 2 else 2


def _one_hot_blocks(table: Table, first: int, shape: tuple[int, int] | None) -> Iterator[range]:
    width = table.numbers.shape[1]
    for size in range(2, min(MOST_CLASSES, (width - first) // 2)):
        if is_image_size(width - first - size, shape):
            for block in range(width - size, width), range(first, first + size):
                values = np.column_stack([table.column(index) for index in block])
                if values.dtype.kind != "U" and is_one_hot(values):
                    yield block


def _all_differ(values: np.ndarray) -> bool:
    whole = values.dtype.kind == "U" or bool((values == np.round(values)).all())
    return whole and len(np.unique(values)) == len(values)


def _may_count_rows(values: np.ndarray) -> bool:
    """Ten digits can differ by chance. They seldom count upwards, and more never all differ."""
    if len(values) < 3 or not _all_differ(values):
        return False
    return len(values) > 10 or (values.dtype.kind != "U" and bool((np.diff(values) == 1).all()))


def _pixel_column(origin: Path | str, table: Table, index: int) -> np.ndarray:
    if (values := table.column(index)).dtype.kind != "U":
        return compact(values)
    row = next(i for i, cell in enumerate(values) if not re.fullmatch(r"[-+]?[\d.]+(e.\d+)?", cell))
    line = row + 1 if table.lines is None else table.lines[row]
    raise DigitlabError(
        f"{origin}, line {line}: column {index + 1} holds {str(values[row])[:20]!r}, not a number"
    )


def _span(columns: range) -> str:
    return f"{columns.start + 1}-{columns.stop}"
