"""From a name, a path or arrays to a `Dataset`."""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data import readers
from digitlab.data.corrections import Correction, clipping, find_corrections, transposed_if_asked
from digitlab.data.dataset import MANY_COPIES, TEST_SHARE, Dataset, Source, Split
from digitlab.data.images import DataWarning, Images, Options, Parts, keys_of, size_of
from digitlab.data.labels import as_numbers
from digitlab.data.names import dataset_name
from digitlab.data.readers.folders import HOW_TO_LABEL
from digitlab.data.readers.pairing import from_arrays
from digitlab.data.scale import STANDARDISED_RANGE, has_clean_paper, is_standardised, pixel_range
from digitlab.errors import DigitlabError

BUNDLED = "mnist", "digits"
MNIST = Path(__file__).with_name("mnist")
FEWEST_IMAGES = 4


def load_data(
    data: Any = "mnist",
    test_data: Any = None,
    *,
    label_column: str | int | None = None,
    image_shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
    as_is: bool = False,
    grey: bool = False,
    name: str | None = None,
) -> Dataset:
    """Read "mnist", "digits", a file, a folder, `(x, y)` or `((x, y), (x_test, y_test))`.

    Where there is no test part, a seventh is sealed off as one. Colour stays, unless `grey`.
    Files whose digits lie on their side or whose labels are shifted are read right, unless `as_is`.
    Each correction, and whatever is left out, is reported as a `DataWarning`.
    """
    if isinstance(data, Dataset):
        return data
    column = None if label_column is None else str(label_column)
    shape = image_shape and (image_shape[0], image_shape[1])
    dataset = load(Source(address(data), address(test_data), column, shape, transpose, as_is, grey))
    for remark in dataset.remarks:
        warnings.warn(remark, DataWarning, stacklevel=2)
    return replace(dataset, name=_tidy(name)) if name else dataset


def name_of(source: Source) -> str:
    name = source.data if isinstance(source.data, str) else "arrays"
    return name if name in (*BUNDLED, "arrays") else _tidy(dataset_name(Path(name).resolve()))


def _tidy(name: str) -> str:
    return re.sub(r"[^\w.-]+", "-", name)[:100]


def read_parts(data: Any, options: Options, by_column: bool = True) -> Parts:
    """The images of each role, before any correction. A table's column may give the roles."""
    if isinstance(data, str) and data == "digits":
        parts = {"": _arrays("digits", _digits(), "scikit-learn's", options)}
    elif isinstance(data, str | Path):
        parts = readers.read(MNIST if data == "mnist" else Path(data), options)
    elif not isinstance(data, tuple | list) or len(data) != 2:
        raise DigitlabError(f"data can't be a {type(data).__name__}: give a path, or (x, y)")
    elif all(isinstance(part, tuple) and len(part) == 2 for part in data):
        pairs = {"train": data[0], "test": data[1]}
        parts = {x: _arrays(f"the {x} arrays", pairs[x], "from Python", options) for x in pairs}
    else:
        parts = {"": _arrays("the arrays", data, "from Python", options)}
    first, *others = parts.values()
    if by_column and not others and first.roles is not None and first.labels is not None:
        rows = {"train": first.roles != "test", "test": first.roles == "test"}
        own = {role: (first.pixels[x], first.labels[x]) for role, x in rows.items() if x.any()}
        parts = {role: Images(first.origin, *own[role], first.layout) for role in own}
    return {role: transposed_if_asked(images, options) for role, images in parts.items()}


def load(source: Source, sealed_rows: np.ndarray | None = None) -> Dataset:
    """Here `source.data` and `source.test_data` may also be arrays."""
    source, parts, has_test = read_corrected(source, options := options_for(source))
    return assemble(source, parts, has_test, options, sealed_rows)


def options_for(source: Source) -> Options:
    # A caller goes on using their arrays, so a network must learn them as they are.
    as_is = source.as_is or not _is_in_files(source)
    return Options(source.label_column, source.image_shape, source.transpose, as_is, source.grey)


