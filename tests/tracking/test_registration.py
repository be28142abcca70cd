import json
import sys

import numpy as np
import pytest

from digitlab import load_data, train_evaluate
from digitlab.tracking import registry
from digitlab.tracking.loading import choose_model, load_network, run_of
from digitlab.tracking.registry import list_versions
from digitlab.tracking.single import single_runs
from digitlab.tracking.workspace import Workspace
from tests.helpers import SMALL_STUDY, background, command
from tests.stores import children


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
    poor, good = train("--epochs", 1), train()
    assert register(poor)["champion"]
    assert register(good)["champion"]
    assert "not the champion" in command("register", poor).out
    assert register(poor, "--force")["champion"]
    assert [x.run_id for x in list_versions(Workspace()) if x.is_champion] == [poor]


def test_a_model_without_validation_images_is_judged_on_others_that_it_has_not_learnt(workspace):
    poor, fair = train("--epochs", 1, "--no-hold-out"), train("--epochs", 3)
    assert register(poor)["champion"]
    assert register(fair)["champion"]
    strong = register(train("--epochs", 30, "--no-hold-out"))
    assert (strong["champion"], "256 held-out images that neither" in strong["reason"]) == (
        True,
        True,
    )
    assert not register(fair)["champion"]


def test_a_run_at_chance_is_never_offered_or_made_champion(workspace, digits):
    labels = np.random.default_rng(0).permutation(digits.train.labels)
    np.savez("noise.npz", x=digits.train.pixels, y=labels)
    said = command("train", "--data", "noise.npz").out
    assert ("is at chance" in said, "To register it" in said) == (True, False)
    assert not register()["champion"]
    assert command("predict", "noise.npz", "--model", "models:/noise@champion").refused("no model")


@pytest.mark.parametrize("file", ["mine.npz", "more.npz"])
def test_grown_data_keeps_its_name_and_its_champion_until_a_better_comes(file, workspace, digits):
    x, y = digits.train.pixels, digits.train.labels
    np.savez("mine.npz", x=x[:1200], y=y[:1200])
    assert register(train("--data", "mine.npz"))["champion"]
    np.savez(file, x=x[::-1], y=y[::-1])
    bad, good = (register(train("--data", file, "--epochs", count)) for count in (1, 40))
    assert [(x["name"], x["champion"]) for x in (bad, good)] == [("mine", False), ("mine", True)]
    count = len(load_data(file).validation)
    assert f"{count} validation images that neither has learnt" in good["reason"]
    named = register(bad["run_id"], "--name", "spare")
    assert (named["name"], named["champion"]) == ("spare", True)
    assert command("register", "--name", "a/b").refused("can't be named")


def test_other_data_of_the_same_name_gets_a_model_of_its_own(workspace):
    runs = train(), train("--transpose"), train("--seed", 1), train("--transpose", "--seed", 1)
    found = [(done["name"], done["version"]) for done in map(register, runs)]
    assert found == [("digits", 1), ("digits-2", 1), ("digits", 2), ("digits-2", 2)]


def test_a_champion_registered_by_hand_is_like_any_other(workspace, monkeypatch):
    client, first, second = Workspace().client, train(), train("--seed", 1)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Workspace().uri)

    def by_hand(run_id, name):
        client.create_registered_model(name)
        client.create_model_version(name, f"models:/{client.get_run(run_id).data.tags['model_id']}")
        client.set_registered_model_alias(name, "champion", "1")

    by_hand(first, "mine")
    assert choose_model().remark == "Using models:/mine@champion (version 1)."
    done = register(first)
    assert (done["name"], done["champion"], len(list_versions(Workspace()))) == ("mine", True, 1)
    assert client.get_model_version("mine", "1").tags["test_accuracy"] == str(done["test_accuracy"])

    register(train("--seed", 2))
    by_hand(second, "newer")
    assert "models:/newer/1, registered by hand, has test" in command("register", first).out
    choice = choose_model()
    assert choice.uri == "models:/newer/1"  # all three are for the same data


def test_among_champions_for_different_data_none_is_guessed(champion):
    register(train())
    choices = "--model models:/digits@champion", "--model models:/mnist@champion"
    assert command("predict", "any.png").refused(*choices)


