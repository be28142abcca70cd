"""From a path to images: `formats` opens a file, and `pairing`, `columns` or `labelling` say what
is pixels, labels and split."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from digitlab.data import files
from digitlab.data.images import Options, Parts
from digitlab.data.names import family, names_labels, role_in, role_of
from digitlab.data.readers import columns, folders, formats, labelling, pairing
from digitlab.data.readers.table import NARROW, Table
from digitlab.data.readers.text import is_narrow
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
        with files.unpacked(path, options) as folder:
            parts = _read_folder(folder, options)
        origins = {role: path / Path(x.origin).relative_to(folder) for role, x in parts.items()}
        return {role: replace(x, origin=str(origins[role])) for role, x in parts.items()}
    if folders.is_sample(path):
        raise DigitlabError(f"{path} is one picture. {folders.HOW_TO_LABEL}")
    return _read_file(path, _labels_of(path, others or []), options)


def is_data_file(path: Path) -> bool:
    is_libsvm = "." not in path.name and path.with_suffix(".t").exists()
    return bool(DATA_NAME.fullmatch(path.name)) or is_libsvm or files.is_archive(path)


def _read_file(path: Path, labels: Path | None, options: Options) -> Parts:
    variables = formats.read(path, options)
    labels = None if options.label_column == "none" else labels
    tables = {name: x for name, x in variables.items() if isinstance(x, Table)}
    if not tables:
        if labels and not pairing.has_labels(variables):
            variables |= _read_labels(labels, options)
        return pairing.gather(path, pairing.pair(path, variables, options), options)
    wide = {name: x for name, x in tables.items() if x.width >= NARROW} or tables
    spare = [x for x in tables if x not in wide]
    options.leave_out(spare, f"as sheets of {path.name} without images")
    found = {name: columns.images_in(path, table, options) for name, table in wide.items()}
    if labels and len(found) == 1 and (images := next(iter(found.values()))).labels is None:
        return {"": pairing.with_labels(images, _read_labels(labels, options), options)}
    return pairing.gather(path, found, options)


def _labels_of(path: Path, others: list[Path]) -> Path | None:
    """The file of labels that is named like a file of images."""
    near = [*sorted(path.parent.iterdir(), key=lambda x: ("class" in x.name, x)), *others]
    named = (x for x in near if x.name != path.name and names_labels(x.name) and x.is_file())
    twins = (x for x in named if family(x.name) == family(path.name) and is_data_file(x))
    return next((x for x in twins if not files.is_clutter(x)), None)


def _read_labels(path: Path, options: Options) -> formats.Variables:
    variables = formats.read(path, options)
    return {path.name: variables.popitem()[1]} if len(variables) == 1 else variables


def _read_folder(folder: Path, options: Options) -> Parts:
    """Read a folder's pictures or its data files, and report the files that are not used."""
    found = list(files.walk(folder))
    samples = folders.samples_among(found)
    data = list(filter(is_data_file, sorted(set(found) - set(samples))))
    tables = _narrow_tables(data, options) if samples else {}
    rivals = [x for x in data if not (x in tables or is_narrow(x) or files.is_archive(x))]
    labels, used = labelling.labels_in_tables(folder, samples if tables else [], tables, options)
    if not labels and not any(role_of(x.name) == "train" for x in rivals):
        labels = labelling.labels_in_paths(folder, samples, options)
    if labels and not (rivals and len({label for _, label in labels.values()}) < 2):
        parts, used = folders.read(folder, labels, options), [*used, *labels]
    elif data:
        parts, used = _read_data_files(folder, data, options)
    else:
        if found:
            formats.refuse_unread(max(found, key=lambda x: x.stat().st_size))
        others = f", only {', '.join(x.name for x in found[:6])}" if found else ""
        raise DigitlabError(f"{folder} has no data files or pictures{others}")
    unused = [x.relative_to(folder).as_posix() for x in sorted(set(found) - set(used))]
    options.leave_out(unused, f"from {folder.name}")
    return parts


def _narrow_tables(data: list[Path], options: Options) -> dict[Path, Table]:
    """The tables without pixels, which may label pictures."""
    tables = {}
    for path in filter(lambda x: is_narrow(x) or ".xls" in x.name, data):
        with suppress(DigitlabError):  # prose is no table, and is reported as left out
            table = next(iter(formats.read(path, options).values()))
            if isinstance(table, Table) and table.width < NARROW:
                tables[path] = table
    return tables


def _read_data_files(folder: Path, data: list[Path], options: Options) -> tuple[Parts, list[Path]]:
    """Read the files of each role. Returns the files used, too."""
    found: Parts = {}
    used: list[Path] = []
    for name, path in _files_of_images(folder, data).items():
        others = [x for x in data if role_in(folder, x) == role_of(name)]
        parts = read(path, options, others)
        found |= {name if len(parts) == 1 else f"{name}/{x or 'train'}": parts[x] for x in parts}
        used += filter(None, [path, _labels_of(path, others)])
    return pairing.gather(folder, found, options), used


def _files_of_images(folder: Path, data: list[Path]) -> dict[str, Path]:
    """The topmost files of images for each role, by name. A packed copy of a file counts once."""
    labels = [x for x in data if names_labels(x.name)]
    images = [x for x in data if x not in labels and (role_of(x.name) or not is_narrow(x))]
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

    chosen: dict[str, Path] = {}
    for paths in by_role.values():
        ranks = {x: (files.is_archive(x), len(x.parts)) for x in paths}
        best = [x.relative_to(folder) for x in paths if ranks[x] == min(ranks.values())]
        named = {files.unpacked_name(x).replace(".idx", "-idx"): folder / x for x in best}
        pairing.numbering(folder, list(named))  # refuses rival files before any is read
        chosen |= named
    return chosen
