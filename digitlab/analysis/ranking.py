"""A study's finalists in order, from its stored runs alone."""

import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from optuna.distributions import BaseDistribution, json_to_distribution

from digitlab.analysis.statistics import Estimate, Shortfall, estimate, shortfall
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.search.design import label, setting_key
from digitlab.search.plan import best_trials
from digitlab.tracking.runs import Run, curve, evaluation, find_runs
from digitlab.tracking.studies import StoredStudy
from digitlab.tracking.workspace import Workspace


@dataclass(eq=False)
class Setting:
    """A finalist, with its runs on the fresh seeds."""

    label: str
    runs: list[Run] = field(repr=False)  # those that trained to their end, by seed
    diverged: list[Run] = field(repr=False)
    workspace: Workspace = field(repr=False)
    shortfall: Shortfall | None = None  # None for the winner, or with no seed in common

    @property
    def config(self) -> Config:
        return self._any.config

    @property
    def rules(self) -> list[str]:
        return self._any.tags["rule"].split("; ") if "rule" in self._any.tags else []

    @property
    def families(self) -> list[str]:
        """Its rules, with sqrt(in+out)+0 and its like under one name."""
        return [re.sub(r"(?<=\))\+\d+$", "+a", rule) for rule in self.rules]

    @property
    def parameters(self) -> int:
        return int(self._any.metrics["parameters"])

    @cached_property
    def accuracy(self) -> Estimate:
        return estimate([run.metrics["validation_accuracy"] for run in self.runs])

    @property
    def best_run(self) -> Run:
        return max(self.runs, key=lambda run: run.metrics["validation_accuracy"])

    def mean(self, metric: str) -> float:
        return statistics.fmean(run.metrics[metric] for run in self.runs)

    def curves(self, name: str) -> np.ndarray:
        """One field of `Epoch` as (seeds, epochs), as far as every seed went."""
        rows = [curve(self.workspace, name, run) for run in self.runs]
        return np.array([row[: min(map(len, rows))] for row in rows])

    @cached_property
    def correct(self) -> dict[int, np.ndarray]:
        """For each seed, whether each validation image was read correctly."""
        stored = {run.config.seed: evaluation(self.workspace, run) for run in self.runs}
        return {
            seed: ~np.isin(np.arange(marks["confusion"].sum()), marks["wrong"])
            for seed, marks in stored.items()
        }

    @property
    def _any(self) -> Run:
        return (self.runs or self.diverged)[0]


class Ranking:
    def __init__(self, workspace: Workspace, study: StoredStudy) -> None:
        self.workspace, self.study = workspace, study
        self.varied: list[str] = study.design["varied"]
        self.tuned: dict[str, BaseDistribution] = {
            name: json_to_distribution(text) for name, text in study.design["tuned"].items()
        }
        self.runs = [run for run in find_runs(workspace, study.id) if "phase" in run.tags]
        self.trials = [run for run in self.runs if run.tags["phase"] == "tune"]
        finalists = self._finalists()
        # A setting that diverged on any seed can't be relied on, however the others did.
        self.settings = sorted(
            (setting for setting in finalists if setting.runs),
            key=lambda x: (bool(x.diverged), -round(x.accuracy.mean, 12), x.parameters, x.label),
        )
        self.diverged = [setting for setting in finalists if not setting.runs]
        for setting in self.settings[1:]:
            if seeds := sorted(self.best.correct.keys() & setting.correct.keys()):
                tables = (
                    np.array([x.correct[seed] for seed in seeds]) for x in (self.best, setting)
                )
                setting.shortfall = shortfall(*tables)

    @property
    def best(self) -> Setting:
        if not self.settings:
            raise DigitlabError(
                f"study {self.study.name} has no finalist yet: run its script again to finish it"
            )
        return self.settings[0]

    @property
    def contenders(self) -> list[Setting]:
        """The winner, and the settings that tie with it."""
        tied = (x for x in self.settings if x.shortfall and x.shortfall.is_tie and not x.diverged)
        return [self.best, *tied]

    @property
    def smallest(self) -> Setting:
        return min(self.contenders, key=lambda setting: setting.parameters)

    def _finalists(self) -> list[Setting]:
        """Of the repeated settings, each group's best in tuning. More trials can oust one."""
        groups: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
        for run in sorted(self.runs, key=lambda run: run.config.seed):
            if run.tags["phase"] == "repeat" and run.ending != "failed":
                groups[run.tags["group"]][setting_key(run.config)].append(run)
        places = {setting_key(run.config): i for i, run in enumerate(best_trials(self.trials))}
        count = self.study.design["finalists"]
        names = self.varied + (list(self.tuned) if count > 1 or not self.varied else [])
        finalists = []
        for repeats in groups.values():
            for key in sorted(repeats, key=lambda key: places.get(key, len(places)))[:count]:
                runs = repeats[key]
                finalists.append(
                    Setting(
                        label(runs[0].config, names or ["hidden"]),
                        [run for run in runs if run.ending != "diverged"],
                        [run for run in runs if run.ending == "diverged"],
                        self.workspace,
                    )
                )
        return finalists
