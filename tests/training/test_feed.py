import numpy as np
import pytest

from digitlab import Config
from digitlab.training.feed import Feed
from digitlab.training.initial import initial_network


def epochs(dataset, block_size=64, **settings):
    """Two epochs of the first 100 images, and the network that they are for."""
    config, random = Config(batch_size=8, **settings), np.random.default_rng(0)
    network = initial_network(config, dataset, random)
    feed = Feed(dataset.train[:100], np.arange(100), network, config, random, block_size)
    return network, *(np.concatenate([x.copy() for x, *_ in feed.epoch()]) for _ in range(2))


@pytest.mark.parametrize("deskew", [False, True])
def test_training_sees_what_prediction_sees(mnist, deskew):
    network, fed, _ = epochs(mnist, deskew=deskew, shuffle=False, input_range=(0.01, 1))
    np.testing.assert_allclose(fed, network.preparation(mnist.train.pixels[:100]), atol=1e-4)


def test_each_epoch_has_a_new_order_of_the_same_images(mnist):
    _, first, second = epochs(mnist)
    assert not np.array_equal(first, second)
    assert sorted(map(bytes, first)) == sorted(map(bytes, second))


@pytest.mark.parametrize("kind", ["affine", "elastic"])
def test_distortions_are_fresh_and_mild(mnist, kind):
    network, first, second = epochs(mnist, shuffle=False, **{kind: 1})
    plain = network.preparation(mnist.train.pixels[:100])
    assert np.abs(first - second).max(axis=1).min() > 0.1
    assert 0.6 < np.corrcoef(first.ravel(), plain.ravel())[0, 1] < 0.97
    assert first.sum() == pytest.approx(plain.sum(), 0.05)


def test_the_size_of_the_blocks_changes_nothing(mnist):
    small, large = (epochs(mnist, size, affine=1, elastic=1)[2] for size in (16, 64))
    assert np.array_equal(small, large)
