"""Models that scikit-learn or Keras trained. This file travels with each logged model."""

import io
import logging
import os
import pickle
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .activations import softmax  # relative, since a copy's package has another name
from .predictor import Classes, Predictor, read_description
from .preparation import Preparation

DESCRIPTION = "predictor.json"
FILES = {"sklearn": "model.skops", "keras": "data/model.keras"}  # as MLflow's flavours name them
TENSORFLOW = {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}  # quiet, and repeatable
CLOSE = 0.7  # with the two highest outputs this close, an estimator may decide by another rule
# Of scikit-learn's functions, a stored model may name only these, which touch no file.
PURE_MODULES = "sklearn.feature_selection.", "sklearn.preprocessing.", "sklearn.metrics."


@dataclass(frozen=True, eq=False)
class FittedEstimator(Predictor):
    preparation: Preparation
    estimator: Any = field(repr=False)
    classes: Classes
    temperature: float = 1.0
    by_position: bool = False  # it was given positions in `classes`, and not the labels

    chunk = 10_000  # each call has a cost of its own

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        """Probabilities if it has them, and in any case highest for what its `predict` says."""
        model, outputs = self.estimator, np.zeros((len(inputs), len(self.classes)), np.float32)
        doubtful, columns = np.arange(len(inputs)), getattr(model, "classes_", None)
        method = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
        if method and columns is not None:
            raw = np.asarray(method(inputs), float)
            raw = np.c_[-raw, raw] / 2 if raw.ndim == 1 else raw
            if raw.shape[1] == len(columns):  # not so with a vote for each pair of classes
                is_probability = raw.min() >= 0 and np.allclose(raw.sum(axis=1), 1, atol=1e-3)
                outputs[:, self._positions(columns)] = raw if is_probability else softmax(raw)
                doubtful = np.flatnonzero(~(np.diff(np.sort(raw)[:, -2:])[:, 0] > CLOSE))
        if len(doubtful):
            own, highest = self._positions(model.predict(inputs[doubtful])), outputs.argmax(axis=1)
            top = outputs[doubtful, highest[doubtful]]
            outputs[doubtful, highest[doubtful]] = outputs[doubtful, own]
            outputs[doubtful, own] = np.where(top > 0, np.nextafter(top, np.float32(2)), 1)
        return outputs

    @property
    def size(self) -> int:
        """The length of its pickle, which is never written. Nothing if it has none."""
        sizes: list[int] = []

        class Scale(import_module("cloudpickle").Pickler):  # type: ignore[misc]
            def persistent_id(self, part: Any) -> Any:
                if hasattr(module := getattr(part, "module_", None), "parameters"):  # of skorch
                    sizes.extend(x.nbytes for x in module.parameters())  # type: ignore[union-attr]
                    return 0
                return None

        try:
            Scale(rest := io.BytesIO(), 5, lambda x: sizes.append(x.raw().nbytes)).dump(
                self.estimator
            )
        except (pickle.PicklingError, TypeError):
            return 0
        return rest.tell() + sum(sizes)

    def _positions(self, labels: Any) -> np.ndarray:
        labels = np.asarray(labels).ravel()
        if self.by_position:
            return labels.astype(int)
        order = np.argsort(self.classes)
        return order[np.searchsorted(self.classes, labels, sorter=order)]


@dataclass(frozen=True, eq=False)
class FittedKeras(Predictor):
    preparation: Preparation
    model: Any = field(repr=False)  # from prepared rows to scores
    classes: Classes
    temperature: float = 1.0

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.predict_on_batch(inputs))

    @property
    def size(self) -> int:
        return 4 * self.model.count_params()


@dataclass(frozen=True, eq=False)
class Packed(Predictor):
    """One of those as a file of its library, from raw pixels on. It unpacks at first use."""

    preparation: Preparation
    classes: Classes
    temperature: float
    flavor: str = ""  # a key of FILES, or nothing for a model that could not be packed
    content: bytes = field(default=b"", repr=False)
    types: tuple[str, ...] = ()  # those in it that skops does not trust by itself
    obstacle: str = ""  # why it could not

    chunk = FittedEstimator.chunk

    @classmethod
    def load(cls, description: bytes, read: Any) -> "Packed":
        """`read` gives the bytes of a file of the model's folder."""
        about = read_description(description)
        content = read(FILES[about["flavor"]]) if about["flavor"] else b""
        if content is None:
            raise ValueError(f"it has no {FILES[about['flavor']]}")
        known = about["preparation"], about["classes"], about["temperature"]
        return cls(*known, about["flavor"], content)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        return self.unpacked.forward(inputs)

    def scores(self, pixels: Any) -> np.ndarray:
        return self.unpacked.scores(pixels)

    @property
    def size(self) -> int:
        return self.unpacked.size

    @cached_property
    def native(self) -> Any:
        """The pipeline or Keras model. Neither loader runs code that came with the file."""
        if self.flavor == "sklearn":
            import skops.io

            types = skops.io.get_untrusted_types(data=self.content)
            if strangers := [name for name in types if not is_part_of_sklearn(name)]:
                raise ValueError(f"the model names {strangers[0]}, which is not loaded")
            return skops.io.loads(self.content, trusted=types)
        os.environ.update(TENSORFLOW | os.environ.copy())
        logging.getLogger("tensorflow").addFilter(is_for_users)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.keras")).write_bytes(self.content)
            return import_module("keras").saving.load_model(path, compile=False, safe_mode=True)

    @cached_property
    def unpacked(self) -> Predictor:
        """Its last step comes after the preparation."""
        if self.flavor == "sklearn":
            return FittedEstimator(self.preparation, self.native[-1], self.classes)
        return FittedKeras(self.preparation, self.native.layers[-1], self.classes)


def is_part_of_sklearn(name: str) -> bool:
    """Whether this is one of scikit-learn's own classes or harmless functions."""
    module, _, attribute = name.rpartition(".")
    if not module.startswith("sklearn.") or "test" in module or "externals" in module:
        return False
    try:
        found = getattr(sys.modules.get(module) or import_module(module), attribute)
    except (ImportError, AttributeError):
        return False
    home = getattr(found, "__module__", "")
    return home.startswith("sklearn." if isinstance(found, type) else PURE_MODULES)


def is_for_users(record: logging.LogRecord) -> bool:
    """TensorFlow takes each new model for one that is traced again by mistake."""
    return "retracing" not in record.getMessage()
