"""Find each picture's label and role, in its path or in a table that names it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from digitlab.data.images import Options
from digitlab.data.names import GROUP, role_in, role_of
from digitlab.data.readers import text
from digitlab.data.readers.columns import label_column
from digitlab.errors import DigitlabError

FIRST_REVISION_SKIPPED = re.compile(
    r"(?i)(^|/)(~|__|readme|licen[sc]e)|\.(p[pn]m|jpe|jfif|hei[cf]|avif|jp2)$"
)
CLASS_NAME = re.compile(r"(?i)(class|digit|label)?[\W_]?\d+|.")
SURELY_TRAINING = re.compile(r"(?i)train[\W_]?(ing|set|data|im|digit)")
MARKED_LABEL = re.compile(r"(?i)(?:label|class|digit)[-_= ]?([^\W_]+)")
DIGITS = set("0123456789")
Labels = dict[Path, tuple[str, str | None]]  # each file's role and label
Names = tuple[str, ...]
Column = tuple[str | None, ...]  # a label for each picture


def labels_in_tables(
    folder: Path, samples: Collection[Path], tables: dict[Path, text.Table], options: Options
) -> tuple[Labels, list[Path]]:
    """Label pictures from the tables that name them. Returns those tables, too."""
    find = _finder(folder, samples if tables else [])
    in_classes = {
        x for x in samples if tables and x.parent != folder and _may_be_class(x.parent.name)
    }
    in_classes = in_classes if len({x.parent.name for x in in_classes}) > 1 else set()
    labels: Labels = {}
    used = []
    for path, table in tables.items():
        role, header, cells = role_in(folder, path), table.header or [], table.words
        found = {index: [find(x, role) for x in column.tolist()] for index, column in cells.items()}
        key = max(found, key=lambda index: len(set(found[index])))
        split = next((i for i in cells if i != key and all(map(role_of, set(cells[i])))), None)
        others = [i for i in cells if i not in (key, split) and header[i : i + 1] != [""]]
        pictures = set(found[key]) - {None}
        names_most = 2 * len(pictures) > min(len(found[key]), len(samples))
        # Pictures in class folders have labels already: only a plain table of labels overrules.
        is_plain = (options.label_column or text.LABEL_NAMES & {*header}) and "." in cells[key][0]
        if (
            not (names_most and others)
            or "submission" in path.name
            or (pictures & in_classes and not is_plain)
        ):
            continue
        if (labelled := label_column(table, others, options.label_column)) is None:
            raise DigitlabError(f"{path} names the pictures: name its labels with --label-column")
        lost = []
        for row, picture in enumerate(found[key]):
            if picture is None:
                lost.append(str(cells[key][row]))
                continue
            part = role if split is None else role_of(cells[split][row])
            entry = part or role_in(folder, picture.parent), str(cells[labelled][row])
            if labels.setdefault(picture, entry)[1] != entry[1]:
                raise DigitlabError(f"{path} gives {picture.name} a second label, {entry[1]}")
        options.leave_out(lost, f"as rows of {path.name} whose pictures are missing")
        used.append(path)
    if labels and labels.keys().isdisjoint(in_classes):  # as when only the test part has a table
        labels = labels_in_paths(folder, [x for x in samples if x in in_classes], options) | labels
    return labels, used


def _finder(folder: Path, samples: Iterable[Path]) -> Callable[[str, str], Path | None]:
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


def labels_in_paths(folder: Path, samples: Iterable[Path], options: Options) -> Labels:
    """Find the folder level, or the field of the file names, that gives the class."""
    paths = {x: x.parts[len(folder.parts) :] for x in samples}
    if options.first_revision:
        paths = {x: y for x, y in paths.items() if not FIRST_REVISION_SKIPPED.search("/".join(y))}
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
        if options.first_revision:
            top = min(filter(None, map(len, own.values())), default=0)
            own = {path: above for path, above in own.items() if len(above) == top}
        found = _classes(folder, own, options)
        labelled = any(found)
        labels |= {
            x: (role, label) for x, label in zip(own, found, strict=True) if label or not labelled
        }
    return labels


def _without_roles(folder: Path, places: set[Names]) -> dict[Names, tuple[str, Names]]:
    """Each folder's role, and its other names. Among classes, one named train is a class too."""
    inside: dict[Names, set[str]] = defaultdict(set)
    for names in places:
        for depth, name in enumerate(names):
            inside[names[:depth]].add(name)
    splits = set()
    for above, siblings in list(inside.items()):
        training = sorted(x for x in siblings if role_of(x) == "train")
        has_classes = len(siblings) < 5 and any(len(inside[*above, x]) > 1 for x in training)
        mostly = 2 * sum(bool(role_of(x)) for x in siblings) > len(siblings)
        if mostly or has_classes or any(map(SURELY_TRAINING.search, training)):
            if len(training) > 1:
                raise DigitlabError(
                    f"{folder} has both {training[0]} and {training[1]}: "
                    "choose folders with --data and --test-data"
                )
            splits.add(above)
    found = {}
    for names in places:
        roles = [role_of(x) if names[:depth] in splits else "" for depth, x in enumerate(names)]
        others = tuple(x for x, role in zip(names, roles, strict=True) if not role)
        found[names] = next(filter(None, roles[::-1]), ""), others
    return found


