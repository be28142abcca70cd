"""How many hidden nodes does a digit classifier need?"""

from optuna.distributions import FloatDistribution, IntDistribution

from digitlab import Config, Study
from digitlab.search.rules import geometric_mean, halfway, log2_inputs, sqrt_plus, two_thirds

RULES = [log2_inputs, *sqrt_plus(range(10)), geometric_mean, halfway, two_thirds]

study = Study(
    name="hidden-size",
    # With plain SGD, wide sigmoid layers train badly, and the study would measure that instead.
    base=Config(activation="sigmoid", optimizer="adam", schedule="cosine", batch_size=128),
    vary={"hidden": [*RULES, 200, 800]},
    tune={
        "learning_rate": FloatDistribution(0.002, 0.05, log=True),
        "epochs": IntDistribution(3, 11),
    },
    trials=5,
    seeds=3,
)

if __name__ == "__main__":
    study.main()
