"""What every trained model can do. This file travels with each logged model: NumPy only."""

import json
from abc import ABC, abstractmethod
from dataclasses import asdict, fields
from typing import Any, ClassVar

import numpy as np

from .activations import softmax  # relative, since a copy's package has another name
from .preparation import ImageStyle, Preparation

FORMAT_VERSION = 3
CHUNK = 256  # rows handled at once, which keeps memory flat and the work in the cache

Classes = tuple[int, ...] | tuple[str, ...]


class Predictor(ABC):
    """All that is needed to go from raw pixels to a label."""

    preparation: Preparation
    classes: Classes
    temperature: float  # calibrates `probabilities`
    chunk: ClassVar[int] = CHUNK

    @abstractmethod
    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for rows that are already prepared."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The bytes of what it has learnt."""

    @property
    def style(self) -> ImageStyle:
        return self.preparation.style

    def predict(self, pixels: Any) -> np.ndarray:
        """Each image's label, from raw pixels as rows or as (N, height, width[, 3])."""
        return np.array(self.classes)[self.scores(pixels).argmax(axis=1)]

    def scores(self, pixels: Any) -> np.ndarray:
        """The outputs for each image, (N, classes)."""
        rows = self.preparation.checked_rows(pixels)
        if not len(rows):
            return np.empty((0, len(self.classes)), np.float32)
        return np.concatenate([self.forward(self.preparation(x)) for x in chunks(rows, self.chunk)])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """`scores`, calibrated so that about 90% of the readings at 90% are right."""
        return softmax(np.log(np.maximum(scores, 1e-30)) / self.temperature)

    def describe(self, **more: Any) -> str:
        """All but what it has learnt, as JSON."""
        about = {"format": FORMAT_VERSION, **more, **asdict(self.preparation)}
        return json.dumps(about | {"classes": self.classes, "temperature": self.temperature})


def read_description(text: str | bytes) -> dict[str, Any]:
    """The inverse of `describe`, with the preparation under that name."""
    about = json.loads(text, object_hook=_with_tuples)
    if (version := about["format"]) > FORMAT_VERSION:
        raise ValueError(f"the model has format {version}: upgrade digitlab to read it")
    if version == 1:
        names = [about["activation"]] * (about["layers"] - 1) + [about["output"]]
        about |= {"layers": [{"activation": name} for name in names], "temperature": 1.0}
        span = abs(about["style"]["ink"] - about["style"]["paper"])
        about["contrast"] = span if span in (1, 16, 255) else 0
    about["style"] = ImageStyle(**about["style"])
    known = {x.name: about[x.name] for x in fields(Preparation) if x.name in about}
    return about | {"preparation": Preparation(**known)}


def chunks(rows: np.ndarray, size: int = CHUNK) -> list[np.ndarray]:
    return np.split(rows, range(size, len(rows), size))


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in values.items()}
