"""Find and undo the usual slips: images on their side, shifted labels and inverted ink.

The mean image of each class is compared with MNIST's, and a test part's with the training part's.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.data.images import Images, Options, compact
from digitlab.data.scale import paper_and_ink, pixel_range

SIDE = 12  # of the mean images
SAMPLES = 100  # of each class
# With ten classes, right readings of real files score over 0.4, and wrong ones under 0.2.
DECISIVE, MARGIN = 0.33, 0.15

Change = Callable[[np.ndarray], np.ndarray]
TURNS: dict[str, Change] = {
    "": lambda x: x,
    "swapping rows and columns": lambda x: x.swapaxes(1, 2),
    "a quarter turn left": lambda x: np.rot90(x, 1, (1, 2)),
    "a quarter turn right": lambda x: np.rot90(x, -1, (1, 2)),
    "a half turn": lambda x: x[:, ::-1, ::-1],
    "flipping top and bottom": lambda x: x[:, ::-1],
    "flipping left and right": lambda x: x[:, :, ::-1],
}
TRANSPOSE = "swapping rows and columns"
SHIFTS: dict[str, Change] = {
    "": lambda y: y,
    "reading the label 10 as 0": lambda y: np.where(y == 10, 0, y),
    "taking 1 from each label": lambda y: y - 1,
    "adding 1 to each label": lambda y: y + 1,
}
Means = dict[int | str, np.ndarray]
Correction = tuple[str, str]  # a turn and a shift
NONE = "", ""


def transposed_if_asked(images: Images, options: Options) -> Images:
    """Apply --transpose. EMNIST's files need it, as they hold their images column by column."""
    is_emnist = Path(images.origin).name.lower().startswith("emnist-")
    if not (is_emnist if options.transpose is None else options.transpose):
        return images
    return replace(_apply(images, (TRANSPOSE, "")), layout=f"{images.layout}; transposed")


def corrected(parts: list[Images], mnist: Callable[[], Images], options: Options) -> list[Images]:
    """Make the first part agree with MNIST, where it surely is digits, and the rest with it."""
    first, usual = parts[0], NONE
    if set(np.unique(np.asarray(first.labels)).tolist()) <= set(range(11)):
        usual = _allowed(
            first, _best(class_means(first), class_means(mnist()), NONE), NONE, options
        )
    done = [first := _apply(first, usual)]
    for part in parts[1:]:
        best = _best(class_means(part), class_means(first), usual)
        part = _apply(part, _allowed(part, best, usual, options, "the training part"))
        is_inverted = part.shape == first.shape and _is_inverted(part, first)
        if is_inverted and _tell(
            part, "the training part", "inverting the ink", not options.as_is, options
        ):
            part = replace(part, pixels=compact(sum(pixel_range(first.pixels)) - part.pixels))
        done.append(part)
    return done


def class_means(images: Images) -> Means:
    """Crop each image to its ink, shrink it, and average each class."""
    labels, means = np.asarray(images.labels), {}
    some = images.pixels[:: len(labels) // 500 + 1]
    paper, ink = paper_and_ink(some, pixel_range(some))
    for label in np.unique(labels)[:200]:
        rows = np.flatnonzero(labels == label)
        darkness = images.pixels[rows[:: -(-len(rows) // SAMPLES)]] * np.float32(
            np.sign(ink - paper)
        )
        darkness -= darkness.min(axis=(1, 2), keepdims=True)
        mask = darkness > 0.4 * darkness.max(axis=(1, 2), keepdims=True)
        y, x = _grid(mask.any(axis=2)), _grid(mask.any(axis=1))
        mean = mask[np.arange(len(mask))[:, None, None], y[:, :, None], x[:, None]].mean(axis=0)
        means[label.item()] = mean.reshape(SIDE, 2, SIDE, 2).mean(axis=(1, 3))
    return means


def _grid(inked: np.ndarray) -> np.ndarray:
    """For each image, evenly spaced lines from the first with ink to the last."""
    start, stop = inked.argmax(axis=1), inked.shape[1] - inked[:, ::-1].argmax(axis=1)
    steps = (np.arange(2 * SIDE) + 0.5) / (2 * SIDE)
    return (start[:, None] + steps * (stop - start)[:, None]).astype(int)


def _best(means: Means, reference: Means, usual: Correction) -> Correction:
    """The correction that is decisively better than the usual one, or else the usual one."""
    labels, images = np.array(list(means)), np.array(list(means.values()))
    turns = TURNS if len(labels) > 4 else ["", TRANSPOSE, usual[0]]  # few shapes match many turns
    scores = {}
    for turn, shift in itertools.product(turns, SHIFTS if labels.dtype.kind != "U" else [""]):
        shifted = SHIFTS[shift](labels).tolist()
        known = [label in reference for label in shifted]
        if sum(known) > 1 and (not shift or (all(known) and len(set(shifted)) == len(shifted))):
            expected = np.array([reference[x] for x in itertools.compress(shifted, known)])
            a, b = (x - x.mean(axis=0) for x in (TURNS[turn](images), expected))
            scores[turn, shift] = np.sum(a[known] * b) / np.sqrt(np.sum(a**2) * np.sum(b**2) + 1e-9)
    usual = usual if usual in scores else (usual[0], "")
    best = max(scores, key=lambda x: scores[x], default=usual)
    changed = (
        1 if best[0] != usual[0] else np.mean(SHIFTS[best[1]](labels) != SHIFTS[usual[1]](labels))
    )
    needed = min(DECISIVE * (9 / max(min(len(labels), 10) - 1, 1)) ** 0.5, 0.7)
    is_decisive = scores.get(best, 0) > max(needed, scores.get(usual, 0) + MARGIN * changed)
    return best if is_decisive else usual


def _allowed(
    images: Images, found: Correction, told: Correction, options: Options, model: str = "MNIST"
) -> Correction:
    """As much of a correction as the options allow. What is new in it is reported."""
    turn, shift = found
    may_turn = not options.as_is and options.transpose is None
    if turn not in ("", told[0]) and not _tell(
        images, model, f"turning the images upright by {turn}", may_turn, options
    ):
        turn = ""
    if shift not in ("", told[1]) and not _tell(images, model, shift, not options.as_is, options):
        shift = ""
    return turn, shift


def _tell(images: Images, model: str, how: str, done: bool, options: Options) -> bool:
    name = Path(images.origin).name
    if done:
        options.remarks.append(
            f"{name} is corrected by {how}, to match {model}. --as-is stops that."
        )
    else:
        options.remarks.append(f"{name} is read as it is, but matches {model} only after {how}.")
    return done


def _apply(images: Images, correction: Correction) -> Images:
    labels = None if images.labels is None else SHIFTS[correction[1]](images.labels)
    pixels = np.ascontiguousarray(TURNS[correction[0]](images.pixels))
    return replace(images, pixels=pixels, labels=labels)


def _is_inverted(part: Images, first: Images) -> bool:
    """Whether the mean images are opposites, and the papers lie at opposite ends of the scale."""
    samples = [x.pixels[:: len(x.pixels) // 500 + 1] for x in (part, first)]
    a, b = (x.mean(axis=0) - x.mean() for x in samples)
    papers = [np.median(x) - np.mean(pixel_range(first.pixels)) for x in samples]
    return bool(
        np.sum(a * b) < -0.5 * np.linalg.norm(a) * np.linalg.norm(b) and np.prod(papers) < 0
    )
