import csv

import numpy as np
import pytest

from digitlab import Config, evaluate, train_evaluate
from tests.helpers import command


def test_wrong_labels_are_listed_and_the_thresholds_hold(champion, mnist):
    x, y = mnist.test.pixels[:3000], mnist.test.labels[:3000].copy()
    found = evaluate("models:/mnist@champion", (x, y))
    confidence, share = found.thresholds[0.01]
    answered = found.metrics.confidence >= confidence
    assert answered.mean() == pytest.approx(share)
    assert np.mean(found.metrics.predicted[answered] != y[answered]) < 0.01
    assert all(own[0] > min(own.values()) for own in found.robustness.values())

    y[::100] = (y[::100] + 5) % 10
    np.savez(
        "flipped.npz",
        x=np.r_[x, mnist.train_only.pixels[:7]],
        y=np.r_[y, mnist.train_only.labels[:7]],
    )
    done = command("evaluate", "--data", "flipped.npz", "--export", "out", "--json").json
    with (champion / done["likely_wrong_labels"]).open() as file:
        listed = {int(x["image"]) - 1: float(x["label_probability"]) for x in csv.DictReader(file)}
    assert {*range(0, 3000, 100)} <= listed.keys()
    assert list(listed.values()) == sorted(listed.values())
    assert (done["images"], done["learnt"]) == (3007, 7)


def test_a_model_in_memory_needs_no_workspace_and_a_strange_class_counts_as_wrong(
    digits, empty_folder
):
    network, labels = train_evaluate(Config(), digits).network, digits.test.labels.copy()
    labels[:100] = 77
    found = evaluate(network, (digits.test.pixels, labels))
    assert found.accuracy == np.mean(network.predict(digits.test.pixels) == labels)
    assert (found.learnt, found.thresholds[0.001]) == (None, None)
    assert "is not known" in found.path.read_text("utf-8")
    assert not list(empty_folder.iterdir())


def test_dark_ink_is_refused_by_a_model_of_light_ink(mnist):
    network = train_evaluate(Config(epochs=1, train_size=500), mnist).network
    with pytest.raises(ValueError, match="give 255 - pixels"):
        network.predict(255 - mnist.test.pixels[:1])
