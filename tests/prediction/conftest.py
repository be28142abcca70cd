import pytest

from digitlab import Config, train_evaluate
from tests.helpers import ROOT


@pytest.fixture(scope="session")
def network(mnist):
    """The handwriting recipe, cut short."""
    recipe = Config.from_toml(ROOT / "experiments" / "handwriting.toml")
    config = recipe.replace(conv=(16, 32), train_size=10_000, epochs=6, batch_size=32)
    return train_evaluate(config.replace(learning_rate=0.003), mnist).network
