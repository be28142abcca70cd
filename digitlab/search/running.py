"""From a design to its stored runs: the checks, the workers and the study's lock."""

import sys
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from digitlab.analysis.records import StoredStudy
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError, first_line
from digitlab.learners import declare
from digitlab.learners.behaviour import Behaviour, examination, sample_of
from digitlab.legacy.behaviour import retrains_alike
from digitlab.search.design import Design
from digitlab.search.identity import identity
from digitlab.search.signals import interrupt_deferred
from digitlab.search.workers import Workers

if TYPE_CHECKING:
    from digitlab.tracking.workspace import Workspace


@contextmanager
def run_study(
    design: Design,
    dataset: Dataset,
    count: int | None,
    scheduler: Any,
    storage: str | None,
    timeout: float | None,
    near: Path | None,
) -> Iterator[tuple["Workspace", StoredStudy]]:
    """Train what is left, and hold the study's lock until the block ends."""
    from loky import cpu_count  # it heeds a container's or a batch job's limit

    from digitlab.search.workers.local import LocalWorkers

    count, learners = count or cpu_count(), design.check(dataset)
    if not scheduler:
        largest = {x.kind: x for x in sorted(learners, key=lambda x: x.cost(dataset))}
        for learner in largest.values():
            learner.check(dataset, count)
    for group in design.groups(dataset):
        declare(group.learner)

    with ExitStack() as stack:
        # A worker loads and probes the training code while this process loads MLflow.
        local = stack.enter_context(closing(LocalWorkers(count)))
        probing = local.call(examination(learners), sample := sample_of(dataset))

        with interrupt_deferred():  # libraries turn an interrupted import into other errors
            from digitlab.search.coordinator import Coordinator
            from digitlab.search.journal import open_storage
            from digitlab.tracking.resuming import as_split_before
            from digitlab.tracking.running import open_study
            from digitlab.tracking.runs import StoredDetails, find_runs
            from digitlab.tracking.studies import find_study
            from digitlab.tracking.workspace import Workspace

        if storage:
            open_storage(storage).engine.dispose()
        if isinstance(scheduler, str):
            scheduler = stack.enter_context(_cluster().connect(scheduler))
        behaviour = _result(probing)
        if not scheduler:
            local.warm_up(behaviour.holds_here, sample)
        workspace = Workspace(near)
        if (earlier := as_split_before(workspace, design.name, dataset)) is not dataset:
            dataset = earlier
            behaviour = _result(local.call(examination(learners), sample_of(dataset)))

        def computes_alike(stored: StoredStudy) -> bool:
            if stored.behaviour is not None:
                return behaviour.agrees_with(stored.behaviour)
            runs = find_runs(workspace, stored.id)
            return retrains_alike(runs, dataset, StoredDetails(workspace))

        outline = replace(design.outline(dataset), remarks=behaviour.remarks)
        facts = design.name, identity(design, dataset), outline, behaviour.figures
        study = stack.enter_context(open_study(workspace, *facts, computes_alike))
        for remark in filter(None, [study.remark, *behaviour.remarks]):
            print(remark, file=sys.stderr)

        with ExitStack() as training:
            training.callback(local.close)

            def make_workers() -> Workers:
                if not scheduler:
                    local.share(dataset, workspace.study_folder(study.name))
                    return local
                local.close()
                cluster = _cluster().ClusterWorkers(dataset, scheduler, study.key)
                return training.enter_context(closing(cluster))

            Coordinator(design, dataset, study, behaviour, storage).run(make_workers, timeout)
        yield workspace, find_study(workspace, study.name)


def _result(probing: Future) -> Behaviour:
    try:
        return probing.result()
    except DigitlabError as error:
        raise error from None
    except Exception as error:
        cause = "its worker died" if isinstance(error, BrokenExecutor) else first_line(error)
        raise DigitlabError(f"a first small training failed: {cause}") from error


def _cluster() -> Any:
    try:
        return import_module("digitlab.search.workers.cluster")
    except ImportError:
        raise DigitlabError("a cluster needs Dask: install digitlab[cluster]") from None
