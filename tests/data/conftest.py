import numpy as np
import pytest


@pytest.fixture(scope="session")
def sample(mnist):
    """Sixty images as (N, 28, 28), and their labels."""
    return mnist.train.pixels[:60].reshape(-1, 28, 28), mnist.train.labels[:60]


@pytest.fixture
def reads_as_sample(sample):
    from digitlab import load_data

    def check(*source, **options):
        found, expected = load_data(*source, **options), load_data(sample)
        assert len(found.train) + len(found.test) == len(sample[1])
        return found.fingerprint == expected.fingerprint

    return check


@pytest.fixture(scope="session")
def balanced(mnist):
    """Seventy images of each digit, sorted by class."""
    rows = np.concatenate([np.flatnonzero(mnist.train.labels == x)[:70] for x in range(10)])
    return mnist.train.pixels[rows].reshape(-1, 28, 28), mnist.train.labels[rows]
