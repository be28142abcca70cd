import gzip
import struct

import h5py
import numpy as np
import pytest
from scipy.io import savemat

from digitlab import Config, DigitlabError, load_data, train_evaluate
from tests.data.helpers import first_readings, same_images


def idx(array):
    return (
        struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape)
        + array.astype("u1").tobytes()
    )


def hdf5(path, arrays, **options):
    with h5py.File(path, "w", **options) as file:
        file.update(arrays)


def mat_73(path, arrays):
    hdf5(path, {name: array.T for name, array in arrays.items()}, userblock_size=512)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


WRITERS = {
    "f.npz": lambda path, arrays: np.savez(path, **arrays),
    "f.mat": savemat,
    "struct.mat": lambda path, arrays: savemat(path, {"dataset": arrays}),
    "v73.mat": mat_73,
    "f.h5": hdf5,
}
LAYOUTS = {
    "images": lambda x, y: (x, y),
    "rows of floats": lambda x, y: (x.reshape(len(x), -1).astype(float), y[:, None] * 1.0),
    "columns": lambda x, y: (x.reshape(len(x), -1).T, y[None]),
    "samples last": lambda x, y: (x.transpose(1, 2, 0), y),
    "channels and one-hot": lambda x, y: (x[..., None], np.eye(10)[y]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_dataset(name, layout, sample, tmp_path):
    train, test = (sample[0][:40], sample[1][:40]), (sample[0][40:], sample[1][40:])
    arrays = dict(zip(["testX", "testY"], LAYOUTS[layout](*test), strict=True))
    arrays |= zip(["x_train", "y_train"], LAYOUTS[layout](*train), strict=True)
    WRITERS[name](tmp_path / name, arrays)
    assert load_data(tmp_path / name).fingerprint == load_data((train, test)).fingerprint


@pytest.mark.parametrize(("joint", "pack"), [("-", gzip.compress), (".", bytes)])
def test_idx_finds_its_labels(joint, pack, sample, tmp_path, reads_as_sample):
    ending = ".gz" if pack is gzip.compress else ""
    (images := tmp_path / f"train-images{joint}idx3-ubyte{ending}").write_bytes(
        pack(idx(sample[0]))
    )
    (tmp_path / f"train-labels{joint}idx1-ubyte{ending}").write_bytes(pack(idx(sample[1])))
    assert reads_as_sample(images)
    assert reads_as_sample(tmp_path)


def test_emnist_is_turned_upright(sample, tmp_path, reads_as_sample):
    (tmp_path / "emnist-train-images-idx3-ubyte").write_bytes(idx(sample[0].swapaxes(1, 2)))
    (tmp_path / "emnist-train-labels-idx1-ubyte").write_bytes(idx(sample[1]))
    assert reads_as_sample(tmp_path)
    assert not reads_as_sample(tmp_path, transpose=False)


def test_four_mat_files_are_a_pair_and_three_are_refused(sample, tmp_path):
    for part in "train", "test":
        savemat(tmp_path / f"mnist_{part}.mat", {f"mnist_{part}": sample[0].reshape(60, -1)})
        savemat(tmp_path / f"mnist_{part}_labels.mat", {f"mnist_{part}_labels": sample[1][:, None]})
    assert load_data(tmp_path).fingerprint == load_data((sample, sample)).fingerprint
    (tmp_path / "mnist_train.mat").unlink()
    with pytest.raises(DigitlabError, match=r"lacks mnist_train\.mat"):
        load_data(tmp_path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"Theta1": np.ones((25, 401)), "Theta2": np.ones((10, 26))},
            r"Theta1 \(25, 401\), Theta2",
        ),
        ({"x": np.array([{}]), "y": np.ones(1)}, "pickled"),
        ({"x": np.ones((9, 16)), "y": np.ones(8)}, "no labels as many"),
        ({"x": np.full((9, 16), np.nan), "y": np.arange(9)}, "image 1: a pixel is NaN"),
    ],
)
def test_what_is_no_dataset_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(DigitlabError, match=message):
        load_data(tmp_path / "f.npz")


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_refused(name, sample, tmp_path):
    WRITERS[name](path := tmp_path / name, {"x": sample[0], "y": sample[1]})
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(DigitlabError, match=f"{name} is cut short"):
        load_data(path)


def test_a_claim_past_the_limit_is_refused(tmp_path):
    (tmp_path / "big-idx3").write_bytes(struct.pack(">4I", 0x803, 2**31, 28, 28))
    with h5py.File(tmp_path / "big.h5", "w") as file:
        file.create_dataset("x", (10**8, 784), "u1", chunks=(1, 784))
    for path in tmp_path.iterdir():
        with pytest.raises(DigitlabError, match="too large"):
            load_data(path)


