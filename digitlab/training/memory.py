"""Refuse a network that won't fit in memory, before anything is allocated."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.predictor import CHUNK
from digitlab.training.initial import conv_maps, parameter_count

WORKER_BYTES = {"scratch": 0.25e9, "sklearn": 0.3e9, "keras": 0.9e9}  # Python and the libraries
CGROUP = Path("/sys/fs/cgroup")
# A control group's limit and statistics, and the entry of what it can't give back, in v2 and v1.
CGROUP_FILES = ("memory.max", "anon"), ("memory.limit_in_bytes", "total_rss")


def check_memory(config: Config, dataset: Dataset, workers: int = 0) -> None:
    """For one training in this process, or for one in each of so many new processes."""
    maps = conv_maps(config, dataset.full_shape)[0]
    per_image = sum(config.hidden) + 4 * sum(map(math.prod, maps[1:]))
    patches = sum(math.prod(x) for x in maps[:-1]) * config.kernel_size**2
    rows = min(config.batch_size, len(dataset.train)) + CHUNK
    # Weights, their transpose, gradients, the optimiser's two, the first, best and latest epochs,
    # and the temporary arrays of a step, a draw or a comparison.
    floats = 18 * parameter_count(config, dataset) + rows * (6 * per_image + patches)
    own = WORKER_BYTES.get(config.backend, WORKER_BYTES["scratch"])
    needed, free = 4 * floats * max(workers, 1) + own * workers, free_memory()
    if needed > free:
        remedy = "fewer nodes" + (f", or fewer than {workers} workers" if workers > 1 else "")
        raise DigitlabError(
            f"hidden {config.as_text()['hidden']} needs about {needed / 1e9:,.1f} GB of memory "
            f"and {free / 1e9:,.1f} GB is free: choose {remedy}"
        )


def free_memory() -> int:
    """The machine's, or less where a container or a batch job sets a limit."""
    free, folders = psutil.virtual_memory().available, {CGROUP, CGROUP / "memory"}
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers in ("", "memory"):
                own = CGROUP / controllers / path.lstrip("/")
                folders |= {own, *own.parents}
    for folder in folders:
        for limit, used in CGROUP_FILES:
            with suppress(OSError, ValueError):  # no such group, or "max"
                words = (folder / "memory.stat").read_text().split()
                room = int((folder / limit).read_text()) - int(words[words.index(used) + 1])
                free = min(free, room)
    return free