def read_corrected(
    source: Source, options: Options, read: Callable[[Any, Options], Parts] = read_parts
) -> tuple[Source, list[Images], bool]:
    """The source with its corrections, the parts as those make them, and if the last is a test."""
    parts, has_test = labelled_parts(source, options, read)
    channels = 3 if any(x.is_colour for x in parts) and not options.grey else 1
    parts = [x.with_channels(channels) for x in parts]
    if source.corrections is None and _is_bundled(source.data) and source.test_data is None:
        source = replace(source, corrections=())
    elif source.corrections is None:
        clips = [Correction() if source.as_is else clipping(x, options) for x in parts]
        grey = [x.with_channels(1) for x in parts]
        source = replace(source, corrections=find_corrections(grey, clips, _mnist_digits, options))
    corrections = [*(source.corrections or ()), *[Correction()] * len(parts)]
    return source, [fix(x) for x, fix in zip(parts, corrections, strict=False)], has_test


def assemble(
    source: Source,
    parts: list[Images],
    has_test: bool,
    options: Options,
    sealed_rows: np.ndarray | None = None,
    is_stratified: bool = False,
) -> Dataset:
    """Join the parts, and seal off a test part where there is none."""
    learnt, test = (parts[:-1], parts[-1]) if has_test else (parts, None)
    notes = [
        f"{Path(x.origin).name}{', for testing' if x is test else ''}: {x.layout}" for x in parts
    ]
    first, is_stratified = learnt[0], is_stratified or _is_bundled(source.data)
    classes = _classes(learnt, test, options)
    train = join(learnt, classes)
    scale = source.pixel_range or _scale(train, first, test)
    if source.are_photos is None:
        are_photos = first.is_colour or not (source.as_is or has_clean_paper(first.pixels, scale))
        source = replace(source, are_photos=are_photos)
    if source.are_photos and classes.tolist() == list(range(1, 11)):  # too unlike MNIST to tell
        options.remarks.append(
            "the labels run from 1 to 10: if they are digits, 10 may stand for 0"
        )
    if test:
        sealed, sealed_rows = join([test], classes), None
    else:
        if sealed_rows is None or sealed_rows.max() >= len(train):  # the files have changed
            sealed_rows = (train.held_out if is_stratified else train.drawn)(TEST_SHARE)
        train, sealed = train[np.delete(np.arange(len(train)), sealed_rows)], train[sealed_rows]
        notes.append("a seventh of the images is sealed off for testing")
    if not is_stratified:
        _note_copies(np.r_[train.keys, sealed.keys], np.r_[train.labels, sealed.labels], options)
    remarks = tuple(dict.fromkeys(options.remarks))
    return Dataset(
        name_of(source),
        first.shape,
        scale,
        tuple(classes.tolist()),
        train,
        sealed,
        replace(source, pixel_range=scale) if _is_in_files(source) else None,
        (*notes, *remarks),
        remarks=remarks,
        sealed_rows=sealed_rows,
        channels=3 if first.is_colour else 1,
        are_photos=bool(source.are_photos),
        pictures=max(x.pictures for x in learnt),
        is_stratified=is_stratified,
    )


def labelled_parts(
    source: Source, options: Options, read: Callable[[Any, Options], Parts] = read_parts
) -> tuple[list[Images], bool]:
    """The parts to learn from, then the test part if there is one."""
    parts = read(source.data, options)
    test = parts.pop("test", None) if len(parts) > 1 else None
    if source.test_data is not None:
        if test:
            options.leave_out([f"the test part ({Path(test.origin).name})"], "for --test-data")
        given = read(source.test_data, options)
        test = given.pop("test" if "test" in given else next(iter(given)))
        options.leave_out([f"the {x or 'main'} part" for x in given], "of --test-data")
    elif test and test.labels is None:
        options.leave_out([f"the test part ({Path(test.origin).name})"], "as it has no labels")
        test = None
    learnt = [parts[role] for role in sorted(parts)]  # we hold out validation images ourselves
    for images in (found := [*learnt, test] if test else learnt):
        if images.labels is None:
            raise DigitlabError(
                f"{images.origin}: the labels are missing. "
                "`digitlab predict` reads unlabelled files."
                + (f" {HOW_TO_LABEL}" if images.layout.startswith("pictures") else "")
            )
    return found, test is not None


def _mnist_digits() -> Images:
    return readers.read(MNIST / "t10k-images-idx3-ubyte.gz", Options())[""]


def _digits() -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn's set, without the second that importing scikit-learn takes."""
    path = metadata.distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(path), np.uint8, delimiter=",")
    return table[:, :-1], table[:, -1]