def _classes(folder: Path, places: dict[Path, Names], options: Options) -> Sequence[str | None]:
    """Each picture's label: as chosen, else from its folders, else from its name."""
    fields = [re.split("_" if "_" in x.stem else r"[-. ]", x.stem) for x in places]
    if (choice := options.label_column) and not options.first_revision:
        parts = [[*above, *own] for above, own in zip(places.values(), fields, strict=True)]
        index = {"first": 0, "last": -1}.get(choice, int(choice) - 1 if choice.isdecimal() else 999)
        return [x[index] if index < len(x) else None for x in parts]
    found, named = _in_folders(list(places.values())), _in_names([x.stem for x in places], fields)
    is_digits = len(named) == 1 and set(named[0]) == DIGITS and not options.first_revision
    is_digits = is_digits and all(len(x) > 1 and (x[0] in DIGITS or "label" in x) for x in fields)
    # Where the names plainly give the ten digits, as ann/7_1.png does, the folders are writers.
    if is_digits and found and not any(CLASS_NAME.fullmatch(x or "") for x in set(found[0])):
        options.remarks.append(f"{folder.name}: labels are in the file names, not the folders")
        found = named
    found = found or named
    if len(found) > 1:
        raise DigitlabError(
            f"{folder}: in {next(iter(places)).relative_to(folder)}, the class could be "
            f"{found[0][0]} or {found[1][0]}: give --label-column, as a number that "
            "counts the folders but train and test, then the fields of the name"
        )
    if found:
        return found[0]
    # A part may have a single class.
    return [
        next((x for x in (*above[-1:], own[0] * (len(own) > 1)) if x in DIGITS), None)
        for above, own in zip(places.values(), fields, strict=True)
    ]


def _in_folders(places: list[Names]) -> list[Column]:
    """The levels of folders that could be the classes."""
    deep = set(filter(None, places))
    depths = [i for i, names in enumerate(zip(*deep, strict=False)) if len(set(names)) > 1]
    levels = {i: {x[i] for x in deep} for i in depths}
    levels = {
        i: x for i, x in levels.items() if 2 * sum(map(bool, map(GROUP.fullmatch, x))) <= len(x)
    }
    for is_likely in DIGITS.__eq__, lambda names: any(map(CLASS_NAME.fullmatch, names)):
        levels = {i: names for i, names in levels.items() if is_likely(names)} or levels

    def name(place: Names, depth: int) -> str | None:
        """Among numbered classes, one may lie deeper, in a folder of any name."""
        below = (x for x in place[depth + 1 :] if x in DIGITS - levels[depth])
        is_odd = place and place[depth] not in DIGITS and len(levels[depth] - DIGITS) == 1
        return next(below, place[depth]) if is_odd else place[depth] if place else None

    return list(dict.fromkeys(tuple(name(x, depth) for x in places) for depth in levels))


def _in_names(stems: list[str], fields: list[list[str]]) -> list[Column]:
    """The fields of the names that could be the labels: neither constant nor a serial number."""
    marked = tuple((x := MARKED_LABEL.search(stem)) and x[1] for stem in stems)
    if None not in marked and 1 < len(set(marked)) < max(len(stems), 11):
        return [marked]
    first, last = tuple(x[0] if len(x) > 1 else None for x in fields), tuple(x[-1] for x in fields)
    if 1 < len(set(first) - {None}) < max(len(stems), 11):
        is_writer = min(map(len, fields)) > 2 and set(last) == DIGITS and not set(first) <= DIGITS
        return [first, last] if is_writer else [first]
    columns = dict.fromkeys([*zip(*fields, strict=False), last])
    found = [x for x in columns if 1 < len(set(x)) <= len(x) // 2 and not re.search(r"\d{4}", x[0])]
    return [x for x in found if set(x) == DIGITS] or [*found]


def _may_be_class(name: str) -> bool:
    return not (GROUP.fullmatch(name) or role_of(name))
