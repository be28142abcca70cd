"""Seed code that is not ours, and see whether it draws at all."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


class WatchedState(np.random.RandomState):
    """A `random_state` that clones share, so that their draws show in it too."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.first, self.was_sent = pickle.dumps(self.get_state()), False

    @property
    def was_used(self) -> bool:
        return self.was_sent or pickle.dumps(self.get_state()) != self.first

    def __deepcopy__(self, memo: Any) -> "WatchedState":
        return self

    def __reduce__(self) -> Any:
        self.was_sent = True  # to another process, where nobody watches
        return np.random.RandomState, (), self.get_state()


@contextmanager
def seeded_globally(seed: int, draws: list[bool]) -> Iterator[None]:
    """Seed the generators that libraries fall back on, and afterwards put them as they were.

    `draws` is told of each whether it was drawn from.
    """
    sources: list[tuple[Any, Any, Any]] = [
        (random.seed, random.getstate, random.setstate),
        (np.random.seed, np.random.get_state, np.random.set_state),
    ]
    if torch := sys.modules.get("torch"):
        sources.append((torch.manual_seed, torch.get_rng_state, torch.set_rng_state))
    before = [get() for _, get, _ in sources]
    for set_seed, _, _ in sources:
        set_seed(seed)
    seeded = [_frozen(get()) for _, get, _ in sources]
    try:
        yield
    finally:
        draws += [
            _frozen(get()) != state for (_, get, _), state in zip(sources, seeded, strict=True)
        ]
        draws.append(torch is None and "torch" in sys.modules)
        for (_, _, put), state in zip(sources, before, strict=True):
            put(state)


def _frozen(state: Any) -> bytes:
    return pickle.dumps(state if isinstance(state, tuple) else np.asarray(state))
