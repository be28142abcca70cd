"""Train a run's setting again, on the training and validation images together."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.tracking import registry
from digitlab.tracking.entries import REFIT_OF, STARTED_FROM
from digitlab.tracking.models import network_of
from digitlab.tracking.single import SingleRuns, single_runs
from digitlab.tracking.workspace import Workspace
from digitlab.training.results import Epoch, Result
from digitlab.workflows.retraining import learner_of, trainer_for


def refit_of(
    workspace: Workspace, run: Run, data: Callable[[], Dataset], on_epoch: Callable[[Epoch], None]
) -> Run:
    """A run has one refit, however often it is asked for, and whatever cut an earlier try short."""
    with workspace.lock(f"refit-{run.id}"):
        return _stored(workspace, run) or _train(workspace, run, data, on_epoch)


def _stored(workspace: Workspace, run: Run) -> Run | None:
    for version in registry.list_versions(workspace):
        if run.id == version.run_id and REFIT_OF in version.tags:
            return run  # it is one itself
        if run.id == version.tags.get(REFIT_OF) and (
            old := registry.run_behind(workspace, version)
        ):
            return old
    if run.refit_of:
        return run
    return next((x for x in single_runs(workspace) if x.refit_of == run.id and x.model_id), None)


def _train(
    workspace: Workspace, run: Run, data: Callable[[], Dataset], on_epoch: Callable[[Epoch], None]
) -> Run:
    if run.score is None:
        why = f"its ending is {run.ending}" if run.config.hold_out else "it held no images out"
        raise DigitlabError(f"run {run.id} can't be refit: {why}")
    learner, dataset = learner_of(workspace, run), replace(data(), training_limit=None)
    is_part = bool(run.setting.value("train_size") or data().training_limit)
    if run.setting.value("train_size"):
        learner = learner.replace(train_size=None)
    runs = SingleRuns(workspace, unfolded := replace(dataset, fold=None))
    train = partial(trainer_for(workspace, run), on_epoch=on_epoch)

    # No images will be left to choose an epoch or to calibrate.
    best_epoch, temperature = run.best_epoch, None
    if is_part:  # a part says little about the whole
        _refuse_if_lost(whole := train(learner, dataset))
        best_epoch, temperature = whole.best_epoch, whole.network.temperature
    else:
        with suppress(DigitlabError):  # its model has been cleaned away
            temperature = network_of(workspace, run).temperature

    learner = learner.replace(hold_out=False)
    # A constant rate stops at the epoch that was best. Other schedules need all of theirs.
    if best_epoch and run.setting.text("schedule") == "constant":
        learner = learner.replace(epochs=best_epoch)
    result = train(learner, unfolded).timed(unfolded)
    network = replace(result.network, temperature=temperature or result.network.temperature)
    result = replace(result, network=learner.pack(network))
    name = f"refit {run.setting.label(['hidden'])}"
    tags = {STARTED_FROM: run.started_from} if run.started_from else {}
    refit = runs.record(result, name, {REFIT_OF: run.id, **tags})
    _refuse_if_lost(refit)
    return refit


def _refuse_if_lost(refit: Run | Result) -> None:
    if refit.cause:
        raise DigitlabError(f"the refit {refit.cause}: register the run without --refit")
