"""A Network as a Keras model, built of Keras' own layers and operations alone."""

import math
from typing import Any

import numpy as np

from digitlab.backends.keras import ACTIVATIONS, apply_layer, keras
from digitlab.interop import check_activations
from digitlab.model.network import Network
from digitlab.model.preparation import moment_weights


def to_keras(network: Network) -> keras.Model:
    check_activations(network, ACTIVATIONS, "Keras")
    preparation, shape = network.preparation, network.style.shape
    (gain, offset), (low, high) = preparation.gain_and_offset, preparation.input_range
    pixels = keras.Input((math.prod(shape),), name="pixels")
    if preparation.deskew:
        darkness = keras.layers.Rescaling(gain / (high - low), (offset - low) / (high - low))(
            pixels
        )
        values = keras.layers.Rescaling(high - low, low)(_straighten(darkness, shape))
    else:
        values = keras.layers.Reshape((*shape, 1))(keras.layers.Rescaling(gain, offset)(pixels))
    for layer in network.layers:
        values = apply_layer(layer, values)
    return keras.Model(pixels, values, name="digitlab")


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
