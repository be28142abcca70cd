import pytest
from hypothesis import given
from hypothesis import strategies as st

from digitlab import Config, DigitlabError
from digitlab.model.config import FIRST_SETTINGS


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"backend": "torch"}, "backend can't be 'torch'.*'scratch', 'sklearn' or 'keras'"),
        ({"hidden": 0}, "hidden can't be 0.*greater than 0"),
        ({"hidden": [30, 0]}, "hidden can't be"),
        ({"learning_rate": -1}, "learning_rate can't be -1"),
        ({"learning_rate": float("nan")}, "finite"),
        ({"epocs": 3}, "did you mean 'epochs'"),
        ({"input_range": (1, 0)}, "must rise"),
        ({"targets": (0.1, 0.9)}, "need sigmoid outputs"),
    ],
)
def test_a_bad_value_is_named_with_its_remedy(fields, message):
    with pytest.raises(DigitlabError, match=message):
        Config(**fields)


@pytest.mark.parametrize("hidden", ["30,20", "30x20", "[30, 20]", [30, 20]])
def test_layers_can_be_written_in_several_ways(hidden):
    assert Config(hidden=hidden).hidden == (30, 20)


@given(
    st.builds(
        Config,
        hidden=st.lists(st.integers(1, 999), min_size=1, max_size=3),
        learning_rate=st.none() | st.floats(1e-9, 10),
        patience=st.none() | st.integers(0, 9),
        deskew=st.booleans(),
    )
)
def test_logged_text_gives_the_same_config(config):
    again = Config(**config.as_text())
    assert again == config.replace(learning_rate=config.rate)
    assert again.as_text() == config.as_text()


def test_a_recipe_as_notepad_saves_it(tmp_path):
    (path := tmp_path / "r.toml").write_bytes(b'\xef\xbb\xbfLearning-Rate = 1\r\nbackend = "Keras"')
    assert Config.from_toml(path) == Config(learning_rate=1, backend="keras")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no settings"), (b"hidden = ", "r.toml"), ("é=1".encode("utf-16"), "UTF-8")],
)
def test_a_broken_recipe_is_refused(tmp_path, content, message):
    (path := tmp_path / "r.toml").write_bytes(content)
    with pytest.raises(DigitlabError, match=message):
        Config.from_toml(path)


def test_a_new_setting_at_its_default_is_no_part_of_the_identity():
    assert set(Config(patience=1).identity()) == FIRST_SETTINGS
