"""Decide which columns of a table are an index, labels, a split and pixels. Doubt is refused."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.data.images import Images, Options, checked_images, compact, is_image_size, size_of
from digitlab.data.labels import as_roles, from_one_hot
from digitlab.data.names import INDEX_HEADING, LABEL_HEADINGS
from digitlab.data.readers.table import NARROW, NUMBER, Table, not_a_number
from digitlab.errors import DigitlabError

MOST_CLASSES = 200  # a longer column of values that all differ is an index
Columns = list[int]


def images_in(origin: Path | str, table: Table, options: Options) -> Images:
    rest = list(range(table.width))
    is_wide = table.width >= options.narrowest
    if not (is_wide or options.image_shape or _numbered(table, rest, options)):
        raise DigitlabError(
            f"{origin} holds no images, only {table.width} columns. If it labels pictures, give "
            f"the folder that holds both. For images of under {NARROW} pixels, give --image-shape."
        )
    named = _named_labels(origin, table, options.label_column)
    rest = _without(rest, named or [])
    split = split_column(table, rest)
    rest = _without(rest, split)
    index: Columns = []
    while len(index) < 2 and _starts_with_index(table, rest, named is not None, options):
        index.append(rest.pop(0))
    labels = _likely_labels(origin, table, rest, options) if named is None else named
    rest = _without(rest, labels)
    pixels = _numbered(table, rest, options) or rest
    spare = [table.header[x] for x in _without(rest, pixels)]
    options.leave_out(spare, f"as columns of {Path(origin).name} that are not pixels")

    uses = {"an index": index, "the split": split, "labels": labels}
    layout = [table.layout, *(f"{use} in {_span(x)}" for use, x in uses.items() if x)]
    if not labels:
        layout.append("no labels")
    if pixels != rest:
        layout.append("pixels picked by their headings")
    found = _pixels(origin, table, pixels), _labels(origin, table, labels)
    images = checked_images(origin, *found, ", ".join(layout), options, table.lines)
    roles = as_roles(table.cells(split[0])) if split else None
    return replace(images, ids=table.column(index[0]) if index else None, roles=roles)


def split_column(table: Table, columns: Columns) -> Columns:
    """The column, if there is one, that says train or test in each row."""
    return [x for x in columns if as_roles(table.cells(x)) is not None][:1]


def label_column(table: Table, columns: Columns, choice: str | None) -> int | None:
    """In a table without pixels, the column that is chosen, headed as labels, or the only one."""
    found = _named_labels("the table of labels", table, choice)
    found = columns if found is None else found
    return found[0] if len(found) == 1 else None


def labels_alone(table: Table) -> np.ndarray | None:
    """The labels in a table that has no pixels: a column, a row, or one-hot rows."""
    if table.width == 1:
        return table.cells(0)
    columns = list(range(table.width))
    if len(table.numbers) == 1:
        return table.block(columns)[0]
    for hot in columns, columns[1:]:  # the first may be an id
        if (labels := from_one_hot(table.block(hot))) is not None:
            return labels
    index = label_column(table, columns[1:], None)
    return None if index is None else table.cells(index)


def _named_labels(origin: Path | str, table: Table, option: str | None) -> Columns | None:
    """The label columns that the user or the header names."""
    width, header = table.width, table.header
    if option is None:
        named = [index for index, name in enumerate(header) if name in LABEL_HEADINGS]
        if len(named) > 1:
            names = " and ".join(header[index] for index in named)
            raise DigitlabError(f"{origin} has the columns {names}: choose with --label-column")
        return named or None
    word = option.strip().lower()
    if word == "none":
        return []
    first = 2 if header and INDEX_HEADING.fullmatch(header[0]) else 1
    word = {"first": str(first), "last": str(width)}.get(word, word)
    if match := re.fullmatch(r"(\d+)(?:-(\d+))?", word):
        start, stop = int(match[1]) - 1, int(match[2] or match[1])
        if 0 <= start < stop <= width:
            return list(range(start, stop))
    elif word in header:
        return [header.index(word)]
    raise DigitlabError(
        f"{origin} has no column {option!r}: give first, last, none, a heading or 1 to {width}"
    )


def _numbered(table: Table, columns: Columns, options: Options) -> Columns | None:
    """The pixels in their order, if headings such as pixel0, pixel1, pixel10 tell them."""
    series: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index in columns:
        if table.header and (match := re.fullmatch(r"(\D*)(\d{1,9})", table.header[index])):
            series[match[1]].append((int(match[2]), index))
    longest = max(series.values(), key=len, default=[])
    if 2 * len(longest) > len(columns) and is_image_size(len(longest), options.image_shape):
        return [index for _, index in sorted(longest)]
    return None


def _starts_with_index(table: Table, columns: Columns, has_labels: bool, options: Options) -> bool:
    if not columns:
        return False
    values = table.column(columns[0])
    is_margin = values.dtype.kind == "U" and not any(values)  # of a spreadsheet
    if is_margin or (table.header and INDEX_HEADING.fullmatch(table.header[columns[0]])):
        return True
    is_spare = is_image_size(len(columns) - (1 if has_labels else 2), options.image_shape)
    return _all_differ(values) and (is_spare or (not has_labels and len(values) > MOST_CLASSES))


def _likely_labels(origin: Path | str, table: Table, columns: Columns, options: Options) -> Columns:
    count, shape = len(columns), options.image_shape
    spare = _without(columns, _numbered(table, columns, options) or columns)
    if len(spare) == 1 and not _may_count_rows(table.column(spare[0])):
        return spare  # a heading that we don't know, beside pixel0, pixel1...
    if is_image_size(count - 1, shape):
        head, tail = _likeness(table, *columns[:2]), _likeness(table, *columns[:-3:-1])
        if head == tail:
            doubt = "the labels could be first or last: give --label-column first or last"
        elif head > tail and _may_count_rows(table.column(columns[0])):
            doubt = "column 1 could be labels or an index: give --label-column first or none"
        else:
            return columns[:1] if head > tail else columns[-1:]
        raise DigitlabError(f"{origin}: {doubt}")
    sizes = (x for x in range(2, min(MOST_CLASSES, count // 2)) if is_image_size(count - x, shape))
    for block in (end for size in sizes for end in (columns[-size:], columns[:size])):
        if from_one_hot(table.block(block)) is not None:
            return block
    if is_image_size(count, shape):
        return []
    raise DigitlabError(
        f"{origin}: {count} columns make no {size_of(shape) if shape else 'square'} image, "
        "with or without labels: give --image-shape, or --label-column"
    )


def _likeness(table: Table, index: int, neighbour: int) -> int:
    """How much a column at an end looks like labels. A corner pixel is like the one beside it."""
    values = table.column(index)
    if values.dtype.kind == "U":
        return 4 if np.mean(np.strings.isdigit(np.strings.replace(values, ".", ""))) < 0.5 else 3
    same = np.mean(values == table.column(neighbour))
    if same == 1 or np.mean(values != np.round(values)) > 0.1:
        return 0
    return 1 if same > 0.5 or len(np.unique(values)) > MOST_CLASSES / 2 else 2


def _all_differ(values: np.ndarray) -> bool:
    whole = values.dtype.kind == "U" or bool((values == np.round(values)).all())
    return whole and len(np.unique(values)) == len(values)


def _may_count_rows(values: np.ndarray) -> bool:
    """Ten digits can differ by chance. They seldom count upwards, and more never all differ."""
    if len(values) < 3 or not _all_differ(values):
        return False
    return len(values) > 10 or (values.dtype.kind != "U" and bool((np.diff(values) == 1).all()))


def _pixels(origin: Path | str, table: Table, columns: Columns) -> np.ndarray:
    pixels = table.numbers.take(columns, axis=1)
    for index in sorted(table.words.keys() & columns):
        if (values := table.column(index)).dtype.kind == "U":
            row = next(i for i, x in enumerate(values) if "," in x or not NUMBER.fullmatch(x))
            line = row + 1 if table.lines is None else table.lines[row]
            raise not_a_number(f"{origin}, line {line}", index, str(values[row]))
        pixels = pixels.astype(np.result_type(pixels, compact(values)), copy=False)
        pixels[:, columns.index(index)] = values
    return pixels


def _labels(origin: Path | str, table: Table, columns: Columns) -> np.ndarray | None:
    if len(columns) > 1:
        if (labels := from_one_hot(table.block(columns))) is None:
            raise DigitlabError(f"{origin}: {_span(columns)} are not one-hot")
        return labels
    # Rows to be predicted may keep the column, blank or with Weka's mark.
    is_blank = not columns or set(table.cells(columns[0]).astype(str)) <= {"", "?", "nan"}
    return None if is_blank else table.cells(columns[0])


def _without(columns: Columns, others: Columns) -> Columns:
    return sorted(set(columns) - set(others))


def _span(columns: Columns) -> str:
    first, last = columns[0] + 1, columns[-1] + 1
    return f"column {first}" if first == last else f"columns {first}-{last}"
