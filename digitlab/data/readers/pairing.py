"""Decide which named arrays are images, which are their labels, and which belong together."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data.images import Images, Options, Parts, checked_images, is_image_size
from digitlab.data.labels import as_roles, from_one_hot
from digitlab.data.names import GROUP, in_counting_order, names_labels, role_of, words
from digitlab.data.readers import columns
from digitlab.data.readers.table import Table
from digitlab.errors import DigitlabError

Variables = dict[str, Any]


def has_labels(variables: Variables) -> bool:
    return len(variables) > 1 and any(_as_labels(*item) is not None for item in variables.items())


def pair(path: Path, variables: Variables, options: Options) -> dict[str, Images]:
    """Give each stack of images among a file's arrays its labels."""
    labels = {name: x for name in variables if (x := _as_labels(name, variables[name])) is not None}
    stacks = {x: y for x, y in variables.items() if x not in labels and np.ndim(y) > 1}
    if not stacks and len(variables) == 1 and not any(map(names_labels, [path.name, *variables])):
        stacks, labels = {name: array.reshape(1, -1) for name, array in variables.items()}, {}
    if not stacks:
        raise _refusal(path, variables, "no images")
    splits = [x for x in labels if not names_labels(x) and as_roles(labels[x]) is not None]
    roles = as_roles(labels.pop(splits[0])) if splits else None
    chosen = {x: _labels_for(path, x, stacks, labels, options) for x in stacks}
    if any(map(names_labels, chosen.values())):  # then another list fits a stack by chance
        chosen = {x: y if names_labels(y) or role_of(y) else "" for x, y in chosen.items()}
    if any(chosen.values()):
        spare = [x for x in stacks if not chosen[x] and role_of(x) != "test"]
        options.leave_out(spare, f"as arrays of {path.name} without labels")
        stacks = {name: x for name, x in stacks.items() if name not in spare}
    elif any(map(names_labels, labels)):
        raise _refusal(path, variables, f"no labels as many as the images in {next(iter(stacks))}")
    elif len({x.shape[1:] for x in stacks.values()}) > 1:
        if len({x.shape[:-1] for x in stacks.values()}) > 1:
            raise _refusal(path, variables, "several arrays, with no names like x_train and x_test")
        stacks = {name: np.moveaxis(x, -1, 0) for name, x in stacks.items()}

    found = {}
    for name, pixels in stacks.items():
        own = None if options.label_column == "none" else labels.get(chosen[name])
        layout = "images" if name == path.name else f"images in {name}"
        layout += f", labels in {chosen[name]}" if own is not None else ""
        found[name] = images = from_arrays(path, pixels, own, layout, options)
        if roles is not None and len(roles) == len(images.pixels):
            found[name] = replace(images, roles=roles, layout=f"{layout}, the split in {splits[0]}")
    return found


def from_arrays(
    origin: Path | str, pixels: np.ndarray, labels: np.ndarray | None, layout: str, options: Options
) -> Images:
    if labels is not None and labels.ndim != 1:
        if (flat := _as_labels("labels", labels)) is None:
            raise DigitlabError(f"{origin}: labels {labels.shape} are neither a list nor one-hot")
        labels = flat
    if pixels.dtype.kind not in "buif":
        raise DigitlabError(f"{origin}: pixels must be numbers, not {pixels.dtype}")
    if pixels.ndim not in (2, 3, 4):
        raise DigitlabError(f"{origin}: an array of shape {pixels.shape} is no stack of images")
    is_by_class = pixels.shape[2:] == (10,) and pixels.shape[1] not in (10, len(pixels))
    if labels is None and is_by_class and is_image_size(len(pixels), options.image_shape):
        labels = np.repeat(np.arange(1, 11), pixels.shape[1])  # as in usps_all.mat
        pixels, layout = pixels.T.reshape(len(labels), -1), f"{layout}; classes on the last axis"
    if _samples_come_last(pixels.shape, labels, options):
        pixels, layout = np.moveaxis(pixels, -1, 0), f"{layout}; samples on the last axis"
    if pixels.ndim == 4:
        pixels = _channels_last(origin, pixels)
    if labels is None and pixels.ndim == 2 and pixels.size:  # a column may hold the labels
        return columns.images_in(origin, Table(pixels, layout=layout), options)
    return checked_images(origin, pixels, labels, layout, options)


def with_labels(images: Images, variables: Variables, options: Options) -> Images:
    """Give a table's images the labels of another file, matched by id where both have one."""
    name, value = variables.popitem()
    if (labels := _as_labels(name, value)) is None:
        raise DigitlabError(f"{name} has no column of labels: head it 'label'")
    if isinstance(value, Table) and images.ids is not None and value.width > 1:
        rows = {key: row for row, key in enumerate(value.column(0).tolist())}
        if set(images.ids.tolist()) <= set(rows):
            labels = labels[[rows[key] for key in images.ids.tolist()]]
    if len(labels) - 1 == len(images.pixels) and labels[0] == "0" and "a header" in images.layout:
        labels = labels[1:]  # pandas heads a nameless column with 0
    layout = images.layout.replace("no labels", f"labels in {name}")
    labelled = checked_images(images.origin, images.pixels, labels, layout, options)
    return replace(labelled, roles=images.roles)


