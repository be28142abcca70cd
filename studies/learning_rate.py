"""Which learning rate is best, and where does training diverge?"""

from digitlab import Config, Study

study = Study(
    name="learning-rate",
    base=Config(activation="sigmoid", epochs=7),
    vary={"hidden": [30, 300], "learning_rate": [0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]},
    seeds=3,
)

if __name__ == "__main__":
    study.main()
