"""The untrained network that every backend starts from."""

from itertools import pairwise

import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.data.style import measure_style
from digitlab.model.config import Config
from digitlab.model.network import Network


def layer_sizes(config: Config, dataset: Dataset) -> tuple[int, ...]:
    return dataset.train.pixels.shape[1], *config.hidden, len(dataset.classes)


def parameter_count(config: Config, dataset: Dataset) -> int:
    return sum((ins + config.bias) * outs for ins, outs in pairwise(layer_sizes(config, dataset)))


def initial_network(config: Config, dataset: Dataset, random: np.random.Generator) -> Network:
    layers = [_layer(config, *shape, random) for shape in pairwise(layer_sizes(config, dataset))]
    return Network(
        weights=tuple(weights.astype(np.float32) for weights, _ in layers),
        biases=tuple(bias.astype(np.float32) for _, bias in layers),
        activation=config.activation,
        output=config.output,
        classes=dataset.classes,
        style=measure_style(dataset),
        input_range=config.input_range,
        deskew=config.deskew,
    )


def _layer(
    config: Config, fan_in: int, fan_out: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    shape, bias = (fan_in, fan_out), np.zeros(fan_out)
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
                bias = random.uniform(-bound, bound, fan_out)
    return random.uniform(-bound, bound, shape), bias
