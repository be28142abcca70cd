"""The study as Optuna stores it, for optuna-dashboard and Optuna's own plots.

MLflow holds the truth. Only ended trials are added here, so none is ever left RUNNING, and what
a kill cut short is made up at the next start.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import optuna
import sqlalchemy
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    check_distribution_compatibility,
    json_to_distribution,
)
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import address_error, first_line
from digitlab.model.setting import HasSetting
from digitlab.search.design import Design
from digitlab.tracking.running import OpenStudy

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
        self.storage, self.tuned = storage, (outline := design.outline(dataset)).tuned
        self.varied = _choices(outline.varied, design.groups(dataset))
        with _translate_errors(storage):
            store = open_storage(storage) if storage else _new_file(study)
            # A namesake from another workspace keeps its trials to itself.
            for name in study.name, f"{study.name}-{study.key}":
                self.study = optuna.create_study(
                    storage=store, study_name=name, direction="maximize", load_if_exists=True
                )
                if self.study.user_attrs.get("key", study.key) == study.key:
                    break
            self.study.set_user_attr("key", study.key)
            trials = self.study.get_trials(deepcopy=False)
        known = {trial.user_attrs.get("run_id") for trial in trials}
        for trial in trials[:1]:  # Optuna refuses the same choices in another order
            self.varied = {name: trial.distributions[name] for name in self.varied}
        for run in runs:
            if run.id not in known:
                self.add(run)

    def add(self, run: Run) -> None:
        with _translate_errors(self.storage):
            self.study.add_trial(_as_trial(run, self.tuned, self.varied))


def as_optuna_study(ranking: Ranking, runs: list[Run]) -> optuna.Study:
    """Some runs of a study, in memory."""
    study = optuna.create_study(study_name=ranking.study.name, direction="maximize")
    varied = _choices(ranking.varied, ranking.runs)
    study.add_trials([_as_trial(run, ranking.outline.tuned, varied) for run in runs])
    return study


def importances(ranking: Ranking, runs: list[Run]) -> dict[str, float]:
    """Each tuned setting's importance by fANOVA, as a share of their sum; the largest first."""
    evaluator = optuna.importance.FanovaImportanceEvaluator(n_trees=32, seed=0)
    study = as_optuna_study(ranking, runs)
    return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _choices(varied: Iterable[str], things: Sequence[HasSetting]) -> dict[str, BaseDistribution]:
    return {
        name: CategoricalDistribution([*dict.fromkeys(x.setting.text(name) for x in things)])
        for name in varied
    }


def _as_trial(run: Run, tuned: dict[str, str], varied: dict[str, BaseDistribution]) -> FrozenTrial:
    assert run.role
    params: dict[str, Any] = {name: run.setting.text(name) for name in varied}
    space = dict(varied)
    for name, text in run.space(tuned).items():
        usual, own = json_to_distribution(tuned[name]), json_to_distribution(text)
        try:
            check_distribution_compatibility(usual, own)
            key = name
        except ValueError:  # a name can have only one kind of range in an Optuna study
            key = f"{name} ({run.role.group})"
        params[key], space[key] = run.role.tuned[name], own
    return create_trial(
        state=STATES.get(run.ending, TrialState.COMPLETE),
        value=run.score_so_far,
        params=params,
        distributions=space,
        user_attrs={"run_id": run.id, "phase": run.phase, "seed": run.setting.seed},
    )


def open_storage(address: str) -> optuna.storages.RDBStorage:
    with _translate_errors(address):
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
def _translate_errors(address: str | None) -> Iterator[None]:
    try:
        yield
    except ImportError:
        message = f"{address} needs a driver: install digitlab[cluster]"
        raise address_error(address or "", message) from None
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = first_line(error.__cause__ or error)
        message = f"the storage at {address} can't be used: {cause}"
        raise address_error(address or "", message) from None
