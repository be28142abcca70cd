"""All that it takes to train a stored run's setting again."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from digitlab.analysis.records import Run
from digitlab.backends import own
from digitlab.errors import DigitlabError
from digitlab.model.config import OWN_FILE
from digitlab.tracking.models import starting_network
from digitlab.tracking.workspace import Workspace
from digitlab.training.loop import train_evaluate
from digitlab.training.results import Result


def trainer_for(workspace: Workspace, run: Run) -> Callable[..., Result]:
    """`train_evaluate`, with the run's own backend at hand and the model that it started from."""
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
    return partial(train_evaluate, start_from=starting_network(workspace, run), metric=run.metric)
