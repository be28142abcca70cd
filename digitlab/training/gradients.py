"""Check a NumPy backend's backpropagation against finite differences."""

import numpy as np

from digitlab.backends import own, reference
from digitlab.data.dataset import Dataset, Split
from digitlab.errors import DigitlabError
from digitlab.model.config import OWN_FILE, Config
from digitlab.training.initial import initial_network

NUDGE, TOLERANCE = 1e-6, 1e-4


def gradient_fault(config: Config) -> str:
    """What is wrong with a user's own backend. That may be meant, so it only warns."""
    try:
        if OWN_FILE.fullmatch(config.backend):
            check_gradients(own.load(config.backend), config)
    except DigitlabError as error:
        return f"In {config.backend}, {error}"
    return ""


def check_gradients(trainer: type[reference.Trainer], config: Config | None = None) -> float:
    """Return the worst relative error, or raise DigitlabError naming the layer at fault.

    It tries a small network with the settings of `config`, from the outputs back, since a wrong
    delta spoils every layer below it.
    """
    config, random = config or Config(), np.random.default_rng(0)
    small = {"hidden": (6, 5), "conv": (2, 3)[: len(config.conv)], "kernel_size": 3}
    config = config.replace(**small, init="normal", init_scale=0.5, backprop="textbook")
    side, labels = 11 if config.conv else 3, np.array([0, 1, 2, 1, 0])
    inputs = random.random((len(labels), side * side))
    data = Dataset("check", (side, side), (0, 1), (0, 1, 2), Split(inputs, labels), None)
    start = initial_network(config, data, random)
    biases = (random.normal(0, 0.5, len(x)) * config.bias for x in start.biases)
    model = trainer(config, start.with_parameters((x.astype(float) for x in start.weights), biases))
    kept, targets = model.kept_nodes(len(labels)), model.targets[labels].astype(float)
    gradients = model.backward(outputs := model.forward(inputs, kept), targets)
    if np.ndim(model.loss(outputs, targets)) == 0:
        raise DigitlabError("`loss` gives one number: give one for each output, or for each image")

    def slope_by(parameter: np.ndarray, index: tuple[int, ...]) -> float:
        losses, value = [], parameter[index]
        for nudge in NUDGE, -NUDGE:
            parameter[index] = value + nudge
            losses.append(model.total_loss(model.forward(inputs, kept), targets) / len(labels))
        parameter[index] = value
        return (losses[0] - losses[1]) / (2 * NUDGE)

    worst, count = 0.0, len(model.layers)
    for number in reversed(range(0, 2 * count, 1 if config.bias else 2)):
        parameter, layer = model.parameters[number], number // 2 + 1
        measured = np.array([slope_by(parameter, i) for i in np.ndindex(parameter.shape)])
        error = np.abs(gradients[number].ravel() - measured).max()
        worst = max(float(error / max(np.abs(measured).max(), 1e-4)), worst)
        if not worst < TOLERANCE:
            name, suspect = f"hidden layer {layer}", "`slope` the derivative of `activation`"
            if layer == count:
                name, suspect = "the output layer", "`output_delta` the derivative of `loss`"
            raise DigitlabError(
                f"the gradient is first wrong in {name} (layer {layer} of {count}), by "
                f"{worst:.2%} of its size: is {suspect}?"
            )
    return worst
