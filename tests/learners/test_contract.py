"""What holds for every kind of model, outside a study."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from digitlab import Config, KerasModel, train_evaluate
from digitlab.learners import as_learner
from digitlab.learners.code import fingerprint
from digitlab.model.foreign import Packed
from tests.learners.models import KINDS, batch_norm


@pytest.mark.parametrize("name", KINDS)
def test_a_learner_repeats_its_seed_and_its_predictor_keeps_its_score(name, digits):
    named = replace(digits, classes=tuple("qwertzuiop"))
    learner, validation = as_learner(KINDS[name]), digits.validation
    result, again, other = (learner.replace(seed=x).fit(named) for x in (1, 1, 2))
    scores = result.network.scores(validation.pixels)
    assert np.array_equal(scores, again.network.scores(validation.pixels))
    assert np.array_equal(scores, other.network.scores(validation.pixels)) == result.is_seedless
    assert np.mean(scores.argmax(axis=1) == validation.labels) == result.validation_accuracy > 0.85
    assert (result.test_metrics, result.network.size > 0) == (None, True)

    packed = pickle.loads(pickle.dumps(learner.pack(result.network)))
    if name == "own":
        assert "Centroids is no part of scikit-learn" in packed.obstacle
    else:
        expected = np.array(named.classes)[scores.argmax(axis=1)]
        assert np.array_equal(packed.predict(validation.pixels), expected)


@pytest.mark.parametrize(
    ("model", "is_seedless"),
    [
        (KNeighborsClassifier(4), True),
        (SVC(), True),
        (RidgeClassifier(), True),
        (SGDClassifier(), False),
        (BaggingClassifier(KNeighborsClassifier(), 2), False),
    ],
    ids=str,
)
def test_an_estimator_predicts_what_it_would_by_hand(model, is_seedless, digits):
    result, train, pixels = train_evaluate(model, digits), digits.train_only, digits.test.pixels
    if not is_seedless:
        model.set_params(random_state=0)
    model.fit(train.pixels / np.float32(16), train.labels)
    assert np.array_equal(result.network.predict(pixels), model.predict(pixels / np.float32(16)))
    assert result.is_seedless == is_seedless


def test_no_validation_image_is_trained_on(digits):
    assert len(digits.train_only) + len(digits.validation) == len(digits.train)
    assert train_evaluate(KNeighborsClassifier(1), digits).validation_accuracy < 1


def test_no_hidden_layer_is_logistic_regression(digits):
    ours = train_evaluate(
        Config(hidden=(), optimizer="adam", learning_rate=0.02, epochs=40), digits
    )
    theirs = train_evaluate(LogisticRegression(C=10, max_iter=500), digits)
    assert [x.shape for x in ours.network.weights] == [(64, 10)]
    assert np.mean(ours.metrics.predicted == theirs.metrics.predicted) > 0.97


def test_a_keras_model_takes_the_steps_of_our_own_network(digits):
    """From the same weights, and so with the same order, distortions and schedule."""
    settings = {"epochs": 2, "affine": 1, "schedule": "cosine", "learning_rate": 0.1}
    config = Config(hidden=(), init="normal", init_scale=1e-9, **settings)

    def build(image_shape, classes):
        from keras import Input, Sequential, layers

        last = layers.Dense(classes, kernel_initializer="zeros")
        return Sequential([Input(image_shape), layers.Flatten(), last])

    ours, theirs = (train_evaluate(x, digits) for x in (config, KerasModel(build, **settings)))
    losses = [[epoch.validation_loss for epoch in x.history] for x in (ours, theirs)]
    np.testing.assert_allclose(*losses, rtol=1e-4)


def test_a_compiled_keras_model_keeps_its_optimiser_and_can_be_pruned(digits):
    def frozen(image_shape, classes):
        import keras

        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(classes, "softmax")])
        model.compile(keras.optimizers.SGD(1e-9), "sparse_categorical_crossentropy")
        return model

    result = train_evaluate(KerasModel(frozen), digits, on_epoch=lambda epoch: epoch.number == 2)
    assert (result.ending, len(result.history)) == ("pruned", 2)
    assert result.validation_accuracy < 0.3


@pytest.mark.keras
def test_a_model_with_code_in_it_is_never_packed_or_loaded(digits):
    from skops import io

    def with_lambda(image_shape, classes):
        from keras import Input, Sequential, layers

        rest = [layers.Flatten(), layers.Dense(classes)]
        return Sequential([Input(image_shape), layers.Lambda(lambda x: 2 * x), *rest])

    pipeline = make_pipeline(FunctionTransformer(halved), RidgeClassifier())
    for model in pipeline, KerasModel(with_lambda, epochs=1):
        network = (learner := as_learner(model)).fit(digits).network
        assert learner.pack(network).obstacle
    planted = Packed(network.preparation, digits.classes, 1, "sklearn", io.dumps(pipeline))
    with pytest.raises(ValueError, match="halved, which is not loaded"):
        planted.predict(digits.test.pixels)


def halved(rows):
    return rows / 2


def test_identity_follows_code_and_parameters_but_not_their_layout():
    def defined(text):
        exec(text, names := {"__name__": "__main__"})
        return fingerprint(names["build"])

    text = "WIDTH = 3\ndef helper(): return WIDTH\ndef build(): return helper() + 1"
    assert defined(text) == defined(f"# A note.\n\n{text}\nUNUSED = 1")
    edits = ("3", "4"), ("+ 1", "- 1"), ("return WIDTH", "return -WIDTH")
    assert len({defined(text), *(defined(text.replace(*edit)) for edit in edits)}) == 4
    models = [RandomForestClassifier(x) for x in (5, 6)]
    models += [KerasModel(batch_norm, width=x) for x in (5, 6)]
    assert len({as_learner(x).setting.key for x in models + models}) == 4
