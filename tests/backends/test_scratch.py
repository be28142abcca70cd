from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from digitlab import Config
from digitlab.backends import reference
from digitlab.backends.kernels import compiled
from digitlab.data.dataset import Dataset, Split
from digitlab.model.metrics import targets_for
from digitlab.training.initial import initial_network
from tests.helpers import python

pytestmark = pytest.mark.xdist_group("backends")  # one process compiles and loads them
LOSSES = "cross_entropy", "binary_cross_entropy", "squared_error"
ACTIVATIONS = "sigmoid", "tanh", "relu"


def problem(config, shape=(3, 4), images=5, classes=3, inked=0.5):
    random = np.random.default_rng(0)
    size = images, shape[0] * shape[1]
    pixels = (random.random(size) * (random.random(size) < inked)).astype(np.float32)
    labels = random.integers(0, classes, images)
    data = Dataset("made", shape, (0, 1), tuple(range(classes)), Split(pixels, labels), None)
    start = initial_network(config, data, random)
    start = replace(start, style=replace(start.style, paper=0, ink=1))
    return start, start.prepare(pixels), labels


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_match_finite_differences(activation, loss):
    config = Config(hidden=(5, 4), activation=activation, loss=loss, l2=0.1, init="sklearn")
    start, inputs, labels = problem(config)
    exact = {x: tuple(a.astype(float) for a in getattr(start, x)) for x in ("weights", "biases")}
    trainer = reference.Trainer(config, replace(start, **exact))
    targets = targets_for(labels, 3, config)
    gradients = trainer.backward(trainer.forward(inputs), targets)
    for parameter, gradient in zip(trainer.weights + trainer.biases, gradients, strict=True):
        for index in np.ndindex(parameter.shape):
            losses = []
            for nudge in 1e-6, -2e-6:
                parameter[index] += nudge
                losses.append(trainer.loss(trainer.forward(inputs)[-1], targets) / len(inputs))
            parameter[index] += 1e-6
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-6)


def test_raw_error_is_the_rule_of_rashids_book():
    config = Config.from_toml("experiments/scratch_book.toml").replace(hidden=6)
    start, inputs, labels = problem(config)
    wih, who = (weights.T.copy() for weights in start.weights)
    for x, target in zip(inputs, targets_for(labels, 3, config), strict=True):
        hidden = 1 / (1 + np.exp(-wih @ x))
        output = 1 / (1 + np.exp(-who @ hidden))
        hidden_errors = who.T @ (target - output)
        who += 0.1 * np.outer((target - output) * output * (1 - output), hidden)
        wih += 0.1 * np.outer(hidden_errors * hidden * (1 - hidden), x)
    (trainer := reference.Trainer(config, start)).train(inputs, labels, 0.1)
    np.testing.assert_allclose(trainer.weights[0], wih.T, atol=1e-6)
    np.testing.assert_allclose(trainer.weights[1], who.T, atol=1e-6)


# Sizes lie on both sides of the kernels' tiles, bands and blocks.
@settings(max_examples=150)
@given(
    config=st.builds(
        Config,
        hidden=st.lists(st.sampled_from([1, 16, 33, 50, 70, 96, 113, 230]), min_size=1, max_size=3),
        activation=st.sampled_from(ACTIVATIONS[:2]),
        loss=st.sampled_from(LOSSES),
        bias=st.booleans(),
        backprop=st.sampled_from(["textbook", "raw_error"]),
        input_range=st.sampled_from([(0, 1), (0.01, 1), (-1, 1)]),
    ),
    stepping=st.sampled_from(
        [
            {"batch_size": 1, "momentum": 0},
            {"batch_size": 1, "momentum": 0, "activation": "relu"},
            {"batch_size": 1, "l2": 0.01, "momentum": 0.5},
            {"batch_size": 7, "activation": "relu"},
            {"batch_size": 64, "optimizer": "adam", "l2": 0.1},
            {"batch_size": 65, "l2": 0.1},
            {"batch_size": 500},
        ]
    ),
    shape=st.sampled_from([(2, 3), (8, 8), (9, 15), (16, 16)]),
    images=st.sampled_from([3, 48, 131]),
    classes=st.sampled_from([2, 10, 17]),
    inked=st.sampled_from([0.2, 1]),
)
def test_the_kernels_equal_the_reference(config, stepping, shape, images, classes, inked):
    config = config.replace(**stepping)
    start, inputs, labels = problem(config, shape, images, classes, inked)
    slow, fast = reference.Trainer(config, start), compiled.Trainer(config, start)
    for rate in 0.002, 0.001:
        assert fast.train(inputs, labels, rate) == pytest.approx(
            slow.train(inputs, labels, rate), 1e-4
        )
    # Rounding can flip a ReLU that is about zero, and Adam scales up a gradient that is.
    tolerance = 0.02 if config.activation == "relu" or config.optimizer == "adam" else 0.001
    arrays = (
        sum(x, ()) for x in (fast.parameters(), slow.parameters(), (start.weights, start.biases))
    )
    for ours, theirs, before in zip(*arrays, strict=True):
        assert np.abs(ours - theirs).mean() <= tolerance * np.abs(theirs - before).mean() + 1e-7


def test_the_kernels_need_no_special_instructions(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = """import digitlab
for compiled in True, False:
    config = digitlab.Config(hidden=20, batch_size=1, momentum=0, epochs=1, compiled=compiled)
    print(digitlab.train_evaluate(config, "digits").metrics.loss)"""
    fast, slow = map(float, python("-c", code).out.split())
    assert fast == pytest.approx(slow, 1e-4)
    assert list(tmp_path.rglob("online*.nbc")), "the machine code is kept on disk"
