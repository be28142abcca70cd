"""All that it takes to train a stored run's setting again."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from digitlab.analysis.records import Run, StoredModel
from digitlab.backends import own
from digitlab.errors import DigitlabError
from digitlab.learners import Learner, as_learner, declared
from digitlab.model.config import OWN_FILE
from digitlab.tracking.models import network_of, starting_network
from digitlab.tracking.workspace import Workspace
from digitlab.training.results import Result


def learner_of(workspace: Workspace, run: Run) -> Learner:
    if not isinstance(run.config, StoredModel):
        _find_own_backend(workspace, run)
        return as_learner(run.config)
    learner = declared(run.config.code, run.role.tuned if run.role else {}, run.setting.seed)
    if not learner and run.config.kind == "estimator" and not run.unstored:
        stored: Any = network_of(workspace, run)  # whose file holds its parameters
        learner = as_learner(stored.unpacked.estimator)
    if not learner:
        raise DigitlabError(
            f"run {run.id} trained code of yours, which no store holds: in Python, run its study "
            "again, which trains nothing, and then make this call"
        )
    return learner.replace(seed=run.setting.seed, hold_out=run.config.hold_out)


def trainer_for(workspace: Workspace, run: Run) -> Callable[..., Result]:
    """Fits a learner as the run did: by its metric, and from the model that it started from."""
    options: dict[str, Any] = {"metric": run.metric}
    if start := starting_network(workspace, run):
        options["start_from"] = start
    return lambda learner, dataset, **more: learner.fit(dataset, **options, **more)


def _find_own_backend(workspace: Workspace, run: Run) -> None:
    if (match := OWN_FILE.fullmatch(run.config.backend)) and run.config.backend not in own.SOURCES:
        homes = Path.cwd().resolve(), workspace.root
        # A run may be someone else's, and must not choose what code runs here.
        for path in filter(Path.is_file, ((home / match[1]).resolve() for home in homes)):
            if "mlruns" in path.parts or not any(map(path.is_relative_to, homes)):
                raise DigitlabError(
                    f"run {run.id} was trained by {match[1]}, and digitlab runs only files of "
                    "your own: in the workspace or below the current folder, and outside mlruns/"
                )
        own.pin(run.config.backend, [workspace.root])
