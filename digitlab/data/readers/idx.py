"""IDX, the format of MNIST: a type, the axes' lengths, then the values, all big-endian."""

import math
from pathlib import Path

import numpy as np

from digitlab.data.files import open_bytes
from digitlab.data.images import check_size
from digitlab.errors import DigitlabError

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(path: Path) -> dict[str, np.ndarray]:
    with open_bytes(path) as file:
        _, _, kind, axes = file.read(4)
        if kind not in TYPES or not 1 <= axes <= 4:
            raise DigitlabError(f"{path} is no known format: it starts like IDX, but is not")
        shape = np.frombuffer(file.read(4 * axes), ">u4", axes).tolist()
        size = math.prod(shape) * np.dtype(TYPES[kind]).itemsize
        check_size(path, shape[0], size)
        content = file.read(size)
        if len(content) < size or file.read(1):
            state = "cut short" if len(content) < size else "longer than it should be"
            raise DigitlabError(f"{path} is {state}: its header promises {shape[0]:,} items")
    return {path.name: np.frombuffer(content, TYPES[kind]).reshape(shape)}
