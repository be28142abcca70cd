"""Find each picture's label and role, in its path or in a table that names it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import IntEnum
from pathlib import Path

from digitlab.data.images import Options
from digitlab.data.names import GROUP, LABEL_HEADINGS, role_in, role_of
from digitlab.data.readers.columns import label_column, split_column
from digitlab.data.readers.table import Table
from digitlab.errors import DigitlabError

DIGIT_WORD = "zero|one|two|three|four|five|six|seven|eight|nine"
CLASS_NAME = re.compile(rf"(?i)(class|digit|label)?[\W_]?\d+|.|{DIGIT_WORD}")
PART = re.compile(r"(?i)(train|test|valid)[\W_]?(ing|ation|set|data|im|digit)|^(test|val|valid)$")
MARKED_LABEL = re.compile(r"(?i)(?:label|class|digit|num(?=\d))[-_= ]?([^\W_]+)")
DIGITS = set("0123456789")
Labels = dict[Path, tuple[str, str | None]]  # each file's role and label
Names = tuple[str, ...]
Column = tuple[str | None, ...]  # a label for each picture


class Rank(IntEnum):
    """Where a path may give the class, the likeliest first."""

    DIGIT_FOLDERS = 0  # 7/ among all ten
    NUMBERED_FOLDERS = 1  # class_7/, seven/ or a/
    DIGITS_IN_NAMES = 2  # ann/7_12.png among all ten
    FOLDERS = 3  # coat/
    MARKED = 4  # id_12_label_7.png
    FIRST_FIELD = 5  # coat_12.png
    DIGIT_FIELD = 6  # img_12_7.png among all ten
    FIELD = 7  # img_12_coat.png


def labels_in_tables(
    folder: Path, samples: list[Path], tables: dict[Path, Table], options: Options
) -> tuple[Labels, list[Path]]:
    """Label pictures from the tables that name them. Returns those tables, too."""
    find = _finder(folder, samples)
    above = {x: x.parts[len(folder.parts) : -1] for x in samples}
    places = _without_roles(folder, set(above.values()))
    classes = {
        names[-1] for _, names in places.values() if names and not GROUP.fullmatch(names[-1])
    }
    in_classes = [x for x in samples if x.parent.name in classes and len(classes) > 1]
    labels: Labels = {}
    used = []
    for path, table in tables.items():
        role, cells = role_in(folder, path), {i: x.tolist() for i, x in table.words.items()}
        found = {index: [find(x, role) for x in column] for index, column in cells.items()}
        key = max(found, key=lambda index: len(set(found[index])))
        pictures, split = set(found[key]) - {None}, split_column(table, list(cells))
        others = [i for i in cells if i not in (key, *split) and table.header[i : i + 1] != [""]]
        names_most = 2 * len(pictures) > min(len(found[key]), len(samples))
        # Pictures in class folders have labels already: only a plain table of labels overrules.
        is_headed = options.label_column or LABEL_HEADINGS & {*table.header}
        may_label = pictures.isdisjoint(in_classes) or (is_headed and "." in cells[key][0])
        if not (names_most and others and may_label) or "submission" in path.name:
            continue
        if (column := label_column(table, others, options.label_column)) is None:
            raise DigitlabError(f"{path} names the pictures: name its labels with --label-column")
        roles = cells[split[0]] if split else [role] * len(table.numbers)
        for row, (picture, label) in enumerate(zip(found[key], cells[column], strict=True)):
            if picture is None:
                continue
            part = role_of(roles[row]) or role_in(folder, picture.parent)
            if labels.setdefault(picture, (part, label))[1] != label:
                raise DigitlabError(f"{path} gives {picture.name} a second label, {label}")
        lost = [cells[key][row] for row, picture in enumerate(found[key]) if not picture]
        options.leave_out(lost, f"as rows of {path.name} whose pictures are missing")
        used.append(path)
    if labels and labels.keys().isdisjoint(in_classes):  # as when only the test part has a table
        labels = labels_in_paths(folder, in_classes, options) | labels
    return labels, used


def _finder(folder: Path, samples: list[Path]) -> Callable[[str, str], Path | None]:
    """Find the one picture that a cell names by any end of its path, with or without the suffix."""
    known = defaultdict(list)
    for path in samples:
        for parts in path.parts, path.with_suffix("").parts:
            for start in range(len(folder.parts), len(parts)):
                known["/".join(parts[start:])].append(path)

    def find(cell: str, role: str) -> Path | None:
        parts = re.split(r"[\\/]", cell.removesuffix(".0"))
        found = next(filter(None, (known.get("/".join(parts[i:])) for i in range(len(parts)))), [])
        if len(found) > 1:
            found = [x for x in found[:9] if role_in(folder, x.parent) == role]
        return found[0] if len(found) == 1 else None

    return find


def labels_in_paths(folder: Path, samples: list[Path], options: Options) -> Labels:
    """Find the folder level, or the field of the file names, that gives the class."""
    paths = {x: x.parts[len(folder.parts) :] for x in samples}
    by_role: dict[str, dict[Path, Names]] = defaultdict(dict)
    places = _without_roles(folder, {x[:-1] for x in paths.values()})
    is_in_names = len(places) == 1 and {role_of(x.stem) for x in paths} >= {"train", "test"}
    for path, names in paths.items():
        role, above = places[names[:-1]]
        by_role[role_of(path.stem) if is_in_names else role][path] = above
    if "train" in by_role:
        by_role.pop("", None)
    labels: Labels = {}
    for role, own in by_role.items():
        found = dict(zip(own, _classes(folder, own, options), strict=True))
        labelled = {path: label for path, label in found.items() if label}
        labels |= {path: (role, label) for path, label in (labelled or found).items()}
    return labels


def _without_roles(folder: Path, places: set[Names]) -> dict[Names, tuple[str, Names]]:
    """Each folder's role, and its other names. Among classes, one named train is a class too."""
    inside: dict[Names, set[str]] = defaultdict(set)
    for names in places:
        for depth, name in enumerate(names):
            inside[names[:depth]].add(name)
    parts = set()
    for above, siblings in list(inside.items()):
        named = sorted(x for x in siblings if role_of(x))
        mostly = 2 * len(named) > len(siblings)
        own = [x for x in named if mostly or PART.search(x) or len(inside[*above, x]) > 2]
        if len(training := [x for x in own if role_of(x) == "train"]) > 1:
            raise DigitlabError(
                f"{folder} has both {training[0]} and {training[1]}: "
                "choose folders with --data and --test-data"
            )
        parts |= {(*above, x) for x in own}
        parts |= {(*above, x) for x in named if own and x.lower() == "train"}
    found = {}
    for names in places:
        roles = [role_of(x) if names[: depth + 1] in parts else "" for depth, x in enumerate(names)]
        others = tuple(x for x, role in zip(names, roles, strict=True) if not role)
        found[names] = next(filter(None, roles[::-1]), ""), others
    return found


