"""A Network as a fitted MLPClassifier."""

import warnings
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, scale

from digitlab.backends.sklearn import ACTIVATIONS
from digitlab.errors import DigitlabError
from digitlab.interop import check_activations
from digitlab.model.layers import Conv
from digitlab.model.network import Network


def to_sklearn(network: Network) -> Any:
    """Scaling goes into the first layer's weights. What can't makes it a Pipeline."""
    first, last, preparation = network.layers[0], network.layers[-1], network.preparation
    if isinstance(first, Conv):
        raise DigitlabError("MLPClassifier has no convolutions: use to_keras(), or export to ONNX")
    check_activations(network, ACTIVATIONS, "MLPClassifier")
    weights, biases = (
        [x.astype(float) for x in each] for each in (network.weights, network.biases)
    )
    if not preparation.deskew:
        gain, offset = preparation.gain_and_offset
        weights[0], biases[0] = gain * weights[0], biases[0] + (offset * weights[0].T).sum(axis=1)
    classes = np.array(network.classes)
    order = np.argsort(classes)  # scikit-learn sorts its classes
    weights[-1], biases[-1] = weights[-1][:, order], biases[-1][order]

    activation = "relu" if first is last else ACTIVATIONS[str(first.activation)]
    model = MLPClassifier(tuple(map(len, biases[:-1])), activation)
    with warnings.catch_warnings(action="ignore"):  # one step sets up all its attributes
        model.partial_fit(np.zeros((len(classes), len(weights[0]))), classes, classes=classes)
    del model._optimizer  # it holds the arrays that are replaced
    if len(classes) == 2:  # scikit-learn has one output for two classes: their difference
        weights[-1], biases[-1] = np.diff(weights[-1]), np.diff(biases[-1])
    else:
        model.out_activation_ = ACTIVATIONS[str(last.activation)]
    model.coefs_, model.intercepts_ = weights, biases
    if preparation.deskew:
        return make_pipeline(FunctionTransformer(preparation, validate=True), model)
    return make_pipeline(photo_scaler(), model) if preparation.mean_photo else model


def photo_scaler() -> FunctionTransformer:
    """`preparation.standardised`, from scikit-learn's own parts."""
    return FunctionTransformer(scale, kw_args={"axis": 1})
