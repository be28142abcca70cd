"""scikit-learn's MLPClassifier."""

import math
import warnings

import numpy as np
import sklearn
from sklearn.neural_network import MLPClassifier

from digitlab.backends import ANY, Backend
from digitlab.model.config import Config
from digitlab.model.network import Network
from digitlab.model.optimizers import ADAM_BETA_2, ADAM_EPSILON

ACTIVATIONS = {"relu": "relu", "sigmoid": "logistic", "tanh": "tanh", "softmax": "softmax"}


class Trainer(Backend):
    block_size = 8192  # each call to partial_fit costs a few milliseconds of checks
    supports = dict.fromkeys(["hidden", "kernel_size", "momentum", "batch_size", "l2"], ANY)
    supports |= {"activation": ACTIVATIONS, "optimizer": ["sgd", "adam"]}
    supports |= {"loss": ["cross_entropy", "binary_cross_entropy"]}
    limit = ", since MLPClassifier has no such thing"

    def __init__(self, config: Config, start: Network) -> None:
        super().__init__(config, start)
        self.model = MLPClassifier(
            hidden_layer_sizes=config.hidden,
            activation=ACTIVATIONS[config.activation],
            solver=config.optimizer,
            alpha=config.l2,
            batch_size=config.batch_size,
            momentum=config.momentum,
            nesterovs_momentum=False,
            beta_1=config.momentum,
            beta_2=ADAM_BETA_2,
            epsilon=ADAM_EPSILON,
            shuffle=False,
            n_iter_no_change=np.inf,
            random_state=0,
        )
        # Plain labels are checked faster, but only one-hot rows give sigmoid outputs, or two
        # outputs for two classes.
        classes = np.arange(len(start.classes))
        one_hot = config.output == "sigmoid" or len(classes) == 2
        self.codes = np.eye(len(classes), dtype=bool) if one_hot else classes

        # The model builds its arrays and optimiser in its first fit. Then we put our start in.
        blank = np.zeros((len(classes), len(start.weights[0])), np.float32)
        self._fit(blank, classes, classes=classes)
        self.model.out_activation_ = ACTIVATIONS[config.output]
        self.model.coefs_ = [weights.copy() for weights in start.weights]
        self.model.intercepts_ = [bias.copy() for bias in start.biases]
        del self.model._optimizer

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        self.model.learning_rate_init = rate
        if optimizer := getattr(self.model, "_optimizer", None):  # it reads the rate only once
            optimizer.learning_rate = optimizer.learning_rate_init = rate
        try:
            self._fit(inputs, labels)
        except ValueError as error:
            if "non-finite" not in str(error):
                raise
            return math.nan
        return float(self.model.loss_) * len(inputs)

    def network(self) -> Network:
        model = self.model
        return self.start.with_parameters(
            map(np.copy, model.coefs_), map(np.copy, model.intercepts_)
        )

    def _fit(self, inputs: np.ndarray, labels: np.ndarray, **options: np.ndarray) -> None:
        with warnings.catch_warnings(), sklearn.config_context(assume_finite=True):
            warnings.filterwarnings("ignore", "Got `batch_size`")  # the last batch may be short
            warnings.filterwarnings("error", "Training interrupted")
            try:
                self.model.partial_fit(inputs, self.codes[labels], **options)
            except UserWarning:  # scikit-learn swallows Ctrl-C and only warns
                raise KeyboardInterrupt from None
