import numpy as np
import pytest
from sklearn import metrics

from digitlab import Config
from digitlab.model.activations import softmax
from digitlab.model.metrics import evaluate, fit_temperature


def test_metrics_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.integers(0, 5, 300)
    outputs = softmax(random.normal(size=(300, 5)) + 2 * np.eye(5)[labels])
    marks, predicted = evaluate(outputs, labels, Config()), outputs.argmax(axis=1)
    assert marks.accuracy == metrics.accuracy_score(labels, predicted)
    assert marks.loss == pytest.approx(metrics.log_loss(labels, outputs))
    assert marks.exact_match == metrics.accuracy_score(np.eye(5)[labels], outputs > 0.5)
    assert np.array_equal(marks.confusion, metrics.confusion_matrix(labels, predicted))
    assert marks.recall == pytest.approx(metrics.recall_score(labels, predicted, average=None))
    assert marks.precision == pytest.approx(
        metrics.precision_score(labels, predicted, average=None)
    )


@pytest.mark.parametrize("temperature", [0.4, 1, 2.5])
def test_calibration_finds_the_true_temperature(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (5000, 10))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(softmax(logits * temperature), labels) == pytest.approx(
        temperature, 0.05
    )
