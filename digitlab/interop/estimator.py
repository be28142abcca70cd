"""Any backend as a scikit-learn classifier."""

import inspect
import math
import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from digitlab.data.dataset import Dataset, Split
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.predictor import chunks
from digitlab.training.loop import train_evaluate

DEFAULTS = {name: field.default for name, field in Config.model_fields.items()}
DEFAULTS |= {"hold_out": False, "image_shape": None}


class DigitClassifier(ClassifierMixin, BaseEstimator):
    """A digitlab network as an estimator. Its parameters are the fields of `Config`.

    It takes any matrix of numbers, and trains on all its rows unless `hold_out` is true.
    Convolution, deskewing and distortions read a row as a square image, or as `image_shape`.
    After `fit`, `network_` is the Network and `history_` has each epoch's record.
    """

    def __init__(self, **settings: Any) -> None:
        if unknown := dict.fromkeys(settings.keys() - DEFAULTS.keys()):
            Config(**unknown)  # which suggests the nearest name
        for name, value in (DEFAULTS | settings).items():
            setattr(self, name, value)

    # scikit-learn finds an estimator's parameters in this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [
            inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS[x])
            for x in DEFAULTS
        ]
    )

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=[np.float32, np.uint8], order="C")
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DigitlabError("y has 1 class, and a classifier needs at least 2")
        settings = {name: getattr(self, name) for name in Config.model_fields}
        if isinstance(weights := settings["class_weight"], dict):  # scikit-learn's own form
            settings["class_weight"] = compute_class_weight(weights, classes=self.classes_, y=y)
        config = Config(**settings)
        # Pixels are brought to 0..1, and signed features to a variance of 1, by one factor for all.
        scale = float(X.max() if X.min() >= 0 else np.sqrt(np.mean(X**2))) or 1.0
        names = tuple(self.classes_.tolist())
        shape, images = self._shape(X.shape[1], config), Split(X, labels.astype(np.int64))
        result = train_evaluate(
            config,
            Dataset(
                "arrays",
                shape[:2],
                (0, scale),
                names,
                images,
                None,
                channels=math.prod(shape[2:]),
                are_photos=shape[2:] == (3,),
                is_stratified=True,
            ),
        )
        if result.ending == "diverged":
            message = f"training {result.cause}: lower learning_rate from {config.rate:g}"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        any_scale = replace(result.network.preparation, contrast=0)
        self.network_, self.history_ = (
            replace(result.network, preparation=any_scale),
            result.history,
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X, network = validate_data(self, X, reset=False), self.network_
        # In float64, so that a row's result does not depend on the rows beside it.
        scores = np.concatenate(
            [network.forward(network.preparation(x).astype(float)) for x in chunks(X)]
        )
        return network.probabilities(scores)

    def predict(self, X: Any) -> np.ndarray:
        positions = self.predict_proba(X).argmax(axis=1)
        return self.classes_[positions]

    def _shape(self, features: int, config: Config) -> Any:
        side, given = math.isqrt(features), self.get_params()["image_shape"]
        if given is not None and (
            len(given) < 2
            or math.prod(given) != features
            or tuple(given[2:]) not in ((), (1,), (3,))
        ):
            raise DigitlabError(f"image_shape {given} is no height and width of {features} pixels")
        if given is not None or side**2 == features:
            return tuple(given) if given is not None else (side, side)
        if config.conv or config.deskew or config.affine or config.elastic or config.styles:
            raise DigitlabError(f"{features} features are no square image: give image_shape")
        return 1, features
