"""An estimator needs all its training images as floats at once, which local workers share."""

from pathlib import Path

import numpy as np
from filelock import FileLock

from digitlab.data.atomic import atomic_write
from digitlab.data.dataset import Dataset
from digitlab.model.predictor import chunks
from digitlab.model.preparation import Preparation

WORTH_SHARING = 10**7  # pixels


def training_inputs(dataset: Dataset, rows: np.ndarray, preparation: Preparation) -> np.ndarray:
    pixels = dataset.train.pixels
    if not isinstance(pixels.base, np.memmap) or len(rows) * pixels.shape[1] < WORTH_SHARING:
        return preparation(pixels[rows])
    # Beside the file that the workers map, under a name that is removed along with it.
    source = Path(pixels.base.filename or "")
    path = source.with_suffix(f".inputs-{dataset.fold[0] if dataset.fold else 'all'}.npy")
    with FileLock(path.with_suffix(".lock.npy")):
        if not path.exists():
            with atomic_write(path) as file:
                shape = len(rows), pixels.shape[1]
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for part in chunks(rows):
                    file.write(preparation(pixels[part]).astype("<f4").tobytes())
    return np.asarray(np.load(path, mmap_mode="c"))  # an estimator that writes gets its own pages
