"""How accurate can one hidden layer be?"""

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from digitlab import Config, Study
from digitlab.search.rules import geometric_mean, halfway, log2_inputs, sqrt_plus, two_thirds

study = Study(
    name="best-model",
    base=Config(activation="relu", schedule="cosine", batch_size=128, l2=0.001),
    tune={
        "hidden": IntDistribution(10, 1000, log=True),
        "learning_rate": FloatDistribution(0.02, 0.5, log=True),
        "epochs": IntDistribution(5, 15),
        "deskew": CategoricalDistribution([True, False]),
        "affine": FloatDistribution(0, 1.5, step=0.25),
        "elastic": FloatDistribution(0, 1.5, step=0.25),
    },
    start={"hidden": [halfway, two_thirds, geometric_mean, *sqrt_plus([9]), log2_inputs]},
    prune=True,
    trials=24,
    finalists=3,
    seeds=3,
)

if __name__ == "__main__":
    study.main()
