"""Read the digits in files and folders with a network."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from digitlab.data.images import Options
from digitlab.data.pictures import open_pages
from digitlab.data.readers.folders import is_bitmap, is_sample, read_bitmap
from digitlab.errors import DigitlabError
from digitlab.model.network import Network
from digitlab.prediction.ink import LONGEST
from digitlab.prediction.redraw import prepare
from digitlab.prediction.tables import files_in, located, read_rows

Label = int | str
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
BLANK = "blank"


@dataclass(frozen=True, eq=False)
class Reading:
    """One digit; or, with no label, a picture that is blank or a file that could not be read."""

    file: str
    label: Label | None = None
    confidence: float | None = None
    runner_up: Label | None = None
    runner_up_confidence: float | None = None
    row: int = 1  # of digits in a picture, or of images in a table
    position: int | None = None  # in its row of a picture, from the left; None in a table
    truth: Label | None = None  # the file's own label, if it has one
    problem: str | None = None  # "blank", or why the file could not be read
    scores: np.ndarray | None = field(default=None, repr=False)
    pixels: np.ndarray | None = field(default=None, repr=False)  # raw, as the network got them


def predict(
    paths: Paths,
    model: Network | str | None = None,
    *,
    label_column: str | None = None,
    image_shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
) -> list[Reading]:
    """Read pictures, text bitmaps and data files with a network, a model URI or the champion."""
    network = model if isinstance(model, Network) else find_network(model)
    options = Options(label_column, image_shape or network.style.shape, transpose)
    readings: list[Reading] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        try:
            for file, name in files_in(path):
                try:
                    readings += _read_file(file, name, network, options)
                except (DigitlabError, OSError) as error:
                    problem = str(error).replace(str(file), name)
                    named = problem if file.name in problem else f"{name}: {problem}"
                    readings.append(Reading(name, problem=named))
        except (DigitlabError, OSError) as error:
            readings.append(Reading(str(path), problem=str(error)))
    return readings


def find_network(uri: str | None) -> Network:
    if uri and uri.endswith(".npz") and Path(uri).is_file():
        return Network.load(uri)
    from digitlab.tracking.registry import champion_uri, load_network
    from digitlab.tracking.workspace import Workspace

    workspace = Workspace()
    return load_network(workspace, uri or champion_uri(workspace))


def read_picture(picture: Image.Image, network: Network, name: str) -> list[Reading]:
    rows = prepare(picture, network.style)
    places = [(y, x) for y, row in enumerate(rows, 1) for x in range(1, len(row) + 1)]
    if not places:
        return [Reading(name, problem=BLANK)]
    truths = [_label_in_name(Path(name), network) if len(places) == 1 else None] * len(places)
    return _readings(name, np.array([x for row in rows for x in row]), network, places, truths)


def seen_by(network: Network, reading: Reading) -> np.ndarray:
    """The image that reached the first layer, straightened if need be; 0 is paper and 1 is ink."""
    low, high = network.input_range
    inputs = network.prepare(np.asarray(reading.pixels).reshape(1, -1))
    return ((inputs - low) / (high - low)).reshape(network.style.shape)


def picture_in(name: Path) -> Image.Image:
    with located(name) as path:
        return next(_pages(path))


def _pages(path: Path) -> Iterator[Image.Image]:
    if is_bitmap(path):
        yield Image.fromarray(255 * read_bitmap(path)).convert("RGB")
    else:
        yield from (page.convert("RGB") for page in open_pages(path, str(path), LONGEST))


def _read_file(path: Path, name: str, network: Network, options: Options) -> list[Reading]:
    if not path.exists():
        raise DigitlabError(f"{path} does not exist")
    if is_sample(path):
        readings: list[Reading] = []
        for page in _pages(path):  # a later page's rows follow the earlier ones
            above = readings[-1].row if readings else 0
            readings += [replace(x, row=above + x.row) for x in read_picture(page, network, name)]
        return readings
    images = read_rows(path, network, options)
    places = [(row, None) for row in range(1, len(images.pixels) + 1)]
    truths = [None] * len(places) if images.labels is None else images.labels.tolist()
    return _readings(name, images.pixels, network, places, truths)


def _readings(
    name: str, pixels: np.ndarray, network: Network, places: list, truths: list
) -> list[Reading]:
    scores, classes = network.scores(pixels), network.classes
    by_text = {str(label): label for label in classes}
    ranks = np.argsort(-scores, axis=1, kind="stable")[:, :2]
    return [
        Reading(
            name,
            classes[first],
            float(scores[i, first]),
            classes[second],
            float(scores[i, second]),
            row=places[i][0],
            position=places[i][1],
            truth=None if truths[i] is None else by_text.get(str(truths[i]), truths[i]),
            scores=scores[i],
            pixels=pixels[i],
        )
        for i, (first, second) in enumerate(ranks)
    ]


def _label_in_name(path: Path, network: Network) -> str | None:
    """As in a dataset's folders: 7/any.png or 7_any.png."""
    names = [path.parent.name, path.name.split("_")[0]]
    return next((name for name in names if name in map(str, network.classes)), None)
