"""SQL on a workspace's own database gives what MLflow's client gives."""

import re

from digitlab import Config, train_evaluate
from digitlab.tracking.bulk import read_rows
from digitlab.tracking.single import SingleRuns
from digitlab.tracking.workspace import Workspace
from digitlab.training.loop import Failure
from tests.helpers import command


def through_the_client():
    (workspace := Workspace()).is_shared = True
    return workspace


def seen_by_mlflow(client, run):
    stored = client.get_run(run.id)
    seen = [stored.info.status, stored.info.end_time >= stored.info.start_time]
    seen += [
        stored.info.run_name,
        stored.info.user_id,
        run.location,
        stored.outputs.to_dictionary(),
    ]
    seen += [stored.inputs.to_dictionary()]
    seen += [sorted(part.items()) for part in stored.data.to_dictionary().values()]
    for key in sorted(stored.data.metrics):
        seen.append(sorted((x.step, x.value) for x in client.get_metric_history(run.id, key)))
    if run.model_id:
        model = client.get_logged_model(run.model_id)
        seen += [model.name, model.artifact_location, model.source_run_id, model.status]
        seen += [model.params, sorted((x.key, x.value) for x in model.metrics)]
    return re.sub("[0-9a-f]{32}", "", str(seen))


def test_both_ways_write_the_same(workspace, digits):
    client, config = Workspace().client, Config(epochs=3, hidden="9,9")
    results = [train_evaluate(x, digits) for x in (config, config.replace(learning_rate=1e4))]
    for outcome in *results, Failure(config, "it broke"):
        ways = Workspace(), through_the_client()
        ours, theirs = (SingleRuns(way, digits).record(outcome, "rate=0.1") for way in ways)
        assert seen_by_mlflow(client, ours) == seen_by_mlflow(client, theirs)


def test_both_ways_read_the_same(studied):
    Workspace().client.delete_run(read_rows(Workspace(), "1")[0].id)
    assert read_rows(Workspace(), "1") == read_rows(through_the_client(), "1") != []


def test_a_half_written_run_counts_for_nothing_and_is_discarded(workspace, digits):
    writer, client = SingleRuns(Workspace(), digits).recorder.writer, Workspace().client
    run, _ = writer.begin("killed", 0, {"ending": "completed"}, has_model=True)
    assert command("register", run.id).refused("not one finished training")
    SingleRuns(Workspace(), digits)
    assert client.get_run(run.id).info.lifecycle_stage == "deleted"
    assert not client.search_logged_models([writer.experiment_id])
