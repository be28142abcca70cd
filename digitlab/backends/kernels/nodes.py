"""What happens at each node, as tables: the activations, the losses and the optimisers."""

import math
from collections.abc import Callable
from typing import Any

from numpy import float32, int32, ndarray

from digitlab.backends.kernels.compiler import inlined, subroutine, switch
from digitlab.backends.kernels.lanes import flat
from digitlab.backends.kernels.rows import ONE, TWO, ZERO
from digitlab.backends.kernels.scalars import add_unordered, float_with_bits
from digitlab.model.activations import LEAK
from digitlab.model.losses import TINY
from digitlab.model.optimizers import ADAM_BETA_2, ADAM_EPSILON

# Smaller values are dropped before they decay into subnormal floats, which are very slow.
NEGLIGIBLE = float32(1e-30)
LOG2_E, LOG_TINY = float32(math.log2(math.e)), float32(math.log(TINY))
# The Taylor series of 2 ** x, highest power first: exact to float32 within a half of zero.
POWER_SERIES = tuple(float32(math.log(2) ** n / math.factorial(n)) for n in range(6, -1, -1))


@inlined
def exp(x: float32) -> float32:
    """The C library's exp takes one value a call. This one vectorises."""
    power = min(max(x * LOG2_E, float32(-40)), float32(40))
    exponent = int32(power + float32(127.5))  # rounded, and biased as a float32 stores it
    fraction = power - (float32(exponent) - float32(127))
    total = ZERO
    for coefficient in POWER_SERIES:
        total = total * fraction + coefficient
    return total * float_with_bits(exponent << 23)


@inlined
def sigmoid(z: float32) -> float32:
    return ONE / (ONE + exp(-z))


# Each as a = f(z), and as f'(z) in terms of a.
ACTIVATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "relu": (lambda z: ZERO if z < 0 else z, lambda a: float32(a > 0)),
    "leaky_relu": (
        lambda z: float32(LEAK) * z if z < 0 else z,
        lambda a: ONE if a > 0 else float32(LEAK),
    ),
    "sigmoid": (lambda z: sigmoid(z), lambda a: a * (ONE - a)),
    "tanh": (lambda z: TWO * sigmoid(TWO * z) - ONE, lambda a: ONE - a * a),
}


def _on_values(function: Any) -> Any:
    def apply(values: ndarray) -> None:
        for i in range(len(values)):
            values[i] = function(values[i])

    return inlined(apply)


def _on_errors(slope: Any) -> Any:
    def apply(errors: ndarray, values: ndarray, share: float32) -> None:
        for i in range(len(errors)):
            errors[i] *= slope(values[i] * share)

    return inlined(apply)


_activate = switch(_on_values(inlined(function)) for function, _ in ACTIVATIONS.values())
_apply_slope = switch(_on_errors(inlined(slope)) for _, slope in ACTIVATIONS.values())


@subroutine
def activate(kind: int, values: ndarray) -> None:
    _activate(kind, (values,))


@subroutine
def apply_slope(kind: int, errors: ndarray, values: ndarray, share: float32) -> None:
    """Turn errors into deltas. `values * share` are the activations before dropout scaled them."""
    _apply_slope(kind, (errors, values, share))


# A loss takes one image's outputs and targets. It fills in the deltas, and returns the loss.


@inlined
def cross_entropy(outputs: ndarray, targets: ndarray, deltas: ndarray) -> float:
    loss = 0.0
    for i in range(len(targets)):
        deltas[i] = outputs[i] - targets[i]
    for i in range(len(targets)):
        if targets[i]:
            loss -= targets[i] * _log(outputs[i])
    return loss


@inlined
def binary_cross_entropy(outputs: ndarray, targets: ndarray, deltas: ndarray) -> float:
    loss = 0.0
    for i in range(len(targets)):
        deltas[i] = outputs[i] - targets[i]
        loss -= targets[i] * _log(outputs[i]) + (ONE - targets[i]) * _log(ONE - outputs[i])
    return loss


@inlined
def squared_error(outputs: ndarray, targets: ndarray, deltas: ndarray) -> float:
    loss = 0.0
    for i in range(len(targets)):
        error = outputs[i] - targets[i]
        deltas[i] = error * outputs[i] * (ONE - outputs[i])
        loss += error * error / TWO
    return loss


@inlined
def _log(probability: float32) -> float32:
    return LOG_TINY if probability < TINY else float32(math.log(probability))


LOSSES = {x.__name__: x for x in (cross_entropy, binary_cross_entropy, squared_error)}
output_loss = switch(LOSSES.values())


@subroutine
def to_outputs(is_softmax: bool, sums: ndarray, classes: int) -> None:
    """Turn the last layer's sums into outputs, in place. Whole rows at once vectorise."""
    values = flat(sums)
    for image in range(len(sums) if is_softmax else 0):
        highest = sums[image, 0]
        for i in range(classes):
            highest = max(highest, sums[image, i])
        for i in range(sums.shape[1]):
            sums[image, i] -= highest
    for i in range(len(values)):
        values[i] = exp(values[i]) if is_softmax else sigmoid(values[i])
    for image in range(len(sums) if is_softmax else 0):
        total = ZERO
        for i in range(classes):
            total += sums[image, i]
        for i in range(sums.shape[1]):
            sums[image, i] /= total


# An optimiser is a rule for its step size, and a rule for one parameter. The latter gives the
# step, and the new values of its two memories.


def _sgd(gradient: Any, velocity: Any, square: Any, rate: Any, momentum: Any) -> Any:
    step = momentum * velocity - rate * gradient
    return step, step, square


def _adam(gradient: Any, velocity: Any, square: Any, rate: Any, momentum: Any) -> Any:
    velocity += (ONE - momentum) * (gradient - velocity)
    square += float32(1 - ADAM_BETA_2) * (gradient * gradient - square)
    step = -rate * velocity / (math.sqrt(square) + float32(ADAM_EPSILON))
    return step, velocity, ZERO if square < NEGLIGIBLE else square


OPTIMIZERS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "sgd": (lambda steps, momentum: 1.0, _sgd),
    "adam": (
        lambda steps, momentum: (1 - ADAM_BETA_2**steps) ** 0.5 / (1 - momentum**steps),
        _adam,
    ),
}


def _on_parameters(rule: Any) -> Any:
    def apply(arrays: Any, rate: float32, momentum: float32, factors: Any) -> float32:
        (values, velocity, square, gradient), (mean, l2, shrink), squares = arrays, factors, ZERO
        for i in range(len(values)):
            value = values[i]
            squares = add_unordered(squares, value * value)
            slope = (gradient[i] + l2 * value) * mean
            step, speed, square[i] = rule(slope, velocity[i], square[i], rate, momentum)
            velocity[i] = ZERO if abs(speed) < NEGLIGIBLE else speed
            values[i], gradient[i] = value * shrink + step, ZERO
        return squares

    return inlined(apply)


bias_correction = switch(inlined(factor) for factor, _ in OPTIMIZERS.values())
_descend = switch(_on_parameters(inlined(rule)) for _, rule in OPTIMIZERS.values())


@subroutine
def descend(kind: int, arrays: Any, rate: float32, momentum: float32, factors: Any) -> float32:
    """Step parameters downhill and clear their gradient. Return their sum of squares before it.

    `arrays` are the values, the optimiser's two memories and the gradient of the summed loss.
    `factors` are 1 / images, the L2 penalty, and what weight decay leaves of a value.
    """
    return _descend(kind, (arrays, rate, momentum, factors))
