"""The study as Optuna stores it, for optuna-dashboard and Optuna's own plots.

MLflow holds the truth. Only ended trials are added here, so none is ever left RUNNING, and what
a kill cut short is made up at the next start.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import optuna
import sqlalchemy
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError, first_line
from digitlab.search.design import Design, shown
from digitlab.tracking.runs import Run
from digitlab.tracking.studies import OpenStudy

STATES = {"pruned": TrialState.PRUNED, "failed": TrialState.FAIL, "diverged": TrialState.FAIL}


class Journal:
    def __init__(
        self,
        design: Design,
        dataset: Dataset,
        study: OpenStudy,
        storage: str | None,
        runs: list[Run],
    ) -> None:
        self.storage, configs = storage, [group.config for group in design.groups(dataset)]
        self.space = dict(design.tune)
        for name in design.vary:
            self.space[name] = CategoricalDistribution([*{shown(x, name): 0 for x in configs}])
        with _explained(storage):
            store = open_storage(storage) if storage else _new_file(study)
            # A namesake from another workspace keeps its trials to itself.
            for name in study.name, f"{study.name}-{study.key}":
                self.study = optuna.create_study(
                    storage=store, study_name=name, direction="maximize", load_if_exists=True
                )
                if self.study.user_attrs.get("key", study.key) == study.key:
                    break
            self.study.set_user_attr("key", study.key)
            known = {trial.user_attrs.get("run_id") for trial in self.study.get_trials(False)}
        for run in runs:
            if run.id not in known:
                self.add(run)

    def add(self, run: Run) -> None:
        with _explained(self.storage):
            self.study.add_trial(as_trial(run, self.space))


def as_trial(run: Run, space: Mapping[str, BaseDistribution]) -> FrozenTrial:
    tuned = json.loads(run.tags["tuned"])
    return create_trial(
        state=STATES.get(run.ending, TrialState.COMPLETE),
        value=run.metrics.get("validation_accuracy"),
        params={name: tuned.get(name, shown(run.config, name)) for name in space},
        distributions=dict(space),
        user_attrs={"run_id": run.id, "phase": run.tags["phase"], "seed": run.config.seed},
    )


def importances(runs: list[Run], space: Mapping[str, BaseDistribution]) -> dict[str, float]:
    """Each tuned setting's share of the variance in accuracy, by fANOVA; the largest first."""
    study = optuna.create_study(direction="maximize")
    study.add_trials([as_trial(run, space) for run in runs])
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def open_storage(address: str) -> optuna.storages.RDBStorage:
    with _explained(address):
        url, options = sqlalchemy.make_url(address), {}
        if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            url, options = url.set(drivername="postgresql+psycopg"), {"connect_timeout": 5}
        return optuna.storages.RDBStorage(
            url.render_as_string(hide_password=False),
            engine_kwargs={"connect_args": options, "pool_pre_ping": True},
        )


def _new_file(study: OpenStudy) -> JournalStorage:
    """Written anew at each start, since a kill can leave a torn line or a stale lock."""
    path = study.workspace.study_folder(study.name) / "optuna.log"
    for stale in path, path.with_name(f"{path.name}.lock"):
        stale.unlink(missing_ok=True)
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


@contextmanager
def _explained(address: str | None) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise DigitlabError(f"{address} needs a driver: install digitlab[cluster]") from None
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = first_line(error.__cause__ or error)
        raise DigitlabError(f"the storage at {address} can't be used: {cause}") from None
