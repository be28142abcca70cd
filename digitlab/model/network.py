"""A trained network as plain arrays. This file travels with each logged model: NumPy only."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

FORMAT_VERSION = 1
CHUNK = 1024  # rows handled at once, which keeps memory flat


def sigmoid(z: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # 1 / infinity is the right answer
        return 1 / (1 + np.exp(-z))


def softmax(z: np.ndarray) -> np.ndarray:
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def relu(z: np.ndarray) -> np.ndarray:
    return np.maximum(z, 0)


ACTIVATIONS: dict[str, Any] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": relu,
    "softmax": softmax,
}


@dataclass(frozen=True)
class ImageStyle:
    """What the training images look like, so that a new picture can be drawn the same way."""

    shape: tuple[int, int]
    paper: float  # the raw value of the background
    ink: float  # the raw value of a full stroke
    box: tuple[float, float]  # the height and width that a digit fills at most, in pixels
    stroke: float  # the usual width of a stroke, in pixels
    centre: tuple[float, float]  # where the ink's centre of mass lies on average, from the middle
    wander: float  # the farthest that it lies from there

    def darkness(self, pixels: np.ndarray) -> np.ndarray:
        """Raw pixels on a scale from 0 (paper) to 1 (ink)."""
        return (pixels.astype(np.float32) - self.paper) / np.float32(self.ink - self.paper)


@dataclass(frozen=True, eq=False)
class Network:
    """Weights, and all that is needed to go from raw pixels to a label."""

    weights: tuple[np.ndarray, ...] = field(repr=False)  # each (inputs, outputs), float32
    biases: tuple[np.ndarray, ...] = field(repr=False)
    activation: str
    output: str
    classes: tuple[int, ...] | tuple[str, ...]
    style: ImageStyle
    input_range: tuple[float, float] = (0.0, 1.0)
    deskew: bool = False

    def predict(self, pixels: Any) -> np.ndarray:
        """Each image's label, from raw pixels as (N, height * width) or (N, height, width)."""
        return np.array(self.classes)[self.scores(pixels).argmax(axis=1)]

    def scores(self, pixels: Any) -> np.ndarray:
        """The outputs for each image, (N, classes)."""
        rows = self._rows(pixels)
        chunks = np.split(rows, range(CHUNK, len(rows), CHUNK))
        return np.concatenate([self.forward(self.prepare(chunk)) for chunk in chunks])

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        """Turn rows of raw pixels into the first layer's inputs."""
        images = self.style.darkness(rows)
        if self.deskew:
            images = straighten(images, self.style.shape)
        low, high = self.input_range
        return images if (low, high) == (0, 1) else low + (high - low) * images

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            inputs = ACTIVATIONS[self.activation](inputs @ weights + bias)
        return ACTIVATIONS[self.output](inputs @ self.weights[-1] + self.biases[-1])

    def save(self, path: str | Path) -> None:
        """Write an .npz file of arrays and one JSON description. Nothing is pickled."""
        about = {"format": FORMAT_VERSION, "layers": len(self.weights), "style": asdict(self.style)}
        for name in "activation", "output", "classes", "input_range", "deskew":
            about[name] = getattr(self, name)
        arrays: dict[str, Any] = {f"weights_{i}": each for i, each in enumerate(self.weights)}
        arrays |= {f"biases_{i}": each for i, each in enumerate(self.biases)}
        with Path(path).open("wb") as file:
            np.savez(file, about=json.dumps(about), **arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Network":
        with np.load(path) as stored:
            about = json.loads(stored["about"].item(), object_hook=_with_tuples)
            if (version := about.pop("format")) > FORMAT_VERSION:
                raise ValueError(f"the model has format {version}: upgrade digitlab to read it")
            layers = range(about.pop("layers"))
            return cls(
                weights=tuple(stored[f"weights_{i}"] for i in layers),
                biases=tuple(stored[f"biases_{i}"] for i in layers),
                style=ImageStyle(**about.pop("style")),
                **about,
            )

    def _rows(self, pixels: Any) -> np.ndarray:
        images = np.asarray(pixels)
        height, width = self.style.shape
        if images.shape[1:] not in ((height * width,), (height, width)):
            raise ValueError(
                f"the model reads {height}x{width} images: give pixels of shape "
                f"(N, {height * width}) or (N, {height}, {width}), not {images.shape}"
            )
        if images.dtype.kind not in "buif" or not np.isfinite(images).all():
            raise ValueError("pixels must be finite numbers, with none missing")
        return images.reshape(len(images), height * width)


def slants(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each image's centre of ink, from the middle, and its lean: (N, 3) of y, x and dx/dy."""
    y, x = (np.indices(shape).reshape(2, -1).T - (np.array(shape) - 1) / 2).T
    sums = np.clip(images, 0, None) @ np.stack([np.ones_like(y), y, x, y * y, y * x], axis=1)
    mean_y, mean_x, mean_yy, mean_yx = (sums[:, 1:] / np.maximum(sums[:, :1], 1e-6)).T
    lean = (mean_yx - mean_y * mean_x) / np.maximum(mean_yy - mean_y**2, 1e-2)
    return np.stack([mean_y, mean_x, lean], axis=1).astype(np.float32)


def straighten(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Shear each image upright and move its centre of ink to the middle."""
    height, width = shape
    centre_y, centre_x, lean = slants(images, shape).T[:, :, None]
    y, x = np.indices(shape, np.float32).reshape(2, 1, -1)
    # Where each new pixel is read from, in a copy with a frame of blank paper.
    framed = np.pad(images.reshape(-1, height, width), ((0, 0), (1, 2), (1, 2))).ravel()
    down, top = np.modf(np.clip(y + centre_y + 1, 0, height + 1))
    right, left = np.modf(np.clip(x + centre_x + lean * (y - (height - 1) / 2) + 1, 0, width + 1))
    line = np.arange(len(images))[:, None] * (height + 3) + top.astype(int)
    at = line * (width + 3) + left.astype(int)
    upper = framed[at] * (1 - right) + framed[at + 1] * right
    lower = framed[at + width + 3] * (1 - right) + framed[at + width + 4] * right
    return upper * (1 - down) + lower * down


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(each) if isinstance(each, list) else each for name, each in fields.items()}