def test_the_models_tab_can_pick_the_best(studied):
    done, client = register(), Workspace().client
    order = [{"field_name": "metrics.validation_accuracy", "ascending": False}]
    models = client.search_logged_models(["1"], order_by=order)
    best = max(run.data.metrics["validation_accuracy"] for run in children("small"))
    assert client.get_run(models[0].source_run_id).data.metrics["validation_accuracy"] == best
    [model] = [x for x in models if x.source_run_id == done["run_id"]]
    assert model.name == f"hidden={model.params['hidden']} seed {model.params['seed']}"
    assert {x.key: x.value for x in model.metrics}["test_accuracy"] == done["test_accuracy"]
    assert json.loads(model.tags["mlflow.modelVersions"]) == [{"name": "digits", "version": 1}]


def test_a_refit_learns_from_all_images_and_needs_no_force(studied, digits):
    winner, refit = register(), register("--refit")
    assert (refit["version"], refit["champion"], refit["refit_of"]) == (2, True, winner["run_id"])
    assert refit["validation_accuracy"] is None
    old, new = (run_of(x["run_id"]) for x in (winner, refit))
    assert new.config == old.config.replace(hold_out=False, epochs=old.best_epoch)
    expected = train_evaluate(new.config, digits, test=True)
    assert refit["test_accuracy"] == expected.test_accuracy
    assert load_network().temperature == load_network(old.id).temperature != 1

    assert register("--refit")["run_id"] == refit["run_id"]
    assert not register()["champion"]
    assert register(new.id, "--refit")["version"] == 2
    assert command("register", train("--no-hold-out"), "--refit").refused("held no images out")
    assert register(train("--epochs", 60, "--hidden", 300, "--batch-size", 16))["champion"]


def test_a_refit_is_made_once_whatever_cuts_it_short(workspace, monkeypatch):
    source = train("--epochs", 3)
    with monkeypatch.context() as patch:  # stopped between recording and registering
        patch.setattr(registry, "add_version", lambda *_: sys.exit(1))
        assert command("register", "--refit").code == 1
    first, second = register("--refit"), register("--refit")
    assert (first["refit_of"], first["champion"], second["version"]) == (source, True, 1)
    assert len(single_runs(Workspace())) == 2


def test_two_refits_at_once_make_one_version(workspace):
    program = sys.executable, "-m", "digitlab", "register", train(), "--refit"
    with background(*program) as one, background(*program) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert (len(list_versions(Workspace())), len(single_runs(Workspace()))) == (1, 2)


def test_a_refit_of_a_run_on_few_images_is_judged_by_all(workspace, digits):
    few = train("--epochs", 20, "--train-size", 50)
    config = run_of(few).config.replace(train_size=None)
    whole = train_evaluate(config, digits)
    for _ in range(2):
        refit = register(few, "--refit")
        assert run_of(refit["run_id"]).config.epochs == whole.best_epoch
        assert load_network().temperature == whole.network.temperature
    weak = register(train("--epochs", 3))
    assert run_of(few).validation_accuracy < weak["validation_accuracy"] < whole.validation_accuracy
    assert not weak["champion"]


def test_test_images_among_the_training_images_are_stated(workspace):
    command("data", "digits", "--export", "d.csv")
    run_id = train("--data", "d_train.csv", "--test-data", "d_train.csv")
    assert "(1,541 test images are also training images)" in command("register", run_id).out


def test_smallest_takes_the_one_that_the_report_recommends(studied):
    SMALL_STUDY.run("digits", name="small", tolerance=50, workers=1)
    report = command("report", "--json").json
    assert (
        register("--smallest")["run_id"] == report["smallest"]["run_id"] != report["best"]["run_id"]
    )


def test_moved_data_can_be_pointed_to(workspace):
    command("data", "digits", "--export", "old.npz")
    run_id = train("--data", "old.npz")
    (workspace / "old.npz").rename("new.npz")
    assert command("register", run_id).refused("give --data")
    assert register(run_id, "--data", "new.npz")["name"] == "old"


def test_nothing_to_register(workspace):
    assert command("register").refused("nothing to register", "hidden_size.py")
    assert command("register", "f" * 32).refused("there is no run")
