import json

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from digitlab import Config
from digitlab.search.proposals import BEST_REMEMBERED, LATEST_REMEMBERED, Proposer, should_prune
from digitlab.tracking.runs import Run

SPACE = {
    "learning_rate": FloatDistribution(0.001, 10, log=True),
    "epochs": IntDistribution(1, 6),
    "deskew": CategoricalDistribution([True, False]),
}


def trial(values, score):
    tags = {"ending": "completed", "tuned": json.dumps(values)}
    return Run("", "", Config(**values), {"validation_accuracy": score}, tags, "")


def test_groups_start_from_the_same_evenly_spread_points():
    one, other = (Proposer(SPACE, {}, label, None).starts for label in "ab")
    assert one == other
    assert sorted(values["epochs"] for values in one) == [1, 2, 3, 4, 5, 6]


def test_given_values_are_tried_first_within_the_range():
    starts = Proposer(SPACE, {"epochs": [2, 99]}, "", None).starts
    assert [values["epochs"] for values in starts[:2]] == [2, 6]


def test_tpe_closes_in_on_the_best_value():
    proposer = Proposer(SPACE, {}, "", None)
    for number in range(40):
        values, _ = next(proposer.candidates(number))
        proposer.history.append(trial(values, -abs(values["learning_rate"] - 0.5)))
    # Blind draws would put a fifth of them here.
    assert sum(0.15 < run.config.rate < 1 for run in proposer.history[-20:]) >= 9


def test_a_long_history_is_read_only_in_part_and_prunes_a_poor_trial():
    asked = []

    def curve_of(run):
        asked.append(run)
        return [0.9] * run.config.epochs

    proposer = Proposer(SPACE, {}, "", curve_of)
    proposer.history = [trial(proposer.starts[n % 6], n % 7 / 7) for n in range(2000)]
    (_, poor), (_, good) = (next(proposer.candidates(n)) for n in (2000, 2001))
    assert len(asked) <= BEST_REMEMBERED + LATEST_REMEMBERED
    assert [should_prune(poor, epoch, 10, 0.5) for epoch in (1, 2, 3)] == [False, False, True]
    assert not any(should_prune(good, epoch, 10, 0.95) for epoch in range(1, 10))
