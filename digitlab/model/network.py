"""A trained network as plain arrays. This file travels with each logged model: NumPy only."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from .activations import Curve  # relative, since a copy's package has another name
from .layers import Conv, Dense, Layer
from .predictor import Classes, Predictor, read_description
from .preparation import Preparation

Arrays = tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class Network(Predictor):
    preparation: Preparation
    layers: tuple[Layer, ...] = field(repr=False)
    classes: Classes
    temperature: float = 1.0

    @property
    def size(self) -> int:
        return sum(x.nbytes for x in (*self.weights, *self.biases))

    @property
    def weights(self) -> Arrays:
        return tuple(layer.weights for layer in self.layers)

    @property
    def biases(self) -> Arrays:
        return tuple(layer.bias for layer in self.layers)

    def with_parameters(self, weights: Iterable[np.ndarray], biases: Iterable[np.ndarray]) -> Self:
        parts = zip(self.layers, weights, biases, strict=True)
        return replace(self, layers=tuple(replace(x, weights=w, bias=b) for x, w, b in parts))

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        if not len(inputs):
            return np.empty((0, len(self.classes)), np.float32)
        values = inputs.reshape(len(inputs), *self.style.full_shape)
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
        return np.savez(target, about=self.describe(layers=layers), **arrays)

    @classmethod
    def load(cls, path: str | Path | IO[bytes]) -> "Network":
        with np.load(path) as stored:
            about = read_description(stored["about"].item())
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
        return cls(about["preparation"], tuple(layers), about["classes"], about["temperature"])
