import numpy as np
import pytest

from digitlab import Config, DigitClassifier, DigitlabError, load_data, train_evaluate
from digitlab.data.dataset import Split
from digitlab.training.feed import resampled
from digitlab.training.selection import EpochSelection


def test_many_equal_epochs_flatter_the_best_one_but_not_the_score():
    random, labels = np.random.default_rng(0), np.arange(300) % 10
    images, found = Split(random.random((300, 4), np.float32), labels), []
    for _ in range(100):
        selection = EpochSelection(images, 10, "accuracy", later_wins_ties=False)
        epochs = (labels + (random.random((50, 300)) < 0.1)) % 10
        highest = max(selection.add(predicted)[0] for predicted in epochs)
        found.append([highest, np.mean(selection.cross_fitted == labels)])
    highest, cross_fitted = np.mean(found, axis=0)
    assert highest > 0.93
    assert cross_fitted == pytest.approx(0.9, abs=0.004)


@pytest.fixture
def skewed(mnist):
    labels = mnist.train.labels[:20_000]
    rows = np.flatnonzero((labels < 3) | (np.arange(len(labels)) % 40 == 0))
    return load_data((mnist.train.pixels[rows], labels[rows]))


def test_the_metric_chooses_the_epoch(skewed):
    result = train_evaluate(Config(hidden=20, epochs=8), skewed, metric="balanced_accuracy")
    scores = [epoch.validation_score for epoch in result.history]
    assert result.best_epoch == np.argmax(scores) + 1
    assert result.metrics.balanced_accuracy == pytest.approx(max(scores))


@pytest.mark.xdist_group("backends")
@pytest.mark.keras
def test_balanced_classes_are_learnt_alike_by_every_backend(skewed):
    config = Config(hidden=20, epochs=1, learning_rate=0.01, class_weight="balanced")
    plain = train_evaluate(config.replace(class_weight=None), skewed)
    first, *others = (
        train_evaluate(config.replace(backend=x), skewed) for x in ("scratch", "sklearn", "keras")
    )
    assert plain.metrics.counts.ignored >= 5
    assert first.metrics.balanced_accuracy > plain.metrics.balanced_accuracy + 0.3
    for other in others:
        np.testing.assert_allclose(other.network.weights[0], first.network.weights[0], atol=1e-3)
    with pytest.raises(DigitlabError, match="a weight for each of the 10 classes"):
        train_evaluate(config.replace(class_weight=[1, 2]), skewed)


def test_the_estimator_takes_class_weights(skewed):
    def recall(class_weight):
        model = DigitClassifier(hidden=20, epochs=1, learning_rate=0.01, class_weight=class_weight)
        sevens = skewed.test[skewed.test.labels == 7]
        return model.fit(skewed.train.pixels, skewed.train.labels).score(
            sevens.pixels, sevens.labels
        )

    assert recall(None) < 0.2 < 0.6 < min(recall("balanced"), recall({7: 50}))


def test_each_image_is_drawn_as_often_as_its_weight_says():
    random, rows = np.random.default_rng(0), np.arange(10, 20)
    weights = np.array([0.25] * 8 + [3.5, 4.5])
    draws = np.array([resampled(rows, weights, random) for _ in range(2000)])
    assert np.bincount(draws.ravel())[10:] / 2000 == pytest.approx(weights, abs=0.03)
    assert resampled(rows, np.ones(10), random).tolist() == rows.tolist()
