"""Open a file of any format as named arrays or tables. Sizes are checked before unpacking."""

import csv
import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from digitlab.data import files
from digitlab.data.images import Options, check_size
from digitlab.data.names import names_labels
from digitlab.data.readers import folders, table, text
from digitlab.errors import DigitlabError

Variables = dict[str, Any]  # arrays, or tables
Pairs = Iterator[tuple[str, Any]]
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
MAT_BYTES = {"double": 8, "single": 4, "int64": 8, "int32": 4, "int16": 2, "uint16": 2}
MOST_CLASS_CELLS = 64  # a longer cell array has an image in each cell, not a class
AS_NPZ = "load it in Python, and save the arrays with numpy.savez('data.npz', x=x, y=y)"
PICKLE = f"a pickle, which can run code. If you trust it, {AS_NPZ}"
UNREAD = {
    rb"\s*<(?i:!doctype|html|head)": "a web page, not data: download it again",
    rb"version https://git-lfs": "a Git LFS pointer, not data: fetch it with `git lfs pull`",
    rb"\x80[\x02-\x05]|\(+[dl]p\d|\(*cnumpy": PICKLE,
    rb"Rar!|7z\xbc\xaf|\x1f\x9d|\(\xb5/\xfd": "a RAR, 7z, .Z or Zstandard file: unpack it first",
    rb".{257}ustar": "a tar archive: end its name in .tar",
    rb"%PDF": "a PDF: save its pages as PNG pictures, which `digitlab predict` reads",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"|\[\s*[\[{\d\"])": f"JSON, which we do not read: {AS_NPZ}",
    rb"\s*<(\?xml|svg)": "XML or SVG: save a table as CSV, and a drawing as PNG",
    rb"# Created by Octave": "in Octave's text format: save it with `save -v7`",
    rb"RD[XA]\d|X\n\0\0\0": "in R's own format: save it with write.csv",
    rb"(?=.*#)[ +#\r\n]{300}": "pictures drawn in characters: write each as a row of numbers",
    rb"ARROW1|\xff{4}": "in Arrow's format: save it as Parquet",
}


def read(path: Path, options: Options) -> Variables:
    refuse_unread(path)
    head = files.first_bytes(path)
    reader = next((x for start, x in FORMATS.items() if re.match(start, head)), None)
    if reader is not _idx:  # whose header says how large it is
        files.check_unpacked_size(path)
    with files.opened(path) as file:
        if reader is None and files.suffix(path) != ".mat":  # MATLAB 4 has no signature
            return text.read(path, file, options)
        if not (variables := dict((reader or _mat)(path, file, options))):
            raise DigitlabError(f"{path} holds no arrays or tables")
        return variables


def refuse_unread(path: Path) -> None:
    """Refuse a format that we know and don't read, with a remedy."""
    if not (head := files.first_bytes(path)):
        raise DigitlabError(f"{path} is empty")
    if files.suffix(path) in (".pkl", ".pickle", ".joblib", ".pt", ".pth"):
        raise DigitlabError(f"{path} is {PICKLE}")
    for pattern, what in UNREAD.items():
        if re.match(pattern, head, re.DOTALL):
            raise DigitlabError(f"{path} is {what}")


def _idx(path: Path, file: Any, options: Options) -> Pairs:
    """MNIST's format: a type, the axes' lengths, then the values, all big-endian."""
    _, _, code, axes = file.read(4)
    shape, kind = np.frombuffer(file.read(4 * axes), ">u4", axes).tolist(), IDX_TYPES[code]
    check_size(path, shape[0], size := math.prod(shape) * np.dtype(kind).itemsize)
    content = np.empty(size, np.uint8)
    pieces = np.split(content, range(1 << 18, size, 1 << 18))  # each is unpacked in the CPU's cache
    if sum(map(file.readinto, pieces)) < size or file.read(1):
        raise ValueError(f"its header promises {size:,} bytes")
    values = content.view(kind).reshape(shape)
    is_qmnist = shape[1:] == [8] and kind == ">i4"  # the label, then facts about the writer
    yield path.name, values[:, 0] if is_qmnist else values


def _npy(path: Path, file: IO[bytes], options: Options) -> Pairs:
    if b"'descr': '|O'" in file.read(64):
        raise DigitlabError(f"{path} holds pickled objects, which can run code: save plain arrays")
    file.seek(0)
    yield path.name, np.load(file)


def _zip(path: Path, file: IO[bytes], options: Options) -> Pairs:
    with zipfile.ZipFile(file) as archive:
        check_size(path, unpacked=sum(entry.file_size for entry in archive.infolist()))
        names = archive.namelist()
        if all(name.endswith(".npy") for name in names):
            yield from ((x[:-4], next(_npy(path, archive.open(x), options))[1]) for x in names)
        elif any(name.startswith("xl/") or name == "content.xml" for name in names):
            yield from _workbook(path, file, options)
        else:
            raise DigitlabError(f"{path} is a zip file. If it holds data, end its name in .zip")


def _workbook(path: Path, file: IO[bytes], options: Options) -> Pairs:
    """Read each sheet as the CSV that it would save."""
    from python_calamine import CalamineWorkbook

    file.seek(0)
    book = CalamineWorkbook.from_filelike(file)
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        if rows := sheet.to_python(skip_empty_area=False):
            csv.writer(saved := io.StringIO()).writerows(rows)
            saved.seek(0)
            lines = text.filled_lines(path, saved)
            yield name, table.parse(path, lines, ",", f"the sheet {name}", options)


