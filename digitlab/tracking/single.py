"""Runs that belong to no study."""

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.tracking import artifacts
from digitlab.tracking.entries import Entry
from digitlab.tracking.origin import origin_tags
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import discard_unfinished, find_runs, write_run
from digitlab.tracking.studies import DESIGN, first_name, numbered, read_study
from digitlab.tracking.workspace import NAME, Workspace, all_pages
from digitlab.training.results import Result

SINGLE_RUNS, RECIPES = "train", "recipes"  # the experiments that hold them


class SingleRuns:
    """Made before training, so that a store that can't be written wastes none."""

    @translate_store_errors()
    def __init__(self, workspace: Workspace, dataset: Dataset, name: str = SINGLE_RUNS) -> None:
        self.workspace, self.dataset = workspace, dataset
        self.lock = workspace.lock("single runs")
        with self.lock:
            self.experiment_id = _find(workspace, name) or _create(workspace, name)
            if not workspace.is_shared:  # else the lock can't vouch that no one is writing
                discard_unfinished(workspace, self.experiment_id)
        artifacts.check_writable(workspace, self.experiment_id)
        self.origin = origin_tags(workspace, dataset)

    def record(self, result: Result, name: str, tags: dict[str, str] | None = None) -> Run:
        entry = Entry.of(result.timed(self.dataset), name, self.dataset, self.origin | (tags or {}))
        with self.lock:
            return write_run(self.workspace, self.experiment_id, entry)


@translate_store_errors()
def single_runs(workspace: Workspace, name: str = SINGLE_RUNS) -> list[Run]:
    experiment_id = _find(workspace, name)
    return find_runs(workspace, experiment_id) if experiment_id else []


@translate_store_errors()
def other_experiments(workspace: Workspace) -> dict[str, str]:
    """The id of each experiment that is no study, by its name, the latest first."""
    found = all_pages(workspace.client.search_experiments, order_by=["creation_time DESC"])
    return {x.name: x.experiment_id for x in found if not read_study(x, x.tags)}


def _find(workspace: Workspace, wanted: str) -> str | None:
    """The experiment of single runs that has this name, or that had it."""
    for name in numbered(wanted):
        if not (experiment := workspace.client.get_experiment_by_name(name)):
            break
        if experiment.lifecycle_stage == "active" and DESIGN not in experiment.tags:
            return experiment.experiment_id
    for experiment in all_pages(workspace.client.search_experiments):
        if DESIGN not in experiment.tags and first_name(workspace, experiment) == wanted:
            return experiment.experiment_id
    return None


def _create(workspace: Workspace, wanted: str) -> str:
    """Under a name that no study or deleted experiment blocks."""
    name = next(x for x in numbered(wanted) if not workspace.client.get_experiment_by_name(x))
    return workspace.create_experiment(name, {NAME: wanted})
