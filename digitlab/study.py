"""A question about networks, and the run that answers it."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from digitlab.data.dataset import Dataset
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.search.design import Design
from digitlab.training.loop import check_trainable

if TYPE_CHECKING:
    from digitlab.report.page import Report

QUICK_IMAGES = 5_000


@dataclass(frozen=True)
class Study(Design):
    """Compare the values in `vary`, each with its own search of the ranges in `tune`.

    Each group's best settings are repeated on fresh seeds, and only those runs are ranked.
    """

    def main(self, arguments: Sequence[str] | None = None) -> None:
        """Run as a script, with the flags that all studies share."""
        from digitlab.cli import study_script

        study_script.main(self, arguments)

    def run(
        self,
        data: Any = "mnist",
        *,
        quick: bool = False,
        backend: str | None = None,
        hidden: Sequence[Any] | None = None,
        trials: int | None = None,
        seeds: int | None = None,
        name: str | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        storage: str | None = None,
        timeout: float | None = None,
        near: Path | None = None,
    ) -> "Report":
        """Run or resume the study, and write its report.

        `scheduler` is a Dask address or client. The workspace is sought from the folder `near`.
        The other options are the script's flags.
        """
        dataset, study = load_data(data), self
        suffixes = [dataset.name] if dataset.name != "mnist" else []
        if backend is not None:
            study = study._with_backend(backend)
            suffixes += [study.base.backend] if study != self else []
        if hidden is not None:
            study = study._with_sizes(hidden)
        if quick:
            dataset = replace(dataset, training_limit=QUICK_IMAGES)
            study = replace(study, trials=min(study.trials, max(study.trials // 3, 2)))
            suffixes.append("quick")
        study = replace(study, name="-".join([self.name, *suffixes]))
        given: dict[str, Any] = {"name": name, "trials": trials, "seeds": seeds}
        study = replace(study, **{key: x for key, x in given.items() if x is not None})
        for option, value in ("workers", workers), ("timeout", timeout):
            if value is not None and not value > 0:
                raise DigitlabError(f"{option} can't be {value}: give more than 0")
        return study._run(dataset, workers, scheduler, storage, timeout, near)

    def _with_backend(self, backend: str) -> Self:
        base = self.base.replace(backend=backend)
        vary = {**self.vary, "backend": [base.backend]} if "backend" in self.vary else self.vary
        return replace(self, base=base, vary=vary, tune=_without("backend", self.tune))

    def _with_sizes(self, hidden: Sequence[Any]) -> Self:
        vary = {**self.vary, "hidden": hidden} if "hidden" in self.vary else None
        return replace(
            self,
            vary=vary or {"hidden": hidden, **self.vary},
            tune=_without("hidden", self.tune),
            start=_without("hidden", self.start),
        )

    def _run(
        self,
        dataset: Dataset,
        workers: int | None,
        scheduler: Any,
        storage: str | None,
        timeout: float | None,
        near: Path | None,
    ) -> "Report":
        from joblib import cpu_count  # it heeds a container's or a batch job's limit

        count = workers or cpu_count()
        for config in self.check(dataset):
            check_trainable(config, dataset, at_once=0 if scheduler else count)

        # Only now, so that a mistake is answered before MLflow has loaded.
        from digitlab.report.page import write_report
        from digitlab.search.coordinator import Coordinator
        from digitlab.search.journal import open_storage
        from digitlab.search.workers.local import LocalWorkers
        from digitlab.tracking.studies import find_study, open_study
        from digitlab.tracking.workspace import Workspace

        with ExitStack() as stack:
            if storage:
                open_storage(storage).engine.dispose()
            if isinstance(scheduler, str):
                scheduler = stack.enter_context(_cluster().connect(scheduler))
            workspace = Workspace(near)
            identity, description = self.identity(dataset), self.description(dataset)
            study = stack.enter_context(open_study(workspace, self.name, identity, description))
            if study.remark:
                print(study.remark, file=sys.stderr)
            make_workers = partial(LocalWorkers, dataset, count, workspace.study_folder(study.name))
            if scheduler:
                make_workers = partial(_cluster().ClusterWorkers, dataset, scheduler, study.key)
            Coordinator(self, dataset, study, storage).run(make_workers, timeout)
            return write_report(workspace, find_study(workspace, study.name))


def _without(name: str, fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != name}


def _cluster() -> Any:
    try:
        from digitlab.search.workers import cluster
    except ImportError:
        raise DigitlabError("a cluster needs Dask: install digitlab[cluster]") from None
    return cluster
