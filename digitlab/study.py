"""A question about networks, and the run that answers it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.learners import Learner
from digitlab.model.config import Config
from digitlab.model.scoring import metric_name
from digitlab.search.design import SEED_STRIDE, Design
from digitlab.search.running import run_study

if TYPE_CHECKING:
    from digitlab.report.report import Report

QUICK_IMAGES, QUICK_SEEDS = 5_000, 2


@dataclass(frozen=True)
class Study(Design):
    """Compare the values in `vary`, each with its own search of the ranges in `tune`; or
    compare named `models` of any kind.

    Each group's best settings are repeated on fresh seeds, and only those runs are ranked.
    """

    base: Any = field(default_factory=Config)

    def main(self, arguments: Sequence[str] | None = None) -> None:
        """Run as a script, with the flags that all studies share."""
        from digitlab.cli import study_script

        study_script.main(self, type(self).run, arguments)

    def run(
        self,
        data: Any = "mnist",
        *,
        quick: bool = False,
        backend: str | None = None,
        hidden: Sequence[Any] | None = None,
        trials: int | None = None,
        seeds: int | None = None,
        seed: int | None = None,
        tolerance: float | None = None,
        folds: int | None = None,
        metric: str | None = None,
        name: str | None = None,
        workers: int | None = None,
        scheduler: Any = None,
        storage: str | None = None,
        timeout: float | None = None,
        test: bool = False,
        near: Path | None = None,
    ) -> "Report":
        """Run or resume the study, and write its report.

        `scheduler` is a Dask address or client. The workspace is sought from the folder `near`.
        The other options are the script's flags.
        """
        self.check_types()
        if self.models and not (self.vary or self.tune) and self.base != Config(seed=self.seed):
            raise DigitlabError("base serves only vary and tune: to compare it, name it in models")
        dataset, study = load_data(data), self
        suffixes = [dataset.name] if dataset.name != "mnist" else []
        if backend is not None:
            study = study._with_backend(backend)
            if study._backends() != self._backends():
                suffixes.append(Path(Config(backend=backend).backend).stem.replace("_", "-"))
        study = study.pinned([near, near.parent] if near else [])
        if hidden is not None:
            study = study._with_sizes(hidden)
        if seed:
            if seed < 0:
                raise DigitlabError(f"seed can't be {seed}: give 0 or more")
            study = replace(study, base=study.learner.replace(seed=self.seed + SEED_STRIDE * seed))
            suffixes.append(f"seed-{seed}")
        if folds is not None and folds != study.folds:
            suffixes.append(f"{folds}-fold")
        if metric is not None and metric_name(metric) != study.metric:
            study = replace(study, metric=metric_name(metric))
            suffixes.append(study.metric.replace("_", "-"))
        if quick:
            dataset = replace(dataset, training_limit=QUICK_IMAGES)
            fewer = min(study.trials, max(study.trials // 3, 2))
            study = replace(study, trials=fewer, seeds=min(study.seeds, QUICK_SEEDS))
            suffixes.append("quick")
        study = replace(study, name="-".join([self.name, *suffixes]))
        given: dict[str, Any] = {"name": name, "trials": trials, "seeds": seeds}
        given |= {"tolerance": tolerance, "folds": folds}
        study = replace(study, **{key: x for key, x in given.items() if x is not None})
        for option, value in ("workers", workers), ("timeout", timeout):
            if value is not None and not value > 0:
                raise DigitlabError(f"{option} can't be {value}: give more than 0")
        with run_study(study, dataset, workers, scheduler, storage, timeout, near) as stored:
            from digitlab.report.report import write_report

            return write_report(*stored, test=test)

    def _with_backend(self, backend: str) -> Self:
        def change(learner: Learner) -> Learner:
            return learner.replace(backend=backend) if learner.kind == "network" else learner

        vary = {**self.vary, "backend": [backend]} if "backend" in self.vary else self.vary
        return replace(self.with_learners(change), vary=vary, tune=_without("backend", self.tune))

    def _backends(self) -> list[Any]:
        models = [x.model for x in self.with_learners(lambda learner: learner).models.values()]
        given = [x.setting.values.get("backend") for x in (self.learner, *models)]
        return [given, self.vary.get("backend"), self.tune.get("backend")]

    def _with_sizes(self, hidden: Sequence[Any]) -> Self:
        vary = {**self.vary, "hidden": hidden} if "hidden" in self.vary else None
        return replace(
            self,
            vary=vary or {"hidden": hidden, **self.vary},
            tune=_without("hidden", self.tune),
            start=_without("hidden", self.start),
        )


def _without(name: str, fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != name}
