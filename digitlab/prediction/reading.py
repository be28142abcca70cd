"""Read the digits in files, folders, arrays and PIL images."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from digitlab.data.images import Images, Options
from digitlab.data.readers.folders import is_sample
from digitlab.errors import DigitlabError
from digitlab.model.predictor import Predictor
from digitlab.prediction.pictures import digits_in, longest_for
from digitlab.prediction.readings import Reading, label_in_name, read_found, read_table
from digitlab.prediction.sources import as_array, as_picture, pages_of
from digitlab.prediction.tables import as_the_model_reads, files_in, read_rows
from digitlab.tracking.loading import choose_models, load_network

PICTURE_BYTES = 20_000  # each picture takes as long as this many more bytes would
SHARED_WORK = 5_000_000  # bytes of pictures from which several processes pay off


def predict(
    paths: Any,
    model: Predictor | str | Path | None = None,
    *,
    label_column: str | None = None,
    image_shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
) -> list[Reading]:
    """Read the digits in a file, a folder, a PIL image or an array, or in a list of those.

    `model` is a network, a model URI or "reader". By default it is the champion,
    but the shipped reader takes the pictures unless the champion learnt other data than MNIST.
    """
    models = [model, model] if model else [x.uri for x in choose_models()]
    for_rows, for_pictures = map(load_network, models)
    options = Options(label_column, image_shape or for_rows.style.shape, transpose)
    return Predicting(for_rows, for_pictures, options).read(paths)


@dataclass(frozen=True)
class Predicting:
    for_rows: Predictor
    for_pictures: Predictor
    options: Options

    def read(self, given: Any) -> list[Reading]:
        readings: list[Reading] = []
        for i, source in enumerate(_sources(given), 1):
            if isinstance(source, str | os.PathLike):
                readings += [x for path in _matches(source) for x in self._path(path)]
            else:
                readings += self._object(source, f"image {i}")
        return readings

    def _path(self, path: Path) -> list[Reading]:
        try:
            # An archive's files exist only while they are listed.
            if not path.is_dir():
                return self._files(files_in(path))
            # Workers keep the current folder that they were started in.
            files = [(file.absolute(), name) for file, name in files_in(path)]
            work = sum(x.stat().st_size + PICTURE_BYTES for x, _ in files if x.exists())
        except (DigitlabError, OSError) as error:
            return [Reading(str(path), problem=str(error))]
        is_quick = self.for_pictures.preparation.takes_whole and work < 10 * SHARED_WORK
        if work < SHARED_WORK or is_quick or not all(is_sample(x) for x, _ in files):
            return self._files(files)
        from joblib import Parallel, cpu_count, delayed

        size = len(files) // 32 + 1
        jobs = (delayed(self._files)(files[i : i + size]) for i in range(0, len(files), size))
        return [x for part in Parallel(min(cpu_count(), 8))(jobs) for x in part]

    def _files(self, files: Iterable[tuple[Path, str]]) -> list[Reading]:
        readings = []
        for file, name in files:
            try:
                readings += self._file(file, name)
            except (DigitlabError, OSError) as error:
                problem = str(error).replace(str(file), name)
                named = problem if file.name in problem else f"{name}: {problem}"
                truth = label_in_name(Path(name), self.for_pictures) if is_sample(file) else None
                readings.append(Reading(name, truth=truth, problem=named))
        return readings

    def _file(self, path: Path, name: str) -> list[Reading]:
        if not path.exists():
            raise DigitlabError(f"{path} does not exist")
        if is_sample(path):
            return self._pages(pages_of(path, longest_for(self.for_pictures)), name)
        images = read_rows(path, self.for_rows, self.options)
        return read_table(images.pixels, images.labels, name, self.for_rows)

    def _object(self, source: Any, name: str) -> list[Reading]:
        if isinstance(source, Image.Image):
            name = getattr(source, "filename", "") or name
            try:
                return self._pages([as_picture(source)], name)
            except OSError as error:  # Pillow decodes a file only now
                return [Reading(name, problem=f"{name} can't be read: {error}")]
        images = as_array(source, shape := self.for_rows.style.shape)
        is_one = np.shape(source) == images.shape[1:]
        is_drawn = images.ndim == 4 and not self.for_rows.preparation.takes_whole  # ink, in colour
        if images.shape[1:3] != shape or is_one or is_drawn:
            return self._pages(map(as_picture, images), name)
        rows = as_the_model_reads(Images(name, images, None, ""), self.for_rows)
        return read_table(rows.pixels, None, name, self.for_rows)

    def _pages(self, pages: Iterable[Image.Image], name: str) -> list[Reading]:
        readings: list[Reading] = []
        for number, page in enumerate(pages, 1):
            above, found = readings[-1].row if readings else 0, digits_in(page, self.for_pictures)
            readings += read_found(found, self.for_pictures, name, number, above)
        return readings


def _matches(name: str | os.PathLike) -> list[Path]:
    """Windows' shells leave a pattern such as *.png to the program."""
    found = [] if Path(name).exists() else glob.glob(os.fspath(name))  # noqa: PTH207
    return sorted(map(Path, found)) or [Path(name)]


def _sources(given: Any) -> list[Any]:
    if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable):
        return [given]
    if hasattr(given, "__array__") and np.asarray(given).dtype.kind not in "OU":
        return [given]
    items = list(given)
    return [items] if items and isinstance(items[0], list | tuple | int | float) else items
