"""Models as users write them."""

import os

import numpy as np
from optuna.distributions import FloatDistribution
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from digitlab import Config, KerasModel, Tuned


def batch_norm(image_shape, classes, width=32):
    from keras import Input, Sequential, layers

    hidden = [layers.Dense(width), layers.BatchNormalization(momentum=0.8), layers.ReLU()]
    return Sequential([Input(image_shape), layers.Flatten(), *hidden, layers.Dense(classes)])


class Centroids(ClassifierMixin, BaseEstimator):
    def __init__(self, fault=None):
        self.fault = fault

    def fit(self, rows, labels):
        if self.fault == "raise":
            raise ValueError("no luck today")
        if self.fault == "crash":
            os._exit(1)
        if self.fault == "memory":
            np.empty(10**15)
        self.classes_ = np.unique(labels)
        self.means_ = np.array([rows[labels == x].mean(axis=0) for x in self.classes_])
        return self

    def predict(self, rows):
        return self.classes_[((rows[:, None] - self.means_) ** 2).sum(axis=2).argmin(axis=1)]


KINDS = {
    "dense": Config(hidden=30, epochs=5, batch_size=16),
    "3-nn": KNeighborsClassifier(3),
    "svm": make_pipeline(PCA(20), SVC()),
    "forest": RandomForestClassifier(10),
    "batch norm": KerasModel(batch_norm, optimizer="adam", learning_rate=0.01, epochs=3),
    "own": Centroids(),
}
MIXED = KINDS | {"svm": Tuned(KINDS["svm"], svc__C=FloatDistribution(0.1, 100, log=True))}
