"""A Network as a Keras model, built of Keras' own layers and operations alone."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.backends.keras import ACTIVATIONS, apply_layer, keras
from digitlab.errors import first_line
from digitlab.interop import check_activations
from digitlab.model.foreign import Packed
from digitlab.model.network import Network
from digitlab.model.preparation import FLAT, Preparation, moment_weights


def to_keras(network: Network) -> keras.Model:
    check_activations(network, ACTIVATIONS, "Keras")
    pixels, values = _prepared(network.preparation)
    for layer in network.layers:
        values = apply_layer(layer, values)
    return keras.Model(pixels, values, name="digitlab")


def as_bytes(model: keras.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:  # Keras writes only to a name of its own kind
        model.save(path := Path(folder, "model.keras"))
        return path.read_bytes()


def pack(fitted: Any) -> Packed:
    """A user's trained model as a file from raw pixels on, if Keras' own layers make all of it."""
    known = fitted.preparation, fitted.classes, fitted.temperature
    try:
        pixels, images = _prepared(fitted.preparation)
        whole = keras.Model(pixels, fitted.model(keras.layers.Flatten("channels_last")(images)))
        with warnings.catch_warnings(action="ignore"):
            strangers = list(_own_code(keras.saving.serialize_keras_object(whole)))
        if not strangers:
            return Packed(*known, "keras", as_bytes(whole))
    except Exception as error:
        return Packed(*known, obstacle=f"Keras can't store it: {first_line(error)}")
    return Packed(*known, obstacle=f"{strangers[0]} is no part of Keras, so loading would run code")


def _own_code(config: Any) -> Iterator[str]:
    """The names of what Keras could not build again from this config alone."""
    if isinstance(config, dict) and "class_name" in config:
        kind, module = config["class_name"], config.get("module", "keras") or ""
        if kind == "function":
            if not (
                module.startswith("keras") or hasattr(keras.activations, str(config["config"]))
            ):
                yield str(config["config"])
        elif kind in ("Lambda", "__lambda__") or not module.startswith("keras"):
            yield kind
    if isinstance(config, dict | list | tuple):
        for inner in config.values() if isinstance(config, dict) else config:
            yield from _own_code(inner)


def _prepared(preparation: Preparation) -> tuple[Any, Any]:
    """An input of raw rows, and those as prepared images."""
    style, (low, high) = preparation.style, preparation.input_range
    (gain, offset), pixels = preparation.gain_and_offset, keras.Input((style.size,), name="pixels")
    if preparation.mean_photo:
        fixed = {"center": False, "scale": False, "epsilon": FLAT}
        standardised = keras.layers.LayerNormalization(**fixed)(pixels)
        scaled = keras.layers.Rescaling(gain, offset.tolist())(standardised)
        return pixels, keras.layers.Reshape(style.full_shape)(scaled)
    if not preparation.deskew:
        scaled = keras.layers.Rescaling(gain, offset)(pixels)
        return pixels, keras.layers.Reshape(style.full_shape)(scaled)
    darkness = keras.layers.Rescaling(gain / (high - low), (offset - low) / (high - low))(pixels)
    return pixels, keras.layers.Rescaling(high - low, low)(_straighten(darkness, style.shape))


def _straighten(rows: Any, shape: tuple[int, int]) -> Any:
    """`preparation.straighten`, in Keras' operations."""
    ops, moments = keras.ops, keras.layers.Dense(5, use_bias=False, trainable=False, name="moments")
    sums = moments(ops.relu(rows))
    moments.set_weights([np.array(moment_weights(shape))])
    y, x, yy, yx = ops.split(sums[:, 1:] / ops.maximum(sums[:, :1], 1e-6), 4, axis=1)
    lean = (yx - y * x) / ops.maximum(yy - y * y, 1e-2)
    zero, one = ops.zeros_like(y), ops.ones_like(y)
    transform = [one, lean, x - lean * ((shape[0] - 1) / 2), zero, one, y, zero, zero]
    images, form = keras.layers.Reshape((*shape, 1))(rows), "channels_last"
    return ops.image.affine_transform(images, ops.concatenate(transform, axis=1), data_format=form)
