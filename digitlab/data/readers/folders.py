"""Folders with a file for each image: pictures, or text bitmaps of zeros and ones."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from digitlab.data.images import Options, Parts, check_size, checked_images, size_of
from digitlab.data.readers.labelling import Labels
from digitlab.data.readers.text import bitmap, filled_lines, is_bitmap
from digitlab.errors import DigitlabError

PICTURE = re.compile(r"(?i)\.(png|jpe?g|bmp|webp|gif|tiff?|p[bgpn]m|jpe|jfif|hei[cf]|avif|jp2)")
LARGEST_BITMAP = 1 << 20  # bytes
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
    parts = {}
    for role in dict.fromkeys(role for role, _ in labels.values()):
        own = {path: label for path, (part, label) in labels.items() if part == role}
        images, pages = decode(((str(x), x) for x in own), len(own), options)
        first = next(iter(own))
        if len(labels) == len(set(own.values())) == len(images) and images[0].size > 100**2:
            raise DigitlabError(f"{folder} has only one picture of each class. {HOW_TO_LABEL}")
        layout = "pictures" if is_picture(first) else "text bitmaps"
        layout += f" such as {first.relative_to(folder)}"
        layout += f", whose label is {own[first]}" if own[first] else ""
        found = np.repeat(np.array(list(own.values()), str), pages) if own[first] else None
        names = np.repeat([x.name for x in own], pages)
        parts[role] = checked_images(folder, np.array(images), found, layout, options, names)
    return parts


def decode(
    sources: Iterable[tuple[str, Path | IO[bytes]]], count: int, options: Options
) -> tuple[list[np.ndarray], list[int]]:
    """The grey pixels of named pictures, and how many pages each had."""
    from digitlab.data.pictures import grey_pages

    images: list[np.ndarray] = []
    counts = []
    for name, source in sources:
        if isinstance(source, Path) and not is_picture(source):
            pages, remedy = [read_bitmap(source)], ""
        else:
            pages = grey_pages(source, name, options.image_shape)
            remedy = ": give --image-shape to resize them"
        for page in pages:
            images.append(page)
            check_size(name, max(count, len(images)), max(count, len(images)) * page.size)
            if page.shape != images[0].shape:
                size, first = size_of(page.shape), size_of(images[0].shape)
                raise DigitlabError(f"{name} is {size}, where the first is {first}{remedy}")
        counts.append(len(pages))
    return images, counts
