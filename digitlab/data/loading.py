"""From a name, a path or arrays to a `Dataset`."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data import files, readers
from digitlab.data.dataset import Dataset, Source, Split, stratified_rows
from digitlab.data.images import Images, Options, Parts, pixel_range
from digitlab.data.readers.pairing import from_arrays
from digitlab.errors import DigitlabError

BUNDLED = "mnist", "digits"
TEST_SHARE = 7  # one image in seven, as in MNIST
FEWEST_IMAGES = 4
NAMELESS = re.compile(r"csv|raw|dataset|set")  # too general to name a model after


def load_data(
    data: Any = "mnist",
    test_data: Any = None,
    *,
    label_column: str | int | None = None,
    image_shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
    name: str | None = None,
) -> Dataset:
    """Read "mnist", "digits", a file, a folder, `(x, y)` or `((x, y), (x_test, y_test))`.

    Where there is no test part, a seventh of each class is sealed off as one.
    """
    if isinstance(data, Dataset):
        return data
    column = None if label_column is None else str(label_column)
    shape = None if image_shape is None else (image_shape[0], image_shape[1])
    options = Options(column, shape, transpose)
    parts = read_parts(data, options)
    test = parts.pop("test", None) if len(parts) > 1 else None
    learnt = [parts[role] for role in sorted(parts)]  # we hold out validation images ourselves
    notes = [f"{Path(x.origin).name}: {x.layout}" for x in learnt]
    if test_data is not None:
        given = read_parts(test_data, options)
        test = given.get("test") or next(iter(given.values()))
    elif test and test.labels is None:
        notes.append(f"{Path(test.origin).name} has no labels, so it is not used")
        test = None
    if test:
        notes.append(f"{Path(test.origin).name}, for testing: {test.layout}")

    classes = _classes(learnt, test)
    train = _join(learnt, classes)
    scale = _scale(train, learnt[0], test)
    if test:
        sealed = _join([test], classes)
    else:
        rows = stratified_rows(train.labels, max(len(train) // TEST_SHARE, 1))
        train, sealed = train[np.delete(np.arange(len(train)), rows)], train[rows]
        notes.append("a seventh of each class is sealed off for testing")
    source = None
    if _is_path(data) and (test_data is None or _is_path(test_data)):
        source = Source(_address(data), test_data and _address(test_data), column, shape, transpose)
    title = re.sub(r"[^\w.-]+", "-", name or _name(data))[:100]
    labels = tuple(classes.tolist())
    return Dataset(title, learnt[0].shape, scale, labels, train, sealed, source, tuple(notes))


def reload(source: dict[str, Any]) -> Dataset:
    """Read a stored `Source` again, exactly as it was read then."""
    return load_data(**source)


def read_parts(data: Any, options: Options) -> Parts:
    if _is_bundled(data) and data == "mnist":
        return readers.read(Path(__file__).with_name("mnist"), options)
    if _is_bundled(data):
        from sklearn.datasets import load_digits

        return {"": _arrays("digits", load_digits(return_X_y=True), "scikit-learn's", options)}
    if _is_path(data):
        return readers.read(Path(data).expanduser(), options)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise DigitlabError(f"data can't be a {type(data).__name__}: give a path, or (x, y)")
    if all(isinstance(part, tuple) and len(part) == 2 for part in data):
        pairs = zip(("train", "test"), data, strict=True)
        return {role: _arrays(f"the {role} arrays", x, "from Python", options) for role, x in pairs}
    return {"": _arrays("the arrays", data, "from Python", options)}


def _arrays(origin: str, pair: Any, layout: str, options: Options) -> Images:
    images = from_arrays(origin, np.asarray(pair[0]), np.asarray(pair[1]), layout, options)
    return images.transposed() if options.transpose else images


def _classes(learnt: list[Images], test: Images | None) -> np.ndarray:
    first, labels = learnt[0], []
    for images in [*learnt, test] if test else learnt:
        if images.labels is None:
            raise DigitlabError(
                f"{images.origin}: the labels are missing, and training needs them. "
                "`digitlab predict` reads unlabelled files."
            )
        if images.shape != first.shape:
            sizes = ["{}x{}".format(*x.shape) for x in (images, first)]
            raise DigitlabError(
                f"{images.origin} has {sizes[0]} images, but {first.origin} has {sizes[1]}"
            )
        labels.append(np.unique(images.labels))
        if not set(map(str, labels[-1])) & set(map(str, labels[0])):
            raise DigitlabError(f"{images.origin} and {first.origin} have no label in common")
    count = sum(len(images.pixels) for images in learnt)
    if len(labels[0]) < 2 or count < FEWEST_IMAGES:
        raise DigitlabError(
            f"{first.origin} has {count} images of {len(labels[0])} classes: "
            f"training needs at least {FEWEST_IMAGES} images and 2 classes"
        )
    if len(labels[0]) > max(count // 2, 100):
        raise DigitlabError(
            f"{first.origin}: nearly every image has a label of its own. "
            "If that is an index, give --label-column."
        )
    return np.unique(np.concatenate([_like(x, labels) for x in labels]))


def _like(labels: np.ndarray, others: Any) -> np.ndarray:
    """As text if any of the others are."""
    return labels.astype(str) if any(x.dtype.kind == "U" for x in others) else labels


def _join(parts: list[Images], classes: np.ndarray) -> Split:
    pixels = parts[0].pixels if len(parts) == 1 else np.concatenate([x.pixels for x in parts])
    labels = np.concatenate([_like(x.labels, [classes]) for x in parts if x.labels is not None])
    return Split(pixels.reshape(len(pixels), -1), np.searchsorted(classes, labels).astype(np.int64))


def _scale(train: Split, first: Images, test: Images | None) -> tuple[float, float]:
    low, high = pixel_range(train.pixels)
    if low == high:
        raise DigitlabError(f"{first.origin}: every pixel is {low:g}, so there is nothing to learn")
    if test:
        least, most = float(test.pixels.min()), float(test.pixels.max())
        if not 0.4 < (most - min(least, low)) / (high - low) < 1.6 or (low < 0 <= least):
            raise DigitlabError(
                f"{test.origin} has pixels from {least:g} to {most:g}, but {first.origin} from "
                f"{low:g} to {high:g}: scale them alike"
            )
    return low, high


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_bundled(data: Any) -> bool:
    return isinstance(data, str) and data in BUNDLED


def _address(data: Any) -> str:
    return data if _is_bundled(data) else str(Path(data).expanduser().absolute())


def _name(data: Any) -> str:
    """mnist_train.csv gives mnist, and train.csv the name of its folder."""
    if not _is_path(data) or _is_bundled(data):
        return data if _is_bundled(data) else "arrays"
    path = Path(data).expanduser().resolve()
    for candidate in path, *path.parents:
        if (candidate / "mlruns").is_dir():  # a workspace may be renamed, and its studies stay
            break
        stem = candidate.name if candidate.is_dir() else candidate.name.split(".")[0]
        telling = [word for word in files.family(Path(stem)) if not files.role_of(word)]
        if telling and not NAMELESS.fullmatch(name := "-".join(telling)):
            return "my-digits" if name == "digits" else name  # not the bundled 8x8 set
    return "data"
