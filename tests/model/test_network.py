import json
from dataclasses import replace

import numpy as np
import pytest

from digitlab import Config, Network
from digitlab.model.preparation import slants, straighten
from digitlab.training.initial import initial_network, parameter_count


@pytest.fixture
def network(digits):
    config = Config(hidden=(9, 5), deskew=True, input_range=(0.01, 1))
    return initial_network(config, digits, np.random.default_rng(0))


def test_a_saved_network_gives_the_same_scores(network, digits, tmp_path):
    network = replace(network, classes=tuple("零一二三四五六七八九"))
    network.save(tmp_path / "n.npz")
    again = Network.load(tmp_path / "n.npz")
    assert np.array_equal(again.scores(digits.test.pixels), network.scores(digits.test.pixels))
    assert (again.classes, again.style) == (network.classes, network.style)


def stored(path, version):
    """A model file as format 1 defines it. Later releases must go on reading this."""
    style = {"shape": [1, 2], "paper": 0, "ink": 10, "box": [1, 2], "stroke": 1}
    about = {"format": version, "layers": 2, "style": style | {"centre": [0, 0], "wander": 0}}
    about |= {"activation": "relu", "output": "softmax", "classes": ["left", "right"]}
    about |= {"input_range": [0, 1], "deskew": False}
    weights, biases = np.eye(2, dtype="f4"), np.zeros(2, "f4")
    layers = {"weights_0": weights, "weights_1": weights, "biases_0": biases, "biases_1": biases}
    np.savez(path, about=json.dumps(about), **layers)
    return path


def test_format_1_is_read(tmp_path):
    network = Network.load(stored(tmp_path / "n.npz", 1))
    assert network.predict([[10, 0], [0, 10]]).tolist() == ["left", "right"]
    assert network.scores([[10, 0]])[0, 0] == pytest.approx(np.e / (np.e + 1))


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(ValueError, match="upgrade digitlab"):
        Network.load(stored(tmp_path / "n.npz", 99))


@pytest.mark.parametrize(
    ("pixels", "message"),
    [
        (np.zeros((2, 63)), r"\(N, 64\)"),
        (np.zeros(64), "8x8"),
        (np.full((1, 64), np.nan), "finite"),
    ],
)
def test_wrong_input_is_explained(network, pixels, message):
    with pytest.raises(ValueError, match=message):
        network.scores(pixels)


def test_deskewing_leaves_images_upright_and_centred(mnist):
    images = mnist.train.pixels[:200] / np.float32(255)
    before = np.abs(slants(images, (28, 28)))
    after = np.abs(slants(straighten(images, (28, 28)), (28, 28)))
    assert before[:, 2].mean() > 0.15
    assert after.mean() < 0.005


@pytest.mark.parametrize("factor", [1 / 16, 16])
def test_pixels_on_another_scale_are_refused(factor, network, digits):
    with pytest.raises(ValueError, match="reads pixels from 0 to 16"):
        network.scores(digits.test.pixels[:1] * float(factor))
    assert network.scores(np.zeros((1, 64))).shape == (1, 10)


def test_convolutions_are_saved_and_padded_only_where_they_must_be(digits, mnist, tmp_path):
    config, random = Config(conv=(16, 32), hidden=128), np.random.default_rng(0)
    assert parameter_count(config, mnist) == 80_202
    (network := initial_network(config, digits, random)).save(tmp_path / "n.npz")
    pixels = digits.test.pixels
    assert np.array_equal(Network.load(tmp_path / "n.npz").scores(pixels), network.scores(pixels))
    with pytest.raises(ValueError, match="8x8 images fit at most 3 stages"):
        initial_network(Config(conv=(2, 2, 2, 2)), digits, random)
