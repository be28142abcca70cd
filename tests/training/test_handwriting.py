import numpy as np
import pytest

from digitlab import Config, DigitlabError, load_data, train_evaluate
from digitlab.data.style import measure_style
from digitlab.model.losses import NO_CLASS
from digitlab.training.handwriting import Handwriting
from digitlab.training.pen import draw, stack


def handwriting(dataset, count=500, seed=0, **settings):
    given = dataset.train[:count], dataset.classes, measure_style(dataset), Config(**settings)
    return Handwriting(*given, np.random.default_rng(seed))


@pytest.mark.parametrize("count", [3, 500])
@pytest.mark.parametrize(("styles", "non_digits"), [(1, 0.5), (0.3, 0), (0, 1)])
def test_epochs_keep_their_length_and_scale(styles, non_digits, count, digits):
    source = handwriting(digits, count, styles=styles, non_digits=non_digits)
    first, second = source.epoch(), source.epoch()
    assert len(first) == len(second) == pytest.approx(count * (1 + non_digits), abs=2)
    assert np.sum(first.labels != NO_CLASS) == count
    assert first.pixels.dtype == digits.train.pixels.dtype and first.pixels.max() <= 16
    assert count < 10 or not np.array_equal(first.pixels, second.pixels)


def test_drawings_follow_the_seed_and_look_like_the_dataset(mnist):
    first, again, other = (handwriting(mnist, seed=x, styles=1).epoch() for x in (0, 0, 1))
    assert first.fingerprint == again.fingerprint != other.fingerprint
    assert first.pixels[-300:].mean() == pytest.approx(mnist.train.pixels.mean(), rel=0.15)
    network = train_evaluate(Config(epochs=2), mnist).network
    assert np.mean(network.predict(first.pixels[-300:]) == first.labels[-300:]) > 0.6


def test_dark_ink_and_a_few_classes(mnist):
    some = mnist.test[np.isin(mnist.test.labels, [2, 7])]
    dataset = load_data((255.0 - some.pixels, some.labels.astype(str)))
    epoch = handwriting(dataset, styles=1, non_digits=0.2).epoch()
    assert set(epoch.labels) == {NO_CLASS, 0, 1}
    assert np.median(epoch.pixels[-100:]) == np.median(dataset.train.pixels)


def test_other_classes_are_refused(digits):
    words = np.array(["even", "odd"])[digits.train.labels % 2]
    with pytest.raises(DigitlabError, match="class 'even'"):
        train_evaluate(Config(styles=1), (digits.train.pixels, words))


def test_the_pen_draws_in_the_datasets_box_whatever_else_is_in_the_stack(mnist):
    style = measure_style(mnist)
    line = np.c_[np.linspace(100, 400, 40), np.full(40, 7), np.zeros(40)]
    alone = draw(stack([line]), style)[0]
    np.testing.assert_allclose(draw(stack([line, np.zeros((90, 3))]), style)[0], alone, atol=1e-4)
    assert (alone > 0.5).any(axis=1).sum() == pytest.approx(style.box[0], abs=1)
    assert alone[14].sum() == pytest.approx(style.stroke, rel=0.25)