def _parquet(path: Path, file: IO[bytes], options: Options) -> Pairs:
    import pyarrow as pa
    from pyarrow import parquet

    about = (source := parquet.ParquetFile(file)).metadata
    size = sum(about.row_group(x).total_byte_size for x in range(about.num_row_groups))
    check_size(path, about.num_rows, max(size, about.num_rows * about.num_columns))
    content = source.read()
    features = json.loads((content.schema.metadata or {}).get(b"huggingface", "{}"))
    found: Variables = {}
    rows: Any = None  # those whose picture could be read
    for name, column in zip(content.column_names, content.columns, strict=True):
        if pa.types.is_struct(column.type) or "binary" in str(column.type).partition("<")[0]:
            cells = [x.get("bytes") if isinstance(x, dict) else x for x in column.to_pylist()]
            named = {f"row {i}": io.BytesIO(x or b"") for i, x in enumerate(cells, 1)}
            images, rows = folders.decode(path, named, options)
            found[name] = images.pixels
        elif pa.types.is_nested(column.type):
            found[name] = _stacked(column.combine_chunks())
        elif not name.startswith("__index_level"):
            found[name] = values = column.to_numpy()
            classes = features.get("info", {}).get("features", {}).get(name, {}).get("names")
            if classes and (values < 0).all():  # Hugging Face's mark for an unlabelled split
                del found[name]
            elif classes and (values >= 0).all():
                found[name] = np.array(classes)[values]
    if any(x.ndim > 1 for x in found.values()):
        for name, x in found.items():
            yield name, x if rows is None or len(x) == len(rows) else x[rows]
    else:
        yield path.name, table.Table.of_columns(found, "Parquet")


def _stacked(lists: Any) -> np.ndarray:
    """Arrow's nested lists as one array."""
    if not hasattr(lists, "value_lengths"):
        return lists.to_numpy(zero_copy_only=False)
    if len(lists.value_lengths().unique()) > 1:
        raise ValueError("its lists of pixels differ in length")
    inner = _stacked(lists.flatten())
    return inner.reshape(len(lists), -1, *inner.shape[1:])


def _mat(path: Path, file: IO[bytes], options: Options) -> Pairs:
    from scipy.io import matlab

    sizes = (math.prod(x) * MAT_BYTES.get(kind, 1) for _, x, kind in matlab.whosmat(file))
    check_size(path, unpacked=sum(sizes))
    return _flatten("", matlab.loadmat(file, simplify_cells=True))


def _hdf5(path: Path, file: IO[bytes], options: Options) -> Pairs:
    """HDF5, and MATLAB v7.3, which stores its axes in reverse and its text as numbers."""
    import h5py

    def value(dataset: Any) -> Any:
        if h5py.check_string_dtype(dataset.dtype):
            return np.array(dataset.asstr()[()], str)
        array = dataset[...].T if is_matlab else dataset[...]
        if "MATLAB_object_decode" in dataset.attrs and names_labels(name := dataset.name[1:]):
            raise DigitlabError(f"{path}: {name} is a MATLAB object: save cellstr({name})")
        if h5py.check_ref_dtype(dataset.dtype):
            return np.vectorize(lambda x: value(store[x]), [object])(array).squeeze()
        if dataset.attrs.get("MATLAB_class") in (b"char", "char"):
            rows = ["".join(map(chr, row)) for row in np.atleast_2d(array)]
            return np.array(rows) if len(rows) > 1 else rows[0]
        return array

    is_matlab = file.read(6) == b"MATLAB"
    with h5py.File(file) as store:
        names: list[str] = []
        store.visit(names.append)
        found = {x: store[x] for x in names if isinstance(store[x], h5py.Dataset)}
        check_size(path, unpacked=sum(dataset.nbytes for dataset in found.values()))
        for name, dataset in found.items():
            if name[0] != "#":
                yield from _flatten(name, value(dataset))


def _flatten(name: str, value: Any) -> Pairs:
    """The fields of MATLAB's structs, and the cells of short cell arrays, count as variables."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {field: np.array([x[field] for x in value]) for field in value[0]}
    if isinstance(value, dict):
        for field, inner in value.items():
            if not field.startswith("__"):
                yield from _flatten(f"{name}.{field}".lstrip("."), inner)
        return
    value = value.toarray() if hasattr(value, "toarray") else value
    array = np.asarray(list(value) if isinstance(value, str) else value)
    if array.dtype != object or array.ndim == 0:
        yield name, array
    elif len(array) > MOST_CLASS_CELLS or all(np.size(x) <= 1 for x in array):
        if len({np.shape(x) for x in array}) == 1:
            yield name, np.array(array.tolist())
    else:
        for number, cell in enumerate(array, 1):
            is_stack = np.asarray(cell).dtype == object and len({np.shape(x) for x in cell}) == 1
            yield f"{name}{number}", np.array(cell.tolist()) if is_stack else np.asarray(cell)


# By their first bytes. Any other file is taken for text.
FORMATS: dict[bytes, Callable[[Path, IO[bytes], Options], Pairs]] = {
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]": _idx,
    rb"\x93NUMPY": _npy,
    rb"PK\x03\x04": _zip,
    rb"\xd0\xcf\x11\xe0": _workbook,
    rb"PAR1": _parquet,
    rb"MATLAB 5": _mat,
    rb"MATLAB 7\.3|\x89HDF": _hdf5,
}
