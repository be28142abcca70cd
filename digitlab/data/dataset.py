"""Labelled images, and their split into training, validation and test parts."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from digitlab.data.corrections import Correction
from digitlab.data.images import keys_of
from digitlab.errors import DigitlabError

MAX_VALIDATION = 10_000
TEST_SHARE, VALIDATION_SHARE = 7, 6  # one image in seven, and one in six of the rest, as in MNIST
SPLIT_SEED = 0  # the split never moves with a run's seed
MANY_COPIES = 10  # an image with so many, and 1% of all, would sway any score that it is part of


@dataclass(frozen=True, eq=False)
class Split:
    """Images as rows of raw pixels, with their labels."""

    pixels: np.ndarray  # (samples, height * width * channels); uint8 if that is exact, else float32
    labels: np.ndarray  # (samples,) int64 positions in Dataset.classes
    source_keys: np.ndarray | None = None  # the `keys` from before they were resized or made grey

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Split":
        keys = vars(self).get("keys", self.source_keys)
        return Split(self.pixels[rows], self.labels[rows], None if keys is None else keys[rows])

    @cached_property
    def fingerprint(self) -> str:
        return _digest(self.pixels, self.labels)

    @cached_property
    def keys(self) -> np.ndarray:
        """A number for each image, by which it is known in any dataset."""
        return keys_of(self.pixels) if self.source_keys is None else self.source_keys

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the first row that has the same one."""
        _, first, which = np.unique(self.keys, return_index=True, return_inverse=True)
        return first[which]

    def drawn(self, one_in: int, most: float = math.inf) -> np.ndarray:
        """The rows of a share of the images. Each one's key decides, so more images move none.

        The exceptions: some image is always drawn, each class keeps one, and an image with very
        many copies stays.
        """
        # The test images are drawn by one half of each key, and all others by the other.
        lots = (self.keys >> 32 if one_in == TEST_SHARE else self.keys % 2**32) / 2**32
        copies = np.bincount(self.originals)[self.originals]
        lots[copies >= max(MANY_COPIES, len(self) / 100)] += 1
        highest = np.zeros(self.labels.max() + 1)
        np.maximum.at(highest, self.labels, lots)
        lots[np.isin(self.keys, self.keys[lots == highest[self.labels]])] += 1
        ordered = np.sort(lots)
        limit = max(min(1 / one_in, ordered[int(min(most, len(self))) - 1]), ordered[0])
        return np.flatnonzero(lots <= limit)

    def held_out(self, one_in: int, most: float = math.inf) -> np.ndarray:
        """The rows of an exact share of each class. Copies of an image stay together."""
        originals = self.originals
        distinct = np.flatnonzero(originals == np.arange(len(self)))
        count = int(max(min(len(distinct) // one_in, most), 1))
        picked = distinct[stratified_rows(self.labels[distinct], count)]
        return np.flatnonzero(np.isin(originals, picked))

    def fold(self, index: int, count: int) -> np.ndarray:
        """The rows of one of `count` stratified folds. Copies of an image stay together."""
        distinct = np.flatnonzero(self.originals == np.arange(len(self)))
        picked = distinct[_shuffled_by_class(self.labels[distinct])[index::count]]
        return np.flatnonzero(np.isin(self.originals, picked))

    @cached_property
    def halves(self) -> np.ndarray:
        """For each image, 0 or 1: which of two stratified halves it is in."""
        halves = np.zeros(len(self), np.int64)
        halves[self.fold(1, 2)] = 1
        return halves


@dataclass(frozen=True)
class Source:
    """What it takes to read a dataset again."""

    data: str  # a bundled name or an absolute path
    test_data: str | None = None
    label_column: str | None = None
    image_shape: tuple[int, int] | None = None
    transpose: bool | None = None
    as_is: bool = False
    grey: bool = False
    # What the first reading found. Later ones take it as given, so that the rules may change.
    corrections: tuple[Correction, ...] | None = None  # for each part, the test part last
    pixel_range: tuple[float, float] | None = None
    are_photos: bool | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        given: dict[str, Any] = {
            k: tuple(x) if isinstance(x, list) else x for k, x in fields.items()
        }
        if given.get("corrections"):
            given["corrections"] = tuple(Correction(**x) for x in given["corrections"])
        try:
            return cls(**given)
        except TypeError:
            raise DigitlabError("a newer digitlab read this data: upgrade to read it so") from None


@dataclass(frozen=True, eq=False)
class Dataset:
    """What a network is trained on and is judged on."""

    name: str
    image_shape: tuple[int, int]
    pixel_range: tuple[float, float]
    classes: tuple[int, ...] | tuple[str, ...]
    train: Split = field(repr=False)  # in file order, the validation images included
    test: Split | None = field(repr=False)  # None in what a search receives
    source: Source | None = None  # None for arrays given from Python
    notes: tuple[str, ...] = ()  # how the files were read
    training_limit: int | None = None  # train on no more images than this
    fold: tuple[int, int] | None = None  # validate on this fold: its index from 0, and how many
    remarks: tuple[str, ...] = ()  # the notes that a user must see: corrections and omissions
    # Of all images that were read, the rows that became `test`; None if the files had that part.
    sealed_rows: np.ndarray | None = field(default=None, repr=False)
    held_out: np.ndarray | None = field(default=None, repr=False)  # given validation rows
    channels: int = 1  # 3 in colour
    are_photos: bool = False  # and not grey ink on clean paper
    pictures: str = ""  # if it was read from pictures: "resized" or "as they were"
    is_stratified: bool = False  # for data that never grows: exact shares of each class

    @property
    def full_shape(self) -> tuple[int, int, int]:
        return *self.image_shape, self.channels

    @cached_property
    def validation_rows(self) -> np.ndarray:
        """A sixth of `train`, and at most 10,000 images; or else `fold`."""
        if self.fold:
            return self.train.fold(*self.fold)
        if self.held_out is not None:
            return self.held_out
        pick = self.train.held_out if self.is_stratified else self.train.drawn
        return pick(VALIDATION_SHARE, MAX_VALIDATION)

    @cached_property
    def validation(self) -> Split:
        return self.train[self.validation_rows]

    @property
    def train_only(self) -> Split:
        """What a model trains on: `train` without the validation images."""
        return self.train[self.training_rows()]

    def training_rows(self, hold_out: bool = True) -> np.ndarray:
        """The rows of `train` to train on, in file order."""
        rows = np.arange(len(self.train))
        if hold_out:
            rows = np.delete(rows, self.validation_rows)
        if self.training_limit is not None and self.training_limit < len(rows):
            rows = rows[stratified_rows(self.train.labels[rows], self.training_limit)]
        return rows

    def limited(self, train_size: int | None) -> Self:
        if not train_size:
            return self
        return replace(self, training_limit=min(train_size, self.training_limit or train_size))

    def with_classes(self, classes: Any) -> Self:
        """The same images, labelled by their positions in a model's classes."""
        if self.classes == classes:
            return self
        names = [str(name) for name in classes]
        if unknown := [str(name) for name in self.classes if str(name) not in names]:
            raise DigitlabError(
                f"the model has no class {unknown[0]!r}: it reads {', '.join(names)}"
            )
        places = np.array([names.index(str(name)) for name in self.classes])
        train, test = (x and replace(x, labels=places[x.labels]) for x in (self.train, self.test))
        assert train
        # Labels break ties in a split, so the one that stands is passed on.
        held_out = replace(self, fold=None).validation_rows
        relabelled = replace(self, classes=classes, train=train, test=test, held_out=held_out)
        vars(relabelled)["validation_rows"] = self.validation_rows
        return relabelled

    def sealed(self) -> Self:
        """The dataset without its test images."""
        return replace(self, test=None)

    @cached_property
    def test_overlap(self) -> int:
        """How many test images are also training images."""
        return int(np.isin(self.test.keys, self.train.keys).sum()) if self.test else 0

    @cached_property
    def fingerprint(self) -> str:
        """Equal for the same images and labels in the same order, whatever file held them."""
        test = self.test.fingerprint if self.test else None
        facts = self.image_shape, self.classes, self.train.fingerprint, test
        return _digest(np.frombuffer(repr(facts).encode(), np.uint8))


def stratified_rows(labels: np.ndarray, count: int) -> np.ndarray:
    """Pick `count` rows, always the same ones, with each class in proportion."""
    by_class = _shuffled_by_class(labels)
    sizes = np.bincount(labels)
    rank = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # A class's last image has share 1, so it is picked last and stays to be learnt from.
    share = (rank + 1) / sizes[labels[by_class]]
    return np.sort(by_class[np.argsort(share, kind="stable")[:count]])


def _shuffled_by_class(labels: np.ndarray) -> np.ndarray:
    # RandomState's stream is frozen, so a newer NumPy can't move the split of a stored study.
    shuffled = np.random.RandomState(SPLIT_SEED).permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")]


def _digest(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
