"""Colour photos, from a folder to a model and back."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import RidgeClassifier

from digitlab import Config, Network, compare, evaluate, load_data, predict, train_evaluate
from digitlab.interop.onnx import to_onnx
from digitlab.learners import as_learner
from digitlab.training.distortion import Warper
from digitlab.training.feed import Inputs
from tests.helpers import command


@pytest.fixture(scope="module")
def photos(mnist):
    """Red digits on a green that is as bright, in any light: in grey they are gone."""
    random, ink = np.random.default_rng(0), mnist.test.pixels[:600].reshape(-1, 28, 28, 1) / 255
    scene = ink * [200, 40, 60] + (1 - ink) * [40, 122, 60] + random.normal(0, 6, (600, 28, 28, 3))
    lit = scene * random.uniform(0.3, 1, (600, 1, 1, 1)) + random.uniform(0, 50, (600, 1, 1, 1))
    return lit.clip(0, 255).astype(np.uint8), mnist.test.labels[:600]


def save(folder, photos, rows):
    for n in rows:
        Path(folder, str(photos[1][n])).mkdir(parents=True, exist_ok=True)
        size = (300, 400) if n % 50 == 0 else (30 + n % 20, 40 + n % 9)
        Image.fromarray(photos[0][n]).resize(size).save(f"{folder}/{photos[1][n]}/{n}.jpg")


def test_defaults_learn_from_colour_that_grey_loses(photos):
    colour, grey = (train_evaluate(Config(), load_data(photos, grey=x)) for x in (False, True))
    assert colour.validation_accuracy > 0.75 > 0.3 > grey.validation_accuracy
    assert len(grey.network.predict(photos[0])) == 600


def test_flat_colour_rows_open_in_either_order(photos):
    x, y = photos
    rows, planes = x.reshape(600, -1), x.transpose(0, 3, 1, 2)
    forms = rows, planes, planes.reshape(600, -1)
    assert {load_data((form, y)).fingerprint for form in forms} == {load_data(photos).fingerprint}


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize("layers", [{}, {"conv": (4, 6), "kernel_size": 3, "padding": "same"}])
@pytest.mark.keras
def test_backends_and_exports_agree_in_colour(layers, photos, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    config, data = Config(hidden=20, epochs=1, affine=1, elastic=1, **layers), load_data(photos)
    others = [
        {"compiled": False},
        {"backend": "keras"},
        *([] if layers else [{"backend": "sklearn"}]),
    ]
    result = train_evaluate(config, data)
    for other in others:
        loss = train_evaluate(config.replace(**other), data).metrics.loss
        assert loss == pytest.approx(result.metrics.loss, rel=2e-3)
    network, rows = result.network, data.validation.pixels
    scores = network.scores(rows)
    assert np.array_equal(scores.argmax(axis=1), result.metrics.predicted)
    network.save(tmp_path / "n.npz")
    assert np.array_equal(Network.load(tmp_path / "n.npz").scores(rows), scores)
    session = onnxruntime.InferenceSession(to_onnx(network).SerializeToString())
    [calibrated] = session.run(["scores"], {"pixels": rows.astype("f4")})
    np.testing.assert_allclose(calibrated, network.probabilities(scores), atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["pixel_range"]) == [0, 255]
    np.testing.assert_allclose(network.to_keras()(rows.astype("f4")), scores, atol=1e-4)
    if not layers:
        np.testing.assert_allclose(network.to_sklearn().predict_proba(rows), scores, atol=1e-4)


def test_a_stored_estimator_prepares_photos_itself(photos):
    learner, data = as_learner(RidgeClassifier(10)), load_data(photos)
    network, rows = learner.fit(data).network, data.test.pixels
    assert np.array_equal(learner.pack(network).native.predict(rows), network.predict(rows))


def test_a_warp_of_no_strength_leaves_a_photo_as_it_is(photos):
    data = load_data(photos)
    preparation = train_evaluate(Config(epochs=1), data).network.preparation
    [inputs] = Inputs(data.train, preparation, 9, Warper((28, 28))).blocks(np.arange(9))
    np.testing.assert_allclose(inputs, preparation(data.train.pixels[:9]), atol=1e-4)


def test_pictures_keep_their_sides_whatever_is_added_and_however_they_are_read(photos, tmp_path):
    save(tmp_path, photos, range(300))
    old = load_data(tmp_path)
    save(tmp_path, photos, range(300, 600))
    new = load_data(tmp_path, image_shape=(12, 10), grey=True)
    for part in "train_only", "validation", "test":
        assert np.isin(getattr(old, part).keys, getattr(new, part).keys).all()


def test_predict_evaluate_and_the_test_agree(photos, workspace):
    save("p/train", photos, range(450))
    save("p/test", photos, range(450, 600))
    trained = command("train", "--data", "p", "--register", "--json").json
    accuracy = trained["registered"]["test_accuracy"]
    assert np.mean([x.label == x.truth for x in predict("p/test")]) == accuracy > 0.7
    assert f"Accuracy: {accuracy:.2%}" in command("predict", "p/test", "--preview").out
    found = evaluate("models:/p@champion", "p")
    assert (found.accuracy, found.images, found.learnt) == (accuracy, 150, 0)
    assert {"confusion", "weights", "robustness", "imagined"} <= found.figures.keys()

    other = command("train", "--data", "p", "--grey", "--image-shape", "9x9", "--json").json
    paired = compare(trained["run_id"], other["run_id"], data="p/train")
    assert paired.learnt == (len(load_data("p").train_only),) * 2
    assert paired.verdict == "A is clearly better"

    command(
        "train", "--data", "p", "--start-from", "models:/p@champion", "--epochs", 1, "--register"
    )
    assert evaluate("models:/p/2", "p/test").learnt == 0
