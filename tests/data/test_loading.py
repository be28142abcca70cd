import pytest

from digitlab import load_data
from digitlab.data.export import export


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("usps_train.npz", "usps"),
        ("kaggle/raw/train.npz", "kaggle"),
        ("digits/train.npz", "my-digits"),
        ("train.npz", "data"),
    ],
)
def test_a_dataset_is_named_after_its_place_in_the_workspace(path, name, digits, tmp_path):
    (tmp_path / "mlruns").mkdir()
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    assert load_data(export(digits, tmp_path / path)[0]).name == name
