"""The compiled training loop for plain SGD on one image at a time.

The step for image s adds -rate * outer(x_s, delta_s) to the first layer, and so changes the sums
of a later image t by -rate * (x_t . x_s) * delta_s. A block can therefore start from the old
weights, correct each image's sums for the steps before it, and update the weights once at its
end. The result is the same, and the weights are written far less often.
"""

from numpy import float32, ndarray

from digitlab.backends.kernels.compiler import inlined, kernel
from digitlab.backends.kernels.layers import add_ink_sums, forward_and_back
from digitlab.backends.kernels.rows import ONE, ZERO, add_row, copy, fill, sum_rows, transpose
from digitlab.backends.kernels.sparse import add_product
from digitlab.backends.kernels.state import Model, Scratchpad, Settings


@kernel
def train(
    inputs: ndarray, labels: ndarray, rate: float, settings: Settings, model: Model, pad: Scratchpad
) -> float:
    """Take one step for each image, and return the summed loss."""
    loss, step, paper, width = 0.0, float32(-rate), settings.paper, model.widths[0]
    first, bias, everything = model.first[0, :, :], model.biases[0, 0, :width], pad.everything[:, :]
    # The paper moves every pixel's row alike. That is kept as one row, `owed`, until the end.
    owed, on_paper = pad.owed[:width], sum_rows(pad.on_paper[:width], paper, model.first[0])
    fill(owed, ZERO)
    for start in range(0, len(inputs), settings.block):
        block = inputs[start : start + settings.block]
        sums, deltas = pad.activations[0, :, :width], pad.deltas[0, : len(block), :width]
        for t in range(len(block)):
            total = ZERO
            for pixel in range(len(first)):
                total += block[t, pixel]
            pad.totals[t] = total
            ink = total - paper * float32(len(first))
            for i in range(width):
                pad.activations[0, t, i] = bias[i] + on_paper[i] + ink * owed[i]
        add_ink_sums(block, settings, model, pad)
        _overlaps(block, settings, pad)

        for t in range(len(block)):
            earlier = pad.overlaps[t : t + 1, :t]
            add_product(sums[t : t + 1], step, earlier, ZERO, everything, deltas[:t])
            loss += forward_and_back(t, t + 1, labels[start:], settings, model, pad)
            _descend_upper(t, step, settings, model, pad)

        add_product(first, step, pad.transposed[:, :], paper, pad.by_pixel[:, :], deltas)
        for t in range(len(block)):
            add_row(on_paper, step * paper * pad.totals[t], pad.deltas[0, t])
        summed = sum_rows(pad.shared[:width], step, pad.deltas[0, : len(block)])
        add_row(bias, settings.bias, summed)
        add_row(owed, paper, summed)
    for pixel in range(len(first)):
        add_row(model.first[0, pixel], ONE, owed)
    return loss


@inlined
def _overlaps(block: ndarray, settings: Settings, pad: Scratchpad) -> None:
    """overlaps = block @ block.T + bias, since a bias is one more input that is always 1."""
    for t in range(len(block)):
        pad.overlaps[0, t] = settings.paper * pad.totals[t] + settings.bias
    for t in range(1, len(block)):
        copy(pad.overlaps[t], pad.overlaps[0])
    transpose(pad.transposed, block)
    overlaps, marks = pad.overlaps[: len(block), :], pad.by_image[:, :]
    add_product(overlaps, ONE, block[:, :], settings.paper, marks, pad.transposed[:, :])


@inlined
def _descend_upper(
    t: int, step: float32, settings: Settings, model: Model, pad: Scratchpad
) -> None:
    for layer in range(1, len(model.sizes)):
        below, width = pad.activations[layer - 1, t], model.widths[layer - 1]
        for node in range(model.sizes[layer]):
            change = step * pad.deltas[layer, t, node]
            add_row(model.upper[0, layer - 1, node, :width], change, below)
            model.biases[0, layer, node] += settings.bias * change
