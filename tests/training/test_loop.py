from dataclasses import replace

import numpy as np
import pytest

from digitlab import Config, DigitlabError, train_evaluate
from digitlab.model.config import choices
from tests.helpers import python


def test_the_best_validation_epoch_is_kept(digits):
    result = train_evaluate(Config(epochs=12, learning_rate=0.3), digits)
    curve = [epoch.validation_accuracy for epoch in result.history]
    kept = np.mean(result.network.predict(digits.validation.pixels) == digits.validation.labels)
    assert kept == result.validation_accuracy == max(curve) == curve[result.best_epoch - 1]


@pytest.mark.parametrize("loss", choices("loss"))
@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_an_epoch_is_measured_as_the_result_is(loss, smoothing, digits):
    result = train_evaluate(Config(epochs=1, loss=loss, label_smoothing=smoothing), digits)
    [epoch], metrics = result.history, result.metrics
    assert epoch.validation_loss == pytest.approx(metrics.loss, rel=1e-5)
    assert epoch.validation_accuracy == metrics.accuracy


def test_test_images_are_sealed_unless_asked_for(digits):
    poisoned = replace(digits, test=replace(digits.test, pixels=None))
    assert train_evaluate(Config(epochs=1), poisoned).test_accuracy is None
    result = train_evaluate(Config(epochs=3), digits, test=True)
    expected = np.mean(result.network.predict(digits.test.pixels) == digits.test.labels)
    assert result.test_accuracy == expected


def test_validation_images_are_not_learnt_from(digits):
    labels = digits.train.labels
    pixels = digits.train.pixels.copy()
    pixels[digits.validation_rows] = pixels[digits.validation_rows[::-1]]
    changed = replace(digits, train=replace(digits.train, pixels=pixels, labels=labels))
    one, other = (train_evaluate(Config(epochs=1), x).network for x in (digits, changed))
    assert np.array_equal(one.weights[0], other.weights[0])


def test_the_cosine_schedule_falls_from_the_full_rate(digits):
    history = train_evaluate(Config(epochs=4, schedule="cosine", learning_rate=0.2), digits).history
    assert [x.learning_rate for x in history] == pytest.approx([0.2, 0.1707, 0.1, 0.0293], abs=1e-4)


def test_a_plateau_ends_training_as_scikit_learn_counts_it(digits):
    result = train_evaluate(Config(epochs=50, learning_rate=1e-9, patience=3), digits)
    assert (result.ending, len(result.history)) == ("plateau", 5)


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize("backend", ["scratch", "sklearn", "keras"])
def test_a_wild_start_may_recover_and_a_collapse_is_divergence(backend, digits):
    config = Config(backend=backend, activation="sigmoid")
    wild = train_evaluate(config.replace(hidden=800, learning_rate=0.1), digits)
    assert wild.history[0].train_loss > 5
    assert wild.validation_accuracy > 0.9
    assert train_evaluate(config.replace(hidden=300, learning_rate=3), digits).ending == "diverged"


def test_a_rate_too_low_to_learn_is_no_divergence(digits):
    assert train_evaluate(Config(learning_rate=1e-6), digits).ending == "completed"


def test_the_caller_can_prune(digits):
    result = train_evaluate(Config(epochs=9), digits, on_epoch=lambda epoch: epoch.number == 2)
    assert (result.ending, len(result.history)) == ("pruned", 2)


def test_a_network_too_large_for_memory_is_refused(digits):
    with pytest.raises(DigitlabError, match="GB of memory"):
        train_evaluate(Config(hidden=(10**6, 10**6)), digits)


def test_it_needs_no_workspace_and_no_framework(empty_folder):
    code = """import sys, digitlab
digitlab.train_evaluate(digitlab.Config(hidden=8, epochs=1))
print(*{"mlflow", "optuna", "sklearn", "tensorflow"} & set(sys.modules))"""
    outcome = python("-c", code)
    assert (outcome.code, outcome.out.strip()) == (0, "")
    assert not list(empty_folder.iterdir())
