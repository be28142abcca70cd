"""Train one network, from new weights or from a stored model's."""

from collections.abc import Callable
from typing import Any

from digitlab.model.config import Config
from digitlab.training import loop
from digitlab.training.results import Epoch, Result


def train_evaluate(
    config: Config,
    data: Any = "mnist",
    *,
    test: bool = False,
    on_epoch: Callable[[Epoch], bool | None] = lambda epoch: None,
    start_from: Any = None,
    metric: str = "accuracy",
) -> Result:
    """Train a network on anything that `load_data` takes, and measure it.

    The test images stay sealed unless `test` is true. `on_epoch` sees each epoch's record, and
    prunes the run by returning true. `start_from` is a model to fine-tune, as `load_network` takes
    it. Its layers then replace those of `config`, and `data` may be a folder of photos.
    `metric` chooses the epoch that is kept.
    """
    if start_from is not None:
        from digitlab.tracking.loading import load_network
        from digitlab.workflows.finetuning import dataset_for, fitted_to

        start_from = load_network(start_from)
        config, data = fitted_to(start_from, config), dataset_for(start_from, data)
    return loop.train_evaluate(
        config, data, test=test, on_epoch=on_epoch, start_from=start_from, metric=metric
    )
