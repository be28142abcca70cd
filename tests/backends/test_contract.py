"""What every backend must do."""

from dataclasses import replace

import numpy as np
import pytest

from digitlab import Config, DigitlabError, backends, train_evaluate
from digitlab.backends import reference
from digitlab.training.gradients import check_gradients
from digitlab.training.initial import initial_network
from tests.backends.cases import CASES, assert_same_steps, is_supported, problem

pytestmark = pytest.mark.xdist_group("backends")
BACKENDS = "scratch", "sklearn", "keras"
each_backend = pytest.mark.parametrize("backend", BACKENDS)


def parameters(config, dataset):
    network = train_evaluate(config, dataset).network
    return np.concatenate([array.ravel() for array in network.weights + network.biases])


@each_backend
@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_setting_is_carried_out_as_the_reference_does_or_refused(backend, case):
    config = Config(**{"hidden": 12, "batch_size": 8, **case}, backend=backend)
    if is_supported(config):
        tolerance = 0.02 if config.optimizer == "adam" else 0.002
        assert_same_steps(config, config.replace(backend="scratch", compiled=False), tolerance)
    else:
        assert backend == "sklearn" or (backend, config.backprop) == ("keras", "raw_error")


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_reference_follows_finite_differences(case):
    assert check_gradients(reference.Trainer, Config(**case)) < 1e-6


def test_a_setting_that_a_backend_does_not_list_is_refused(monkeypatch):
    monkeypatch.delitem(backends.load(Config()).supports, "dropout")
    assert not is_supported(Config(dropout=0.5))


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
        {"schedule": "one_cycle", "train_size": 700, "elastic": 1},
        {"activation": "relu", "momentum": 0, "learning_rate": 0.05, "deskew": True, "affine": 1},
    ],
)
@pytest.mark.keras
def test_all_backends_reach_the_same_weights(settings, digits):
    config = Config(**{"hidden": 20, "epochs": 2, **settings})
    expected = train_evaluate(config.replace(compiled=False), digits)
    for backend in BACKENDS:
        result = train_evaluate(config.replace(backend=backend), digits)
        for ours, theirs in zip(expected.network.weights, result.network.weights, strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-4, err_msg=backend)
        assert result.history[-1].train_loss == pytest.approx(expected.history[-1].train_loss, 1e-3)


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize("backend", ["sklearn", "keras"])
def test_a_network_predicts_as_its_framework_does(backend, loss, digits):
    config = Config(backend=backend, hidden=(20, 12), loss=loss)
    start = initial_network(config, digits, np.random.default_rng(0))
    trainer, inputs = backends.load(config)(config, start), start.preparation(digits.train.pixels)
    trainer.train(inputs, digits.train.labels, 0.05)
    own = trainer.model.predict_proba(inputs) if backend == "sklearn" else trainer.model(inputs)
    scores = trainer.network().scores(digits.train.pixels)
    np.testing.assert_allclose(scores, own, atol=1e-5)


def test_what_a_backend_lacks_is_refused_with_the_reason(digits):
    with pytest.raises(DigitlabError, match="sklearn backend lacks conv 4, since MLPClassifier"):
        train_evaluate(Config(backend="sklearn", conv=4), digits)


def test_raw_error_is_the_rule_of_rashids_book():
    config = Config.from_toml("experiments/scratch_book.toml").replace(hidden=6)
    start, inputs, labels = problem(config)
    wih, who = (weights.T.copy() for weights in start.weights)
    for x, target in zip(inputs, np.eye(3)[labels] * 0.98 + 0.01, strict=True):
        hidden = 1 / (1 + np.exp(-wih @ x))
        output = 1 / (1 + np.exp(-who @ hidden))
        hidden_errors = who.T @ (target - output)
        who += 0.1 * np.outer((target - output) * output * (1 - output), hidden)
        wih += 0.1 * np.outer(hidden_errors * hidden * (1 - hidden), x)
    (trainer := reference.Trainer(config, start)).train(inputs, labels, 0.1)
    np.testing.assert_allclose(trainer.network().weights[0], wih.T, atol=1e-6)
    np.testing.assert_allclose(trainer.network().weights[1], who.T, atol=1e-6)


def test_keras_on_another_engine_is_explained(digits, monkeypatch):
    from digitlab.backends.keras import keras

    monkeypatch.setattr(keras.backend, "backend", lambda: "jax")  # JAX is no dependency
    with pytest.raises(DigitlabError, match="set KERAS_BACKEND=tensorflow"):
        train_evaluate(Config(backend="keras"), digits)
