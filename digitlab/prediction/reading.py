"""Read the digits in files and folders with a network."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from digitlab.data import files, readers
from digitlab.data.images import USUAL_RANGES, Images, Options, pixel_range
from digitlab.data.pictures import open_picture
from digitlab.data.readers.folders import is_bitmap, is_sample, read_bitmap
from digitlab.data.style import paper_and_ink
from digitlab.errors import DigitlabError
from digitlab.model.network import Network
from digitlab.prediction.ink import LONGEST
from digitlab.prediction.redraw import prepare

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
        found = list(_files_in(path)) if path.is_dir() else [path]
        if not found:
            readings.append(Reading(str(path), problem=f"{path} holds no pictures or data files"))
        for file in found:
            try:
                readings += _read_file(file, network, options)
            except (DigitlabError, OSError) as error:
                named = str(error) if file.name in str(error) else f"{file}: {error}"
                readings.append(Reading(str(file), problem=named))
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


def picture_in(path: Path) -> Image.Image:
    if is_bitmap(path):
        return Image.fromarray(255 * read_bitmap(path)).convert("RGB")
    return open_picture(path, str(path), LONGEST)


def _files_in(folder: Path) -> Iterator[Path]:
    inside = files.contents(folder)
    has_samples = any(map(is_sample, inside))
    for path in inside:
        if path.is_dir() and not path.is_symlink():
            yield from _files_in(path)
        elif (
            is_sample(path)
            or path.suffix.lower() in files.OTHER_PICTURES
            or (
                not has_samples and readers.is_data_file(path) and not files.names_labels(path.name)
            )
        ):
            yield path


def _read_file(path: Path, network: Network, options: Options) -> list[Reading]:
    if not path.exists():
        raise DigitlabError(f"{path} does not exist")
    if is_sample(path) or path.suffix.lower() in files.OTHER_PICTURES:
        return read_picture(picture_in(path), network, str(path))
    parts = readers.read(path, options)
    images = parts.get("test") or next(iter(parts.values()))
    if images.shape != network.style.shape:
        sizes = ["{}x{}".format(*shape) for shape in (images.shape, network.style.shape)]
        raise DigitlabError(f"{path} has {sizes[0]} images, and the model reads {sizes[1]}")
    places = [(row, None) for row in range(1, len(images.pixels) + 1)]
    truths = [None] * len(places) if images.labels is None else images.labels.tolist()
    return _readings(str(path), _on_models_scale(images, network), network, places, truths)


def _on_models_scale(images: Images, network: Network) -> np.ndarray:
    """A file of 0..1, or of dark ink, is brought to the form that the model was trained on."""
    style, found = network.style, pixel_range(images.pixels)
    if found not in USUAL_RANGES:
        return images.pixels
    paper, ink = found if style.paper < style.ink else found[::-1]
    rim = np.concatenate([images.pixels[:, [0, -1]], images.pixels[:, :, [0, -1]]], axis=None)
    if np.mean(rim == np.median(rim)) > 0.5:  # only an even rim tells which shade is paper
        paper, ink = paper_and_ink(images.pixels, found)
    if (paper, ink) == (style.paper, style.ink):
        return images.pixels
    darkness = (images.pixels.astype(np.float32) - paper) / (ink - paper)
    return style.paper + (style.ink - style.paper) * darkness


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
