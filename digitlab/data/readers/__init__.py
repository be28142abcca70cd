"""From a path to images: `formats` opens a file, and `pairing`, `columns` or `folders` say what
is pixels, labels and split."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from digitlab.data import files
from digitlab.data.images import Images, Options, Parts
from digitlab.data.names import family, names_labels, role_in, role_of
from digitlab.data.readers import columns, folders, formats, labelling, pairing
from digitlab.data.readers.text import Table
from digitlab.errors import DigitlabError

DATA_NAME = re.compile(
    r"(?i).*(idx\d.*|images|labels|\.(csv|tsv|txt|data?|tr[a]?|tes|cv|t|train|test|\d|np[yz]|mat"
    r"|h5|hdf5|parquet|pq|xls[xmb]?|ods|arff|(lib)?svm|svmlight|scale|amat))(\.(gz|bz2|xz))?"
    r"|[^.]+\.(gz|bz2|xz)"
)


def read(path: Path, options: Options, others: list[Path] | None = None) -> Parts:
    """Read a file, a folder or an archive. A file's labels may be in one of the `others`."""
    if not path.exists():
        raise DigitlabError(f"{path} does not exist: give a file, a folder, mnist or digits")
    if path.is_dir():
        return _read_folder(path, options)
    if files.is_archive(path):
        with files.unpacked(path) as folder:
            parts = _read_folder(folder, options)
        return {
            role: replace(x, origin=x.origin.replace(str(folder), str(path)))
            for role, x in parts.items()
        }
    if folders.is_sample(path):
        raise DigitlabError(f"{path} is one picture. {folders.HOW_TO_LABEL}")
    with files.name_damage(path):
        return _read_file(path, options, others)


def is_data_file(path: Path) -> bool:
    is_libsvm = "." not in path.name and path.with_suffix(".t").exists()
    return bool(DATA_NAME.fullmatch(path.name)) or is_libsvm or files.is_archive(path)


def _read_file(path: Path, options: Options, others: list[Path] | None) -> Parts:
    variables = formats.read(path, options)
    beside = None if options.label_column == "none" else _labels_of(path, others)
    tables = {name: x for name, x in variables.items() if isinstance(x, Table)}
    if not tables:
        if beside and not pairing.has_labels(variables):
            variables |= _read_labels(beside, options)
        return pairing.pair(path, variables, options)
    wide = {name: x for name, x in tables.items() if not x.is_narrow} or tables
    options.leave_out(
        [x for x in tables if x not in wide], f"as sheets of {path.name} without images"
    )
    found = {name: columns.split(path, table, options) for name, table in wide.items()}
    if beside and len(found) == 1 and (images := next(iter(found.values()))).labels is None:
        return {"": pairing.with_labels(images, _read_labels(beside, options), options)}
    return pairing.by_role(path, found, options) if len(found) > 1 else {"": found.popitem()[1]}


def _labels_of(path: Path, others: list[Path] | None) -> Path | None:
    """The file of labels that is named like a file of images."""
    near = [*sorted(path.parent.iterdir(), key=lambda x: ("class" in x.name, x)), *(others or [])]
    named = (x for x in near if x.name != path.name and names_labels(x.name) and x.is_file())
    twins = (x for x in named if family(x.name) == family(path.name) and is_data_file(x))
    return next((x for x in twins if not files.CLUTTER.fullmatch(x.name)), None)


def _read_labels(path: Path, options: Options) -> formats.Variables:
    with files.name_damage(path):
        variables = formats.read(path, options)
    return {path.name: variables.popitem()[1]} if len(variables) == 1 else variables


def _read_folder(folder: Path, options: Options) -> Parts:
    found = list(files.walk(folder))
    samples = folders.samples_among(found)
    data = [x for x in found if x not in samples and is_data_file(x)]
    narrow = [x for x in data if samples and (formats.is_narrow(x) or ".xls" in x.name)]
    tables = {}
    for path in [] if options.first_revision else narrow:
        with suppress(DigitlabError):  # prose is no table, and is reported as left out
            if (table := _read_labels(path, options).popitem()[1]).is_narrow:
                tables[path] = table
    labels, used = labelling.labels_in_tables(folder, samples, tables, options)
    rivals = [x for x in data if x not in narrow and not files.is_archive(x)]
    if not labels and not any(role_of(x.name) == "train" for x in rivals):
        labels = labelling.labels_in_paths(folder, samples, options)
    if labels and not (rivals and len({label for _, label in labels.values()}) < 2):
        parts, used = folders.read(folder, labels, options), [*used, *labels]
    elif data:
        parts, used = _read_data_files(folder, data, options)
    else:
        if found:  # perhaps a format that we know, and don't read
            formats.first_bytes(max(found, key=lambda x: x.stat().st_size))
        names = ", only " * bool(found) + ", ".join(x.name for x in found[:6])
        raise DigitlabError(f"{folder} has no data files or pictures{names}")
    unused = [str(x.relative_to(folder)) for x in sorted(set(found) - set(used))]
    options.leave_out(unused, f"from {folder.name}")
    return parts


def _read_data_files(folder: Path, data: list[Path], options: Options) -> tuple[Parts, list[Path]]:
    """Read the files of each role. Returns the files used, too."""
    parts: Parts = {}
    used: list[Path] = []
    chosen = _files_by_role(folder, data)
    classes = {role: pairing.numbering(folder, list(paths)) for role, paths in chosen.items()}
    for role, paths in chosen.items():
        others = [x for x in data if role_in(folder, x) == role]
        pieces: dict[str, list[Images]] = defaultdict(list)
        for path in paths.values():
            for inner, each in (inside := read(path, options, others)).items():
                pieces[role if len(inside) == 1 else inner].append(each)
            used += filter(None, [path, _labels_of(path, others)])
        parts |= {x: pairing.join(folder, y, classes[role], options) for x, y in pieces.items()}
    return parts, used


def _files_by_role(folder: Path, data: list[Path]) -> dict[str, dict[str, Path]]:
    """The topmost files of images for each role, by name. A packed copy of a file counts once."""
    labels = [x for x in data if names_labels(x.name)]
    images = [x for x in data if x not in labels and (role_of(x.name) or not formats.is_narrow(x))]
    for path in labels if images else []:
        if role_of(path.name) and family(path.name) not in [family(x.name) for x in images]:
            missing = path.name.replace("_labels", "").replace("labels-idx1", "images-idx3")
            wanted = missing if missing != path.name else "the file of its images"
            raise DigitlabError(f"{folder} has {path.name} but lacks {wanted}")
    by_role: dict[str, list[Path]] = defaultdict(list)
    for path in images or data:
        by_role[role_in(folder, path)].append(path)
    if "train" in by_role or ("test" in by_role and len(by_role.get("", ())) > 1):
        by_role.pop("", None)

    def rank(path: Path) -> tuple[bool, int]:
        return files.is_archive(path), len(path.parts)

    def name(path: Path) -> str:
        return re.sub(r"\.(gz|bz2|xz)$", "", str(path.relative_to(folder))).replace(".idx", "-idx")

    best = {role: min(map(rank, paths)) for role, paths in by_role.items()}
    return {role: {name(x): x for x in by_role[role] if rank(x) == best[role]} for role in best}
