import json
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.preprocessing import scale

from digitlab import Config, load_data, train_evaluate
from digitlab.data.dataset import Source
from digitlab.data.images import DataWarning
from digitlab.data.loading import load
from tests.data.helpers import first_readings, same_images
from tests.helpers import command

SLIPS = {
    "swapping rows and columns": lambda x, y: (x.swapaxes(1, 2), y),
    "a quarter turn right": lambda x, y: (np.rot90(x, 1, (1, 2)), y),
    "10 as 0": lambda x, y: (x, np.where(y == 0, 10, y)),
    "taking 1": lambda x, y: (x, y + 1),
}


@pytest.fixture
def saved(tmp_path):
    def save(x, y, name="f.npz"):
        np.savez(tmp_path / name, x=x, y=y)
        return tmp_path / name

    return save


@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_is_corrected_unless_overruled(slip, balanced, saved):
    path = saved(*(wrong := SLIPS[slip](*balanced)))
    with pytest.warns(DataWarning, match=f"corrected by .*{slip}"):
        dataset = load_data(path)
    assert same_images(dataset, *balanced)
    stored = Source.from_json(json.loads(json.dumps(asdict(dataset.source))))
    assert load(stored).fingerprint == dataset.fingerprint
    with pytest.warns(DataWarning, match="read as it is"):
        kept = [load_data(path, as_is=True), load_data(wrong), first_readings(path)[0]]
    assert all(same_images(dataset, *wrong) for dataset in kept)


def test_training_tells_the_user(balanced, saved, workspace):
    path = saved(*SLIPS["taking 1"](*balanced))
    assert (
        "Note: f.npz is corrected by taking 1"
        in command("train", "--data", path, "--epochs", 1).err
    )


def test_a_test_part_too_small_to_judge_follows_the_training_part(balanced, saved):
    x, y = balanced
    train, test = (
        saved(x[i].swapaxes(1, 2), y[i] + 1, f"{len(i)}.npz")
        for i in np.split(np.arange(700), [699])
    )
    assert same_images(load_data(train, test), x, y)


def test_transpose_overrules(balanced, saved):
    x, y = balanced[0].swapaxes(1, 2), balanced[1]
    assert same_images(load_data(saved(x, y + 1), transpose=False), x, y)


@pytest.mark.parametrize("seed", range(5))
def test_other_shapes_are_left_alone(seed, balanced, saved):
    x, y = balanced[0], np.random.default_rng(seed).permutation(10)[balanced[1]] + 1
    x = np.roll(x, (9, 14), (1, 2))
    assert same_images(dataset := load_data(saved(x, y)), x, y)
    assert not dataset.remarks


@pytest.mark.parametrize("slip", [*SLIPS.values(), lambda x, y: (255 - x, y)])
def test_a_test_file_is_made_to_match_in_any_script(slip, balanced, saved):
    x, y = np.roll(balanced[0], (9, 14), (1, 2)), balanced[1]
    with pytest.warns(DataWarning, match=r"test\.npz is corrected .* the training part"):
        dataset = load_data(saved(x[::2], y[::2]), saved(*slip(x[1::2], y[1::2]), "test.npz"))
    assert same_images(dataset, x, y)


def test_standardised_pixels_and_a_stray_value_train_well(digits):
    stray = digits.train.pixels.astype(float)
    stray[5, 20] = 9999
    with pytest.warns(DataWarning, match="outside 0 to 16 are clipped.*image 6"):
        datasets = [
            load_data((x, digits.train.labels)) for x in (stray, scale(digits.train.pixels))
        ]
    for dataset in datasets:
        network = train_evaluate(Config(epochs=10), dataset).network
        assert np.mean(network.predict(dataset.test.pixels) == dataset.test.labels) > 0.93
    assert datasets[0].pixel_range == (0, 16)
