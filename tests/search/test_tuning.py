"""The search on made-up accuracies, whose best values are known."""

from dataclasses import replace

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from digitlab import Config, Study
from digitlab.analysis.records import Run
from digitlab.search.pruning import Pruning
from digitlab.search.tuning import Tuning
from digitlab.training.results import Epoch

SIZES = Study(
    "sizes",
    vary={"hidden": [10, *range(28, 38), 89, 200, 400, 800]},
    tune={
        "learning_rate": FloatDistribution(0.002, 0.05, log=True),
        "epochs": IntDistribution(3, 11),
    },
)


def error(config, best_epochs=11):
    """The best rate falls from 0.02 to 0.005 as the network grows."""
    size = np.log(config.hidden[0] / 10) / np.log(80)
    off = np.log(config.rate / (0.02 / 4**size))
    short = abs(np.log(config.epochs / best_epochs))
    return 0.07 / 4**size * np.exp(0.12 * off**2 + 0.25 * short)


def search(study, data, error_of=error, stored=(), workers=1):
    """The ended runs, and the finalists' configs. With several workers, the latest ends first."""
    tuning, runs, running = Tuning(study, data, list(stored), None), [], []
    while not tuning.is_over:
        while len(running) < workers and (job := tuning.next_job()):
            running.append(job)
        if running:
            config = (job := running.pop()).learner.model
            luck = np.random.default_rng([config.seed, job.trial, *config.hidden]).normal(0, 0.035)
            accuracy = 1 - error_of(config) * np.exp(luck)
            runs.append(
                Run("", "", "", config, None, job.role, "completed", validation_accuracy=accuracy)
            )
            tuning.finish(job, runs[-1])
    return runs, [group.learner.model.replace(**values) for group, values in tuning.finalists()]


@pytest.mark.parametrize("seed", range(3))
def test_groups_share_their_trials_and_all_finalists_are_near_their_best(seed, mnist):
    runs, finalists = search(replace(SIZES, base=Config(seed=seed)), mnist)
    assert sum(28 <= run.config.hidden[0] <= 37 for run in runs) == SIZES.trials
    assert len({run.config.epochs for run in runs}) > 4
    assert [x.epochs for x in finalists] == [11] * 15
    best = [0.07 / 4 ** (np.log(x.hidden[0] / 10) / np.log(80)) for x in finalists]
    assert np.mean([error(x) for x in finalists] / np.array(best)) < 1.02


def test_fewer_epochs_are_chosen_where_they_are_clearly_better(mnist):
    _, finalists = search(SIZES, mnist, lambda config: error(config, best_epochs=4))
    assert max(x.epochs for x in finalists) <= 6


def test_neither_the_workers_nor_a_restart_change_the_trials(mnist):
    runs, finalists = search(SIZES, mnist)
    for stored, workers in ([], 5), (runs[:13], 2), (runs[::2], 1):
        more, again = search(SIZES, mnist, stored=stored, workers=workers)
        assert {run.config for run in stored + more} == {run.config for run in runs}
        assert (len(stored + more), again) == (len(runs), finalists)


def test_a_range_may_depend_on_the_group(mnist):
    def rates(config):
        low = {"adam": 1e-4, "sgd": 0.01}[config.optimizer]
        return FloatDistribution(low, 50 * low, log=True)

    study = Study("s", vary={"optimizer": ["adam", "sgd"]}, tune={"learning_rate": rates})
    runs, finalists = search(study, mnist, lambda config: 0.05)
    for config in [run.config for run in runs] + finalists:
        assert (config.rate < 0.01) == (config.optimizer == "adam")


def test_a_narrow_range_yields_more_than_its_ends(mnist):
    study = Study("s", tune={"momentum": FloatDistribution(0.999, 0.9999)}, trials=8)
    values = {run.config.momentum for run in search(study, mnist, lambda config: 0.05)[0]}
    assert len(values) == 8
    assert 0.999 <= min(values) < max(values) <= 0.9999


def test_given_values_are_tried_first_within_the_range(mnist):
    runs, _ = search(replace(SIZES, vary={}, start={"epochs": [4, 99]}), mnist)
    assert [run.config.epochs for run in runs[:2]] == [4, 11]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("kind", ["RandomSampler", "TPESampler", "QMCSampler", "NSGAIISampler"])
def test_any_sampler_leads_the_search_and_goes_on_after_a_restart(kind, mnist):
    study = replace(SIZES, vary={}, trials=14, sampler=getattr(optuna.samplers, kind)(seed=1))
    own = optuna.create_study(sampler=getattr(optuna.samplers, kind)(seed=1)).ask(SIZES.tune)
    runs, _ = search(study, mnist)
    assert runs[0].role.tuned == own.params
    more, _ = search(study, mnist, stored=runs[:9])
    assert len({run.config for run in runs[:9] + more}) == 14


@pytest.mark.parametrize("sampler", [None, optuna.samplers.GridSampler({"epochs": [1, 2, 3]})])
def test_a_small_space_is_tried_once_in_each_group(sampler, mnist):
    tune = {"epochs": CategoricalDistribution([1, 2, 3])}
    runs, _ = search(Study("s", vary={"hidden": [9, 99]}, tune=tune, sampler=sampler), mnist)
    assert len(runs) == len({run.config for run in runs}) == 6


@pytest.mark.parametrize(
    ("pruner", "prunes"),
    [
        (optuna.pruners.MedianPruner(4), True),
        (optuna.pruners.SuccessiveHalvingPruner(1), True),
        (optuna.pruners.NopPruner(), False),
    ],
)
def test_a_pruner_stops_only_the_poor_trial(pruner, prunes):
    def is_stopped(accuracy):
        on_epoch = Pruning(pruner, dict.fromkeys(range(8), ([0.9] * 10, 10)), 8).start(epochs=5)
        return any(on_epoch(Epoch(n, 0, 0, 0, 0, 0, accuracy)) for n in range(1, 5))

    assert (is_stopped(0.5), is_stopped(0.95)) == (prunes, False)


def test_hyperband_keeps_changing_brackets_in_a_long_search():
    def stopped_at(number):
        earlier = dict.fromkeys(range(number - 50, number), ([0.9] * 10, 10))
        on_epoch = Pruning(optuna.pruners.HyperbandPruner(1, 10), earlier, number).start(10)
        return next((n for n in range(1, 11) if on_epoch(Epoch(n, 0, 0, 0, 0, 0, 0.5))), None)

    for first in 60, 250:
        assert len({stopped_at(number) for number in range(first, first + 12)}) > 1
