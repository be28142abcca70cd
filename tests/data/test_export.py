from unittest.mock import Mock

import numpy as np
import pytest

from digitlab import DigitlabError, load_data
from digitlab.data.export import export


@pytest.mark.parametrize("scale", [1, 1 / 255])
@pytest.mark.parametrize("name", ["x.csv", "x_train.csv.gz", "x.npz", "x.mat", "idx"])
def test_an_export_reads_back_the_same(name, scale, sample, tmp_path):
    dataset = load_data((sample[0] * scale, sample[1]))
    export(dataset, tmp_path / name)
    assert load_data(tmp_path).fingerprint == dataset.fingerprint


@pytest.mark.parametrize("name", ["x.csv", "x.npz", "x.mat"])
def test_names_as_labels_survive_and_are_no_formulas(name, sample, tmp_path):
    dataset = load_data((sample[0], np.array(["=1+1", "二", "plain"])[sample[1] % 3]))
    written = export(dataset, tmp_path / name)
    assert load_data(tmp_path).fingerprint == dataset.fingerprint
    if name == "x.csv":
        assert "\n'=1+1," in written[0].read_text("utf-8")


def test_nothing_is_overwritten(digits, tmp_path):
    (tmp_path / "x_test.csv").write_text("mine")
    with pytest.raises(DigitlabError, match="already exists"):
        export(digits, tmp_path / "x.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(("name", "writer"), [("x.csv", "_write_csv"), ("idx", "_write_idx")])
def test_an_interrupted_export_leaves_nothing(name, writer, digits, tmp_path, monkeypatch):
    monkeypatch.setattr(f"digitlab.data.export.{writer}", Mock(side_effect=[0, KeyboardInterrupt]))
    with pytest.raises(KeyboardInterrupt):
        export(digits, tmp_path / name)
    assert not list(tmp_path.iterdir())