def _arrays(origin: str, pair: Any, layout: str, options: Options) -> Images:
    pixels = np.asarray(pair[0])
    pixels = pixels.copy() if pixels.dtype == np.uint8 else pixels  # the caller may change theirs
    return from_arrays(origin, pixels, np.asarray(pair[1]), layout, options)


def _classes(learnt: list[Images], test: Images | None, options: Options) -> np.ndarray:
    first, labels = learnt[0], []
    for images in [*learnt, test] if test else learnt:
        if images.shape != first.shape:
            one, other = (f"{x.origin} has {size_of(x.shape)}" for x in (images, first))
            raise DigitlabError(f"{one} images, but {other}")
        labels.append(np.unique(np.asarray(images.labels)))
        if not set(map(str, labels[-1])) & set(map(str, labels[0])):
            raise DigitlabError(
                f"the parts have no label in common: {first.origin} has such as {labels[0][0]}, "
                f"and {images.origin} such as {labels[-1][0]}"
            )
    count = sum(len(images.pixels) for images in learnt)
    if len(labels[0]) < 2 or count < FEWEST_IMAGES:
        raise DigitlabError(
            f"{first.origin}: training needs at least {FEWEST_IMAGES} images and 2 classes, "
            f"not {count} and {len(labels[0])}"
        )
    if len(labels[0]) > max(count // 2, 100):
        raise DigitlabError(
            f"{first.origin}: nearly every image has a label of its own. "
            "If that is an index, give --label-column."
        )
    seen = {str(label) for x in labels[: len(learnt)] for label in x}
    if unseen := [str(label) for label in labels[-1] if str(label) not in seen]:
        options.remarks.append(f"only the test part has these labels: {', '.join(unseen[:10])}")
    classes = np.unique(np.concatenate(labels))  # as text, if any of them are
    words = [x for x in classes.astype(str).tolist() if as_numbers(np.array(x)).dtype.kind == "U"]
    if 0 < len(words) <= len(classes) / 4:
        options.remarks.append(
            f"{', '.join(words[:5])} stands among numbers, and is taken for a class. "
            "If it marks a missing label, remove those images."
        )
    return classes


def _note_copies(keys: np.ndarray, labels: np.ndarray, options: Options) -> None:
    _, first, which, counts = np.unique(keys, True, True, True)
    if disputed := len(np.unique(which[labels != labels[first][which]])):
        options.remarks.append(f"{disputed:,} of the images occur under more than one label.")
    if counts.max() >= MANY_COPIES or len(counts) < 0.9 * len(keys):
        options.remarks.append(
            f"{len(keys) - len(counts):,} of the {len(keys):,} images are copies of others, "
            f"and one occurs {counts.max():,} times."
        )


def join(parts: list[Images], classes: np.ndarray) -> Split:
    pixels = parts[0].pixels if len(parts) == 1 else np.concatenate([x.pixels for x in parts])
    labels = np.concatenate([np.asarray(x.labels).astype(classes.dtype) for x in parts])
    keys = None
    if any(x.keys is not None for x in parts):
        keys = np.concatenate([keys_of(x.pixels) if x.keys is None else x.keys for x in parts])
    positions = np.searchsorted(classes, labels).astype(np.int64)
    return Split(pixels.reshape(len(pixels), -1), positions, keys)


def _scale(train: Split, first: Images, test: Images | None) -> tuple[float, float]:
    low, high = pixel_range(train.pixels)
    if low == high:
        raise DigitlabError(f"{first.origin}: every pixel is {low:g}, so there is nothing to learn")
    standardised = is_standardised(train.pixels)
    if test:
        least, most = float(test.pixels.min()), float(test.pixels.max())
        alike = standardised or 0.4 < (most - min(least, low)) / (high - low) < 1.6
        if not alike or (low < 0 <= least):
            raise DigitlabError(
                f"{test.origin} has pixels from {least:g} to {most:g}, but {first.origin} from "
                f"{low:g} to {high:g}: scale them alike"
            )
    return STANDARDISED_RANGE if standardised else (low, high)


def _is_in_files(source: Source) -> bool:
    return isinstance(source.data, str) and isinstance(source.test_data, str | None)


def _is_bundled(data: Any) -> bool:
    return isinstance(data, str) and data in BUNDLED


def address(data: Any) -> Any:
    is_path = isinstance(data, str | os.PathLike) and not _is_bundled(data)
    return str(Path(data).expanduser().absolute()) if is_path else data
