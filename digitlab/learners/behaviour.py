"""What the training code computes, so that runs of different code are never pooled.

Versions and source text would flag every harmless upgrade. So a few small networks take a few
steps, which is too short for rounding to grow and long enough for any other rule to show.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from digitlab import backends
from digitlab.backends.own import SOURCES
from digitlab.data.dataset import Dataset
from digitlab.learners import Learner
from digitlab.model.config import Config
from digitlab.training.gradients import gradient_fault
from digitlab.training.initial import initial_network
from digitlab.training.loop import train_evaluate

IMAGES, MOST_PROBES = 48, 12
AGREEMENT = 2e-3

Figures = list[list[float]]
_measured: dict[tuple[Config, str], list[float]] = {}  # code does not change within a process


@dataclass(frozen=True)
class Behaviour:
    probes: tuple[Config, ...]
    figures: Figures
    sources: dict[str, str] = field(default_factory=dict)  # of users' own backends
    remarks: list[str] = field(default_factory=list)  # on those whose gradients are wrong

    def agrees_with(self, figures: Figures) -> bool:
        return np.shape(figures) == np.shape(self.figures) and np.allclose(
            figures, self.figures, AGREEMENT, 1e-7
        )

    def holds_here(self, dataset: Dataset) -> bool:
        SOURCES.update(self.sources)
        return self.agrees_with(measure(self.probes, sample_of(dataset)))


def examination(learners: list[Learner]) -> Callable[[Dataset], Behaviour]:
    """A call for a worker, on a sample of the data. Other models' code is in their identity."""
    configs = [x.model for x in learners if x.kind == "network"]
    sources = {x.backend: SOURCES[x.backend] for x in configs if x.backend in SOURCES}
    return partial(_examine, configs, sources)


def _examine(configs: list[Config], sources: dict[str, str], sample: Dataset) -> Behaviour:
    """Refuse what a backend lacks, and measure the code. A worker does this for its coordinator."""
    SOURCES.update(sources)
    for config in configs:
        backends.load(config)
    probes = _probes_for(configs)
    remarks = [text for x in {x.backend: x for x in probes}.values() if (text := gradient_fault(x))]
    return Behaviour(probes, measure(probes, sample), sources, remarks)


def _probes_for(configs: Iterable[Config]) -> tuple[Config, ...]:
    """A small, tame version of each kind of training that a study may run.

    Stored studies hold figures of these, so a change here keeps them from resuming.
    """
    small = {
        config.replace(
            hidden=(12,) * len(config.hidden),
            conv=(3,) * len(config.conv),
            train_size=None,
            batch_size=min(config.batch_size, 8),
            **{"learning_rate": None, "epochs": 2, "hold_out": False, "patience": None, "seed": 0},
        )
        for config in configs
    }
    ordered = sorted(small, key=lambda config: config.setting.key)
    return tuple(ordered[:: -(-len(ordered) // MOST_PROBES) or 1])


def sample_of(dataset: Dataset) -> Dataset:
    images = dataset.train[np.arange(0, len(dataset.train), -(-len(dataset.train) // IMAGES))]
    whole = replace(dataset, training_limit=None, fold=None, held_out=None, is_stratified=True)
    return replace(whole, train=images, test=None)


def measure(probes: Iterable[Config], sample: Dataset) -> Figures:
    """For each probe, its last loss and how far its first and last weights and its biases moved."""
    for config in probes:
        if (key := (config, sample.fingerprint)) not in _measured:
            end = (result := train_evaluate(config, sample)).network
            start = initial_network(config, sample, np.random.default_rng(config.seed).spawn(2)[0])
            moves = [np.abs(end.weights[i] - start.weights[i]).mean() for i in (0, -1)]
            moves.append(np.abs(end.biases[-1] - start.biases[-1]).mean())
            _measured[key] = [float(f"{x:.6g}") for x in (result.metrics.loss, *moves)]
    return [_measured[config, sample.fingerprint] for config in probes]
