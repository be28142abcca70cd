"""Write a dataset as files that `load_data` and the tutorials' programs read."""

import csv
import gzip
import io
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from digitlab.data.atomic import atomic_write
from digitlab.data.dataset import Dataset, Split
from digitlab.data.files import suffix
from digitlab.data.spreadsheet import as_text
from digitlab.errors import DigitlabError

Writer = Callable[[IO[bytes]], Any]


def export(dataset: Dataset, path: Path) -> list[Path]:
    """The ending chooses the format; none makes a folder of IDX files. Nothing is overwritten."""
    parts = {"train": dataset.train} | ({"test": dataset.test} if dataset.test else {})
    labels = {role: np.array(dataset.classes)[part.labels] for role, part in parts.items()}
    shape = dataset.full_shape if dataset.channels > 1 else dataset.image_shape
    images = {role: x.pixels.reshape(-1, *shape) for role, x in parts.items()}
    arrays: dict[str, Any] = {f"x_{role}": images[role] for role in parts}
    arrays |= {f"y_{role}": labels[role] for role in parts}

    writers: dict[Path, Writer] = {}
    if suffix(path) == ".csv":
        stem, ending = re.split(r"(?i)(?:[_-]?(?:train|test))?(\.csv.*)$", path.name)[:2]
        for role, part in parts.items():
            name = f"{stem}_{role}{ending}".lstrip("_")
            writers[path.with_name(name)] = partial(_write_csv, part, labels[role])
    elif path.suffix.lower() == ".npz":
        writers[path] = lambda file: np.savez_compressed(file, **arrays)
    elif path.suffix.lower() == ".mat":
        from scipy.io import savemat

        writers[path] = lambda file: savemat(file, arrays, do_compression=True, oned_as="column")
    elif path.suffix.lower() in ("", ".idx"):
        if labels["train"].dtype.kind == "U":
            raise DigitlabError("IDX holds only numbers, and the labels are names: use .npz")
        for role, prefix in zip(parts, ("train", "t10k"), strict=False):
            writers[path / f"{prefix}-images-idx3-ubyte.gz"] = partial(_write_idx, images[role])
            writers[path / f"{prefix}-labels-idx1-ubyte.gz"] = partial(_write_idx, labels[role])
    else:
        raise DigitlabError(f"{path}: end it in .csv, .csv.gz, .npz or .mat, or in nothing for IDX")

    if taken := [target for target in writers if target.exists()]:
        raise DigitlabError(f"{taken[0]} already exists: choose another name, or remove it")
    with ExitStack() as drafts:  # no file appears until all are written
        if not (folder := next(iter(writers)).parent).exists():
            drafts.callback(_remove_if_empty, folder)
        for target, write in writers.items():
            file = drafts.enter_context(atomic_write(target))
            if target.suffix == ".gz":
                with gzip.open(file, "wb", compresslevel=4) as packed:
                    write(packed)  # type: ignore[arg-type]
            else:
                write(file)
            file.flush()
    return list(writers)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _write_csv(part: Split, labels: np.ndarray, file: IO[bytes]) -> None:
    """The label and then the pixels, with no header: the form of the well-known mnist_train.csv."""
    text = io.TextIOWrapper(file, "utf-8", newline="")
    rows = zip(labels.tolist(), part.pixels, strict=True)
    csv.writer(text, lineterminator="\n").writerows([as_text(x), *row.tolist()] for x, row in rows)
    text.detach()


def _write_idx(values: np.ndarray, file: IO[bytes]) -> None:
    code, kind = (0x0D, ">f4") if values.dtype.kind == "f" else (0x0C, ">i4")
    if np.array_equal(values, values.astype(np.uint8)):
        code, kind = 0x08, "u1"
    file.write(bytes([0, 0, code, values.ndim]) + np.array(values.shape, ">u4").tobytes())
    file.write(values.astype(kind).tobytes())
