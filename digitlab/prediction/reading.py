"""Read the digits in files, folders, arrays and PIL images with a network."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from digitlab.data.images import Images, Options
from digitlab.data.pictures import fitting_for
from digitlab.data.readers.folders import is_sample
from digitlab.errors import DigitlabError
from digitlab.model.predictor import Predictor
from digitlab.prediction.pictures import Box, Found, digits_in
from digitlab.prediction.scoring import fast_scores
from digitlab.prediction.sources import as_array, as_picture, pages_of
from digitlab.prediction.tables import as_the_model_reads, files_in, read_rows
from digitlab.tracking.loading import load_network
from digitlab.training.pen import draw

Label = int | str
BLANK = "blank"
ADVICE = (
    "This model can't tell digits from other marks. For handwriting, run "
    "`digitlab train experiments/handwriting.toml --register`."
)
PICTURE_BYTES = 20_000  # each picture takes as long as this many more bytes would
SHARED_WORK = 30_000_000  # bytes of pictures from which several processes pay off
SURE = 0.9  # the least calibrated confidence of a reading that is not marked unsure
SURE_SCORE = 0.55  # and its least raw output, which is low for a non-digit whatever the calibration


@dataclass(frozen=True, eq=False)
class Reading:
    """One digit; or, with no label, a picture that is blank or a file that could not be read."""

    file: str
    label: Label | None = None
    confidence: float | None = None
    runner_up: Label | None = None
    runner_up_confidence: float | None = None
    unsure: bool = False  # it is likely wrong, or no digit
    row: int = 1  # of digits in a picture, or of images in a table
    position: int | None = None  # in its row of a picture, from the left; None in a table
    page: int = 1  # of a TIFF
    box: Box | None = None  # left, top, right and bottom in the upright picture
    separator: str = ""  # what stands before it in its row, such as " ", "." or "-"
    number: str | None = None  # the whole number that it is part of, such as "12.50"
    truth: Label | None = None  # the file's own label, if it has one
    problem: str | None = None  # "blank", or why the file could not be read
    scores: np.ndarray | None = field(default=None, repr=False)  # calibrated, for each class
    pixels: np.ndarray | None = field(default=None, repr=False)  # raw, as the network got them


def predict(
    paths: Any,
    model: Predictor | str | Path | None = None,
    *,
    label_column: str | None = None,
    image_shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
) -> list[Reading]:
    """Read the digits in a file, a folder, a PIL image or an array, or in a list of those.

    `model` is a network or a model URI, and by default the champion.
    """
    network = load_network(model)
    options = Options(label_column, image_shape or network.style.shape, transpose)
    readings: list[Reading] = []
    for i, source in enumerate(_sources(paths), 1):
        if isinstance(source, str | os.PathLike):
            readings += _read_path(Path(source), network, options)
        else:
            readings += _read_object(source, f"image {i}", network)
    return readings


def read_found(
    found: Sequence[Found], network: Predictor, name: str = "", page: int = 1, above: int = 0
) -> list[Reading]:
    """The readings of one page's digits, whose rows follow the `above` rows of earlier pages."""
    truth = label_in_name(Path(name), network)
    if not found:
        return [Reading(name, row=above + 1, page=page, truth=truth, problem=BLANK)]
    records = list(_classified(np.array([x.pixels for x in found]), network))
    glue = " " * any(len(str(x)) > 1 for x in network.classes)  # words must not run together
    starts = np.cumsum(
        [x.position == 1 or x.separator.startswith(" ") or bool(glue) for x in found]
    )
    numbers = dict.fromkeys(starts, "")
    for digit, record, start in zip(found, records, starts, strict=True):
        separator = digit.separator or glue * (digit.position > 1)
        numbers[start] += f"{separator.strip()}{record['label']}"
        record["unsure"] |= digit.is_doubtful
        record |= {"row": above + digit.row, "position": digit.position, "separator": separator}
    return [
        Reading(name, page=page, box=digit.box, number=numbers[start], truth=truth, **record)
        for digit, record, start in zip(found, records, starts, strict=True)
    ]


def advice_for(network: Predictor) -> str:
    """A pointer to the handwriting recipe, for a model of digits that needs it."""
    is_for_ink = _reads_digits(network) and not network.preparation.takes_whole
    return ADVICE if is_for_ink and not rejects_non_digits(network) else ""


def rejects_non_digits(network: Predictor) -> bool:
    """Whether it is a model of digits that does not take an X for one."""
    if network.preparation.mean_photo:
        return False
    y, x = np.tile(np.linspace(-1, 1, 50), 2), np.repeat([1, -1], 50)
    crosses = np.array([np.c_[y, width * x * y, 0 * y] for width in (0.7, 1, 1.3)], np.float32)
    scores = network.scores(network.style.raw(draw(crosses, network.style)))
    return _reads_digits(network) and bool(np.ptp(scores, axis=1).max() <= 0.15)


def _reads_digits(network: Predictor) -> bool:
    return [str(label) for label in network.classes] == list("0123456789")


