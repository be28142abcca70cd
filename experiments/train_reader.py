"""Train the shipped reader again, on scenes made from MNIST and fonts, and log it to MLflow.

example:
  python experiments/train_reader.py --out reader.npz
  digitlab predict photo.jpg --model reader.npz
"""

import argparse
import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features
from loky import ProcessPoolExecutor, cpu_count
from reader.scenes import IGNORED, TALL, WIDE, batch

from digitlab import Config, Network, load_network, train_evaluate
from digitlab.cli.shell import execute, say
from digitlab.errors import DigitlabError
from digitlab.model import detector
from digitlab.model import reader as stored_reader

STEPS, SCENES, RATE, WEIGHT_DECAY = 36_000, 24, 0.004, 0.05
REPORT_EVERY = 200  # steps
LOSSES = "centre", "class", "geometry", "flags", "strokes"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("reader.npz"), metavar="FILE.npz")
    parser.add_argument("--steps", type=int, default=STEPS, help=f"of {SCENES} scenes each")
    hint = "go on from this reader, with small steps: after a change to the scenes"
    parser.add_argument("--start-from", metavar="MODEL", help=hint)
    parser.add_argument("--seed", type=int, default=0)


def run(args: argparse.Namespace) -> None:
    if args.out.exists():
        raise DigitlabError(f"{args.out} already exists: choose another name, or remove it")
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="1")  # a third faster
    os.environ["TF_NUM_INTEROP_THREADS"] = "1"
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(max(cpu_count() - 1, 1))  # one core makes scenes
    import keras
    import tensorflow as tf

    from digitlab.tracking.workspace import Workspace

    workspace = Workspace()
    client, experiment = workspace.client, workspace.client.get_experiment_by_name("reader")
    experiment_id = (
        experiment.experiment_id if experiment else workspace.create_experiment("reader", {})
    )
    run_id = client.create_run(experiment_id).info.run_id
    for name, value in {
        "steps": args.steps,
        "seed": args.seed,
        "start_from": args.start_from,
    }.items():
        client.log_param(run_id, name, value)

    start = load_network(args.start_from) if args.start_from else None
    classifier = start.classifier if start else trained_classifier(args)

    keras.utils.set_random_seed(args.seed)
    if get_host_cpu_features().get("avx512bf16"):  # a sixth faster
        keras.config.set_dtype_policy("mixed_bfloat16")
    model, convolutions = build(normalises=not start)
    if start:
        for number, (convolution, _) in enumerate(convolutions):
            convolution.set_weights([start.weights[f"{x}_{number}"] for x in ("w", "b")])
    peak, warm = RATE / 16 if start else RATE, args.steps // 12
    rate = keras.optimizers.schedules.CosineDecay(peak / 25, args.steps - warm, 0, "", peak, warm)
    optimizer = keras.optimizers.AdamW(rate, WEIGHT_DECAY, beta_2=0.99)
    optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    optimizer.build(model.trainable_variables)

    @tf.function
    def step(pictures: Any, *targets: Any) -> Any:
        with tf.GradientTape() as tape:
            outputs = model(pictures[..., None], training=True)
            found = losses(*(tf.cast(x, "float32") for x in outputs), *targets)
            total = tf.reduce_sum(found)
        optimizer.apply(tape.gradient(total, model.trainable_variables))
        return found

    started, recent = time.monotonic(), []
    for number, arrays in enumerate(batches(args.steps, args.seed), 1):
        recent.append(step(*arrays))
        if number % REPORT_EVERY == 0 or number == args.steps:
            means, recent = np.mean(recent, axis=0), []
            say(f"step {number:,}, {time.monotonic() - started:.0f} s: losses {means.round(3)}")
            for name, mean in zip(LOSSES, means.tolist(), strict=True):
                client.log_metric(run_id, f"{name}_loss", mean, step=number)
            stored_reader.save(args.out, folded(convolutions), classifier)
    client.log_artifact(run_id, str(args.out))
    client.set_terminated(run_id)
    print(f"Wrote {args.out}, and logged it as run {run_id}.")


