"""Any architecture that a function builds with Keras, as a learner."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.learners import Learner
from digitlab.learners.code import as_text, fingerprint
from digitlab.learners.seeding import seeded_globally
from digitlab.model.config import Config
from digitlab.model.predictor import Predictor
from digitlab.model.setting import Setting
from digitlab.training.loop import train_with
from digitlab.training.results import Result

# The settings of Config that are the builder's business.
OF_LAYERS = {"backend", "compiled", "backprop", "conv", "kernel_size", "hidden", "activation"}
OF_LAYERS |= {"padding", "bias", "init", "init_scale", "dropout"}
OF_COMPILING = "optimizer", "momentum", "weight_decay", "loss", "label_smoothing", "targets"
OF_TRAINING = [name for name in Config.model_fields if name not in OF_LAYERS]


class KerasModel:
    """`build(image_shape, classes)` gets (height, width, channels) and the number of classes.

    The settings are those of `Config` that don't describe layers, and keywords that `build` names.
    """

    def __init__(self, build: Callable[..., Any], /, **settings: Any) -> None:
        self.build, self.settings = build, settings

    def __repr__(self) -> str:
        given = [as_text(self.build), *(f"{name}={x!r}" for name, x in self.settings.items())]
        return f"KerasModel({', '.join(given)})"


@dataclass(frozen=True, eq=False)
class KerasLearner(Learner):
    model: KerasModel
    kind = "keras"

    @classmethod
    def of(cls, model: KerasModel, name: str = "") -> Self:
        try:
            if hasattr(model.build, "train_on_batch"):
                raise TypeError("it is a model already")
            inspect.signature(model.build).bind_partial((28, 28, 1), 10)
        except (TypeError, ValueError) as error:
            raise DigitlabError(
                f"KerasModel needs a function build(image_shape, classes), not this one ({error})"
            ) from None
        return cls(model, code=fingerprint([model.build, model.settings]), name=name).replace()

    @cached_property
    def config(self) -> Config:
        return Config(**{x: y for x, y in self.model.settings.items() if x in OF_TRAINING})

    @cached_property
    def options(self) -> dict[str, Any]:
        """The keywords for `build`."""
        parameters = list(inspect.signature(self.model.build).parameters.values())[2:]
        named = [x.name for x in parameters]
        takes_any = any(x.kind == x.VAR_KEYWORD for x in parameters)
        options = {}
        for name, value in self.model.settings.items():
            if name in named or (takes_any and name not in OF_TRAINING):
                options[name] = value
            elif name in OF_LAYERS:
                raise DigitlabError(f"{name} describes layers: make it a keyword of your `build`")
            elif name not in OF_TRAINING:
                [nearest] = difflib.get_close_matches(name, [*named, *OF_TRAINING], 1, 0)
                raise DigitlabError(
                    f"KerasModel has no setting {name!r}: did you mean {nearest!r}?"
                )
        return options

    @cached_property
    def own_setting(self) -> Setting:
        values = {x: y for x, y in self.config.setting.values.items() if x in OF_TRAINING}
        values |= {name: as_text(value) for name, value in self.options.items()}
        telling = "build", *(name for name in self.model.settings if name in values)
        key = f"{self.code} {fingerprint([self.config.setting.key, self.options])}"
        return Setting(
            {"build": as_text(self.model.build), **values}, key, self.config.seed, telling
        )

    @property
    def hold_out(self) -> bool:
        return self.config.hold_out

    def replace(self, **changes: Any) -> Self:
        changed = replace(self, model=KerasModel(self.model.build, **self.model.settings | changes))
        changed.own_setting  # noqa: B018  (which refuses a wrong setting now)
        return changed

    def fit(self, dataset: Dataset, **options: Any) -> Result:
        from digitlab.backends.keras_model import Trainer

        with seeded_globally(self.seed, []):
            trainer = Trainer.of(self.model.build, self.options, self.config, dataset)
            result = train_with(trainer, dataset, **options)
        own = OF_COMPILING if trainer.is_compiled else ()
        if idle := [name for name in own if name in self.model.settings]:
            result = replace(result, remark=f"it comes compiled, so {idle[0]} had no effect")
        network = trainer.settled(result.network)
        return replace(result, config=self, network=network, parameters=trainer.parameters)

    def pack(self, predictor: Predictor) -> Predictor:
        from digitlab.interop.keras import pack

        return pack(predictor)
