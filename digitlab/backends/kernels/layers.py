"""The compiled forward and backward passes: the mathematics of `reference`, for a block of images.

Nearly all the work is in the first layer. Its inputs are split as x = paper + ink. The ink is
sparse, and the paper is the same for every pixel, so it costs one shared row.
"""

from numpy import ndarray

from digitlab.backends.kernels.compiler import inlined
from digitlab.backends.kernels.nodes import activate, apply_slope, judge
from digitlab.backends.kernels.rows import ONE, ZERO, fill
from digitlab.backends.kernels.sparse import add_product, mark_ink
from digitlab.backends.kernels.state import Model, Scratchpad, Settings


@inlined
def add_ink_sums(inputs: ndarray, settings: Settings, model: Model, pad: Scratchpad) -> None:
    """activations[0] += (inputs - paper) @ first"""
    mark_ink(inputs, settings.paper, pad.by_image, pad.by_pixel)
    sums = pad.activations[0, : len(inputs), : model.widths[0]]
    add_product(sums, ONE, inputs[:, :], settings.paper, pad.by_image[:, :], model.first[0, :, :])


@inlined
def forward_and_back(
    first: int, last: int, labels: ndarray, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """From the first layer's sums for some images, find their loss and every layer's deltas."""
    values, errors, deltas, top = pad.activations, pad.errors, pad.deltas, len(model.sizes) - 1
    for layer in range(top):
        size, width = model.sizes[layer], model.widths[layer]
        for image in range(first, last):
            activate(values[layer, image, :width], settings.activation)
            fill(values[layer, image, size:width], ZERO)
        for node in range(model.sizes[layer + 1]):
            weights = model.upper[0, layer, node]
            for image in range(first, last):
                total, below = model.biases[0, layer + 1, node], values[layer, image]
                for i in range(width):
                    total += weights[i] * below[i]
                values[layer + 1, image, node] = total

    loss = 0.0
    for image in range(first, last):
        sums = values[top, image, : model.sizes[top]]
        loss += judge(sums, labels[image], errors[top, image], deltas[top, image], settings)

    blame = errors if settings.raw_error else deltas
    for layer in range(top - 1, -1, -1):
        above, width = model.sizes[layer + 1], model.widths[layer]
        for image in range(first, last):
            fill(errors[layer, image, :width], ZERO)
        error, weights = errors[layer, first:last, :width], model.upper[0, layer, :above, :]
        add_product(
            error, ONE, blame[layer + 1, first:last, :], ZERO, pad.everything[:, :], weights
        )
        for image in range(first, last):
            delta = deltas[layer, image, :width]
            apply_slope(delta, errors[layer, image], values[layer, image], settings.activation)
    return loss
