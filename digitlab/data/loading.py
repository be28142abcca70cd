"""From a name, a path or arrays to a `Dataset`."""

import gzip
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data.dataset import Dataset, Source, Split, stratified_rows
from digitlab.errors import DigitlabError


def load_data(
    data: Any = "mnist",
    test_data: Any = None,
    *,
    label_column: str | int | None = None,
    image_shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
    name: str | None = None,
) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if data == "mnist":
        train, test = _mnist("train"), _mnist("t10k")
        return Dataset(data, (28, 28), (0.0, 255.0), tuple(range(10)), train, test, Source(data))
    if data == "digits":
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True)
        whole = Split(pixels.astype(np.uint8), labels.astype(np.int64))
        rows = stratified_rows(whole.labels, len(whole) // 7)
        train, test = whole[np.delete(np.arange(len(whole)), rows)], whole[rows]
        return Dataset(data, (8, 8), (0.0, 16.0), tuple(range(10)), train, test, Source(data))
    raise DigitlabError(f"{data} is neither mnist nor digits.")


def _mnist(part: str) -> Split:
    def read(name: str, header: int) -> np.ndarray:
        path = Path(__file__).with_name("mnist") / f"{part}-{name}-ubyte.gz"
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    return Split(read("images-idx3", 16).reshape(-1, 784), read("labels-idx1", 8).astype(np.int64))
