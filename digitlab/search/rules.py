"""Rules of thumb for the hidden layer's size.

A rule is a plain function of the input and output counts. Its result is rounded, and reports
call it by its name.
"""

import math
from collections.abc import Callable, Iterable

Rule = Callable[[int, int], float | tuple[float, ...]]


def named(name: str, rule: Rule) -> Rule:
    """Give a rule a name that a function can't have, such as its formula."""
    rule.__name__ = name
    return rule


log2_inputs = named("log2(in)", lambda inputs, outputs: math.log2(inputs))
geometric_mean = named("sqrt(in*out)", lambda inputs, outputs: math.sqrt(inputs * outputs))
halfway = named("(in+out)/2", lambda inputs, outputs: (inputs + outputs) / 2)
two_thirds = named("2/3 in+out", lambda inputs, outputs: 2 / 3 * inputs + outputs)


def sqrt_plus(extras: Iterable[int]) -> list[Rule]:
    """sqrt(in + out) + a, for each a."""

    def rule(a: int) -> Rule:
        return named(f"sqrt(in+out)+{a}", lambda inputs, outputs: math.sqrt(inputs + outputs) + a)

    return [rule(a) for a in extras]
