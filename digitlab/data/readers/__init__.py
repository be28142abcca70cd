"""From a path to images. A format is a module here, and a line in `FORMATS`."""

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from digitlab.data import files
from digitlab.data.images import Options, Parts
from digitlab.data.readers import columns, folders, idx, named, pairing, text
from digitlab.errors import DigitlabError, first_line

Variables = dict[str, np.ndarray]

# Formats that hold named arrays, by their first bytes. Any other file is taken for text.
FORMATS: dict[bytes, Callable[[Path], Variables]] = {
    b"\0\0": idx.read,
    b"PK": named.read_npz,
    b"\x93NUMPY": named.read_npy,
    b"MATLAB 5": named.read_mat,
    b"MATLAB 7.3": named.read_mat_73,
    b"\x89HDF": named.read_hdf5,
}
SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".dat", ".tra", ".tes", ".train", ".test"}
SUFFIXES |= {".npz", ".npy", ".mat", ".h5", ".hdf5"}


def read(path: Path, options: Options) -> Parts:
    if not path.exists():
        raise DigitlabError(f"{path} does not exist: give a file, a folder, mnist or digits")
    parts = _read_folder(path, options) if path.is_dir() else _read_file(path, options)
    return {
        role: images.transposed() if _is_transposed(images.origin, options) else images
        for role, images in parts.items()
    }


def is_data_file(path: Path) -> bool:
    return path.is_file() and (files.suffix(path) in SUFFIXES or "idx" in path.name.lower())


def _read_file(path: Path, options: Options) -> Parts:
    if files.is_picture(path):
        raise DigitlabError(f"{path} is one picture: give a folder with a subfolder for each class")
    try:
        if variables := _variables(path):
            if not pairing.has_labels(variables) and (labels := _labels_beside(path)):
                beside = _variables(labels)
                variables |= (
                    {labels.name: next(iter(beside.values()))} if len(beside) == 1 else beside
                )
            return pairing.pair(path, variables, options)
        return {"": columns.split(path, text.read(path, options), options)}
    except DigitlabError:
        raise
    except UnicodeDecodeError:
        raise DigitlabError(
            f"{path} is no known format, nor UTF-8 text: save it as UTF-8"
        ) from None
    except PermissionError:
        raise
    except (OSError, EOFError, ValueError, zlib.error, zipfile.BadZipFile) as error:
        raise DigitlabError(f"{path} is cut short or damaged: {first_line(error)}") from None


def _variables(path: Path) -> Variables:
    head = files.first_bytes(path)
    reader = next((x for start, x in FORMATS.items() if head.startswith(start)), None)
    if reader is None:
        return {}
    if not (variables := reader(path)):
        raise DigitlabError(f"{path} holds no arrays of numbers")
    return variables


def _labels_beside(path: Path) -> Path | None:
    others = (x for x in files.contents(path.parent) if x != path and x.is_file())
    twins = (x for x in others if files.family(x) == files.family(path))
    return next((x for x in twins if files.names_labels(x.name)), None)


def _read_folder(folder: Path, options: Options) -> Parts:
    inside = files.contents(folder)
    subfolders = [path for path in inside if path.is_dir()]
    data = [path for path in inside if is_data_file(path)]
    has_roles = any(files.role_of(path.name) == "train" for path in subfolders)
    if any(files.role_of(path.name) == "train" and not folders.is_sample(path) for path in data):
        sources = _by_role(folder, data)
    elif has_roles:
        sources = _by_role(folder, subfolders)
    elif len(subfolders) == 1 and not data and not any(map(folders.is_sample, inside)):
        return _read_folder(subfolders[0], options)  # as archives unpack
    elif samples := folders.find_samples(folder):
        return {"": folders.read(folder, samples, options)}
    else:
        sources = _by_role(folder, data)

    parts: Parts = {}
    for role, path in sources.items():
        found = _read_folder(path, options) if path.is_dir() else _read_file(path, options)
        parts |= {role: next(iter(found.values()))} if len(found) == 1 else found
    return parts


def _by_role(folder: Path, paths: list[Path]) -> dict[str, Path]:
    """The one file or subfolder for each role. Files of labels are found from their images."""
    paths = [x for x in paths if x.suffix != ".gz" or x.with_suffix("") not in paths]
    labels = [x for x in paths if files.names_labels(x.name) and x.is_file()]
    images = [x for x in paths if x not in labels]
    for path in labels:
        if files.role_of(path.name) and files.family(path) not in map(files.family, images):
            missing = path.name.replace("_labels", "").replace("labels-idx1", "images-idx3")
            wanted = missing if missing != path.name else "the file of its images"
            raise DigitlabError(f"{folder} has {path.name} but lacks {wanted}")
    if len(images) == 1:
        return {"": images[0]}
    sources: dict[str, Path] = {}
    for path in images:
        if (role := files.role_of(path.name)) and sources.setdefault(role, path) != path:
            raise DigitlabError(
                f"{folder} has both {sources[role].name} and {path.name}: "
                "choose files with --data and --test-data"
            )
    if "train" not in sources:
        found = ", ".join(path.name for path in images[:6]) or "no data files or pictures"
        raise DigitlabError(f"{folder} has no training set, only {found}: name a file")
    return sources


def _is_transposed(origin: str, options: Options) -> bool:
    """EMNIST's files hold their images column by column."""
    is_emnist = Path(origin).name.lower().startswith("emnist-")
    return is_emnist if options.transpose is None else options.transpose
