import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from digitlab import Config, DigitlabError, train_evaluate
from digitlab.backends import cores
from digitlab.backends.kernels import compiled, team
from digitlab.model.config import choices
from tests.backends.cases import assert_same_steps, problem
from tests.helpers import ROOT, python

pytestmark = pytest.mark.xdist_group("backends")  # one process compiles and loads them


# Sizes lie on both sides of the kernels' tiles, bands and blocks.
@settings(max_examples=200)
@given(
    config=st.builds(
        Config,
        hidden=st.lists(st.sampled_from([1, 16, 33, 50, 70, 96, 113, 230]), min_size=1, max_size=3),
        bias=st.booleans(),
        input_range=st.sampled_from([(0, 1), (0.01, 1), (-1, 1)]),
        label_smoothing=st.sampled_from([0, 0.1]),
        **{name: st.sampled_from(choices(name)) for name in ("activation", "loss", "backprop")},
    ),
    stepping=st.sampled_from(
        [
            {"batch_size": 1, "momentum": 0},
            {"batch_size": 1, "l2": 0.01, "momentum": 0.5},
            {"batch_size": 7, "dropout": 0.4, "backprop": "textbook"},
            {"batch_size": 64, "optimizer": "adam", "l2": 0.1},
            {"batch_size": 65, "weight_decay": 0.1},
            {"batch_size": 500},
        ]
    ),
    shape=st.sampled_from([(2, 3), (8, 8), (9, 15), (16, 16)]),
    images=st.sampled_from([3, 48, 131]),
    classes=st.sampled_from([2, 10, 17]),
    inked=st.sampled_from([0.2, 1]),
)
def test_dense_kernels_equal_the_reference(config, stepping, shape, images, classes, inked):
    config = config.replace(**stepping)
    # Adam scales up a gradient that is about zero, and with it its rounding.
    tolerance = 0.05 if config.optimizer == "adam" else 0.005
    shapes = {"shape": shape, "images": images, "classes": classes, "inked": inked}
    assert_same_steps(config, config.replace(compiled=False), tolerance, **shapes)


@settings(max_examples=60)
@given(
    config=st.builds(
        Config,
        conv=st.lists(st.sampled_from([1, 6, 16, 24, 50, 70]), min_size=1, max_size=3),
        kernel_size=st.integers(1, 7),
        hidden=st.just(20),
        activation=st.sampled_from(choices("activation")),
        bias=st.booleans(),
        batch_size=st.sampled_from([1, 4, 64]),
        l2=st.sampled_from([0, 0.1]),
        input_range=st.sampled_from([(0, 1), (-1, 1)]),
    ),
    shape=st.sampled_from([(8, 8), (9, 15), (21, 16)]),
)
def test_convolution_kernels_equal_the_reference(config, shape):
    assert_same_steps(config, config.replace(compiled=False), 0.005, shape=shape, images=6, inked=1)


def test_arrays_are_checked_on_their_way_in():
    start, inputs, labels = problem(config := Config())

    def loss(inputs, labels):
        return compiled.Trainer(config, start).train(inputs, labels, 0.1)

    for other in np.asfortranarray(inputs), inputs.astype(float), inputs.repeat(2, 1)[:, ::2]:
        assert loss(other, labels.astype(np.int8)) == loss(inputs, labels)
    for wrong in (inputs[:, 1:], labels), (inputs, labels[1:]), (inputs, labels + 1):
        with pytest.raises(ValueError, match="must"):
            loss(*wrong)


def test_outputs_are_not_written_past_their_end():
    start, inputs, _ = problem(config := Config())
    with pytest.raises(ValueError, match="in all"):
        compiled.Trainer(config, start).outputs(start, [inputs, inputs], len(inputs) + 1)


def test_memory_grows_in_step_with_the_batch():
    start, inputs, labels = problem(config := Config(hidden=4, batch_size=10**6), images=40_000)
    (trainer := compiled.Trainer(config, start)).train(inputs, labels, 0.1)
    assert sum(x.nbytes for layer in trainer.layers for x in layer) < 600 * len(inputs)


CHECKED = """
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()  # as if no folder could be written
from digitlab import Config, train_evaluate
from tests.backends.cases import assert_same_steps
for more in {"batch_size": 1, "momentum": 0}, {"dropout": 0.2}, {"conv": (3, 17)}, {"conv": 20}:
    for hidden in 5, (113, 33):
        config = Config(hidden=hidden, input_range=(0.1, 1), **more)
        assert_same_steps(config, config.replace(compiled=False), images=70, inked=1)
print(train_evaluate(Config(epochs=1, deskew=True, affine=4, elastic=4), "digits").ending)
"""


def test_they_stay_in_bounds_on_a_plain_processor_without_a_cache():
    options = {"NUMBA_CPU_NAME": "generic", "NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "1"}
    outcome = python("-c", CHECKED, env=os.environ | options, cwd=ROOT)
    assert (outcome.err, outcome.out) == ("", "completed\n")


WEIGHTS = """
import zlib
from digitlab import Config, train_evaluate
for optimizer, activation in ("sgd", "relu"), ("adam", "sigmoid"):
    config = Config(hidden=(146, 146), optimizer=optimizer, activation=activation, l2=0.01)
    print(zlib.crc32(train_evaluate(config, "digits").network.weights[0].tobytes()))
"""


def test_the_process_that_compiles_them_gets_the_same_weights_as_later_ones(tmp_path):
    options = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    compiling, loading = (python("-c", WEIGHTS, env=options, cwd=ROOT) for _ in range(2))
    assert compiling.code == 0
    assert compiling.out == loading.out


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": (300, 70), "dropout": 0.2, "l2": 0.01, "input_range": (0.1, 1)},
        {"hidden": (50, 40), "activation": "sigmoid", "backprop": "raw_error", "batch_size": 19},
        {"conv": (5, 17), "kernel_size": 3, "optimizer": "adam", "activation": "tanh"},
    ],
)
def test_any_number_of_threads_gives_the_same_bits(options, monkeypatch):
    config, sizes = Config(**{"batch_size": 60} | options), []
    start, inputs, labels = problem(config, shape=(16, 16), images=131)
    monkeypatch.setattr(team, "SHORTEST_SHARE", 1e-12)
    monkeypatch.setattr(team, "SHORTEST_STEP", 0)

    def trained(threads):
        monkeypatch.setattr(cores, "thread_limit", lambda: threads)
        monkeypatch.setattr(cores.load, "free_cores", lambda: sizes.append(threads) or threads)
        trainer = compiled.Trainer(config, start)
        losses = [trainer.train(inputs, labels, 0.01) for _ in range(3)]
        network = trainer.network()
        outputs = trainer.outputs(network, [inputs[:60], inputs[60:]], len(inputs))
        return losses, [x.tobytes() for x in (*network.weights, outputs)]

    assert trained(1) == trained(2) == trained(3) == trained(16)
    assert 16 in sizes


def test_threads_are_limited_by_the_user_and_by_other_work(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with cores.limited_to(6):
        assert cores.thread_limit() == 6
    assert cores.thread_limit() == 4
    with pytest.raises(DigitlabError, match="threads can't be 0"):
        train_evaluate(Config(), "digits", threads=0)

    monkeypatch.setattr(cores, "_cores", lambda: 16)
    monkeypatch.setattr(cores, "_others_seconds", lambda: 0)
    load, free = cores.Load(), []
    for busy in 0, 0, 0, 0, 0, 11, 16:
        load.time, load.others = load.time - 1000, -1000 * busy
        free.append(load.free_cores())
    assert free == [2, 4, 8, 16, 16, 5, 1]