def gather(origin: Path, found: dict[str, Images], options: Options) -> Parts:
    """Join named arrays, sheets or files into one part for each role."""
    pieces: dict[str, dict[str, Images]] = defaultdict(dict)
    for name in sorted(found, key=in_counting_order):
        pieces[role_of(name) if len(found) > 1 else ""][name] = found[name]
    return {role: _joined(origin, own, options) for role, own in pieces.items()}


def numbering(origin: Path, names: list[str]) -> list[int] | None:
    """The numbers in which alone several names differ, as in train0 and train1.

    None if they count pieces, not classes. Names that differ in other ways are refused.
    """
    if len(names) == 1:
        return None
    fields = zip(*(re.split(r"(\d+)", name) for name in names), strict=False)
    numbers, *others = [x for x in fields if len(set(x)) > 1] or [("",)]
    if others or not all(x.isdecimal() and int(x) < 100 for x in numbers):
        raise DigitlabError(
            f"{origin} has both {names[0]} and {names[1]}. If one holds the other's labels, "
            "name them like a_images.csv and a_labels.csv. Else choose files with --data and "
            "--test-data, or put train and test in the names"
        )
    own = set(words(re.sub(r"\d", " ", names[0]))) - {"data", "images"}
    is_piece = "-of-" in names[0] or any(map(GROUP.fullmatch, own))
    return None if is_piece else [int(x) for x in numbers]


def _joined(origin: Path, named: dict[str, Images], options: Options) -> Images:
    """Put pieces end to end. Unlabelled ones are a class each, if their names number classes."""
    classes, pieces = numbering(origin, list(named)), list(named.values())
    if len(pieces) == 1:
        return pieces[0]
    if len({(x.shape, x.labels is None, x.roles is None) for x in pieces}) > 1:
        raise DigitlabError(f"{origin}: its parts differ in image size, or in their columns")
    pieces = [x.with_channels(3) for x in pieces] if any(x.is_colour for x in pieces) else pieces
    columns = zip(*((x.pixels, x.labels, x.roles) for x in pieces), strict=True)
    pixels, labels, roles = (None if x[0] is None else np.concatenate(x) for x in columns)
    how = "are joined"
    if labels is None and classes:
        labels, how = np.repeat(classes, [len(x.pixels) for x in pieces]), "are a class each"
    options.remarks.append(f"{origin.name}: {len(pieces)} numbered arrays or files {how}")
    layout = f"{len(pieces)} pieces that {how}"
    return Images(pieces[0].origin, np.asarray(pixels), labels, layout, roles=roles)


def _labels_for(
    path: Path, name: str, stacks: Variables, labels: Variables, options: Options
) -> str:
    """The name of the labels that go with a stack of images, if there are any."""
    found = [x for x in labels if len(stacks) == 1 or role_of(x) == role_of(name)]
    found = [x for x in found if len(labels[x]) in (stacks[name].shape[0], stacks[name].shape[-1])]
    if options.label_column in found:
        return str(options.label_column)
    found = [x for x in found if names_labels(x)] or found
    found = [x for x in found if re.sub(r"\D", "", x) == re.sub(r"\D", "", name)] or found
    if len(found) > 1:
        raise _refusal(path, labels, "several arrays of labels: name one with --label-column")
    return found[0] if found else ""


def _as_labels(name: str, array: Any) -> np.ndarray | None:
    if isinstance(array, Table):
        return columns.labels_alone(array)
    if array.ndim < 3 and array.size == max(array.shape, default=1):
        return array.ravel()
    if array.ndim == 2 and names_labels(name):
        return next((x for x in map(from_one_hot, (array, array.T)) if x is not None), None)
    return None


def _samples_come_last(shape: tuple[int, ...], labels: np.ndarray | None, options: Options) -> bool:
    if labels is not None and shape[0] != shape[-1]:
        return shape[-1] == len(labels)
    if len(shape) == 2:
        first, last = (is_image_size(length, options.image_shape) for length in shape)
        return first and not last and not is_image_size(shape[1] - 1, options.image_shape)
    return shape[0] == shape[1] != shape[2] and (len(shape) == 3 or shape[2] in (1, 3))


def _channels_last(origin: Path | str, pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[-1] == 4 and (pixels[..., 3] == pixels.max()).all():  # opaque RGBA
        pixels = pixels[..., :3]
    if pixels.shape[-1] not in (1, 3):
        pixels = np.moveaxis(pixels, 1, -1)
    if pixels.shape[-1] not in (1, 3):
        raise DigitlabError(f"{origin}: images with four axes need 1 or 3 colour channels")
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels


def _refusal(path: Path, variables: Variables, lack: str) -> DigitlabError:
    shapes = [f"{name} {getattr(x, 'shape', '(a table)')}" for name, x in variables.items()]
    return DigitlabError(f"{path} has {lack}. It holds {', '.join(shapes[:12])}")
