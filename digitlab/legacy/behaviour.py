"""Whether today's code computes as that of a study of format 1 did, which stored no probes."""

import numpy as np

from digitlab.analysis.records import Details, Run
from digitlab.data.dataset import Dataset
from digitlab.training.loop import train_evaluate

AGREEMENT = 0.02  # of the first epoch's loss


def retrains_alike(runs: list[Run], dataset: Dataset, details: Details) -> bool:
    """Retrain an epoch of one run on each backend."""
    sound = sorted((x for x in runs if x.score), key=lambda x: (-x.config.rate, -x.parameters))
    for run in {(x.config.backend, x.config.compiled): x for x in sound}.values():
        again = train_evaluate(run.config, dataset, on_epoch=lambda epoch: True).history
        losses = [x.train_loss for x in again], details.curve(run, "train_loss")[:1]
        if not again or not np.allclose(*losses, AGREEMENT):
            return False
    return True
