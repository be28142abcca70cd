"""A trained network as plain arrays. This file travels with each logged model: NumPy only."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from .activations import Curve, softmax  # relative, since a copy's package has another name
from .layers import Conv, Dense, Layer
from .preparation import ImageStyle, Preparation

FORMAT_VERSION = 2
CHUNK = 256  # rows handled at once, which keeps memory flat and the work in the cache

Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Network:
    """All that is needed to go from raw pixels to a label."""

    preparation: Preparation
    layers: tuple[Layer, ...] = field(repr=False)
    classes: tuple[int, ...] | tuple[str, ...]
    temperature: float = 1.0  # calibrates `probabilities`

    @property
    def style(self) -> ImageStyle:
        return self.preparation.style

    @property
    def weights(self) -> Arrays:
        return tuple(layer.weights for layer in self.layers)

    @property
    def biases(self) -> Arrays:
        return tuple(layer.bias for layer in self.layers)

    def with_parameters(self, weights: Iterable[np.ndarray], biases: Iterable[np.ndarray]) -> Self:
        parts = zip(self.layers, weights, biases, strict=True)
        return replace(self, layers=tuple(replace(x, weights=w, bias=b) for x, w, b in parts))

    def predict(self, pixels: Any) -> np.ndarray:
        """Each image's label, from raw pixels as (N, height * width) or (N, height, width)."""
        return np.array(self.classes)[self.scores(pixels).argmax(axis=1)]

    def scores(self, pixels: Any) -> np.ndarray:
        """The outputs for each image, (N, classes)."""
        rows = self.preparation.checked_rows(pixels)
        return np.concatenate([self.forward(self.preparation(x)) for x in chunks(rows)])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """`scores`, calibrated so that about 90% of the readings at 90% are right."""
        return softmax(np.log(np.maximum(scores, 1e-30)) / self.temperature)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for rows that are already prepared."""
        if not len(inputs):
            return np.empty((0, len(self.classes)), np.float32)
        values = inputs.reshape(len(inputs), *self.style.shape, 1)
        for layer in self.layers:
            values = layer(values)
        return values

    def to_sklearn(self) -> Any:
        """A fitted scikit-learn classifier that takes rows of raw pixels."""
        return import_module("digitlab.interop.sklearn").to_sklearn(self)

    def to_keras(self) -> Any:
        """A Keras model from rows of raw pixels to scores, that needs no digitlab."""
        return import_module("digitlab.interop.keras").to_keras(self)

    def save(self, target: str | Path | IO[bytes]) -> None:
        """Write an .npz file of arrays and one JSON description. Nothing is pickled."""
        if isinstance(target, str | Path):
            with Path(target).open("wb") as file:  # NumPy would add to the name
                return self.save(file)
        arrays: dict[str, Any] = {}
        layers = []
        for i, layer in enumerate(self.layers):
            arrays |= {f"weights_{i}": layer.weights, f"biases_{i}": layer.bias}
            name = layer.activation
            if isinstance(name, Curve):
                arrays["curve"], name = name.values, "curve"
            layers.append({"activation": name, "padding": getattr(layer, "padding", 0)})
        about = {"format": FORMAT_VERSION, "layers": layers, **asdict(self.preparation)}
        about |= {"classes": self.classes, "temperature": self.temperature}
        return np.savez(target, about=json.dumps(about), **arrays)

    @classmethod
    def load(cls, path: str | Path | IO[bytes]) -> "Network":
        with np.load(path) as stored:
            about = json.loads(stored["about"].item(), object_hook=_with_tuples)
            if (version := about["format"]) > FORMAT_VERSION:
                raise ValueError(f"the model has format {version}: upgrade digitlab to read it")
            if version == 1:
                names = [about["activation"]] * (about["layers"] - 1) + [about["output"]]
                about |= {"layers": [{"activation": name} for name in names], "temperature": 1.0}
                span = abs(about["style"]["ink"] - about["style"]["paper"])
                about["contrast"] = span if span in (1, 16, 255) else 0
            layers: list[Layer] = []
            for i, facts in enumerate(about["layers"]):
                weights, bias, name = (
                    stored[f"weights_{i}"],
                    stored[f"biases_{i}"],
                    facts["activation"],
                )
                parts = weights, bias, Curve(stored["curve"]) if name == "curve" else name
                layers.append(
                    Conv(*parts, facts["padding"]) if weights.ndim == 4 else Dense(*parts)
                )
        scaling = (about[name] for name in ("input_range", "deskew", "contrast"))
        preparation = Preparation(ImageStyle(**about["style"]), *scaling)
        return cls(preparation, tuple(layers), about["classes"], about["temperature"])


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(CHUNK, len(rows), CHUNK))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}
