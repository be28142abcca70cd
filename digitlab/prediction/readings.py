"""What a model says of each digit, and how sure it is."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.model.predictor import Predictor
from digitlab.model.reader import Reader
from digitlab.prediction.pictures import Box, Found
from digitlab.prediction.scoring import fast_scores

Label = int | str
BLANK = "blank"
CLEAR = 0.25  # of a digit's height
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


def read_found(
    found: Sequence[Found], network: Predictor, name: str = "", page: int = 1, above: int = 0
) -> list[Reading]:
    """The readings of one page's digits, whose rows follow the `above` rows of earlier pages."""
    truth = label_in_name(Path(name), network)
    if not found:
        return [Reading(name, row=above + 1, page=page, truth=truth, problem=BLANK)]
    pixels = np.array([x.pixels for x in found])
    if isinstance(network, Reader):
        is_alone = _stand_clear(found)
        outputs = network.combined(np.array([x.scores for x in found]), pixels, is_alone)
    else:
        outputs = fast_scores(network, pixels)
    records = list(_classified(pixels, outputs, network))
    are_words = any(len(str(x)) > 1 for x in network.classes)  # they must not run together
    starts = np.cumsum([x.position == 1 or x.separator.startswith(" ") or are_words for x in found])
    numbers = dict.fromkeys(starts, "")
    for digit, record, start in zip(found, records, starts, strict=True):
        separator = digit.separator or (" " if are_words and digit.position > 1 else "")
        numbers[start] += f"{separator.strip()}{record['label']}"
        record["unsure"] |= digit.is_doubtful
        if digit.scores is not None and str(record["label"]).isdigit():
            record["unsure"] |= str(record["label"]) != str(digit.scores.argmax())
        record |= {"row": above + digit.row, "position": digit.position, "separator": separator}
    return [
        Reading(name, page=page, box=digit.box, number=numbers[start], truth=truth, **record)
        for digit, record, start in zip(found, records, starts, strict=True)
    ]


def _stand_clear(found: Sequence[Found]) -> np.ndarray:
    """Whether each digit keeps well away from those beside it."""
    gaps = [
        np.inf if b.position == 1 else (b.box[0] - a.box[2]) / (a.box[3] - a.box[1])
        for a, b in itertools.pairwise(found)
    ]
    return np.minimum([np.inf, *gaps], [*gaps, np.inf]) > CLEAR


def read_table(
    pixels: np.ndarray, labels: np.ndarray | None, name: str, network: Predictor
) -> list[Reading]:
    by_text = {str(label): label for label in network.classes}
    truths = [] if labels is None else [by_text.get(str(x), x) for x in labels.tolist()]
    pairs = itertools.zip_longest(
        _classified(pixels, fast_scores(network, pixels), network), truths
    )
    return [Reading(name, row=i, truth=truth, **x) for i, (x, truth) in enumerate(pairs, 1)]


def _classified(
    pixels: np.ndarray, outputs: np.ndarray, network: Predictor
) -> Iterator[dict[str, Any]]:
    """For each image, the fields of its `Reading` that the network decides."""
    scores, classes = network.probabilities(outputs), network.classes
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


def seen_by(network: Predictor, reading: Reading) -> np.ndarray:
    """The image that reached the first layer, straightened if need be; 0 is paper and 1 is ink."""
    if network.preparation.mean_photo:
        return network.style.shown(np.asarray(reading.pixels))
    inputs = network.preparation(np.asarray(reading.pixels).reshape(1, -1))
    return np.interp(inputs, network.preparation.input_range, (0, 1)).reshape(network.style.shape)
