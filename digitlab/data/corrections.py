"""Find and undo the usual slips: turned images, shifted labels, inverted ink and stray values.

The mean image of each class is compared with MNIST's, and a test part's with the training part's.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from digitlab.data.images import Images, Options, compact
from digitlab.data.scale import paper_and_ink, pixel_range, without_strays
from digitlab.model.preparation import darkness

SIDE = 12  # of the mean images
SAMPLES = 100  # of each class
# With ten classes, right readings of real files score over 0.4, and wrong ones under 0.2.
DECISIVE, MARGIN = 0.33, 0.15

Change = Callable[[np.ndarray], np.ndarray]
TRANSPOSE = "swapping rows and columns"
TURNS: dict[str, Change] = {
    "": lambda x: x,
    TRANSPOSE: lambda x: x.swapaxes(1, 2),
    "a quarter turn left": lambda x: np.rot90(x, 1, (1, 2)),
    "a quarter turn right": lambda x: np.rot90(x, -1, (1, 2)),
    "a half turn": lambda x: x[:, ::-1, ::-1],
    "flipping top and bottom": lambda x: x[:, ::-1],
    "flipping left and right": lambda x: x[:, :, ::-1],
}
SHIFTS: dict[str, Change] = {
    "": lambda y: y,
    "reading the label 10 as 0": lambda y: np.where(y == 10, 0, y),
    "taking 1 from each label": lambda y: y - 1,
    "adding 1 to each label": lambda y: y + 1,
}
Means = dict[int | str, np.ndarray]
Reading = tuple[str, str]  # a turn and a shift
NONE = "", ""


@dataclass(frozen=True)
class Correction:
    """What was done to one part of a dataset. Runs store these, so the keys above must stay."""

    clip: Sequence[float] | None = None  # the lowest and highest pixel
    turn: str = ""
    shift: str = ""
    invert: float | None = None  # each pixel is taken from this

    def __call__(self, images: Images) -> Images:
        pixels = images.pixels
        if self.clip:
            pixels = compact(pixels.clip(*np.array(self.clip, pixels.dtype)))
        pixels = np.ascontiguousarray(TURNS[self.turn](pixels))
        if self.invert is not None:
            pixels = compact(self.invert - pixels)
        labels = None if images.labels is None else SHIFTS[self.shift](images.labels)
        return replace(images, pixels=pixels, labels=labels)


def transposed_if_asked(images: Images, options: Options) -> Images:
    """Apply --transpose. EMNIST's files need it, as they hold their images column by column."""
    is_emnist = Path(images.origin).name.lower().startswith("emnist-")
    if not (is_emnist if options.transpose is None else options.transpose):
        return images
    return replace(Correction(turn=TRANSPOSE)(images), layout=f"{images.layout}; transposed")


def clipping(images: Images, options: Options) -> Correction:
    pixels, rows = without_strays(images.pixels)
    if len(rows):
        options.remarks.append(
            f"{Path(images.origin).name}: pixels far outside {pixels.min():g} to {pixels.max():g} "
            f"are clipped, in {len(rows):,} of the images. The first is image {rows[0] + 1}."
        )
    return Correction((float(pixels.min()), float(pixels.max())) if len(rows) else None)


def find_corrections(
    parts: list[Images], clips: list[Correction], mnist: Callable[[], Images], options: Options
) -> tuple[Correction, ...]:
    """What makes the first part agree with MNIST, if it surely is digits, and the rest with it."""

    def allowed(images: Images, model: str, how: str, is_turn: bool = False) -> bool:
        name = Path(images.origin).name
        is_kept = options.as_is or (is_turn and options.transpose is not None)
        options.remarks.append(
            f"{name} is read as it is, but matches {model} only after {how}."
            if is_kept
            else f"{name} is corrected by {how}, to match {model}. --as-is stops that."
        )
        return not is_kept

    def choose(images: Images, reference: Images, model: str, usual: Reading) -> Reading:
        turn, shift = _best(class_means(images), class_means(reference), usual)
        turning = f"turning the images upright by {turn}"
        return (
            turn if turn in ("", usual[0]) or allowed(images, model, turning, True) else "",
            shift if shift in ("", usual[1]) or allowed(images, model, shift) else "",
        )

    may_be_digits = set(np.unique(np.asarray(parts[0].labels)).tolist()) <= set(range(11))
    usual = choose(clips[0](parts[0]), mnist(), "MNIST", NONE) if may_be_digits else NONE
    found = [Correction(clips[0].clip, *usual)]
    first = found[0](parts[0])
    for part, clip in zip(parts[1:], clips[1:], strict=True):
        correction = Correction(clip.clip, *choose(clip(part), first, "the training part", usual))
        is_inverted = _is_inverted(correction(part), first)
        if is_inverted and allowed(part, "the training part", "inverting the ink"):
            correction = replace(correction, invert=sum(pixel_range(first.pixels)))
        found.append(correction)
    return tuple(found)


