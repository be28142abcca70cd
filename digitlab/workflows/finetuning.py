"""The settings and the data with which a trained network goes on learning."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from digitlab.data.dataset import Dataset
from digitlab.data.images import DataWarning
from digitlab.data.loading import load_data
from digitlab.data.readers.folders import is_picture, is_sample
from digitlab.errors import DigitlabError
from digitlab.model.config import OWN_FILE, Config
from digitlab.model.layers import Conv, Dense
from digitlab.model.network import Network
from digitlab.prediction.pictures import digits_in
from digitlab.prediction.reading import label_in_name, rejects_non_digits
from digitlab.prediction.sources import pages_of
from digitlab.prediction.tables import files_in, on_models_scale


def gentle(network: Network) -> Config:
    """Small steps, and distortions that make a hundred pictures go further."""
    config = Config(
        optimizer="adam", learning_rate=0.001, schedule="cosine", batch_size=16, epochs=20
    )
    # Without more non-digits it would forget them, and then part numbers badly.
    return config.replace(affine=0.75, elastic=0.5, non_digits=0.5 * rejects_non_digits(network))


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


def is_picture_folder(data: Any) -> bool:
    is_folder = isinstance(data, str | os.PathLike) and Path(data).is_dir()
    return is_folder and any(map(is_picture, Path(data).rglob("*")))


def dataset_for(network: Network, data: Any) -> Dataset:
    """The data as the network reads it: pictures as `predict` prepares them, rows on its scale."""
    shape = network.style.shape
    if is_picture_folder(data):
        pixels, labels, notes = labelled_pictures(Path(data), network)
        for note in notes:
            warnings.warn(f"{note}, so it is left out", DataWarning, stacklevel=2)
        name = Path(data).resolve().name
        return load_data((pixels, labels), image_shape=shape, as_is=True, name=name)
    if (dataset := load_data(data)).image_shape != shape:
        sizes = ["{}x{}".format(*x) for x in (dataset.image_shape, shape)]
        raise DigitlabError(f"{dataset.name} has {sizes[0]} images, and the model reads {sizes[1]}")
    parts = [x for x in (dataset.train, dataset.test) if x]
    scaled = [on_models_scale(x.pixels.reshape(-1, *shape), network) for x in parts]
    if np.array_equal(scaled[0].ravel(), dataset.train.pixels.ravel()):
        return dataset
    pairs = [(x, np.array(dataset.classes)[y.labels]) for x, y in zip(scaled, parts, strict=True)]
    return replace(load_data(*pairs, as_is=True), name=dataset.name)


def labelled_pictures(folder: Path, network: Network) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The pictures named like 7/any.png or 7_any.png, prepared as `predict` prepares them.

    Returns rows of raw pixels, their labels, and a note on each file that is left out.
    """
    kept, notes = [], []
    for path, name in files_in(folder):
        inner = Path(name).relative_to(folder)
        found = (label_in_name(x, network) for x in (inner, *inner.parents))
        if (
            not is_sample(path)
            or (label := next((x for x in found if x is not None), None)) is None
        ):
            notes.append(f"{name} is no picture with one of the model's classes as its label")
            continue
        try:
            kept += [(_one_digit(page, name, network), label) for page in pages_of(path)]
        except DigitlabError as error:
            notes.append(str(error))
    pixels, labels = [x for x, _ in kept], [x for _, x in kept]
    if len(set(labels)) < 2:
        cause = f"{folder} has only pictures of {labels[0]}" if labels else notes[0]
        raise DigitlabError(f"{cause}: give pictures of several digits, as 7/any.png or 7_any.png")
    return np.array(pixels, np.float32).reshape(len(pixels), -1), np.array(labels), notes


def _one_digit(picture: Image.Image, name: str, network: Network) -> np.ndarray:
    """A digit that the model would cut in two is just what it has to learn."""
    if len(found := digits_in(picture, network, may_cut=False)) != 1:
        raise DigitlabError(f"{name} is " + (f"read as {len(found)} digits" if found else "blank"))
    return found[0].pixels
