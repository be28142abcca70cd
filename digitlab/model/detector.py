"""The reader's network: from a grey picture to maps of its digits, signs and strokes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from digitlab.model.layers import patches

CLASSES = "0123456789/?.,:-="  # ? is anything else of a digit's size
SMALL_SIGNS = ".,:-="  # these have a map of their own, since they may share a cell with a digit
STRIDE, ALIGN = 4, 16  # pixels: of a cell of the maps, and of the coarsest layer
HEIGHT = 24  # pixels: the height of writing that it reads best
BLOCK = 1 << 17  # floats of patches that are multiplied at once, which stay in the cache


class Maps(NamedTuple):
    """Each is (..., rows, columns, 2, channels), for glyphs and for small signs."""

    centre: Any  # the logit of a centre in the cell
    offset: Any  # of that centre, down and across, in cells
    sizes: Any  # logarithms of its height, its width and its row's height, over HEIGHT
    classes: Any  # logits
    before: Any  # logits of a printed space before it, and of a table's wall


WIDTHS = Maps(1, 2, 3, len(CLASSES), 2)


def layers(picture: Any, conv: Callable[..., Any], doubled: Callable[[Any], Any]) -> Any:
    """The network, for whoever supplies `conv(inputs, channels, size, stride, relu)`.

    It gives the maps side by side, and each cell's pixels' logits of the middle of a stroke.
    """
    fine = conv(conv(conv(picture, 16, stride=2), 24), 48, stride=2)
    fine = fine + conv(fine, 48)
    middle = conv(fine, 96, stride=2)
    middle = middle + conv(conv(middle, 96), 96)
    coarse = conv(conv(middle, 128, stride=2), 128)
    middle = conv(middle + doubled(conv(coarse, 96, size=1)), 96)
    top = conv(fine + doubled(conv(middle, 48, size=1)), 64)
    strokes = conv(fine, STRIDE**2, size=1, relu=False) + conv(top, STRIDE**2, size=1, relu=False)
    return conv(top, 2 * sum(WIDTHS), size=1, relu=False), strokes


def as_maps(outputs: Any) -> Maps:
    """`outputs` is (..., 2, channels)."""
    ends = np.cumsum(WIDTHS).tolist()
    return Maps(*(outputs[..., end - width : end] for width, end in zip(WIDTHS, ends, strict=True)))


def normalised(shades: np.ndarray) -> np.ndarray:
    """Shades from 0 to 1 as their difference from those nearby, over the contrast nearby."""
    difference = _blurred(shades) - shades
    contrast = np.sqrt(_blurred(difference * difference))
    return difference / (2 * contrast + np.float32(0.02 + 0.1 * contrast.max()))


def run(weights: dict[str, np.ndarray], pictures: np.ndarray) -> tuple[Maps, np.ndarray]:
    """The maps and the strokes' logits, for normalised (N, height, width) in multiples of ALIGN."""
    numbers = iter(range(len(weights)))

    def conv(x: np.ndarray, _: int, size: int = 3, stride: int = 1, relu: bool = True) -> Any:
        kernel, bias = (weights[f"{name}_{n}"] for n in [next(numbers)] for name in ("w", "b"))
        sums = _convolved(x, kernel, stride) if size > 1 else np.tensordot(x, kernel[0, 0], 1)
        sums += bias
        return np.maximum(sums, 0, out=sums) if relu else sums

    outputs, strokes = layers(pictures[..., None], conv, lambda x: x.repeat(2, 1).repeat(2, 2))
    strokes = strokes.reshape(*strokes.shape[:3], STRIDE, STRIDE).swapaxes(2, 3)
    return as_maps(outputs.reshape(*outputs.shape[:3], 2, -1)), strokes.reshape(pictures.shape)


def _convolved(images: np.ndarray, kernel: np.ndarray, stride: int) -> np.ndarray:
    """With the padding that Keras calls same."""
    count, height, width, channels = images.shape
    framed = np.zeros((count, height + 2, width + 2, channels), np.float32)
    framed[:, 1:-1, 1:-1] = images
    windows = patches(framed, 3, 0)[:, stride - 1 :: stride, stride - 1 :: stride]
    filters = kernel.reshape(-1, kernel.shape[-1])
    sums = np.empty((*windows.shape[:3], filters.shape[1]), np.float32)
    rows = BLOCK // windows[0, 0].size + 1
    for own, out in zip(windows, sums, strict=True):
        for top in range(0, len(own), rows):
            block = own[top : top + rows].reshape(-1, len(filters))
            np.matmul(block, filters, out=out[top : top + rows].reshape(len(block), -1))
    return sums


def _blurred(values: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(values)
    size = max(round(picture.width / 14), 1), max(round(picture.height / 14), 1)
    small = picture.resize(size, Image.Resampling.BILINEAR)
    return np.asarray(small.resize(picture.size, Image.Resampling.BILINEAR))
