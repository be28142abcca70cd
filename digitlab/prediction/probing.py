"""What any model does with images that it was not given: disturbed ones, and ones of its own."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from digitlab.model.predictor import Predictor, chunks

MOST_IMAGES, MOST_CLASSES = 1_000, 20
STEPS, PROBES = 12, 48  # towards each class's image, and the pairs of probes for each step

# Each takes (N, height, width, channels) from 0 to 1, a strength, and a source of randomness.
Disturbance = Callable[[np.ndarray, float, np.random.Generator], np.ndarray]


def _rotated(images: np.ndarray, degrees: float, random: np.random.Generator) -> np.ndarray:
    turned = np.empty_like(images)
    for first, angle in enumerate([degrees, -degrees]):
        turned[first::2] = ndimage.rotate(
            images[first::2], angle, (1, 2), reshape=False, order=1, mode="nearest"
        )
    return turned


def _shifted(images: np.ndarray, percent: float, random: np.random.Generator) -> np.ndarray:
    moved, steps = np.empty_like(images), np.array(images.shape[1:3]) * percent / 100
    for first, direction in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)]):
        offset = 0, *steps * direction, 0
        moved[first::4] = ndimage.shift(images[first::4], offset, order=1, mode="nearest")
    return moved


def _noisy(images: np.ndarray, percent: float, random: np.random.Generator) -> np.ndarray:
    return (images + random.normal(0, percent / 100, images.shape)).clip(0, 1)


DISTURBANCES: dict[str, tuple[Disturbance, tuple[int, ...]]] = {
    "rotation (degrees)": (_rotated, (5, 10, 20, 30, 45)),
    "shift (% of a side)": (_shifted, (3, 6, 10, 15, 20)),
    "noise (sd, % of the range)": (_noisy, (5, 10, 20, 30, 40)),
}


def robustness(
    network: Predictor, pixels: np.ndarray, labels: np.ndarray
) -> dict[str, dict[int, float]]:
    """For each disturbance, the accuracy at each strength. Labels are positions in the classes."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(pixels))[:MOST_IMAGES]
    images = network.style.darkness(pixels[rows]).reshape(-1, *network.style.full_shape)

    def accuracy(images: np.ndarray) -> float:
        return float(np.mean(_outputs(network, images).argmax(axis=1) == labels[rows]))

    plain = accuracy(images)
    return {
        name: {0: plain} | {x: accuracy(disturb(images, x, random)) for x in strengths}
        for name, (disturb, strengths) in DISTURBANCES.items()
    }


def imagined(network: Predictor, pixels: np.ndarray) -> np.ndarray:
    """For each class, raw pixels that the model takes for it more surely than for the others.

    They climb from the mean image, along a gradient that smooth random probes measure. So the
    model needs no derivative.
    """
    style, random = network.style, np.random.default_rng(0)
    mean = style.darkness(pixels[:: len(pixels) // MOST_IMAGES + 1]).mean(axis=0)
    count, blur = min(len(network.classes), MOST_CLASSES), min(style.shape) / 20
    images = np.tile(mean.reshape(style.full_shape), (count, 1, 1, 1))
    for _ in range(STEPS):
        noise = random.standard_normal((PROBES, *style.shape, 1), np.float32)
        probes = ndimage.gaussian_filter(noise, (0, blur, blur, 0))
        probes *= 0.1 / probes.std()
        for label, image in enumerate(images):
            outputs = _outputs(network, np.concatenate([image + probes, image - probes]))
            logs = np.log(np.maximum(outputs, 1e-30))
            gains = np.subtract(*np.split(logs[:, label] - logs.mean(axis=1), 2))
            slope = np.tensordot(gains, probes, 1)
            images[label] = (image + 0.04 * slope / max(slope.std(), 1e-9)).clip(0, 1)
    return style.raw(images.reshape(count, -1))


def _outputs(network: Predictor, images: np.ndarray) -> np.ndarray:
    """Past the checks of `scores`, which may take such images for a mistake."""
    rows = network.style.raw(images.reshape(len(images), -1))
    return np.concatenate([network.forward(network.preparation(x)) for x in chunks(rows)])
