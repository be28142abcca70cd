"""Turn cells into labels: whole numbers, or names."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from digitlab.data.names import role_of
from digitlab.errors import DigitlabError

STRAY = 0.02  # a rarer word among numbers is a slip, not a class
FULL_WIDTH = {0xFF10 + digit: str(digit) for digit in range(10)}
WHOLE = re.compile(r"\+?(0|-?[1-9][0-9]*)([.,]0+)?")
NEVER = re.compile(r"(?i)|nan|<na>|n/a|#[^\W\d][\w/]*[!?]|#n/?[avd]|#{3,}|err:\d+")  # as #VALUE!
MAYBE = re.compile(r"(?i)none|null|na|\?|total|sum")  # classes only if as common as the others


def as_numbers(cells: np.ndarray) -> np.ndarray:
    """Floats if every cell is a number, else text without the spaces around it."""
    try:
        return cells.astype(np.float64)
    except (ValueError, TypeError):
        return np.strings.strip(cells.astype(str))


def as_classes(cells: np.ndarray, place: Callable[[Any], str]) -> np.ndarray:
    """Labels as int64 or text. What stands for a missing label is refused, with its `place`."""
    if cells.dtype.kind == "S":
        cells = np.strings.decode(cells, "utf-8")
    labels = as_numbers(cells) if cells.dtype.kind in "buif" else _spelled_once(cells)
    if labels.dtype.kind == "U":
        bad = _missing_names(labels)
    else:
        bad = ~((labels >= 0) & (labels < 2**53) & (labels == np.floor(labels)))
        bad &= not (bad.any() and set(labels) == {-1, 1})
    if bad.any():
        label = str(labels[bad.argmax()]).removesuffix(".0")
        raise DigitlabError(
            f"{place(bad.argmax())}: the label '{label}' is no class ({bad.sum():,} like it). "
            "Give whole numbers from 0 or names, or remove those rows"
        )
    return labels if labels.dtype.kind == "U" else labels.astype(np.int64)


def as_text_classes(cells: np.ndarray, place: Callable[[Any], str]) -> np.ndarray:
    """For a model that has its classes already, any other label is merely not one of them."""
    try:
        return as_classes(cells, place)
    except DigitlabError:
        return np.array([x.removesuffix(".0") for x in cells.astype(str).tolist()])


def from_one_hot(rows: np.ndarray) -> np.ndarray | None:
    """The labels that rows stand for, if they are one-hot."""
    ones = rows == 1
    is_one_hot = (ones | (rows == 0)).all() and (ones.sum(axis=1) == 1).all()
    return ones.argmax(axis=1) if is_one_hot and rows.shape[1] > 1 else None


def as_roles(cells: np.ndarray) -> np.ndarray | None:
    """The part that each cell names, if all are words such as train and test."""
    if cells.dtype.kind not in "OSU" or not any(role_of(str(x)) for x in cells[:1]):
        return None
    names, which = np.unique(cells.astype(str), return_inverse=True)
    return np.array(roles)[which] if all(roles := list(map(role_of, names))) else None


def _spelled_once(cells: np.ndarray) -> np.ndarray:
    """3.0 is 3. Texts become numbers unless that merges classes, such as two scripts' ones."""
    names, which = np.unique(np.strings.strip(cells.astype(str)), return_inverse=True)
    typed = [unicodedata.normalize("NFC", name).translate(FULL_WIDTH) for name in names]
    names = np.array([x[1] if (x := WHOLE.fullmatch(name)) else name for name in typed])
    numbers = as_numbers(names)
    merges = len(np.unique(numbers)) < len(set(names)) or "_" in "".join(names)
    return (names if merges else numbers)[which]


def _missing_names(labels: np.ndarray) -> np.ndarray:
    names, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    never, maybe = (np.array([bool(x.fullmatch(y)) for y in names]) for x in (NEVER, MAYBE))
    words = np.array([as_numbers(name).dtype.kind == "U" for name in names[:, None]])
    if (never | maybe)[words].all() or counts[words & ~never].sum() <= max(STRAY * len(labels), 1):
        return (never | words)[which]
    return (never | maybe & (counts < np.median(counts) / 4))[which]
