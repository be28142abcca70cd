"""A Network in other libraries: scikit-learn, Keras and ONNX."""

from collections.abc import Collection

from digitlab.errors import DigitlabError
from digitlab.model.network import Network


def check_activations(network: Network, known: Collection[str], target: str) -> None:
    for layer in network.layers:
        if layer.activation not in known:
            name = layer.activation if isinstance(layer.activation, str) else "of your own"
            raise DigitlabError(f"{target} can't hold the activation {name}: export it as .npz")
