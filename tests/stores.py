"""Look at a workspace the way MLflow's and Optuna's own users would."""

from collections import Counter

import optuna
from mlflow import MlflowClient
from optuna.storages.journal import JournalFileBackend, JournalStorage

from digitlab.tracking.workspace import Workspace, all_pages
from tests.helpers import python


def mlflow_runs(name, view=1):
    client = Workspace().client
    experiment = client.get_experiment_by_name(name)
    return all_pages(client.search_runs, [experiment.experiment_id], "", view) if experiment else []


def children(name):
    return [run for run in mlflow_runs(name) if "mlflow.parentRunId" in run.data.tags]


def parents(name):
    return [run for run in mlflow_runs(name) if run.data.tags.get("role") == "study"]


def finished(name):
    return {run.info.run_id for run in children(name) if run.info.status == "FINISHED"}


def collect_garbage(root, *experiments):
    """Delete experiments and run `mlflow gc` in a workspace, with no help from digitlab."""
    client = MlflowClient(uri := f"sqlite:///{root / 'mlflow.db'}")
    for name in experiments:
        client.delete_experiment(client.get_experiment_by_name(name).experiment_id)
    gc = "-m", "mlflow", "gc", "--backend-store-uri", uri, "--tracking-uri", uri
    assert python(*gc, cwd=root).code == 0


def optuna_trials(name, storage=None):
    log = Workspace().study_folder(name) / "optuna.log"
    storage = storage or JournalStorage(JournalFileBackend(str(log)))
    return optuna.load_study(study_name=name, storage=storage).trials


def assert_whole(name, count=None, storage=None):
    """Every planned run is there once, in both stores, and nothing is left running."""
    done = [run for run in children(name) if run.info.status == "FINISHED"]
    settings = Counter(frozenset(run.data.params.items()) for run in done)
    assert (len(done), max(settings.values())) == (count or len(done), 1)
    assert all(run.info.status != "RUNNING" for run in mlflow_runs(name, view=3))
    trials = optuna_trials(name, storage)
    assert all(trial.state.is_finished() for trial in trials)
    mirrored = sorted(trial.user_attrs["run_id"] for trial in trials)
    assert mirrored == sorted(run.info.run_id for run in children(name))
