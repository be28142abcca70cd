"""The settings and the data with which a trained network goes on learning."""

from dataclasses import replace
from typing import Any

import numpy as np

from digitlab.data.dataset import Dataset, Source
from digitlab.data.images import Options, keys_of
from digitlab.data.loading import assemble, load, load_data
from digitlab.errors import DigitlabError
from digitlab.model.config import OWN_FILE, Config
from digitlab.model.layers import Conv, Dense
from digitlab.model.network import Network
from digitlab.prediction.examples import parts_for, without_strangers
from digitlab.training.pen import draw


def fine_tuning_config(network: Network) -> Config:
    """Small steps, and distortions that make a hundred pictures go further."""
    config = Config(
        optimizer="adam", learning_rate=0.001, schedule="cosine", batch_size=16, epochs=20
    )
    non_digits = 0.5 if rejects_non_digits(network) else 0.0  # or it would forget them
    return config.replace(affine=0.75, elastic=0.5, non_digits=non_digits)


def rejects_non_digits(network: Network) -> bool:
    """Whether it is a model of digits that does not take an X for one."""
    if network.preparation.mean_photo or list(map(str, network.classes)) != list("0123456789"):
        return False
    y, x = np.tile(np.linspace(-1, 1, 50), 2), np.repeat([1, -1], 50)
    crosses = np.array([np.c_[y, width * x * y, 0 * y] for width in (0.7, 1, 1.3)], np.float32)
    scores = network.scores(network.style.raw(draw(crosses, network.style)))
    return bool(np.ptp(scores, axis=1).max() <= 0.15)


def fitted_to(network: Network, config: Config) -> Config:
    """`config` with the network's layers and preparation. One that asks for others is refused."""
    if not isinstance(network, Network):
        raise DigitlabError("only our own network can be fine-tuned, and this is another model")
    stages = [layer for layer in network.layers if isinstance(layer, Conv)]
    own: dict[str, Any] = {
        "conv": tuple(len(layer.bias) for layer in stages),
        "hidden": tuple(len(x.bias) for x in network.layers[:-1] if isinstance(x, Dense)),
        "deskew": network.preparation.deskew,
        "input_range": network.preparation.input_range,
    }
    if stages:
        own["kernel_size"] = len(stages[0].weights)
        config = config.replace(padding=stages[0].padding)
    if isinstance(activation := network.layers[0].activation, str):
        own |= {"activation": activation} if network.layers[1:] else {}
    elif not OWN_FILE.fullmatch(config.backend):
        raise DigitlabError("the model has an activation of your own: give its file as the backend")
    if (output := network.layers[-1].activation) != config.output:
        own["loss"] = "cross_entropy" if output == "softmax" else "binary_cross_entropy"
    for name, value in own.items():
        if getattr(config, name) not in (value, Config.model_fields[name].default):
            raise DigitlabError(f"the model to start from has {name} {value}: leave {name} out")
    return config.replace(**own)


def dataset_for(network: Network, data: Any) -> Dataset:
    """The data as the network reads it. `data` is a Source, or anything that `load_data` takes."""
    name, parts, has_test = parts_for(network, data)
    parts = without_strangers(parts, network)
    if not any(x.pictures for x in parts):
        dataset = load(data) if isinstance(data, Source) else load_data(data)
        count = len(dataset.train) + len(dataset.test or ())
        as_it_was = np.isin(keys_of(parts[0].pixels[:100]), dataset.train.keys).any()
        if as_it_was and count == sum(len(x.pixels) for x in parts):
            return dataset
    if len(np.unique(np.asarray(parts[0].labels))) < 2:
        raise DigitlabError(f"{name}: give pictures of several classes, as 7/any.png or 7_any.png")
    style, are_photos = network.style, bool(network.preparation.mean_photo)
    scale = min(style.paper, style.ink), max(style.paper, style.ink)
    source = Source(parts, pixel_range=scale, are_photos=are_photos)  # type: ignore[arg-type]
    return replace(assemble(source, parts, has_test, Options(as_is=True)), name=name, pictures="")
