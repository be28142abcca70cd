"""How many hidden nodes does a digit classifier need?"""

from optuna.distributions import FloatDistribution, IntDistribution

from digitlab import Config, Study
from digitlab.search.rules import geometric_mean, halfway, log2_inputs, sqrt_plus, two_thirds

RULES = [log2_inputs, *sqrt_plus(range(10)), geometric_mean, halfway, two_thirds]

study = Study(
    name="hidden-size",
    base=Config(activation="sigmoid", schedule="cosine", batch_size=64),
    vary={"hidden": [*RULES, 200, 800]},
    tune={"learning_rate": FloatDistribution(0.03, 1.5, log=True), "epochs": IntDistribution(3, 12)},
    trials=6,
    seeds=3,
)

if __name__ == "__main__":
    study.main()
