"""Runs that belong to no study."""

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import Recorder, discard_unfinished, find_runs
from digitlab.tracking.studies import DESIGN, experiment_named, list_studies, numbered
from digitlab.tracking.workspace import Workspace, all_pages
from digitlab.training.loop import Result

SINGLE_RUNS, RECIPES = "train", "recipes"  # the experiments that hold them


class SingleRuns:
    """Made before training, so that a store that can't be written wastes none."""

    @translate_store_errors()
    def __init__(self, workspace: Workspace, dataset: Dataset, name: str = SINGLE_RUNS) -> None:
        self.workspace, self.lock = workspace, workspace.lock("single runs")
        with self.lock:
            name, experiment_id = _find(workspace, name)
            experiment_id = experiment_id or workspace.create_experiment(name, {})
            if not workspace.is_shared:  # else the lock can't vouch that no one is writing
                discard_unfinished(workspace, experiment_id)
        workspace.check_writable(workspace.client.get_experiment(experiment_id).artifact_location)
        self.recorder = Recorder(workspace, experiment_id, dataset)

    def record(self, result: Result, name: str) -> Run:
        with self.lock:
            return self.recorder.record(result, name)


@translate_store_errors()
def single_runs(workspace: Workspace, name: str = SINGLE_RUNS) -> list[Run]:
    _, experiment_id = _find(workspace, name)
    return find_runs(workspace, experiment_id) if experiment_id else []


@translate_store_errors()
def other_experiments(workspace: Workspace) -> dict[str, list[Run]]:
    """The runs of each experiment that has some and is no study, by its name."""
    studies = {study.id for study in list_studies(workspace)}
    return {
        x.name: runs
        for x in all_pages(workspace.client.search_experiments, order_by=["creation_time"])
        if x.experiment_id not in studies and (runs := find_runs(workspace, x.experiment_id))
    }


def _find(workspace: Workspace, wanted: str) -> tuple[str, str | None]:
    """A name that no study or deleted experiment blocks, and its experiment if it has one."""
    names = numbered(wanted)
    while experiment := experiment_named(workspace, name := next(names)):
        if experiment.lifecycle_stage == "active" and DESIGN not in experiment.tags:
            return name, experiment.experiment_id
    return name, None