def trained_classifier(args: argparse.Namespace) -> Network:
    recipe = Config.from_toml(Path(__file__).with_name("handwriting.toml")).replace(seed=args.seed)
    if args.steps < REPORT_EVERY:  # only a check
        recipe = recipe.replace(epochs=1, train_size=2_000)
    return train_evaluate(recipe, "mnist").network


def batches(count: int, seed: int) -> Iterator[list[np.ndarray]]:
    """Made a little ahead, in a process of their own."""
    with ProcessPoolExecutor(1, env={"OPENBLAS_NUM_THREADS": "1"}) as pool:
        waiting: deque = deque()
        for number in range(count):
            waiting.append(pool.submit(batch, seed * 10**7 + number, SCENES))
            if len(waiting) > 8:
                yield waiting.popleft().result()
        yield from (x.result() for x in waiting)


def build(normalises: bool) -> tuple[Any, list[tuple[Any, Any]]]:
    """The detector in Keras, and each convolution with its batch normalisation if it has one."""
    from keras import Input, Model, layers

    convolutions = []

    def conv(x: Any, channels: int, size: int = 3, stride: int = 1, relu: bool = True) -> Any:
        norm = layers.BatchNormalization(momentum=0.98) if relu and normalises else None
        convolution = layers.Conv2D(channels, size, stride, "same", use_bias=not norm)
        convolutions.append((convolution, norm))
        x = norm(convolution(x)) if norm else convolution(x)
        return layers.ReLU()(x) if relu else x

    pictures = Input((TALL, WIDE, 1))
    outputs = detector.layers(pictures, conv, lambda x: layers.UpSampling2D()(x))
    return Model(pictures, outputs), convolutions


def losses(outputs: Any, found: Any, strokes: Any, centre: Any, classes: Any, *known: Any) -> Any:
    """CenterNet's, with a focal loss on soft targets for the centres."""
    import tensorflow as tf

    maps = detector.as_maps(tf.reshape(outputs, (*outputs.shape[:3], 2, -1)))
    entropy, logits = tf.nn.sigmoid_cross_entropy_with_logits, maps.centre[..., 0]
    focal = entropy(centre, logits) * (tf.sigmoid(logits) - centre) ** 2
    # Those near a centre count most. A sign counts less than a digit.
    weights = tf.where(classes >= 0, centre, 0) * [1, 0.5]
    targets = tf.one_hot(classes, len(detector.CLASSES)) * 0.98 + 0.02 / len(detector.CLASSES)
    geometry = tf.abs(tf.concat([maps.offset, maps.sizes], -1) - known[0]) * [0.15, 0.15, 1, 0.7, 1]
    at_centres = [
        tf.nn.softmax_cross_entropy_with_logits(targets, maps.classes),
        0.4 * tf.reduce_sum(geometry, -1),
        0.3 * tf.reduce_sum(entropy(known[1], maps.before), -1),
    ]
    marks = tf.reduce_sum(tf.cast(centre == 1, tf.float32)) + 1
    return tf.stack(
        [
            1.5 * tf.reduce_sum(tf.where(classes != IGNORED, focal, 0)) / marks,
            *(tf.reduce_sum(x * weights) / (tf.reduce_sum(weights) + 1) for x in at_centres),
            2
            * tf.reduce_mean(
                entropy(tf.nn.space_to_depth(strokes[..., None], detector.STRIDE), found)
            ),
        ]
    )


def folded(convolutions: list[tuple[Any, Any]]) -> dict[str, Any]:
    """Plain kernels and biases, in half the bytes."""
    weights: dict[str, Any] = {}
    for number, (convolution, norm) in enumerate(convolutions):
        kernel, *bias = convolution.get_weights()
        if norm:
            gamma, beta, mean, variance = norm.get_weights()
            gain = gamma / np.sqrt(variance + norm.epsilon)
            kernel, bias = kernel * gain, [beta - mean * gain]
        weights |= {f"w_{number}": kernel.astype(np.float16), f"b_{number}": bias[0]}
    return weights


if __name__ == "__main__":
    execute("python experiments/train_reader.py", __doc__, configure, run, None)
