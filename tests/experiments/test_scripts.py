import re

import pytest

from digitlab import Config, train_evaluate
from tests.helpers import ROOT, command, script

FOLDER = ROOT / "experiments"


@pytest.mark.xdist_group("backends")
@pytest.mark.keras
def test_reproduce_reports_and_logs_every_recipe(workspace):
    outcome = script(FOLDER / "reproduce.py", "--quick")
    assert "runs on digits" in outcome.err
    assert all(word in outcome.out for word in ("exact match", "argmax", "measured"))
    assert "expected" not in outcome.out
    assert len(command("runs", "recipes", "--json").json) == 4


@pytest.mark.parametrize(
    ("recipe", "low", "high"), [("scratch_book", 0.972, 0.978), ("scratch_textbook", 0.875, 0.915)]
)
def test_a_tutorial_reaches_its_known_accuracy(recipe, low, high, mnist):
    config = Config.from_toml(FOLDER / f"{recipe}.toml")
    assert low <= train_evaluate(config, mnist, test=True).test_accuracy <= high


def test_the_benchmark_races_equals(workspace):
    table = script(FOLDER / "benchmark.py", "online", "--data", "digits").out
    accuracies = [float(x) for x in re.findall(r"([\d.]+)%", table)]
    assert len(accuracies) >= 3
    assert max(accuracies) - min(accuracies) < 0.5 < 50 < min(accuracies)


@pytest.mark.xdist_group("backends")
@pytest.mark.keras
def test_the_benchmark_draws_shapes(workspace):
    table = script(FOLDER / "benchmark.py", "shapes", "--data", "digits", "--count", 1).out
    assert re.search(r"worst of 1 +[\d.]+x", table)
