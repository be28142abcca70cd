"""The data of runs that did not store their split and corrections: formats 1 and 2."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data import files, loading
from digitlab.data.corrections import transposed_if_asked
from digitlab.data.dataset import MAX_VALIDATION, Dataset, Source, stratified_rows
from digitlab.data.images import Fitting, Options, Parts, checked_images
from digitlab.data.labels import as_numbers
from digitlab.data.names import role_of
from digitlab.data.pictures import open_pages, resized
from digitlab.data.readers import folders
from digitlab.data.scale import pixel_range
from digitlab.errors import DigitlabError

SKIPPED = re.compile(r"(?i)(^|/)(~|__|readme|licen[sc]e)|\.(p[pn]m|jpe|jfif|hei[cf]|avif|jp2)$")
Labels = dict[Path, tuple[str, str]]  # each file's role and label


def reload(stored: dict[str, Any], fingerprint: str) -> Dataset:
    """Today's readers, with the rules that were different then."""
    source = Source.from_json({name: x for name, x in stored.items() if name != "revision"})
    source = replace(source, grey=True, are_photos=False)
    if stored.get("revision", 1) != 2:
        for found in first_readings(source):
            if found.fingerprint == fingerprint:
                return found
    return _second_reading(source)  # which also shows what is wrong with the files


def _second_reading(source: Source) -> Dataset:
    """Version 0.2 made pictures grey before it resized them, and split each class by row."""
    shape = source.image_shape
    fitting = Fitting(partial(_grey, shape=shape), shape and 4 * max(shape))
    options = replace(loading.options_for(source), fitting=[fitting], zip_encoding="cp437")
    source, parts, has_test = loading.read_corrected(source, options)
    parts = [replace(x, pictures="") for x in parts]
    return loading.assemble(source, parts, has_test, options, is_stratified=True)


def _grey(picture: Any, shape: tuple[int, int] | None) -> np.ndarray:
    return resized(picture.convert("L"), shape or picture.size[::-1])


def first_readings(source: Source) -> Iterator[Dataset]:
    """Version 0.1 took labels as they stood, or as its readers happened to garble them."""
    spellings: list[Callable[[np.ndarray], np.ndarray]] = [
        lambda cells: cells,
        lambda cells: np.strings.replace(cells.astype(str), ",", "."),
        lambda cells: np.array([ord(str(x)[0]) for x in cells]),  # MATLAB's characters
    ]
    for spell in spellings:
        with suppress(DigitlabError):
            yield _first_reading(source, spell)


def _first_reading(source: Source, spell: Callable[[np.ndarray], np.ndarray]) -> Dataset:
    """It corrected nothing, ignored a column of parts, and split by row, even among copies."""

    def spelled(cells: np.ndarray, place: object) -> np.ndarray:
        labels = as_numbers(spell(cells))
        return labels if labels.dtype.kind == "U" else labels.astype(np.int64)

    given = source.label_column, source.image_shape, source.transpose
    options = Options(*given, as_is=True, grey=True, as_classes=spelled, narrowest=0)
    source, parts, has_test = loading.read_corrected(
        replace(source, corrections=()), options, _first_parts
    )
    parts = [replace(x, pictures="") for x in parts]
    learnt = parts[:-1] if has_test else parts
    source = replace(
        source,
        pixel_range=pixel_range(np.concatenate([x.pixels for x in learnt])),
    )
    labels = np.unique(np.concatenate([np.asarray(x.labels) for x in learnt]), return_inverse=True)
    sealed = None if has_test else stratified_rows(labels[1], max(len(labels[1]) // 7, 1))
    dataset = loading.assemble(source, parts, has_test, options, sealed, is_stratified=True)
    count = max(min(len(dataset.train) // 6, MAX_VALIDATION), 1)
    return replace(dataset, held_out=stratified_rows(dataset.train.labels, count))


def _first_parts(data: str, options: Options) -> Parts:
    folder = Path(data)
    inside = list(files.walk(folder)) if data not in loading.BUNDLED and folder.is_dir() else []
    paths = {x: x.relative_to(folder).parts for x in folders.samples_among(inside)}
    labels = _first_labels({x: y for x, y in paths.items() if not SKIPPED.search("/".join(y))}, "")
    if len({label for _, label in labels.values()}) < 2:
        return loading.read_parts(data, options, by_column=False)
    parts = {}
    for role in dict.fromkeys(role for role, _ in labels.values()):
        own = {path: label for path, (part, label) in labels.items() if part == role}
        pixels = np.array([_first_page(path, options) for path in own])
        images = checked_images(folder, pixels, np.array(list(own.values())), "pictures", options)
        parts[role] = transposed_if_asked(images, options)
    return parts


def _first_page(path: Path, options: Options) -> np.ndarray:
    if not folders.is_picture(path):
        return folders.read_bitmap(path)
    shape = options.image_shape
    return _grey(
        next(open_pages(path, str(path), shape and 4 * max(shape), (1, 255, 65535))), shape
    )


def _first_labels(paths: dict[Path, tuple[str, ...]], role: str) -> Labels:
    """The topmost folders that are no parts, or else the name up to `_`."""
    tops = dict.fromkeys(names[0] for names in paths.values() if len(names) > 1)
    loose = {x: (role, x.name.split("_")[0]) for x, names in paths.items() if len(names) == 1}
    if "train" in map(role_of, tops):
        parts = {top: role_of(top) for top in tops if role_of(top)}
    elif len(tops) == 1 and not loose:
        parts = dict.fromkeys(tops, role)
    else:
        return {x: (role, names[0]) for x, names in paths.items() if len(names) == 2} or loose
    labels: Labels = {}
    for top, part in parts.items():
        labels |= _first_labels({x: y[1:] for x, y in paths.items() if y[0] == top}, part)
    return labels
