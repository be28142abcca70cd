import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from digitlab.model.scoring import METRICS, Counts


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 7)), min_size=1, max_size=40))
def test_the_metrics_equal_scikit_learns(pairs):
    labels, predicted = np.array(pairs).T
    assert {name: metric(labels, predicted) for name, metric in METRICS.items()} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "macro_f1": metrics.f1_score(labels, predicted, average="macro"),
        }
    )


@pytest.mark.parametrize(
    ("predicted", "warning"),
    [
        ([0, 0, 1, 3, 1], ""),
        ([0, 0, 0, 0, 0], "always answers the commonest class"),
        ([1, 1, 1, 1, 1], "always answers the same class"),
        ([0, 0, 1, 1, 0], "no image right in 1 of 3 classes"),
    ],
)
def test_what_a_figure_hides(predicted, warning):
    assert Counts.of(np.array([0, 0, 1, 3, 0]), np.array(predicted)).warning == warning
