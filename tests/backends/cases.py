"""Test cases that follow from Config, so that a new choice or setting is tested unasked."""

import numpy as np

from digitlab import Config, DigitlabError, backends
from digitlab.data.dataset import Dataset, Split
from digitlab.model.config import choices
from digitlab.training.initial import initial_network

# Values off the default, for each setting that a backend implements and that lists no choices.
VALUES = {
    "conv": [(3,), (4, 17)],
    "kernel_size": [2, 3],
    "hidden": [(20, 9), ()],
    "bias": [False],
    "momentum": [0, 0.5],
    "batch_size": [7],
    "l2": [0.1],
    "weight_decay": [0.1],
    "dropout": [0.3],
    "label_smoothing": [0.1],
    "targets": [(0.1, 0.8)],
    "non_digits": [0.1],
}
NEEDS = {"kernel_size": {"conv": (3, 5)}, "targets": {"loss": "squared_error"}}
OWN = [name for name in Config.model_fields if name not in {*backends.SHARED, "compiled"}]
CASES = [{**NEEDS.get(name, {}), name: x} for name in OWN for x in choices(name) or VALUES[name]]


def is_supported(config):
    try:
        return bool(backends.load(config))
    except DigitlabError:
        return False


def problem(config, shape=(9, 10), images=21, classes=3, inked=0.5):
    """A first network, its inputs and their labels."""
    random = np.random.default_rng(0)
    size = images, shape[0] * shape[1]
    pixels = (random.random(size) * (random.random(size) < inked)).astype(np.float32)
    pixels[:, [0, shape[1] - 1, -shape[1], -1]] = 0  # the corners tell which shade is paper
    labels = random.integers(0, classes, images)
    data = Dataset("made", shape, (0, 1), tuple(range(classes)), Split(pixels, labels), None)
    start = initial_network(config, data, random)
    biases = (random.normal(0, 0.1, len(x)).astype("f4") * config.bias for x in start.biases)
    labels[: int(config.non_digits * images)] = -1
    return start.with_parameters(start.weights, biases), start.preparation(pixels), labels


def assert_same_steps(config, other, tolerance=2e-3, **shapes):
    """Both backends have the same losses, and move every weight and bias alike."""
    start, inputs, labels = problem(config, **shapes)
    one, two = (backends.load(x)(x, start) for x in (config, other))
    for rate in 0.004, 0.002:
        np.testing.assert_allclose(*(x.train(inputs, labels, rate) for x in (one, two)), 2e-4)
    arrays = (x.weights + x.biases for x in (one.network(), two.network(), start))
    for ours, theirs, before in zip(*arrays, strict=True):
        assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs - before).max() + 3e-7
    latest = one.network()
    np.testing.assert_allclose(
        one.outputs(latest, np.array_split(inputs, 2), len(inputs)),
        latest.forward(inputs),
        atol=1e-5,
    )
