"""Find each picture's label and role, in its path or in a table that names it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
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
    folder: Path, samples: Iterable[Path], tables: dict[Path, text.Table], options: Options
) -> tuple[Labels, list[Path]]:
    """Label pictures from the tables that name them. Returns those tables, too."""
    known = defaultdict(list)  # by any end of the path, with and without the suffix
    for path in samples if tables else ():
        for parts in path.parts, path.with_suffix("").parts:
            for start in range(len(folder.parts), len(parts)):
                known["/".join(parts[start:])].append(path)

    def find(cell: str, role: str) -> Path | None:
        parts = re.split(r"[\\/]", re.sub(r"^(\d+)\.0$", r"\1", cell))
        found = next(filter(None, (known.get("/".join(parts[i:])) for i in range(len(parts)))), [])
        found = (
            found if len(found) == 1 else [x for x in found if role_in(folder, x.parent) == role]
        )
        return found[0] if len(found) == 1 else None

    labels: Labels = {}
    used = []
    for path, table in tables.items():
        role, header = role_in(folder, path), table.header or []
        found = {i: [find(x, role) for x in cells.tolist()] for i, cells in table.words.items()}
        key = max(found, key=lambda i: len(set(found[i])))
        others = [i for i in found if i != key and not (header and header[i] == "")]
        if (
            2 * len(set(found[key]) - {None}) <= min(len(found[key]), len(set(samples)))
            or not others
            or "submission" in path.name
        ):
            continue
        split = next((i for i in others if all(map(role_of, set(table.words[i])))), None)
        labelled = label_column(table, [i for i in others if i != split], options.label_column)
        if labelled is None:
            raise DigitlabError(f"{path} names the pictures: name its labels with --label-column")
        for row, picture in enumerate(found[key]):
            part = role_of(table.words[split][row]) if split is not None else role
            if picture and (label := str(table.words[labelled][row])):
                entry = part or role_in(folder, picture.parent), label
                if labels.setdefault(picture, entry)[1] != label:
                    raise DigitlabError(f"{path} gives {picture.name} a second label, {label}")
        lost = [
            str(x) for x, picture in zip(table.words[key], found[key], strict=True) if not picture
        ]
        options.leave_out(lost, f"as rows of {path.name} whose pictures are missing")
        used.append(path)
    return labels, used


def labels_in_paths(folder: Path, samples: Iterable[Path], options: Options) -> Labels:
    """Find the folder level, or the field of the file names, that gives the class."""
    paths = {x: x.parts[len(folder.parts) :] for x in samples}
    if options.first_revision:
        paths = {x: y for x, y in paths.items() if not FIRST_REVISION_SKIPPED.search("/".join(y))}
    by_role: dict[str, dict[Path, Names]] = defaultdict(dict)
    places = _without_roles(folder, {x[:-1] for x in paths.values()})
    for path, names in paths.items():
        role, above = places[names[:-1]]
        by_role[role][path] = above
    if "train" in by_role:
        by_role.pop("", None)
    labels: Labels = {}
    for role, own in by_role.items():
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
    for above, names in list(inside.items()):
        training = sorted(x for x in names if role_of(x) == "train")
        has_classes = len(names) < 5 and any(len(inside[*above, x]) > 1 for x in training)
        mostly = 2 * sum(bool(role_of(x)) for x in names) > len(names)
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
    found = _in_folders(list(places.values())) or _in_names([x.stem for x in places], fields)
    found = [x for x in found if set(x) == DIGITS] or found
    if len(found) > 1:
        raise DigitlabError(
            f"{folder}: in {next(iter(places)).relative_to(folder)}, the class could be "
            f"{found[0][0]} or {found[1][0]}: give --label-column, as a number that "
            "counts the folders but train and test, then the fields of the name"
        )
    return found[0] if found else [None] * len(places)


def _in_folders(places: list[Names]) -> list[Column]:
    """The levels of folders that could be the classes."""
    shared = len(list(takewhile(lambda x: len(set(x)) == 1, zip(*places, strict=False))))
    if shared and len(set(places)) == 1:
        shared -= bool(CLASS_NAME.fullmatch(places[0][-1]))  # a part may have one class
    counts = Counter(x[shared:] for x in places)
    ranks = Counter(min(map(_rank, x), default=2) for x in counts.elements())
    if (best := ranks.most_common(1)[0][0]) == 2:
        return []
    fitting = {x: [name for name in x if _rank(name) == best] or x for x in counts}
    rows = [fitting[x[shared:]] for x in places]
    levels = [x for x in dict.fromkeys(zip(*rows, strict=False)) if len(set(x)) > 1]
    return levels or [tuple(next(iter(x), None) for x in rows)]


def _in_names(stems: list[str], fields: list[list[str]]) -> list[Column]:
    """The fields of the names that could be the labels: neither constant nor a serial number."""
    marked = tuple((x := MARKED_LABEL.search(stem)) and x[1] for stem in stems)
    if None not in marked and 1 < len(set(marked)) < max(len(stems), 11):
        return [marked]
    first = tuple(x[0] if len(x) > 1 else None for x in fields)
    if 1 < len(set(first) - {None}) < max(len(stems), 11) or set(first) <= DIGITS:
        return [first]
    columns = dict.fromkeys([*zip(*fields, strict=False), tuple(x[-1] for x in fields)])
    return [x for x in columns if 1 < len(set(x)) <= len(x) // 2]


def _rank(name: str) -> int:
    """0 for a folder named like a class of digits, 2 for one named like a batch, else 1."""
    return 0 if CLASS_NAME.fullmatch(name) else 2 if GROUP.fullmatch(name) else 1