def _classes(folder: Path, places: dict[Path, Names], options: Options) -> Column:
    """Each picture's label: as chosen, or from the best of its folders and its name's fields."""
    fields = [re.split("_" if "_" in x.stem else r"[-. ]", x.stem) for x in places]
    paths = [(*above, *own) for above, own in zip(places.values(), fields, strict=True)]
    if choice := options.label_column:
        index = {"first": 0, "last": -1}.get(choice, int(choice) - 1 if choice.isdecimal() else 999)
        return tuple(x[index] if index < len(x) else None for x in paths)
    in_folders = list(_in_folders(list(places.values())))
    ranked = [*in_folders, *_in_names([x.stem for x in places], fields)]
    if not ranked:  # a part may have a single class
        return tuple(next((name for name in x[-2::-1] if name in DIGITS), None) for x in paths)
    best = min(rank for rank, _ in ranked)
    found, *rivals = dict.fromkeys(column for rank, column in ranked if rank == best)
    if rivals:
        raise DigitlabError(
            f"{folder}: in {next(iter(places)).relative_to(folder)}, the class could be "
            f"{found[0]} or {rivals[0][0]}: give --label-column, as a number that "
            "counts the folders but train and test, then the fields of the name"
        )
    if in_folders and best == Rank.DIGITS_IN_NAMES:
        options.remarks.append(f"{folder.name}: labels are in the file names, not the folders")
    return found


def _in_folders(places: list[Names]) -> Iterator[tuple[Rank, Column]]:
    """The levels of folders that could be the classes."""
    for depth, level in enumerate(map(set, zip(*set(filter(None, places)), strict=False))):
        if len(level) < 2 or 2 * sum(bool(GROUP.fullmatch(x)) for x in level) > len(level):
            continue
        # Among digits, a folder of another name may hold the missing one.
        missing = DIGITS - level if len(level - DIGITS) == 1 else set()
        names = (x[depth:][: 1 if x and x[depth] in DIGITS else None] for x in places)
        column = tuple(next((y for y in x if y in missing), x[0]) if x else None for x in names)
        rank = Rank.NUMBERED_FOLDERS if any(map(CLASS_NAME.fullmatch, level)) else Rank.FOLDERS
        yield Rank.DIGIT_FOLDERS if level == DIGITS else rank, column


def _in_names(stems: list[str], fields: list[list[str]]) -> Iterator[tuple[Rank, Column]]:
    """The fields of the names that could be the labels: neither constant nor a serial number."""
    marked = tuple((x := MARKED_LABEL.search(stem)) and x[1] for stem in stems)
    first, last = tuple(x[0] if len(x) > 1 else None for x in fields), tuple(x[-1] for x in fields)
    class_counts = range(2, max(len(stems), 11))
    if all(marked) and len(set(marked)) in class_counts:
        is_plain = set(marked) == DIGITS and "label" in fields[0]
        yield Rank.DIGITS_IN_NAMES if is_plain else Rank.MARKED, marked
    elif len(set(first) - {None}) in class_counts:
        yield Rank.DIGITS_IN_NAMES if set(first) == DIGITS else Rank.FIRST_FIELD, first
        if set(last) == DIGITS and min(map(len, fields)) > 2 and not set(first) <= DIGITS:
            yield Rank.FIRST_FIELD, last  # as likely, since the first may be a writer
    for column in *zip(*fields, strict=False), last:
        if 1 < len(set(column)) <= len(stems) // 2 and not re.search(r"\d{4}", column[0]):
            yield Rank.DIGIT_FIELD if set(column) == DIGITS else Rank.FIELD, column
