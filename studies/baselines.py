"""How does a dense network compare with the usual baselines?"""

from typing import Any

from optuna.distributions import FloatDistribution
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from digitlab import Config, KerasModel, Study, Tuned


def batch_norm(image_shape: tuple[int, int, int], classes: int) -> Any:
    from keras import Input, Sequential, layers

    hidden = [layers.Dense(200, use_bias=False), layers.BatchNormalization(), layers.ReLU()]
    return Sequential([Input(image_shape), layers.Flatten(), *hidden, layers.Dense(classes)])


TRAINING: dict[str, Any] = {"optimizer": "adam", "schedule": "one_cycle", "batch_size": 128}
RATES = FloatDistribution(0.002, 0.03, log=True)

study = Study(
    name="baselines",
    baseline="dense",
    models={
        "logistic regression": Tuned(Config(hidden=(), **TRAINING), learning_rate=RATES),
        "3-nn": KNeighborsClassifier(3),
        "svm": Tuned(make_pipeline(PCA(50), SVC()), svc__C=FloatDistribution(1, 30, log=True)),
        "random forest": RandomForestClassifier(100),
        "dense": Tuned(Config(hidden=200, **TRAINING), learning_rate=RATES),
        "convolutional": Tuned(
            Config(conv=(16, 32), hidden=128, epochs=3, **TRAINING), learning_rate=RATES
        ),
        "batch norm": Tuned(KerasModel(batch_norm, **TRAINING), learning_rate=RATES),
    },
    trials=3,
)

if __name__ == "__main__":
    study.main()
