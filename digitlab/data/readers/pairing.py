"""Decide which named arrays are images, and which are their labels."""

from pathlib import Path

import numpy as np

from digitlab.data.files import names_labels, role_of
from digitlab.data.images import Images, Options, Parts, checked_images, is_image_size, is_one_hot
from digitlab.data.readers import columns
from digitlab.data.readers.text import Table
from digitlab.errors import DigitlabError

Variables = dict[str, np.ndarray]
LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


def has_labels(variables: Variables) -> bool:
    return len(variables) > 1 and any(_as_labels(*item) is not None for item in variables.items())


def pair(path: Path, variables: Variables, options: Options) -> Parts:
    labels = {name: x for name in variables if (x := _as_labels(name, variables[name])) is not None}
    pictures = {x: array for x, array in variables.items() if array.ndim > 1 and x not in labels}
    if not pictures and len(variables) == 1 and not any(map(names_labels, [path.name, *variables])):
        pictures, labels = {name: array.reshape(1, -1) for name, array in variables.items()}, {}
    roles = [role_of(name) for name in pictures]
    if not pictures:
        raise _refusal(path, variables, "no images")
    if len(set(roles)) < len(roles):
        raise _refusal(path, variables, "several arrays, with no names like x_train and x_test")

    parts = {}
    for role, (name, pixels) in zip(roles, pictures.items(), strict=True):
        own = [x for x in labels if role_of(x) == role or len(pictures) == 1]
        fitting = [x for x in own if len(labels[x]) in (pixels.shape[0], pixels.shape[-1])]
        chosen = [x for x in fitting if names_labels(x)] or fitting
        if options.label_column in fitting:
            chosen = [options.label_column]
        if len(chosen) > 1:
            raise _refusal(
                path, variables, "several arrays of labels: name one with --label-column"
            )
        if not chosen and any(map(names_labels, own)):
            raise _refusal(path, variables, f"no labels as many as the images in {name}")
        found = labels[chosen[0]] if chosen and options.label_column != "none" else None
        layout = "images" if name == path.name else f"images in {name}"
        layout += f", labels in {chosen[0]}" if found is not None else ""
        parts[role] = from_arrays(path, pixels, found, layout, options)
    return parts


def from_arrays(
    origin: Path | str, pixels: np.ndarray, labels: np.ndarray | None, layout: str, options: Options
) -> Images:
    if labels is not None and labels.ndim != 1:
        if (flat := _as_labels("labels", labels)) is None:
            raise DigitlabError(f"{origin}: labels {labels.shape} are neither a list nor one-hot")
        labels = flat
    if pixels.ndim not in (2, 3, 4):
        raise DigitlabError(f"{origin}: an array of shape {pixels.shape} is no stack of images")
    if _samples_come_last(pixels.shape, labels, options):
        pixels, layout = np.moveaxis(pixels, -1, 0), f"{layout}; samples on the last axis"
    if labels is not None and len(labels) != len(pixels):
        raise DigitlabError(f"{origin}: {len(pixels):,} images but {len(labels):,} labels")
    if pixels.ndim == 4:
        pixels = _grey(origin, pixels)
    if labels is None and pixels.ndim == 2 and pixels.size and pixels.dtype.kind in "buif":
        return columns.split(origin, Table(pixels), options)  # a column may hold the labels
    return checked_images(origin, pixels, labels, layout, options)


def _as_labels(name: str, array: np.ndarray) -> np.ndarray | None:
    if array.ndim < 3 and array.size == max(array.shape, default=1):
        return array.ravel()
    if array.ndim == 2 and names_labels(name) and array.dtype.kind in "buif":
        return next((rows.argmax(axis=1) for rows in (array, array.T) if is_one_hot(rows)), None)
    return None


def _samples_come_last(shape: tuple[int, ...], labels: np.ndarray | None, options: Options) -> bool:
    if labels is not None and shape[0] != shape[-1]:
        return shape[-1] == len(labels)
    if len(shape) == 2:
        first, last = (is_image_size(length, options.image_shape) for length in shape)
        return first and not last and not is_image_size(shape[1] - 1, options.image_shape)
    return len(shape) == 3 and shape[0] == shape[1] != shape[2]


def _grey(origin: Path | str, pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[-1] not in (1, 3):
        pixels = np.moveaxis(pixels, 1, -1)
    if pixels.shape[-1] not in (1, 3):
        raise DigitlabError(f"{origin}: images with four axes need 1 or 3 colour channels")
    return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels @ LUMINANCE


def _refusal(path: Path, variables: Variables, lack: str) -> DigitlabError:
    found = ", ".join(f"{name} {array.shape}" for name, array in list(variables.items())[:12])
    return DigitlabError(f"{path} has {lack}. It holds {found}")
