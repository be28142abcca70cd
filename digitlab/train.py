"""Train one model, from new weights or from a stored network's."""

from collections.abc import Callable
from typing import Any

from digitlab.backends.cores import limited_to
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.learners import as_learner
from digitlab.model.config import Config
from digitlab.model.scoring import metric_name
from digitlab.training.results import Epoch, Result


def train_evaluate(
    config: Any,
    data: Any = "mnist",
    *,
    test: bool = False,
    on_epoch: Callable[[Epoch], bool | None] = lambda epoch: None,
    start_from: Any = None,
    metric: str = "accuracy",
    threads: int | None = None,
) -> Result:
    """Train a Config, a scikit-learn classifier or a KerasModel, and measure it.

    `data` is anything that `load_data` takes. The test images stay sealed unless `test` is true.
    `on_epoch` sees each epoch's record, and prunes the run by returning true. `metric` chooses the
    epoch that is kept. `start_from` is a network to fine-tune, as `load_network` takes it. Its
    layers then replace those of `config`, and `data` may be a folder of photos. The scratch
    backend uses the cores that are free, at most `threads`, and its weights don't depend on them.
    """
    options: dict[str, Any] = {"test": test, "on_epoch": on_epoch, "metric": metric_name(metric)}
    if start_from is not None:
        from digitlab.tracking.loading import load_network
        from digitlab.workflows.finetuning import dataset_for, fitted_to

        if not isinstance(config, Config):
            raise DigitlabError("only our own network can be fine-tuned: give a Config")
        options["start_from"] = start = load_network(start_from)
        config, data = fitted_to(start, config), dataset_for(start, data)
    with limited_to(threads):
        return as_learner(config).fit(load_data(data), **options)