def class_means(images: Images) -> Means:
    """Crop each image to its ink, shrink it, and average each class."""
    labels, means = np.asarray(images.labels), {}
    some = images.pixels[:: len(labels) // 500 + 1]
    paper, ink = paper_and_ink(some, pixel_range(some))
    for label in np.unique(labels)[:200]:
        rows = np.flatnonzero(labels == label)
        dark = darkness(images.pixels[rows[:: len(rows) // SAMPLES + 1]], paper, ink)
        dark -= dark.min(axis=(1, 2), keepdims=True)
        mask = dark > 0.4 * dark.max(axis=(1, 2), keepdims=True)
        y, x = _grid(mask.any(axis=2)), _grid(mask.any(axis=1))
        mean = mask[np.arange(len(mask))[:, None, None], y[:, :, None], x[:, None]].mean(axis=0)
        means[label.item()] = mean.reshape(SIDE, 2, SIDE, 2).mean(axis=(1, 3))
    return means


def _grid(inked: np.ndarray) -> np.ndarray:
    """For each image, evenly spaced lines from the first with ink to the last."""
    start, stop = inked.argmax(axis=1), inked.shape[1] - inked[:, ::-1].argmax(axis=1)
    steps = (np.arange(2 * SIDE) + 0.5) / (2 * SIDE)
    return (start[:, None] + steps * (stop - start)[:, None]).astype(int)


def _best(means: Means, reference: Means, usual: Reading) -> Reading:
    """The correction that is decisively better than the usual one, or else the usual one."""
    labels, images = np.array(list(means)), np.array(list(means.values()))
    shifted = {"": labels}
    for name, shift in SHIFTS.items() if labels.dtype.kind != "U" else ():
        if len(set(new := shift(labels))) == len(labels) and new.min() >= 0:
            shifted[name] = new
    usual = usual if usual[1] in shifted else (usual[0], "")
    turns = TURNS if len(labels) > 4 else ["", TRANSPOSE, usual[0]]  # few shapes match many turns
    scores = {}
    for turn, name in itertools.product(turns, shifted):
        known = [label in reference for label in shifted[name].tolist()]
        if sum(known) > 1 and (name in ("", usual[1]) or all(known)):
            expected = np.array([reference[x] for x in shifted[name][known].tolist()])
            a, b = (x - x.mean(axis=0) for x in (TURNS[turn](images), expected))
            scores[turn, name] = np.sum(a[known] * b) / np.sqrt(np.sum(a**2) * np.sum(b**2) + 1e-9)
    best = max(scores, key=lambda x: scores[x], default=usual)
    changed = np.mean((shifted[best[1]] != shifted[usual[1]]) | (best[0] != usual[0]))
    needed = min(DECISIVE * (9 / max(min(len(labels), 10) - 1, 1)) ** 0.5, 0.7)
    is_decisive = scores.get(best, 0) > max(needed, scores.get(usual, 0) + MARGIN * changed)
    return best if is_decisive else usual


def _is_inverted(part: Images, first: Images) -> bool:
    """Whether the mean images are opposites, and the papers lie at opposite ends of the scale."""
    if part.shape != first.shape:
        return False
    samples = [x.pixels[:: len(x.pixels) // 500 + 1] for x in (part, first)]
    a, b = (x.mean(axis=0) - x.mean() for x in samples)
    papers = [np.median(x) - np.mean(pixel_range(first.pixels)) for x in samples]
    are_opposed = np.sum(a * b) < -0.5 * np.linalg.norm(a) * np.linalg.norm(b)
    return bool(are_opposed and np.prod(papers) < 0)
