"""What every backend must do."""

from dataclasses import replace

import numpy as np
import pytest

from digitlab import Config, DigitlabError, backends, train_evaluate
from digitlab.training.initial import initial_network

pytestmark = pytest.mark.xdist_group("backends")
BACKENDS = "scratch", "sklearn", "keras"
each_backend = pytest.mark.parametrize("backend", BACKENDS)


def parameters(config, dataset):
    network = train_evaluate(config, dataset).network
    return np.concatenate([array.ravel() for array in network.weights + network.biases])


@each_backend
def test_the_defaults_learn_mnist(backend, mnist):
    result = train_evaluate(Config(backend=backend, hidden=100, epochs=3), mnist)
    assert result.validation_accuracy > 0.94
    assert (result.ending, len(result.history)) == ("completed", 3)


@each_backend
def test_the_seed_decides_the_weights(backend, digits):
    config = Config(backend=backend, hidden=12, epochs=2, affine=1, elastic=1, deskew=True)
    assert np.array_equal(parameters(config, digits), parameters(config, digits))
    assert not np.allclose(parameters(config, digits), parameters(config.replace(seed=1), digits))


@each_backend
def test_divergence_stops_the_run(backend, digits):
    result = train_evaluate(Config(backend=backend, learning_rate=1e4), digits)
    assert (result.ending, result.history, result.validation_accuracy) == ("diverged", (), None)


@each_backend
def test_two_classes_work(backend, digits):
    train = replace(digits.train, labels=digits.train.labels % 2)
    pair = replace(digits, classes=("even", "odd"), train=train, test=None)
    assert train_evaluate(Config(backend=backend), pair).validation_accuracy > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "tanh", "hidden": (20, 9), "l2": 0.01, "schedule": "cosine"},
        {"activation": "sigmoid", "optimizer": "adam", "loss": "binary_cross_entropy"},
        {"activation": "relu", "momentum": 0, "learning_rate": 0.05, "deskew": True, "affine": 1},
    ],
)
def test_all_backends_reach_the_same_weights(settings, digits):
    config = Config(**{"hidden": 20, "epochs": 2, **settings})
    reference = train_evaluate(config.replace(compiled=False), digits)
    for backend in BACKENDS:
        result = train_evaluate(config.replace(backend=backend), digits)
        for ours, theirs in zip(reference.network.weights, result.network.weights, strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-4, err_msg=backend)
        assert result.history[-1].train_loss == pytest.approx(
            reference.history[-1].train_loss, 1e-3
        )


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize("backend", ["sklearn", "keras"])
def test_a_network_predicts_as_its_framework_does(backend, loss, digits):
    config = Config(backend=backend, hidden=(20, 12), loss=loss)
    start = initial_network(config, digits, np.random.default_rng(0))
    trainer, inputs = backends.load(config)(config, start), start.prepare(digits.train.pixels)
    trainer.train(inputs, digits.train.labels, 0.05)
    weights, biases = trainer.parameters()
    own = trainer.model.predict_proba(inputs) if backend == "sklearn" else trainer.model(inputs)
    scores = replace(start, weights=weights, biases=biases).scores(digits.train.pixels)
    np.testing.assert_allclose(scores, own, atol=1e-5)


def test_what_a_backend_lacks_is_refused(digits):
    with pytest.raises(DigitlabError, match="sklearn backend lacks loss squared_error"):
        train_evaluate(Config(backend="sklearn", loss="squared_error"), digits)
