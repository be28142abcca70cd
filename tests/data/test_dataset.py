import gzip
import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import digitlab
from digitlab import load_data
from digitlab.data.dataset import stratified_rows
from digitlab.legacy import readings
from tests.data.helpers import first_readings, save_pictures


def test_the_bundled_mnist_is_the_original():
    files = sorted(Path(digitlab.__file__).parent.joinpath("data", "mnist").glob("*.gz"))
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


@given(st.integers(0, 99), st.integers(2, 5))
def test_copies_of_an_image_stay_on_one_side(seed, folds):
    random = np.random.default_rng(seed)
    images = random.random((60, 5, 5))[random.integers(60, size=200)]
    dataset = load_data((images, random.integers(3, size=200)))
    assert dataset.test_overlap == 0
    splits = [replace(dataset, fold=(index, folds)) for index in range(folds)]
    for each in dataset, *splits:
        learnt = {row.tobytes() for row in each.train.pixels[each.training_rows()]}
        assert learnt.isdisjoint(row.tobytes() for row in each.validation.pixels)
    covered = np.sort(np.concatenate([each.validation_rows for each in splits]))
    assert np.array_equal(covered, np.arange(len(dataset.train)))


@given(st.integers(0, 99), st.integers(100, 2000))
def test_an_image_keeps_its_side_as_data_grows(seed, added):
    random = np.random.default_rng(seed)
    x, y = random.integers(256, size=(500 + added, 4, 4)), random.integers(5, size=500 + added)
    order = random.permutation(len(y))
    old, new = load_data((x[:500], y[:500])), load_data((x[order], y[order]))
    for part in "train_only", "validation", "test":
        assert np.isin(getattr(old, part).keys, getattr(new, part).keys).all()
    assert 0.09 < len(new.test) / len(y) < 0.2


def test_the_sides_never_move(sample):
    assert load_data(sample).sealed_rows.tolist() == [6, 17, 21, 45, 46, 50, 51, 56]


def test_a_picture_with_many_copies_is_never_held_out(sample):
    x, y = sample
    for row in load_data(sample).sealed_rows[:3]:
        dataset = load_data((np.r_[x, x[[row] * 30]], np.r_[y, y[[row] * 30]]))
        assert "one occurs 31 times" in dataset.remarks[0]
        assert len(dataset.test) + len(dataset.validation) < 25


def test_a_run_of_the_second_release_keeps_its_grey_and_its_split(sample, tmp_path):
    x, y = sample
    colour = np.stack([x, x // 2, 0 * x], axis=3)
    save_pictures(tmp_path, colour, [f"{label}/{n}.png" for n, label in enumerate(y)])
    order = np.argsort(y, kind="stable")
    grey = np.array([Image.fromarray(image).convert("L") for image in colour])[order]
    dataset = readings.reload({"data": str(tmp_path), "revision": 2}, "")
    rows = stratified_rows(y[order], 60 // 7)
    assert np.array_equal(dataset.test.pixels, grey[rows].reshape(-1, 784))


def test_overlap_with_a_given_test_part_is_counted(sample):
    x, y = sample
    assert load_data((x[:40], y[:40]), (x[33:], y[33:])).test_overlap == 7


def test_a_run_of_the_first_release_keeps_its_split_and_scale(sample, tmp_path):
    x, y = np.tile(sample[0], (3, 1, 1)).astype(float), np.tile(sample[1], 3)
    x[0, 0, 0] = 9999
    np.savez(tmp_path / "f.npz", x=x, y=y)
    dataset = first_readings(tmp_path / "f.npz")[0]
    assert dataset.pixel_range == (0, 9999)
    assert np.array_equal(dataset.test.labels, y[stratified_rows(y, 180 // 7)])
    assert np.array_equal(dataset.validation_rows, stratified_rows(dataset.train.labels, 155 // 6))
