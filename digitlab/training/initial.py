"""The untrained network that every backend starts from."""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.data.style import preparation_for
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.layers import Conv, Dense, Layer, pooled_side
from digitlab.model.network import Network

Shape = tuple[int, ...]


def conv_maps(config: Config, image: Shape) -> tuple[list[Shape], int]:
    """The (height, width, channels) of the image and of each stage's output, and the padding.

    Unless it is set, only images that are too small to go without are padded.
    """
    same = config.kernel_size // 2
    widths: dict[Any, list[int]] = {"auto": [0, same], "same": [same], "valid": [0]}
    for padding in widths.get(config.padding) or [int(config.padding)]:
        maps = [image]
        for channels in config.conv:
            sides = (pooled_side(side, config.kernel_size, padding) for side in maps[-1][:2])
            maps.append((*sides, channels))
        if (fitting := sum(min(shape) > 0 for shape in maps[1:])) == len(config.conv):
            return maps, padding
    raise DigitlabError(
        f"{image[0]}x{image[1]} images fit at most {fitting} stages of convolution, since each "
        f"halves their sides: conv {config.as_text()['conv']} has {len(config.conv)}"
    )


def weight_shapes(config: Config, dataset: Dataset) -> list[Shape]:
    maps, size = conv_maps(config, dataset.full_shape)[0], config.kernel_size
    filters = [(size, size, before[2], after[2]) for before, after in pairwise(maps)]
    return [*filters, *pairwise((math.prod(maps[-1]), *config.hidden, len(dataset.classes)))]


def parameter_count(config: Config, dataset: Dataset) -> int:
    return sum(math.prod(x) + config.bias * x[-1] for x in weight_shapes(config, dataset))


def initial_network(config: Config, dataset: Dataset, random: np.random.Generator) -> Network:
    shapes, padding = weight_shapes(config, dataset), conv_maps(config, dataset.full_shape)[1]
    names = [config.activation] * (len(shapes) - 1) + [config.output]
    layers: list[Layer] = []
    for shape, name in zip(shapes, names, strict=True):
        weights, bias = (x.astype(np.float32) for x in _draw(config, shape, random))
        is_dense = len(shape) == 2
        layers.append(
            Dense(weights, bias, name) if is_dense else Conv(weights, bias, name, padding)
        )
    return Network(preparation_for(config, dataset), tuple(layers), dataset.classes)


def _draw(config: Config, shape: Shape, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    fan_in, fan_out = (math.prod(shape[:-2]) * count for count in shape[-2:])
    bias = np.zeros(shape[-1])
    match config.init:
        case "normal":
            return random.normal(0, config.init_scale, shape), bias
        case "fan_out":
            return random.normal(0, fan_out**-0.5, shape), bias
        case "uniform":
            bound = config.init_scale
        case "glorot":
            bound = (6 / (fan_in + fan_out)) ** 0.5
        case "sklearn":  # Glorot's, but narrower for sigmoids, and with random biases
            bound = ((2 if config.activation == "sigmoid" else 6) / (fan_in + fan_out)) ** 0.5
            if config.bias:
                bias = random.uniform(-bound, bound, shape[-1])
        case unknown:
            raise NotImplementedError(f"init {unknown}")
    return random.uniform(-bound, bound, shape), bias
