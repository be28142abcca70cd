"""A research workspace for handwritten-digit networks: which one works, and why."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from digitlab.data.loading import load_data as load_data
    from digitlab.errors import DigitlabError as DigitlabError
    from digitlab.interop.estimator import DigitClassifier as DigitClassifier
    from digitlab.learners import Tuned as Tuned
    from digitlab.learners.keras import KerasModel as KerasModel
    from digitlab.model.config import Config as Config
    from digitlab.model.network import Network as Network
    from digitlab.prediction.reading import predict as predict
    from digitlab.report.report import Report as Report
    from digitlab.report.report import open_report as open_report
    from digitlab.study import Study as Study
    from digitlab.tracking.loading import load_network as load_network
    from digitlab.train import train_evaluate as train_evaluate
    from digitlab.training.gradients import check_gradients as check_gradients
    from digitlab.training.results import Result as Result
    from digitlab.workflows.comparison import compare as compare
    from digitlab.workflows.evaluation import evaluate as evaluate
    from digitlab.workflows.registration import register as register
    from digitlab.workflows.rerun import rerun as rerun

# Names load on first use, so that `digitlab --help` waits for no library.
_HOMES = {
    "Config": "model.config",
    "DigitClassifier": "interop.estimator",
    "DigitlabError": "errors",
    "KerasModel": "learners.keras",
    "Network": "model.network",
    "Report": "report.report",
    "Result": "training.results",
    "Study": "study",
    "Tuned": "learners",
    "check_gradients": "training.gradients",
    "compare": "workflows.comparison",
    "evaluate": "workflows.evaluation",
    "load_data": "data.loading",
    "load_network": "tracking.loading",
    "open_report": "report.report",
    "predict": "prediction.reading",
    "register": "workflows.registration",
    "rerun": "workflows.rerun",
    "train_evaluate": "train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"digitlab has no attribute {name!r}")
    return getattr(import_module(f"digitlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
