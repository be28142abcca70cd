"""Dense or convolutional: which gives more for its parameters, and for its time?"""

from optuna.distributions import FloatDistribution

from digitlab import Config, Study

study = Study(
    name="architecture",
    base=Config(optimizer="adam", schedule="one_cycle", batch_size=128, epochs=4),
    vary={"conv": [(), (8, 16), (16, 32)], "hidden": [16, 64, 256]},
    tune={"learning_rate": FloatDistribution(0.002, 0.04, log=True)},
    trials=3,
    seeds=3,
)

if __name__ == "__main__":
    study.main()
