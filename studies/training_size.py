"""How much does more training data help a small and a large network?"""

from digitlab import Config, Study

study = Study(
    name="training-size",
    # Small batches and many epochs, so that the smallest sets still get enough steps.
    base=Config(optimizer="adam", learning_rate=0.003, schedule="cosine", batch_size=32, epochs=20),
    vary={"hidden": [30, 300], "train_size": [100, 300, 1_000, 3_000, 10_000, 30_000, 50_000]},
    seeds=3,
)

if __name__ == "__main__":
    study.main()
