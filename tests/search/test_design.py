from dataclasses import replace

import pytest
from optuna.distributions import FloatDistribution
from optuna.pruners import NopPruner, PatientPruner, PercentilePruner
from optuna.samplers import QMCSampler, TPESampler

from digitlab import Config, DigitlabError, Study
from digitlab.search import rules
from digitlab.search.identity import identity
from tests.helpers import SMALL_STUDY


def test_the_rules_give_the_tutorials_sizes_on_mnist(mnist):
    thumbs = [rules.log2_inputs, *rules.sqrt_plus(range(10))]
    thumbs += [rules.geometric_mean, rules.halfway, rules.two_thirds]
    groups = Study("s", vary={"hidden": thumbs}).groups(mnist)
    assert [group.learner.model.hidden[0] for group in groups] == [10, *range(28, 38), 89, 397, 533]


def test_equal_sizes_are_merged_under_all_their_rules(digits):
    def tenth(inputs, outputs):
        return inputs / 10

    [group] = Study("s", vary={"hidden": [6, rules.log2_inputs, tenth]}).groups(digits)
    assert (group.label, group.rules) == ("hidden=6", ("log2(in)", "tenth"))


def test_identity_follows_the_data_and_the_space_but_not_the_budget(digits):
    own = identity(SMALL_STUDY, digits)
    assert identity(replace(SMALL_STUDY, trials=9, seeds=9, finalists=2), digits) == own
    others = [
        identity(SMALL_STUDY, replace(digits, training_limit=100)),
        identity(SMALL_STUDY, replace(digits, train=digits.train[1:])),
        identity(replace(SMALL_STUDY, base=Config(l2=1)), digits),
        identity(replace(SMALL_STUDY, vary={"hidden": [5]}), digits),
        identity(replace(SMALL_STUDY, tune={"learning_rate": FloatDistribution(0.1, 1)}), digits),
    ]
    assert len({own, *others}) == 6


def test_identity_follows_the_arguments_of_a_pruner_or_sampler(digits):
    def identities():
        pruners = [PercentilePruner(10), PercentilePruner(90), PercentilePruner(10, n_min_trials=2)]
        pruners += [PatientPruner(x, 1) for x in pruners]
        samplers = TPESampler(), TPESampler(n_startup_trials=3), QMCSampler()
        changes = [{"pruner": x} for x in pruners] + [{"sampler": x} for x in samplers]
        return [identity(replace(SMALL_STUDY, **x), digits) for x in changes]

    assert identities() == identities()
    assert len(set(identities())) == 9


def test_identity_never_moves(digits):
    """Else a study of an earlier release would start over under a new name."""
    assert identity(SMALL_STUDY, digits) == "4de0a37103a1458b"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vary": {"hidden": [lambda inputs, outputs: 0]}}, r"<lambda>\(64, 10\) failed: hidden"),
        ({"vary": {"hidden": 100}}, "give a list"),
        ({"vary": ["hidden"]}, "vary can't be .* a dictionary by name"),
        ({"vary": {"hiden": [1]}}, "did you mean 'hidden'"),
        ({"vary": {"seed": [1]}}, "sets seed"),
        ({"vary": {"learning_rate": [1]}}, "both varied and tuned"),
        ({"tune": {"l2": (0, 1)}}, "give an Optuna distribution"),
        ({"tune": {"l2": FloatDistribution(-1, 1)}}, "l2 can't be -1"),
        ({"start": {"l2": [1]}}, "tune it too"),
        ({"vary": {"hidden": [10**9]}}, "memory"),
        ({"prune": NopPruner()}, "as pruner="),
        ({"sampler": NopPruner()}, "give one from optuna.samplers"),
        ({"tune": {"l2": lambda config: 1 / 0}}, "the range of l2 failed"),
        ({"metric": "auc"}, "choose from accuracy, balanced_accuracy, macro_f1"),
        ({"seeds": 0}, "seeds can't be 0"),
    ],
)
def test_a_bad_design_is_refused_before_anything_is_stored(change, message, digits, empty_folder):
    with pytest.raises(DigitlabError, match=message):
        replace(SMALL_STUDY, **change).run(digits)
    assert not list(empty_folder.iterdir())
