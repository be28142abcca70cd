"""How MLflow loads a logged model. A copy of this file and of the model's is in each one."""

from pathlib import Path
from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException

from ..model.foreign import DESCRIPTION, Packed  # relative: the copies' package has another name
from ..model.network import Network
from ..model.predictor import Predictor


class DigitReader:
    def __init__(self, network: Predictor) -> None:
        self.network = network

    def predict(self, pixels: Any, params: dict[str, Any] | None = None) -> Any:
        """Labels, or with the parameter `scores` a dictionary that has the outputs too."""
        try:
            scores = self.network.scores(pixels)
        except ValueError as error:  # the scoring server passes on only its own kind of error
            raise MlflowException.invalid_parameter_value(str(error)) from None
        classes = np.array(self.network.classes)
        labels = classes[scores.argmax(axis=1)]
        if params and params.get("scores"):
            found = {"scores": scores, "probabilities": self.network.probabilities(scores)}
            return {"labels": labels, **found, "classes": classes}
        return labels


def _load_pyfunc(path: str) -> DigitReader:
    if (file := Path(path)).name == DESCRIPTION:
        return DigitReader(Packed.load(file.read_bytes(), lambda x: (file.parent / x).read_bytes()))
    return DigitReader(Network.load(path))
