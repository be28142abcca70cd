"""How long should a network train, and does it overfit?"""

from digitlab import Config, Study

study = Study(
    name="epochs",
    base=Config(activation="sigmoid", learning_rate=0.1, epochs=50),
    vary={"hidden": [30, 200]},
    seeds=5,
)

if __name__ == "__main__":
    study.main()
