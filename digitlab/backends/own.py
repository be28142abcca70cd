"""A user's own Python file as a backend.

Such a backend is pinned as "path.py@digest" before it trains. An edit therefore makes another
backend, which mixes with no earlier run, and a study goes on with the text that it started with.
"""

import difflib
import functools
import hashlib
import importlib.util
import linecache
import sys
import traceback
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.backends import reference
from digitlab.errors import DigitlabError
from digitlab.model.activations import Curve, function_of
from digitlab.model.config import OWN_FILE
from digitlab.model.network import Network
from digitlab.model.optimizers import Memory

SOURCES: dict[str, str] = {}  # the text of each pinned backend; a study sends it to its workers


def pin(backend: Any, folders: Iterable[Path] = ()) -> Any:
    """Read a file from the current folder or one of `folders`. Built-in names pass through."""
    if not (match := OWN_FILE.fullmatch(str(backend))) or backend in SOURCES:
        return backend
    path = next(filter(Path.is_file, (x / match[1] for x in (Path(), *folders))), None)
    if path is None:
        raise DigitlabError(f"{match[1]} does not exist: `digitlab init .` supplies an example")
    text = importlib.util.decode_source(path.read_bytes())
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    if match[2] not in (None, digest):
        raise DigitlabError(
            f"{match[1]} has been edited since version {match[2]}: put back the copy among that "
            f"run's artifacts, or train today's file with --backend {match[1]}"
        )
    SOURCES[pinned := f"{Path(match[1]).as_posix()}@{digest}"] = text
    return pinned


def load(backend: str) -> type[reference.Trainer]:
    return _load(pin(backend))


@functools.cache
def _load(backend: str) -> type[reference.Trainer]:
    text, module = SOURCES[backend], types.ModuleType(f"digitlab_own_{backend[-8:]}")
    module.__file__, sys.modules[module.__name__] = backend[:-9], module
    linecache.cache[backend] = len(text), None, text.splitlines(True), backend  # for tracebacks
    try:
        exec(compile(text, backend, "exec"), vars(module))
    except Exception as error:
        raise DigitlabError(
            f"{backend[:-9]} can't be loaded: {type(error).__name__}: {error}"
        ) from error
    trainer: Any = getattr(module, "Trainer", None)
    if not (isinstance(trainer, type) and issubclass(trainer, reference.Trainer)):
        raise DigitlabError(f"{backend[:-9]} needs a `class Trainer(reference.Trainer)`")
    for name in vars(trainer).keys() - dir(reference.Trainer):
        if meant := difflib.get_close_matches(name, dir(reference.Trainer), 1, 0.85):
            raise DigitlabError(f"{backend[:-9]} has a method {name}: did you mean {meant[0]}?")
    return type("Trainer", (_Tabulated, trainer), {})


@contextmanager
def _located(backend: str) -> Iterator[None]:
    """Name the line of the user's file at which an error arose."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [x.lineno for x in frames if x.filename.startswith(backend)]
        if isinstance(error, DigitlabError) or not lines:
            raise
        cause = f"{type(error).__name__}: {error}"
        raise DigitlabError(
            f"{backend.partition('.py@')[0]}.py, line {lines[-1]}: {cause}"
        ) from error


class _Tabulated(reference.Trainer):
    """Hands back a Network that computes what the user's code does, and holds none of it."""

    def train(self, inputs: np.ndarray, labels: np.ndarray, rate: float) -> float:
        self.examples = inputs[:32].copy()
        with _located(self.config.backend):
            return super().train(inputs, labels, rate)

    def update(
        self, parameter: np.ndarray, gradient: np.ndarray, past: Memory, rate: float
    ) -> None:
        is_watched = past.steps == 1 and parameter is self.parameters[-2] and rate > 1e-6
        before = parameter.copy() if is_watched and gradient.any() else None
        super().update(parameter, gradient, past, rate)
        if before is not None and np.array_equal(before, parameter):
            raise DigitlabError(
                f"`update` in {self.config.backend} changes no weight: write `parameter -= ...`"
            )

    def network(self) -> Network:
        network, curve = super().network(), Curve.of(self.activation)
        if not np.allclose(
            curve.values, Curve.of(function_of(self.config.activation)).values, 1e-7, 0
        ):
            hidden = (replace(layer, activation=curve) for layer in network.layers[:-1])
            network = replace(network, layers=(*hidden, network.layers[-1]))
        config, self.config = self.config, self.config.replace(dropout=0)
        own = self.forward(self.examples, self.kept_nodes(0))
        self.config = config
        difference = np.abs(own - network.forward(self.examples)).max(axis=1)
        if np.median(difference) > 0.01:
            raise DigitlabError(
                f"{config.backend} computes outputs that a stored model can't: its activation must "
                "depend on each node's sum alone, and its layers must stay as they are"
            )
        return network
