"""Fine-tuning. `digits` has other writers than MNIST, so it serves as someone's own pictures."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from digitlab import Config, DigitlabError, load_network, predict, train_evaluate
from tests.helpers import command


def write_pictures(folder, images):
    for number, (row, label) in enumerate(zip(images.pixels, images.labels, strict=True)):
        picture = Image.fromarray(255 - 15 * np.pad(row.reshape(8, 8), 2))
        Path(folder, str(label)).mkdir(parents=True, exist_ok=True)
        picture.resize((72, 96), Image.Resampling.BICUBIC).save(f"{folder}/{label}/{number}.png")


def test_a_hundred_pictures_help_and_the_run_can_be_rerun(champion, digits):
    write_pictures("mine", digits.train[:100])
    write_pictures("unseen", digits.test)
    arguments = "--start-from", "models:/mnist@champion", "--data", "mine", "--register", "--json"
    result = command("train", *arguments).json
    rows = {row["data"]: row for row in result["fine_tuning"]}
    assert rows.keys() == {"mine, validation", "mine, test", "mnist, validation"}
    assert rows["mnist, validation"]["after"] > 0.9
    before, after = (
        np.mean([x.label != x.truth for x in predict("unseen", f"models:/{name}@champion")])
        for name in ("mnist", "mine")
    )
    assert after < 0.7 * before
    assert command("rerun", result["run_id"], "--json").json["matches"]


def test_data_may_lack_classes_and_have_another_scale(champion, mnist):
    some = mnist.train[np.flatnonzero(np.isin(mnist.train.labels, [4, 9]))[:300]]
    config = Config(epochs=1, learning_rate=1e-5)
    result = train_evaluate(config, (some.pixels / 255, some.labels), start_from=load_network())
    assert (result.config.hidden, result.network.classes) == ((128,), mnist.classes)
    assert result.validation_accuracy > 0.9


def test_other_layers_or_images_are_refused(champion):
    with pytest.raises(DigitlabError, match="leave hidden out"):
        train_evaluate(Config(hidden=7), start_from="models:/mnist@champion")
    with pytest.raises(DigitlabError, match="8x8 images, and the model reads 28x28"):
        train_evaluate(Config(), "digits", start_from="models:/mnist@champion")
