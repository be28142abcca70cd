"""A network's outputs for a large table."""

import numpy as np

from digitlab.model.layers import Conv
from digitlab.model.network import Network
from digitlab.model.predictor import Predictor, chunks

MANY = 10_000  # rows from which the compiled convolutions repay the time that they take to load


def fast_scores(network: Predictor, pixels: np.ndarray) -> np.ndarray:
    """`network.scores`, by the scratch backend's kernels where those are faster."""
    if not isinstance(network, Network):
        return network.scores(pixels)
    *hidden, last = network.layers
    is_plain = all(x.activation == "relu" for x in hidden) and last.activation == "softmax"
    if len(pixels) < MANY or not is_plain or not isinstance(network.layers[0], Conv):
        return network.scores(pixels)
    from digitlab.backends.kernels.compiled import Trainer
    from digitlab.model.config import Config

    stages = [len(x.bias) for x in hidden if isinstance(x, Conv)]
    config = Config(conv=stages, input_range=network.preparation.input_range)
    rows = network.preparation.checked_rows(pixels)
    blocks = map(network.preparation, chunks(rows))
    return Trainer(config, network).outputs(network, blocks, len(rows))
