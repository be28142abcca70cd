"""An Optuna pruner, run in the worker beside its training, so that timing plays no part."""

from collections.abc import Callable
from dataclasses import dataclass

import optuna

from digitlab.training.loop import Epoch

STEPS = 10  # trials of unequal length are compared at equal shares of their schedule


@dataclass(frozen=True)
class Pruning:
    pruner: optuna.pruners.BasePruner
    earlier: list[tuple[list[float], int]]  # each trial's validation curve, and its planned epochs

    def start(self, epochs: int) -> Callable[[Epoch], bool]:
        """An `on_epoch` for one training."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(study_name="pruning", direction="maximize", pruner=self.pruner)
        for curve, planned in self.earlier:  # replayed, since some pruners keep notes as they go
            earlier = study.ask()
            for number, accuracy in enumerate(curve, 1):
                _report(earlier, number, planned, accuracy)
            if len(curve) < planned:
                study.tell(earlier, state=optuna.trial.TrialState.PRUNED)
            else:
                study.tell(earlier, max(curve))
        trial = study.ask()
        return lambda epoch: _report(trial, epoch.number, epochs, epoch.validation_accuracy or 0)


def _report(trial: optuna.Trial, epoch: int, epochs: int, accuracy: float) -> bool:
    for step in (steps := range(STEPS * (epoch - 1) // epochs + 1, STEPS * epoch // epochs + 1)):
        trial.report(accuracy, step)
    return bool(steps) and trial.should_prune()
