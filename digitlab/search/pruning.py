"""An Optuna pruner, run in the worker beside its training, so that timing plays no part."""

from collections.abc import Callable
from dataclasses import dataclass

import optuna

from digitlab.training.results import Epoch

STEPS = 10  # trials of unequal length are compared at equal shares of their schedule
NUMBERS = 256  # trial numbers start again after this many, which keeps the replay short


@dataclass(frozen=True)
class Pruning:
    pruner: optuna.pruners.BasePruner
    earlier: dict[int, tuple[list[float], int]]  # by trial: its curve, and its planned epochs
    number: int  # of this trial

    def start(self, epochs: int) -> Callable[[Epoch], bool]:
        """An `on_epoch` for one training."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(study_name="pruning", direction="maximize", pruner=self.pruner)
        # Each trial keeps its number, from which Hyperband takes its bracket.
        trials = [study.ask() for _ in range(min(max([self.number, *self.earlier]) + 1, NUMBERS))]
        own = trials[self.number % NUMBERS]
        unused = set(range(len(trials))) - {own.number}
        # They are replayed, since some pruners keep notes as they go.
        for number, (curve, planned) in self.earlier.items():
            if (trial := trials[number % NUMBERS]).number not in unused:
                continue
            unused.remove(trial.number)
            for epoch, score in enumerate(curve, 1):
                _report(trial, epoch, planned, score)
            if len(curve) < planned:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
            else:
                study.tell(trial, max(curve))
        return lambda epoch: _report(own, epoch.number, epochs, epoch.score or 0)


def _report(trial: optuna.Trial, epoch: int, epochs: int, score: float) -> bool:
    for step in (steps := range(STEPS * (epoch - 1) // epochs + 1, STEPS * epoch // epochs + 1)):
        trial.report(score, step)
    return bool(steps) and trial.should_prune()
