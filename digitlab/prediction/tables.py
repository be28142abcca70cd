"""Find the files to predict, and bring a data file's rows to the form that a network knows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.data import files, readers
from digitlab.data.corrections import SHIFTS, TURNS, transposed_if_asked
from digitlab.data.images import Images, Options, keys_of, size_of
from digitlab.data.names import names_labels
from digitlab.data.readers.folders import is_sample
from digitlab.data.readers.text import is_narrow
from digitlab.data.scale import (
    STANDARDISED_RANGE,
    USUAL_RANGES,
    paper_and_ink,
    pixel_range,
    without_strays,
)
from digitlab.data.style import stroke_width
from digitlab.errors import DigitlabError
from digitlab.model.predictor import Predictor
from digitlab.model.preparation import darkness

SAMPLES = 300  # on which two readings are compared


def files_in(path: Path) -> Iterator[tuple[Path, str]]:
    """The pictures and data files in a folder or an archive, each with its name for the user.

    An archive's files exist only until the iteration ends.
    """
    if files.is_archive(path):
        with files.unpacked(path, Options()) as folder:
            yield from ((x, str(path / x.relative_to(folder))) for x, _ in files_in(folder))
    elif not path.is_dir():
        yield path, str(path)
    else:
        inside = [x for x in files.walk(path) if is_sample(x) or not names_labels(x.name)]
        found = {x for x in inside if is_sample(x) or _has_rows(x)}
        if not found:
            raise DigitlabError(f"{path} holds no pictures or data files")
        (options := Options()).leave_out(
            [x.name for x in inside if x not in found], f"from {path.name or path}"
        )
        options.warn()
        yield from ((x, str(x)) for x in inside if x in found)


@contextmanager
def located(name: Path) -> Iterator[Path]:
    """The file that has one of `files_in`'s names, unpacked for the while if need be."""
    if archive := next(filter(files.is_archive, name.parents), None):
        inner = name.relative_to(archive)
        with files.unpacked(archive, Options(), only=inner.as_posix()) as folder:
            yield folder / inner
    else:
        yield name


def read_rows(path: Path, network: Predictor, options: Options) -> Images:
    """A data file's images, or its test part, as the network's training images were."""
    options = replace(options, remarks=[])
    parts = readers.read(path, options)
    images = transposed_if_asked(parts.pop("test" if "test" in parts else min(parts)), options)
    options.leave_out([f"the {x or 'main'} part" for x in parts], f"from {path.name}")
    pixels = (images := as_the_model_reads(images, network)).pixels
    if options.transpose is None:
        turned = {name: turn(_some(pixels)) for name, turn in TURNS.items()}
        fitting = {name: x for name, x in turned.items() if x.shape[1:3] == images.shape}
        likely = {name: x for name, x in fitting.items() if not name or _is_varied(x, network)}
        if turn := _clear_winner({name: _sureness(x, network) for name, x in likely.items()}):
            pixels = TURNS[turn](pixels)
            options.remarks.append(f"{path.name}: the images are turned upright by {turn}")
    labels, sample = images.labels, _some(pixels)
    if labels is not None and labels.dtype.kind != "U" and _is_varied(sample, network):
        read = network.predict(sample)
        if shift := _clear_winner({name: x(_some(labels)) == read for name, x in SHIFTS.items()}):
            labels = SHIFTS[shift](labels)
            options.remarks.append(f"{path.name}: the labels are matched by {shift}")
    options.warn()
    return replace(images, pixels=pixels, labels=labels)


def as_the_model_reads(images: Images, network: Predictor) -> Images:
    """With the model's channels, and on its scale. Each image keeps its key."""
    if images.shape != network.style.shape:
        sizes = size_of(images.shape), size_of(network.style.shape)
        raise DigitlabError(
            f"{images.origin} has {sizes[0]} images, and the model reads {sizes[1]}"
        )
    images = images.with_channels(network.style.channels)
    if images.pictures or network.preparation.mean_photo:  # a photo's scale does not count
        return images
    if (pixels := on_models_scale(images.pixels, network)) is images.pixels:
        return images
    keys = keys_of(images.pixels) if images.keys is None else images.keys
    return replace(images, pixels=pixels, keys=keys)


def on_models_scale(pixels: np.ndarray, network: Predictor) -> np.ndarray:
    """Bring (N, height, width) images of 0..1, dark ink or grey paper to the model's scale."""
    style, given = network.style, without_strays(pixels)[0]
    if (style.paper, style.ink) == STANDARDISED_RANGE and given.min() < 0:
        return pixels  # standardised, like the training images
    found = pixel_range(given)
    rim = np.concatenate([given[:, [0, -1]], given[:, :, [0, -1]].swapaxes(1, 2)], 2).astype("f4")
    usual = given
    if found in USUAL_RANGES:
        paper, ink = found if style.paper < style.ink else found[::-1]
        if np.mean(_some(rim) == np.median(_some(rim))) > 0.5:  # only an even rim tells the paper
            paper, ink = paper_and_ink(given, found)
        if (paper, ink) != (style.paper, style.ink):
            usual = style.raw(darkness(given, paper, ink))
    sample = style.darkness(_some(usual))
    fills_scale = 0.3 < sample.max() < 2
    if fills_scale and np.mean(np.abs(sample) < 0.02) > 0.15:  # the paper is clean
        return usual

    # Each image's own paper and ink, with the paper's grain cut off.
    paper = np.median(rim, axis=(1, 2), keepdims=True)
    grain = 3 * np.median(np.abs(rim - paper), axis=(1, 2), keepdims=True)
    strokes = (given - paper) * np.sign((given - paper).mean(axis=(1, 2), keepdims=True)) - grain
    cleaned = style.raw(strokes.clip(0) / strokes.max(axis=(1, 2), keepdims=True).clip(1e-9))
    # A model that learnt on such paper itself took it for ink, and so measured wide strokes.
    widths = np.array([stroke_width(x) for x in (sample, style.darkness(_some(cleaned)))])
    return usual if fills_scale and np.abs(widths - style.stroke).argmin() == 0 else cleaned


def _has_rows(path: Path) -> bool:
    return readers.is_data_file(path) and not files.is_archive(path) and not is_narrow(path)


def _some(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // SAMPLES)]


def _is_varied(pixels: np.ndarray, network: Predictor) -> bool:
    """Whether the network sees most of its classes. A few may pass for others, as 6 does for 9."""
    shares = np.unique(network.predict(pixels), return_counts=True)[1] / len(pixels)
    perplexity = np.exp(-shares @ np.log(shares))
    return bool(perplexity > (min(len(network.classes), 10) + 1) / 2)


def _sureness(pixels: np.ndarray, network: Predictor) -> np.ndarray:
    """How far the best score lies above the second, in each image."""
    scores = np.sort(network.scores(pixels), axis=1)
    return scores[:, -1] - scores[:, -2]


def _clear_winner(scores: dict[str, np.ndarray]) -> str:
    """The reading whose scores beat those of the plain one, named "", by far more than chance."""
    best = max(scores, key=lambda name: scores[name].mean())
    gain = scores[best].astype(float) - scores[""]
    is_clear = len(gain) >= 10 and gain.mean() > max(0.05, 3 * gain.std() / len(gain) ** 0.5)
    return best if is_clear else ""
