"""Which ingredients of a convolutional recipe earn their place?"""

from digitlab import Config, Study

recipe = Config(
    conv=(16, 32),
    hidden=128,
    deskew=True,
    affine=0.75,
    elastic=0.75,
    optimizer="adam",
    learning_rate=0.005,
    schedule="one_cycle",
    batch_size=64,
    weight_decay=0.05,
    label_smoothing=0.1,
    epochs=2,
)

study = Study(
    name="ablation",
    baseline="whole recipe",
    models={
        "whole recipe": recipe,
        "no convolutions": recipe.replace(conv=()),
        "no hidden layer": recipe.replace(hidden=()),
        "no deskewing": recipe.replace(deskew=False),
        "no distortions": recipe.replace(affine=0, elastic=0),
        "no schedule": recipe.replace(schedule="constant"),
        "no weight decay": recipe.replace(weight_decay=0),
        "no label smoothing": recipe.replace(label_smoothing=0),
    },
)

if __name__ == "__main__":
    study.main()
