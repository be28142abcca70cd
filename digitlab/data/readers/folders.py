"""Folders with a file for each image: pictures, or text bitmaps of zeros and ones."""

import re
from pathlib import Path

import numpy as np

from digitlab.data.files import contents, is_picture
from digitlab.data.images import Images, Options, check_size, checked_images
from digitlab.errors import DigitlabError

LARGEST_BITMAP = 1 << 20  # bytes


def is_bitmap(path: Path) -> bool:
    """A text file that starts with an unbroken row of zeros and ones."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"(?m)^\W*[01]{4,}\s*$", file.read(1024).replace(b"\r", b"\n")))


def is_sample(path: Path) -> bool:
    return (is_picture(path) and path.is_file()) or is_bitmap(path)


def find_samples(folder: Path) -> dict[Path, str | None]:
    """Each image file with its label: its subfolder's name, or its own up to the first `_`."""
    inside = contents(folder)
    by_class = {path: x.name for x in inside if x.is_dir() for path in _samples(contents(x))}
    if by_class:
        return dict(by_class)
    return {
        path: path.name.split("_")[0] if "_" in path.name else None for path in _samples(inside)
    }


def read(folder: Path, samples: dict[Path, str | None], options: Options) -> Images:
    images: list[np.ndarray] = []
    for path in samples:
        image = _picture(path, options.image_shape) if is_picture(path) else read_bitmap(path)
        check_size(folder, len(samples), len(samples) * image.size)
        if images and image.shape != images[0].shape:
            sizes = ("{}x{}".format(*x.shape) for x in (image, images[0]))
            remedy = ": give --image-shape to resize them" if is_picture(path) else ""
            raise DigitlabError(f"{path} is {', where the first is '.join(sizes)}{remedy}")
        images.append(image)
    labels = list(samples.values())
    if any(labels) and not all(labels):
        odd = next(path for path, label in samples.items() if not label)
        raise DigitlabError(f"{odd} has no label in its name, unlike the others: name it LABEL_N")
    first = next(iter(samples))
    layout = "pictures" if is_picture(first) else "text bitmaps"
    if any(labels):
        layout += ", labelled by " + ("file name" if first.parent == folder else "folder")
    found = np.array(labels) if any(labels) else None
    return checked_images(folder, np.array(images), found, layout, options)


def read_bitmap(path: Path) -> np.ndarray:
    if path.stat().st_size > LARGEST_BITMAP:
        raise DigitlabError(f"{path} is too large for a text bitmap: the limit is 1 MB")
    rows: list[str] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (row := line.strip().strip("\x1a")):
            continue
        if row.strip("01"):
            raise DigitlabError(
                f"{path}, line {number}: a text bitmap holds only 0 and 1, in UTF-8"
            )
        if rows and len(row) != len(rows[0]):
            raise DigitlabError(f"{path}, line {number}: {len(row)} pixels, not {len(rows[0])}")
        rows.append(row)
    if not rows:
        raise DigitlabError(f"{path} is empty")
    return np.frombuffer("".join(rows).encode(), np.uint8).reshape(len(rows), -1) - ord("0")


def _samples(paths: list[Path]) -> list[Path]:
    """Among bitmaps, a text file named like them is one too: a broken one must not go unseen."""
    found = {path for path in paths if is_sample(path)}
    if any(not is_picture(path) for path in found):
        found |= {path for path in paths if re.fullmatch(r"(?i).+_\d+\.txt", path.name)}
    return [path for path in paths if path in found]


def _picture(path: Path, shape: tuple[int, int] | None) -> np.ndarray:
    from PIL import Image

    from digitlab.data.pictures import open_picture

    picture = open_picture(path, str(path), longest=max(shape) * 4 if shape else None).convert("L")
    if shape and picture.size != shape[::-1]:
        picture = picture.resize(shape[::-1], Image.Resampling.LANCZOS)
    return np.asarray(picture)
