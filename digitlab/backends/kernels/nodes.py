"""What happens at each node: activations, their slopes, the loss and the optimiser's step."""

import math

from numpy import float32, int32, ndarray

from digitlab.backends import ADAM_BETA_2, ADAM_EPSILON
from digitlab.backends.kernels.compiler import inlined
from digitlab.backends.kernels.lanes import float_with_bits
from digitlab.backends.kernels.rows import ONE, TWO, ZERO
from digitlab.backends.kernels.state import CROSS_ENTROPY, RELU, SIGMOID, SQUARED_ERROR, Settings
from digitlab.model.metrics import TINY

# Smaller values are dropped before they decay into subnormal floats, which are very slow.
NEGLIGIBLE = float32(1e-30)
LOG2_E = float32(math.log2(math.e))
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
def activate(sums: ndarray, activation: int) -> None:
    if activation == RELU:
        for i in range(len(sums)):
            sums[i] = ZERO if sums[i] < 0 else sums[i]
    else:
        # tanh(z) = 2 sigmoid(2 z) - 1
        gain = ONE if activation == SIGMOID else TWO
        for i in range(len(sums)):
            sums[i] = gain / (ONE + exp(-gain * sums[i])) - (gain - ONE)


@inlined
def apply_slope(delta: ndarray, error: ndarray, values: ndarray, activation: int) -> None:
    if activation == RELU:
        for i in range(len(delta)):
            delta[i] = error[i] * float32(values[i] > 0)
    else:
        floor = ZERO if activation == SIGMOID else -ONE
        for i in range(len(delta)):
            delta[i] = error[i] * (values[i] - floor) * (ONE - values[i])


@inlined
def judge(sums: ndarray, label: int, error: ndarray, delta: ndarray, settings: Settings) -> float:
    """From one image's output sums, fill in its error and delta, and return its loss."""
    loss = 0.0
    if settings.loss == CROSS_ENTROPY:
        highest, total = sums[0], ZERO
        for value in sums:
            highest = max(highest, value)
        for i in range(len(sums)):
            sums[i] = exp(sums[i] - highest)
            total += sums[i]
        for i in range(len(sums)):
            delta[i] = error[i] = sums[i] / total - float32(i == label)
        return -math.log(max(sums[label] / total, TINY))
    activate(sums, SIGMOID)
    for i in range(len(sums)):
        output, target = sums[i], settings.right if i == label else settings.wrong
        delta[i] = error[i] = output - target
        if settings.loss == SQUARED_ERROR:
            delta[i] *= output * (ONE - output)
            loss += float(error[i] * error[i] / TWO)
        else:
            chance = min(max(output, TINY), 1 - TINY)
            loss -= float(target * math.log(chance) + (1 - target) * math.log(1 - chance))
    return loss


@inlined
def descend(
    values: ndarray,
    velocity: ndarray,
    square: ndarray,
    gradient: ndarray,
    decay: float32,
    rate: float32,
    settings: Settings,
) -> float32:
    """Step one row of parameters downhill, and return the sum of their squares before it."""
    momentum, squares = settings.momentum, ZERO
    if settings.adam:
        for i in range(len(values)):
            squares += values[i] * values[i]
            slope = gradient[i] + decay * values[i]
            mean = velocity[i] + (ONE - momentum) * (slope - velocity[i])
            size = square[i] + float32(1 - ADAM_BETA_2) * (slope * slope - square[i])
            velocity[i] = ZERO if abs(mean) < NEGLIGIBLE else mean
            square[i] = ZERO if size < NEGLIGIBLE else size
            values[i] -= rate * mean / (math.sqrt(size) + float32(ADAM_EPSILON))
    else:
        for i in range(len(values)):
            squares += values[i] * values[i]
            step = momentum * velocity[i] - rate * (gradient[i] + decay * values[i])
            velocity[i] = ZERO if abs(step) < NEGLIGIBLE else step
            values[i] += step
    return squares
