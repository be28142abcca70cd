import gzip
import hashlib
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from digitlab.data.dataset import stratified_rows
from tests.helpers import ROOT


def test_the_bundled_mnist_is_the_original():
    files = sorted((ROOT / "digitlab/data/mnist").glob("*.gz"))
    sums = [hashlib.md5(gzip.decompress(x.read_bytes())).hexdigest()[:8] for x in files]
    assert sums == ["2646ac64", "27ae3e4e", "6bbc9ace", "a25bea73"]


def test_mnist_splits_into_50_000_and_10_000(mnist):
    rows = mnist.training_rows()
    assert (len(rows), len(mnist.validation), len(mnist.test)) == (50_000, 10_000, 10_000)
    assert not set(rows) & set(mnist.validation_rows)
    assert len(replace(mnist, training_limit=5000).training_rows()) == 5000


def test_fingerprints_never_move(mnist):
    """Stored studies and champions are recognised by them."""
    assert (mnist.fingerprint, mnist.validation.fingerprint) == (
        "d8e8b464fb2d9557",
        "db388e72eb3f1c3e",
    )


@given(st.lists(st.integers(20, 200), min_size=2, max_size=10), st.floats(0.1, 0.5))
def test_a_part_keeps_the_classes_in_proportion(sizes, share):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = stratified_rows(labels, count := int(share * len(labels)))
    assert len(set(rows)) == count
    assert np.abs(np.bincount(labels[rows]) - share * np.array(sizes)).max() < 4
