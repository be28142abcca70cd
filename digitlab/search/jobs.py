"""One training that a study wants done."""

from dataclasses import dataclass
from typing import Literal

from digitlab.analysis.records import Role
from digitlab.learners import Learner
from digitlab.search.groups import Group
from digitlab.search.pruning import Pruning
from digitlab.search.surface import Values


@dataclass(eq=False)
class Job:
    group: Group
    learner: Learner
    values: Values  # the tuned ones
    trial: int | None = None  # None for a finalist's repeat
    fold: int | None = None
    pruning: Pruning | None = None
    label: str = ""  # of a finalist
    retried: bool = False

    @property
    def name(self) -> str:
        which = f"seed {self.learner.seed}" if self.trial is None else f"trial {self.trial}"
        fold = "" if self.fold is None else f" fold {self.fold + 1}"
        label = self.label or self.group.label or self.learner.setting.label(["hidden"])
        return f"{label} {which}{fold}"

    @property
    def role(self) -> Role:
        phase: Literal["tune", "repeat"] = "repeat" if self.trial is None else "tune"
        group = self.group
        known = group.label, group.rules, self.values, group.space_json
        return Role(phase, *known, self.trial, self.fold, self.learner.name)
