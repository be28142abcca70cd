"""NumPy, MATLAB and HDF5 files as named arrays. Sizes are checked before anything is unpacked."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from digitlab.data.images import check_size
from digitlab.errors import DigitlabError


def read_npy(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        return {path.stem: _read_array(path, file)}


def read_npz(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        entries = archive.infolist()
        if not all(entry.filename.endswith(".npy") for entry in entries):
            raise DigitlabError(f"{path} is an archive or a workbook: unzip it, or save it as CSV")
        check_size(path, unpacked=sum(entry.file_size for entry in entries))
        return {x.filename[:-4]: _read_array(path, archive.open(x)) for x in entries}


def read_mat(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import matlab

    try:
        check_size(path, unpacked=sum(_mat_bytes(*x[1:]) for x in matlab.whosmat(path)))
        return dict(_flatten("", matlab.loadmat(path, simplify_cells=True)))
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from None


def read_mat_73(path: Path) -> dict[str, np.ndarray]:
    """It is HDF5, with the axes in reverse."""
    return {name: array.T for name, array in read_hdf5(path).items()}


def read_hdf5(path: Path) -> dict[str, np.ndarray]:
    import h5py

    with h5py.File(path) as file:
        names: list[str] = []
        file.visit(names.append)
        found = {x: file[x] for x in names if isinstance(file[x], h5py.Dataset) and x[0] != "#"}
        check_size(path, unpacked=sum(dataset.nbytes for dataset in found.values()))
        return {
            name: np.array(x.asstr()[()], str) if h5py.check_string_dtype(x.dtype) else x[...]
            for name, x in found.items()
        }


def _read_array(path: Path, file: IO[bytes]) -> np.ndarray:
    formats = np.lib.format
    old = formats.read_magic(file) == (1, 0)
    shape, _, kind = (formats.read_array_header_1_0 if old else formats.read_array_header_2_0)(file)
    if kind.hasobject:
        raise DigitlabError(f"{path} holds pickled objects, which can run code: save plain arrays")
    check_size(path, unpacked=math.prod(shape) * kind.itemsize)
    file.seek(0)
    return formats.read_array(file)


def _mat_bytes(shape: tuple[int, ...], kind: str) -> int:
    widths = {"double": 8, "single": 4, "int64": 8, "int32": 4, "int16": 2, "uint16": 2}
    return math.prod(shape) * widths.get(kind, 1)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The fields of a struct count as variables."""
    if isinstance(value, dict):
        for field, inner in value.items():
            if not field.startswith("__"):
                yield from _flatten(f"{name}.{field}".lstrip("."), inner)
    else:
        yield name, value.toarray() if hasattr(value, "toarray") else np.asarray(value)
