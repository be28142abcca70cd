import numpy as np

from digitlab.tracking.loading import load_network
from digitlab.tracking.registry import list_versions
from digitlab.tracking.workspace import Workspace
from tests.helpers import command


def train(*options):
    return command("train", "--data", "digits", "--json", *options).json["run_id"]


def register(*arguments):
    return command("register", "--json", *arguments).json


def test_the_best_mean_is_registered_once_with_its_test_accuracy(studied, digits):
    leaders = command("runs", "small", "--json").json
    first, second = register(), register()
    best = max(leaders, key=lambda row: row["mean_validation_accuracy"])
    assert (first["name"], first["version"], first["champion"]) == ("digits", 1, True)
    assert (second["version"], second["run_id"]) == (1, best["run_id"])
    labels = load_network().predict(digits.test.pixels)
    assert first["test_accuracy"] == np.mean(labels == digits.test.labels)
    workspace = Workspace()
    [version] = list_versions(workspace)
    assert (version.run_id, version.tags["study"]) == (best["run_id"], "small")
    assert len(workspace.client.get_metric_history(version.run_id, "test_accuracy")) == 1


def test_the_alias_moves_only_to_a_model_that_is_no_worse(workspace):
    poor, good = train("--hidden", 2, "--epochs", 1), train()
    assert register(poor)["champion"]
    assert register(good)["champion"]
    assert "not the champion" in command("register", poor).out
    assert register(poor, "--force")["champion"]
    assert [x.run_id for x in list_versions(Workspace()) if x.is_champion] == [poor]


def test_a_model_without_the_same_validation_data_needs_force(workspace):
    register(train("--hidden", 2, "--epochs", 1))
    for options in ["--no-hold-out"], ["--transpose"]:
        assert "share no validation data" in register(train(*options))["reason"]


def test_smallest_takes_the_smallest_that_is_not_clearly_worse(studied):
    rows = [row for row in command("runs", "small", "--json").json if "worse" not in row["verdict"]]
    assert register("--smallest")["run_id"] == min(rows, key=lambda x: x["parameters"])["run_id"]


def test_moved_data_can_be_pointed_to(workspace):
    command("data", "digits", "--export", "old.npz")
    run_id = train("--data", "old.npz")
    (workspace / "old.npz").rename("new.npz")
    assert command("register", run_id).refused("give --data")
    assert register(run_id, "--data", "new.npz")["name"] == "old"


def test_nothing_to_register(workspace):
    assert command("register").refused("nothing to register", "hidden_size.py")
    assert command("register", "f" * 32).refused("there is no run")
