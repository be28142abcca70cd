"""Do the three implementations learn the same, and how fast?"""

from digitlab import Config, Study

study = Study(
    name="backends",
    base=Config(hidden=200, activation="relu", schedule="cosine", learning_rate=0.1, epochs=10),
    vary={"backend": ["scratch", "sklearn", "keras"]},
    seeds=5,
)

if __name__ == "__main__":
    study.main()
