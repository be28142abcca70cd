"""What digitlab is measured against, each written the way its own users would write it.

Every trainer starts from digitlab's first weights where it can, and returns the seconds of each
epoch and the test accuracy.
"""

import os
import time
import warnings
from itertools import pairwise
from typing import Any

import numpy as np

from digitlab import Config
from digitlab.data.dataset import Dataset
from digitlab.model.metrics import target_table
from digitlab.training.initial import initial_network

Timing = tuple[list[float], float]


class Problem:
    """A config's inputs, targets and first weights, as plain float32 arrays."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        assert dataset.test
        self.config, self.shape = config, dataset.image_shape
        start = initial_network(config, dataset, np.random.default_rng(config.seed).spawn(2)[0])
        train = dataset.train[dataset.training_rows(config.hold_out)]
        self.x, self.y, self.weights = start.preparation(train.pixels), train.labels, start.weights
        self.targets = target_table(len(dataset.classes), config)[train.labels]
        self.test_x, self.test_y = start.preparation(dataset.test.pixels), dataset.test.labels

    def accuracy(self, outputs: Any) -> float:
        return float(np.mean(np.asarray(outputs).argmax(axis=1) == self.test_y))


def numpy_loop(problem: Problem, precision: type[np.floating]) -> Timing:
    """The loop of "Make Your Own Neural Network". The book's arrays are float64."""
    from scipy.special import expit

    first, second = (np.array(w.T, precision, order="C") for w in problem.weights)
    inputs, targets = problem.x.astype(precision), problem.targets.astype(precision)
    rate, seconds = problem.config.rate, []
    for _ in range(problem.config.epochs):
        started = time.perf_counter()
        for x, target in zip(inputs, targets, strict=True):
            hidden = expit(first @ x)
            output = expit(second @ hidden)
            error = target - output
            hidden_error = second.T @ error
            second += rate * np.outer(error * output * (1 - output), hidden)
            first += rate * np.outer(hidden_error * hidden * (1 - hidden), x)
        seconds.append(time.perf_counter() - started)
    return seconds, problem.accuracy(expit(problem.test_x @ first.T) @ second.T)


def jax_scan(problem: Problem) -> Timing:
    import jax

    def step(weights: Any, sample: Any) -> Any:
        (first, second), (x, target), rate = weights, sample, problem.config.rate
        hidden = jax.nn.sigmoid(first @ x)
        output = jax.nn.sigmoid(second @ hidden)
        error = target - output
        first += jax.numpy.outer(rate * (second.T @ error) * hidden * (1 - hidden), x)
        second += jax.numpy.outer(rate * error * output * (1 - output), hidden)
        return (first, second), None

    weights = jax.device_put(tuple(np.ascontiguousarray(w.T) for w in problem.weights))
    samples = jax.device_put((problem.x, problem.targets))
    epoch = jax.jit(lambda w, x: jax.lax.scan(step, w, x)[0]).lower(weights, samples).compile()
    seconds = []
    for _ in range(problem.config.epochs):
        started = time.perf_counter()
        weights = jax.block_until_ready(epoch(weights, samples))
        seconds.append(time.perf_counter() - started)
    return seconds, problem.accuracy(jax.nn.sigmoid(problem.test_x @ weights[0].T) @ weights[1].T)


def keras_fit(problem: Problem) -> Timing:
    from digitlab.backends.keras import keras  # which sets TensorFlow's threads for both sides

    config, images = problem.config, problem.x.reshape(-1, *problem.shape, 1)
    model = keras.Sequential()
    for channels in config.conv:
        model.add(keras.layers.Conv2D(channels, config.kernel_size, activation="relu"))
        model.add(keras.layers.MaxPooling2D(2))
    model.add(keras.layers.Flatten())
    for size in config.hidden:
        model.add(keras.layers.Dense(size, "relu"))
    model.add(keras.layers.Dense(problem.targets.shape[1], "softmax"))
    model.compile(keras.optimizers.Adam(config.rate), "categorical_crossentropy")
    few = slice(2 * config.batch_size + len(images) % config.batch_size)
    model.fit(images[few], problem.targets[few], config.batch_size, verbose=0)  # traces the graph
    # The clock stops at the last batch: `fit` may then idle for seconds, until a thread wakes.
    times = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: times.append(time.perf_counter())
    )
    model.fit(images, problem.targets, config.batch_size, config.epochs, 0, [clock])
    seconds = (times[-1] - times[0]) / config.epochs
    outputs = model.predict(problem.test_x.reshape(-1, *problem.shape, 1), 500, verbose=0)
    return [seconds] * config.epochs, problem.accuracy(outputs)


def torch_loop(
    problem: Problem, channels_last: bool = True, threads: int = 1, bfloat16: bool = False
) -> Timing:
    import torch
    from torch import nn

    torch.set_num_threads(threads)
    torch.manual_seed(problem.config.seed)
    config = problem.config
    model: Any = nn.Sequential()
    for before, after in pairwise((1, *config.conv)):
        model.extend([nn.Conv2d(before, after, config.kernel_size), nn.MaxPool2d(2), nn.ReLU()])
    model.append(nn.Flatten())
    for weights in problem.weights[len(config.conv) :]:
        activation = nn.Sigmoid() if config.activation == "sigmoid" else nn.ReLU()
        model.extend([nn.Linear(*weights.shape), activation])
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = model[:-1].to(memory_format=layout)
    x, test_x = (
        torch.from_numpy(x).view(-1, 1, *problem.shape) for x in (problem.x, problem.test_x)
    )
    labels, seconds = torch.tensor(problem.y), []
    optimizer = torch.optim.Adam(model.parameters(), config.rate, fused=True)
    for _ in range(config.epochs):
        started = time.perf_counter()
        for batch in torch.randperm(len(x)).split(config.batch_size):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                loss = nn.functional.cross_entropy(model(x[batch]), labels[batch])
            loss.backward()
            optimizer.step()
        seconds.append(time.perf_counter() - started)
    with torch.no_grad():
        return seconds, problem.accuracy(torch.cat([model(part) for part in test_x.split(500)]))


def handwritten_study(
    config: Config, dataset: Dataset, grid: dict[str, list], folder: str
) -> float:
    """Optuna, MLPClassifier and MLflow as their tutorials join them. Returns the best accuracy."""
    import digitlab.tracking  # noqa: F401  (it turns MLflow's telemetry off)

    import mlflow.sklearn  # isort: skip
    import optuna  # isort: skip

    os.chdir(folder)
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    problem, validation = Problem(config, dataset), dataset.validation

    def objective(trial: optuna.Trial) -> float:
        values = {name: trial.suggest_categorical(name, grid[name]) for name in grid}
        with mlflow.start_run(), warnings.catch_warnings(action="ignore"):
            model = _classifier(config.replace(**values)).fit(problem.x, problem.y)
            accuracy = model.score(validation.pixels / np.float32(255), validation.labels)
            mlflow.log_params(values)
            mlflow.log_metric("validation_accuracy", accuracy)
            mlflow.sklearn.log_model(model, name="model", serialization_format="cloudpickle")
        return accuracy

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GridSampler(grid))
    study.optimize(objective)
    return study.best_value


def _classifier(config: Config) -> Any:
    from sklearn.neural_network import MLPClassifier

    return MLPClassifier(
        config.hidden,
        config.activation.replace("sigmoid", "logistic"),
        solver=config.optimizer,
        alpha=config.l2,
        batch_size=config.batch_size,
        learning_rate_init=config.rate,
        nesterovs_momentum=False,
        max_iter=config.epochs,
        random_state=config.seed,
    )