def test_train_and_test_must_agree(sample):
    images, labels = sample
    with pytest.raises(DigitlabError, match="14x14 images, but the arrays has 28x28"):
        load_data(sample, (images[:, ::2, ::2], labels))
    with pytest.raises(DigitlabError, match="scale them alike"):
        load_data(sample, (images / 255, labels))


@pytest.mark.parametrize(("paper", "ink"), [(0, 255), (0, 16), (0, 1), (-1, 1), (255, 0)])
def test_every_pixel_range_trains_alike(paper, ink, digits):
    raw = paper + (ink - paper) * (digits.train.pixels / 16)
    network = train_evaluate(Config(epochs=5), (raw, digits.train.labels)).network
    assert (network.style.paper, network.style.ink) == (paper, ink)
    assert np.mean(network.predict(raw) == digits.train.labels) > 0.93


def cells(items):
    array = np.empty(len(items), object)
    array[:] = list(items)
    return array


def per_class(x, y):
    return [x[y == label].reshape(-1, 784) for label in range(10)]


BY_CLASS = {
    "variables": lambda x, y: {f"train{i}": rows for i, rows in enumerate(per_class(x, y))},
    "samples last": lambda x, y: {f"digit_{i}": rows.T for i, rows in enumerate(per_class(x, y))},
    "cells": lambda x, y: {"data": cells(per_class(x, y))},
    "a cell an image": lambda x, y: {"images": cells(x), "labels": y},
    "structs": lambda x, y: {
        "set": np.array(list(zip(x, y, strict=True)), [("image", object), ("label", object)])
    },
    "numbered pieces": lambda x, y: {"x1": x[:150], "y1": y[:150], "x2": x[150:], "y2": y[150:]},
    "third axis": lambda x, y: {"data": np.roll(x.reshape(10, -1, 784), -1, axis=0).T},
}


@pytest.mark.parametrize("form", BY_CLASS)
def test_matlabs_other_layouts(form, balanced, tmp_path):
    savemat(tmp_path / "f.mat", BY_CLASS[form](*balanced))
    assert same_images(load_data(tmp_path / "f.mat"), *balanced)


def test_a_file_for_each_class(balanced, tmp_path):
    for label, rows in enumerate(per_class(*balanced)):
        np.savetxt(tmp_path / f"train.{label}", rows, "%d", ",")
    assert same_images(load_data(tmp_path), *balanced)


def test_emnists_nested_mat(sample, tmp_path):
    x, y = sample
    part = {"images": x.swapaxes(1, 2).reshape(60, -1), "labels": y, "writers": np.arange(60)}
    nested = {"train": part, "test": part, "mapping": np.ones((10, 2))}
    savemat(path := tmp_path / "emnist-digits.mat", {"dataset": nested})
    assert load_data(path).fingerprint == load_data((sample, sample)).fingerprint


def test_qmnist_and_files_in_folders_of_their_own(sample, tmp_path, reads_as_sample):
    extended = np.c_[sample[1], np.full((60, 7), 300)].astype(">i4")
    contents = {
        "qmnist-train-images-idx3-ubyte": idx(sample[0]),
        "qmnist-train-labels-idx2-int": struct.pack(">3I", 0xC02, 60, 8) + extended.tobytes(),
    }
    for name, content in contents.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / name).write_bytes(content)
    assert reads_as_sample(tmp_path)


@pytest.mark.parametrize("form", ["characters", "cells"])
def test_matlab_73_text_labels_stay_text(form, sample, tmp_path):
    codes = (65 + sample[1]).astype("u2")
    with h5py.File(path := tmp_path / "f.mat", "w", userblock_size=512) as file:
        file["x"] = sample[0].T
        texts = {"y": codes[None]}
        if form == "cells":
            texts = {f"#refs#/{i}": np.full((2, 1), code) for i, code in enumerate(codes)}
        for name, text in texts.items():
            file.create_dataset(name, data=text).attrs["MATLAB_class"] = np.bytes_("char")
        if form == "cells":
            file.create_dataset("y", data=[[file[x].ref for x in texts]], dtype=h5py.ref_dtype)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert [name[0] for name in load_data(path).classes] == list("ABCDEFGHIJ")
    if form == "characters":  # a run of the first release learnt their codes
        assert first_readings(path)[-1].classes == tuple(range(65, 75))
