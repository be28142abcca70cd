"""A network of your own. Edit any method, or delete it to get the built-in one back.

python experiments/my_network.py                        # check its gradients
digitlab train --backend experiments/my_network.py      # train it
"""

import numpy as np

from digitlab import check_gradients
from digitlab.backends import reference
from digitlab.model.activations import sigmoid
from digitlab.model.optimizers import Memory


class Trainer(reference.Trainer):
    def activation(self, z: np.ndarray) -> np.ndarray:
        """A hidden node's value, from its weighted sum z. This one is SiLU."""
        return z * sigmoid(z)

    def slope(self, z: np.ndarray, a: np.ndarray) -> np.ndarray:
        """The derivative of the activation at z, where a is its value."""
        return a + sigmoid(z) * (1 - a)

    def loss(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """How wrong each output is. The setting `loss` gives softmax or sigmoid outputs."""
        return super().loss(outputs, targets)  # -targets * log(outputs), by default

    def output_delta(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The derivative of the loss with respect to the last layer's weighted sums."""
        return super().output_delta(outputs, targets)  # outputs - targets, by default

    def update(
        self, parameter: np.ndarray, gradient: np.ndarray, past: Memory, rate: float
    ) -> None:
        """Move one array of weights or biases, in place.

        `past` has this array's `steps`, and two arrays for you to fill: `velocity` and `square`.
        """
        super().update(parameter, gradient, past, rate)  # at its plainest: -= rate * gradient


if __name__ == "__main__":
    print(f"The gradients are right: the worst relative error is {check_gradients(Trainer):.0e}.")
