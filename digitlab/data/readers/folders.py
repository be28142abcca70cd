"""Folders with a file for each image: pictures, or text bitmaps of zeros and ones."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.data.images import MAX_BYTES, Images, Options, Parts, checked_images, size_of
from digitlab.data.labels import as_numbers
from digitlab.data.readers.labelling import Labels
from digitlab.data.readers.text import bitmap, filled_lines, is_bitmap
from digitlab.errors import DigitlabError

PICTURE = re.compile(r"(?i)\.(png|jpe?g|bmp|webp|gif|tiff?|p[bgpn]m|jpe|jfif|hei[cf]|avif|jp2)")
LARGEST_BITMAP = 1 << 20  # bytes
SAMPLES = 200  # pictures, which choose the shape of all
TINT = 16  # of 255, between the channels of a pixel
HOW_TO_LABEL = (
    "A dataset has a picture for each digit, in a folder for each class: "
    "cut a sheet of digits into such pictures."
)


def is_picture(path: Path) -> bool:
    return bool(PICTURE.fullmatch(path.suffix))


def is_sample(path: Path) -> bool:
    return is_picture(path) or is_bitmap(path)


def samples_among(paths: list[Path]) -> list[Path]:
    """The pictures and bitmaps. A broken bitmap is known by its name, so that it is reported."""
    found = {path for path in paths if is_sample(path)}
    if not all(map(is_picture, found)):
        found |= {path for path in paths if re.fullmatch(r"(?i).+_\d+\.txt", path.name)}
    return [path for path in paths if path in found]


def read_bitmap(path: Path) -> np.ndarray:
    if path.stat().st_size > LARGEST_BITMAP:
        raise DigitlabError(f"{path} is too large for a text bitmap: the limit is 1 MB")
    with path.open(encoding="utf-8", errors="replace") as file:
        return bitmap(path, list(filled_lines(path, file)))


def read(folder: Path, labels: Labels, options: Options) -> Parts:
    files, parts = list(labels), {}
    everything, owners = decode(folder, {str(x): x for x in files}, options)
    roles, texts = np.array([(role, label or "") for role, label in labels.values()]).T[:, owners]
    names = np.array([x.relative_to(folder).as_posix() for x in files])[owners]
    is_large = everything.pictures == "resized" and not options.fitting[0].is_for_a_model
    if is_large and len(set(texts)) == len(texts):
        raise DigitlabError(f"{folder} has only one picture of each class. {HOW_TO_LABEL}")
    # Folders such as 0.5 or NaN are no slips in a column of numbers: their names are the classes.
    numbers = as_numbers(texts[texts != ""])
    if numbers.dtype.kind == "f" and (numbers % 1 != 0).any():
        options = replace(options, as_classes=lambda cells, place: cells)
    options = replace(options, image_shape=None if everything.pictures else options.image_shape)
    for role in dict.fromkeys(roles.tolist()):
        own = np.flatnonzero(roles == role)
        layout = f"{everything.layout} such as {names[own[0]]}"
        found = texts[own] if texts[own[0]] else None
        layout += "" if found is None else f", whose label is {found[0]}"
        images = checked_images(folder, everything.pixels[own], found, layout, options, names[own])
        keys = None if everything.keys is None else everything.keys[own]
        parts[role] = replace(images, keys=keys, pictures=everything.pictures)
    return parts


def decode(
    origin: Path, sources: Mapping[str, Path | BytesIO], options: Options
) -> tuple[Images, np.ndarray]:
    """Named pictures as images of one shape, and for each image the place of its source."""
    if all(isinstance(x, Path) and not is_picture(x) for x in sources.values()):
        return _bitmaps(origin, [Path(name) for name in sources]), np.arange(len(sources))
    from digitlab.data import pictures

    def opened(name: str, longest: int | None) -> list[Any]:
        try:
            return list(pictures.open_pages(sources[name], name, longest))
        except DigitlabError as error:
            faults[name] = str(error).replace(f"{origin}{os.sep}", "")
            return []

    faults: dict[str, str] = {}
    if options.image_shape and not options.fitting:
        options.fitting.append(pictures.fitting_for(options.image_shape))
    if not options.fitting:
        some = list(sources)[:: len(sources) // SAMPLES + 1]
        if not (sample := [x for name in some for x in opened(name, pictures.THUMBNAIL)]):
            raise DigitlabError(f"{origin}: {next(iter(faults.values()))}")
        options.fitting.append(pictures.fitting_for(pictures.usual_shape(sample)))
    [fitting], images, keys, owners, changed = options.fitting, [], [], [], 0
    for owner, name in enumerate(sources):
        for number, page in enumerate(opened(name, fitting.longest)):
            if (image := fitting.image(page)) is None:
                faults[name] = f"{Path(*Path(name).parts[-2:])} is not read as one digit"
                continue
            images.append(image)
            keys.append(pictures.key_of(page, sources[name], number))
            owners.append(owner)
            changed += page.info["full_size"] != image.shape[1::-1]
            if max(len(sources), len(images)) * image.nbytes > MAX_BYTES:
                raise DigitlabError(
                    f"{origin} is too large for memory: give a smaller --image-shape"
                )
    if 2 * len(faults) > len(sources):
        raise DigitlabError(f"{origin}: {next(iter(faults.values()))} ({len(faults):,} like it)")
    options.leave_out(list(faults.values()), "as they can't be used")
    if changed and not (options.image_shape or fitting.is_for_a_model):
        options.remarks.append(
            f"{origin.name}: {changed:,} of the pictures are resized to "
            f"{size_of(images[0].shape[:2])}. --image-shape chooses another size."
        )
    if any(image.ndim == 3 for image in images):
        images = [np.dstack([x] * 3) if x.ndim == 2 else x for x in images]
    kind = "resized" if changed else "as they were"
    found = Images(
        str(origin), np.array(images), None, "pictures", keys=np.array(keys), pictures=kind
    )
    return found if fitting.is_for_a_model or _is_colourful(found) else found.with_channels(
        1
    ), np.array(owners)


def _is_colourful(images: Images) -> bool:
    """Beyond the faint tints that a scanner or JPEG leaves in a grey picture."""
    some = images.pixels[:: len(images.pixels) // 2000 + 1]
    return images.is_colour and bool(np.mean(np.ptp(some, axis=3) > TINT) > 0.001)


def _bitmaps(origin: Path, paths: list[Path]) -> Images:
    images: list[np.ndarray] = []
    for path in paths:
        images.append(read_bitmap(path))
        if images[-1].shape != images[0].shape:
            size, first = size_of(images[-1].shape), size_of(images[0].shape)
            raise DigitlabError(f"{path} is {size}, where the first is {first}")
    return Images(str(origin), np.array(images), None, "text bitmaps")