def seen_by(network: Predictor, reading: Reading) -> np.ndarray:
    """The image that reached the first layer, straightened if need be; 0 is paper and 1 is ink."""
    if network.preparation.mean_photo:
        return network.style.shown(np.asarray(reading.pixels))
    inputs = network.preparation(np.asarray(reading.pixels).reshape(1, -1))
    return np.interp(inputs, network.preparation.input_range, (0, 1)).reshape(network.style.shape)


def _sources(given: Any) -> list[Any]:
    if isinstance(given, str | os.PathLike) or not isinstance(given, Iterable):
        return [given]
    if hasattr(given, "__array__") and np.asarray(given).dtype.kind not in "OU":
        return [given]
    items = list(given)
    return [items] if items and isinstance(items[0], list | tuple | int | float) else items


def _read_path(path: Path, network: Predictor, options: Options) -> list[Reading]:
    try:
        # An archive's files exist only while they are listed.
        if not path.is_dir():
            return _read_files(files_in(path), network, options)
        files = list(files_in(path))
        work = sum(x.stat().st_size + PICTURE_BYTES for x, _ in files if x.exists())
    except (DigitlabError, OSError) as error:
        return [Reading(str(path), problem=str(error))]
    if work < SHARED_WORK or not all(is_sample(x) for x, _ in files):
        return _read_files(files, network, options)
    from joblib import Parallel, cpu_count, delayed

    size = len(files) // 64 + 1
    jobs = (
        delayed(_read_files)(files[i : i + size], network, options)
        for i in range(0, len(files), size)
    )
    return [x for part in Parallel(min(cpu_count(), 8))(jobs) for x in part]


def _read_files(
    files: Iterable[tuple[Path, str]], network: Predictor, options: Options
) -> list[Reading]:
    readings = []
    for file, name in files:
        try:
            readings += _read_file(file, name, network, options)
        except (DigitlabError, OSError) as error:
            problem = str(error).replace(str(file), name)
            named = problem if file.name in problem else f"{name}: {problem}"
            truth = label_in_name(Path(name), network) if is_sample(file) else None
            readings.append(Reading(name, truth=truth, problem=named))
    return readings


def _read_file(path: Path, name: str, network: Predictor, options: Options) -> list[Reading]:
    if not path.exists():
        raise DigitlabError(f"{path} does not exist")
    if is_sample(path):
        is_whole = network.preparation.takes_whole == "all"
        longest = fitting_for(network.style.shape).longest if is_whole else None
        return _read_pages(pages_of(path, longest), name, network)
    images = read_rows(path, network, options)
    return _read_table(images.pixels, images.labels, name, network)


def _read_object(source: Any, name: str, network: Predictor) -> list[Reading]:
    if isinstance(source, Image.Image):
        name = getattr(source, "filename", "") or name
        try:
            return _read_pages([as_picture(source)], name, network)
        except OSError as error:  # Pillow decodes a file only now
            return [Reading(name, problem=f"{name} can't be read: {error}")]
    images = as_array(source, network.style.shape)
    shape, is_one = network.style.shape, np.shape(source) == images.shape[1:]
    is_drawn = images.ndim == 4 and not network.preparation.takes_whole  # in colour, for ink
    if images.shape[1:3] != shape or is_one or is_drawn:
        return _read_pages(map(as_picture, images), name, network)
    rows = as_the_model_reads(Images(name, images, None, ""), network)
    return _read_table(rows.pixels, None, name, network)


def _read_pages(pages: Iterable[Image.Image], name: str, network: Predictor) -> list[Reading]:
    readings: list[Reading] = []
    for number, page in enumerate(pages, 1):
        above = readings[-1].row if readings else 0
        readings += read_found(digits_in(page, network), network, name, number, above)
    return readings


def _read_table(
    pixels: np.ndarray, labels: np.ndarray | None, name: str, network: Predictor
) -> list[Reading]:
    by_text = {str(label): label for label in network.classes}
    truths = [] if labels is None else [by_text.get(str(x), x) for x in labels.tolist()]
    pairs = itertools.zip_longest(_classified(pixels, network), truths)
    return [Reading(name, row=i, truth=truth, **x) for i, (x, truth) in enumerate(pairs, 1)]


def _classified(pixels: np.ndarray, network: Predictor) -> Iterator[dict[str, Any]]:
    """For each image, the fields of its `Reading` that the network decides."""
    outputs, classes = fast_scores(network, pixels), network.classes
    scores = network.probabilities(outputs)
    ranks = np.argsort(-scores, axis=1, kind="stable")[:, :2]
    best = np.take_along_axis(scores, ranks, axis=1)
    unsure = (best[:, 0] < SURE) | (outputs.max(axis=1) < SURE_SCORE)
    for i, ((first, second), top) in enumerate(zip(ranks.tolist(), best.tolist(), strict=True)):
        yield {
            "label": classes[first],
            "confidence": top[0],
            "runner_up": classes[second],
            "runner_up_confidence": top[1],
            "unsure": bool(unsure[i]),
            "scores": scores[i],
            "pixels": pixels[i],
        }


def label_in_name(path: Path, network: Predictor) -> Label | None:
    """As in a dataset's folders: 7/any.png or 7_any.png."""
    by_text = {str(label): label for label in network.classes}
    return by_text.get(path.parent.name, by_text.get(path.name.split("_")[0]))
