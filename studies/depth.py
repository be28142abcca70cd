"""Do more hidden layers help, at the same number of parameters?"""

from optuna.distributions import FloatDistribution

from digitlab import Config, Study
from digitlab.search.rules import Rule, named

SHALLOW = 200  # the nodes of the one-layer network that the others are matched to


def layers(depth: int) -> Rule:
    def widths(inputs: int, outputs: int) -> tuple[int, ...]:
        def parameters(width: int, depth: int) -> int:
            return width * (inputs + 1 + outputs + (depth - 1) * (width + 1))

        budget = parameters(SHALLOW, 1)
        width = min(range(1, SHALLOW + 1), key=lambda x: abs(parameters(x, depth) - budget))
        return (width,) * depth

    return named(f"depth {depth}", widths)


study = Study(
    name="depth",
    base=Config(activation="relu", schedule="cosine", epochs=15),
    vary={"hidden": [layers(1), layers(2), layers(3)]},
    tune={"learning_rate": FloatDistribution(0.01, 0.5, log=True)},
    trials=6,
    seeds=5,
)

if __name__ == "__main__":
    study.main()
