import json
import pickle

import numpy as np
import pytest

from digitlab import Config, DigitlabError, Network, load_network, train_evaluate
from digitlab.model.config import choices
from tests.helpers import ROOT, command, python

onnxruntime = pytest.importorskip("onnxruntime")

CONFIGS = [Config(hidden=(20, 12), activation=name) for name in choices("activation")]
CONFIGS += [
    Config(hidden=30, deskew=True, input_range=(0.01, 1), loss="squared_error"),
    Config(conv=(4, 6), hidden=20, deskew=True),
    Config(conv=(3, 4, 5), hidden=20, input_range=(-1, 1)),
]
WITHOUT_DIGITLAB = """
import sys
sys.modules["digitlab"] = None
import keras, numpy as np
for number in sys.argv[1:]:
    np.save(number, keras.saving.load_model(f"{number}.keras")(np.load("x.npy").astype("f4")))
"""


@pytest.fixture(scope="module")
def networks(mnist):
    return [train_evaluate(x.replace(epochs=1, train_size=4000), mnist).network for x in CONFIGS]


def export(network, name):
    network.save("source.npz")
    return command("export", "source.npz", name)


@pytest.mark.xdist_group("backends")
def test_onnx_and_keras_give_our_scores_without_digitlab(networks, mnist, empty_folder):
    np.save("x.npy", pixels := mnist.test.pixels[:2000])
    for number, network in enumerate(networks):
        assert (
            export(network, f"{number}.onnx").code == export(network, f"{number}.keras").code == 0
        )
    assert python("-c", WITHOUT_DIGITLAB, *range(len(networks))).code == 0
    for number, network in enumerate(networks):
        session, ours = onnxruntime.InferenceSession(f"{number}.onnx"), network.scores(pixels)
        scores, labels = session.run(None, {"pixels": pixels.astype(np.float32)})
        np.testing.assert_allclose(scores, network.probabilities(ours), atol=3e-5)
        np.testing.assert_allclose(np.load(f"{number}.npy"), ours, atol=3e-5)
        assert np.array_equal(labels, scores.argmax(axis=1))
    assert not (empty_folder / "mlruns").exists()


@pytest.mark.parametrize("names", [("odd", "even"), ("c", "a", "b")])
@pytest.mark.parametrize("more", [{}, {"deskew": True, "loss": "binary_cross_entropy"}])
def test_named_classes_and_dark_ink_survive(names, more, digits, empty_folder):
    pixels, labels = 16 - digits.train.pixels, np.array(names)[digits.train.labels % len(names)]
    network = train_evaluate(Config(input_range=(0.1, 1), **more), (pixels, labels)).network
    model = pickle.loads(pickle.dumps(network.to_sklearn()))
    assert np.array_equal(model.predict(pixels), network.predict(pixels))
    export(network, "n.onnx")
    session = onnxruntime.InferenceSession("n.onnx")
    [found] = session.run(["label"], {"pixels": pixels.astype(np.float32)})
    assert np.array_equal(found, network.predict(pixels))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == sorted(names)


@pytest.mark.xdist_group("backends")
def test_scikit_learn_gets_a_real_model_or_a_refusal(networks, mnist):
    pixels = mnist.test.pixels[:500]
    model = networks[0].to_sklearn()
    assert type(model).__name__ == "MLPClassifier"
    np.testing.assert_allclose(model.predict_proba(pixels), networks[0].scores(pixels), atol=1e-5)
    for network, lack in (networks[1], "leaky_relu"), (networks[-1], "convolutions"):
        with pytest.raises(DigitlabError, match=lack):
            network.to_sklearn()


def test_what_a_format_cannot_hold_is_refused_and_nothing_is_overwritten(digits, empty_folder):
    config = Config(backend=ROOT / "experiments" / "my_network.py", epochs=1)
    network = train_evaluate(config, digits).network
    assert export(network, "n.onnx").refused("of your own", ".npz")
    assert export(network, "n.txt").refused(".onnx")
    assert export(network, "n.npz").code == 0
    assert export(network, "n.npz").refused("already exists")
    assert {path.name for path in empty_folder.iterdir()} == {"source.npz", "n.npz"}
    pixels = digits.test.pixels
    assert np.array_equal(Network.load("n.npz").scores(pixels), network.scores(pixels))


def test_a_runs_recipe_trains_the_same_network(studied):
    run_id = command("runs", "small", "--json").json[0]["run_id"]
    assert command("export", run_id, "winner.toml").code == 0
    again = command("train", "winner.toml", "--data", "digits", "--json").json["run_id"]
    assert np.array_equal(load_network(again).weights[0], load_network(run_id).weights[0])
