"""The learning rate over time."""

import math
from collections.abc import Callable
from typing import NamedTuple

WARM_UP = 0.25  # the share of one cycle that the rate spends rising


class Schedule(NamedTuple):
    share: Callable[[float], float]  # of the full rate, as training goes from 0 to 1
    step: int | None = None  # the images after which the rate changes; by default, an epoch


def _one_cycle(progress: float) -> float:
    return min(0.04 + 0.96 * progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


SCHEDULES = {
    "constant": Schedule(lambda progress: 1),
    "cosine": Schedule(lambda progress: (1 + math.cos(math.pi * progress)) / 2),
    "one_cycle": Schedule(_one_cycle, step=256),
}
