"""Let the network choose where a row's components are joined and cut.

Each way to part the ink into a left and a right side is a node, and the ink between two nodes is a
candidate digit. The cheapest path from left to right wins. Costs are negative log-probabilities,
and lengths are shares of the row's height.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from digitlab.model.predictor import Predictor
from digitlab.prediction.components import Component, joined
from digitlab.training.pen import draw, stack

LOWEST = 0.35  # ink that is lower than this is never a digit of its own
WIDEST = 1.7  # of a digit that is made by joins or cuts
NEAR = 0.3  # components farther apart are never joined
MOST_PARTS = 8  # components in a digit
MOST_SEAMS = 400  # through one component
MOST_CANDIDATES = 20_000  # after this many, the rest of a picture goes uncut
BEAM = 4  # cuts from which the search goes on at once
SHARED = 0.09  # how far beyond a cut a digit may keep its neighbour's stroke
CROWDED = 0.6  # cut digits with less width than this each may as well be one letter
SEAM_ROWS = 24  # of the grid on which seams are sought
PULL = 0.04  # how strongly a seam is drawn to its straight line
SEAM_STEP = 2  # between seams, in rows
SLANTS = 0.15, -0.15, -0.5  # of seams, as dx/dy

# The costs of ...
DIGIT = 0.15  # each digit
NON_DIGIT = 4.5  # a candidate that the network rejects outright
CUT = 0.4  # each cut
CROSSING = 0.3  # each stroke that it severs
SHARING = 0.2  # a cut whose two sides share ink
POOR = 0.6  # a digit for which cuts are tried
GAP = 7.0  # joining, for each height of paper between
DROP = 5.0  # leaving out a low component, for each height of its size
SIGN = 0.5  # joining what looks like a point or a comma
WIDE = 1.5  # each height of width beyond 1
LOW = 4.0  # each height that is lacking from 0.6


class Segment(NamedTuple):
    ink: Component
    is_doubtful: bool  # it comes from a cut that may well be wrong


def raw_pixels(candidates: Sequence[Component], network: Predictor) -> np.ndarray:
    return network.style.raw(draw(stack([x.glyph for x in candidates]), network.style))


def costs_of(candidates: Sequence[Component], network: Predictor) -> np.ndarray:
    """How unlike a single digit each candidate is."""
    scores = network.scores(raw_pixels(candidates, network))
    # A network that has learnt non-digits spreads their share evenly over the classes.
    fit = np.maximum(np.ptp(scores, axis=1), np.exp(-NON_DIGIT))
    aspect = np.array([x.width / x.height for x in candidates])
    return DIGIT - np.log(fit) * aspect.clip(1) + WIDE * (aspect - 1).clip(0)


class Segmenter:
    """Parts one picture's rows into digits."""

    def __init__(self, network: Predictor, may_cut: bool) -> None:
        self.network, self.may_cut, self.tried = network, may_cut, 0

    def digits(self, row: list[Component], spare: list[Component], height: float) -> list[Segment]:
        """The digits in a row, from the left. Leaving out a `spare` component costs nothing."""
        row = sorted(row, key=lambda x: x.centre[1])
        ends = np.maximum.accumulate([x.stop[1] for x in row])
        starts = np.minimum.accumulate([x.start[1] for x in row[::-1]])[::-1]
        breaks = np.flatnonzero(starts[1:] - ends[:-1] > NEAR * height) + 1
        segments = []
        for i, j in itertools.pairwise([0, *breaks, len(row)]):
            lattice = _Lattice(row[i:j], spare, height, self.network)
            segments += lattice.segments(self.may_cut and self.tried < MOST_CANDIDATES)
            self.tried += len(lattice.costs)
        return segments


class _Node(NamedTuple):
    """A way to part a group's points. Both sides of a cut may keep a stroke that they share."""

    left: np.ndarray
    right: np.ndarray
    cost: float = 0  # and more for a cut


class _Step(NamedTuple):
    start: _Node
    own: np.ndarray  # the candidate's points
    cost: float

    @property
    def is_poor(self) -> bool:
        return self.cost > DIGIT + POOR


class _Lattice:
    """The ways through one group of close components."""

    def __init__(
        self, parts: list[Component], spare: list[Component], height: float, network: Predictor
    ) -> None:
        self.parts, self.spare, self.height, self.network = parts, spare, height, network
        self.ink = joined(parts)
        self.owners = np.repeat(np.arange(len(parts)), [len(x.glyph) for x in parts])
        self.costs: dict[bytes, float] = {}  # of each candidate so far
        self.gap = functools.cache(lambda i, j: parts[i].distance(parts[j]))

    def segments(self, may_cut: bool) -> list[Segment]:
        nodes = [_Node(self.owners < i, self.owners >= i) for i in range(len(self.parts) + 1)]
        path = self._search(nodes)
        if may_cut and (cuts := [x for step in path if step.is_poor for x in self._cuts(step)]):
            path = self._search(nodes + cuts)
        segments = []
        starts = [i for i, step in enumerate(path) if not step.start.cost]
        for steps in (path[i:j] for i, j in itertools.pairwise([*starts, len(path)])):
            inks = [self._ink(step.own) for step in steps]
            is_doubtful = len(steps) > 1 and (
                joined(inks).width < CROWDED * len(inks) * self.height
                or any(step.is_poor for step in steps)
            )
            segments += [Segment(x, is_doubtful) for x in inks if x.height >= LOWEST * self.height]
        return segments

    def _ink(self, own: np.ndarray) -> Component:
        return Component(self.ink.glyph[own], self.ink.pen)

    def _search(self, nodes: list[_Node]) -> list[_Step]:
        """A beam search: steps from one cut to another are tried only after the likeliest cuts."""
        nodes = sorted(nodes, key=lambda x: np.count_nonzero(x.left) - np.count_nonzero(x.right))
        x = self.ink.glyph[:, 1]
        firsts = np.array([x[node.right].min(initial=np.inf) for node in nodes])
        lasts = np.array([x[node.left].max(initial=-np.inf) for node in nodes])
        gaps = [i for i, node in enumerate(nodes) if not node.cost]

        def ends(i: int) -> list[int]:
            return (
                i + 1 + np.flatnonzero(lasts[i + 1 :] < firsts[i] + WIDEST * self.height)
            ).tolist()

        edges = {*itertools.pairwise(gaps)}
        edges |= {
            (i, j) for i in range(len(nodes)) for j in ends(i) if not nodes[i].cost * nodes[j].cost
        }
        steps: dict[tuple[int, int], _Step] = {}
        totals = np.full(len(nodes), np.inf)
        while True:
            steps |= self._steps(nodes, sorted(edges - steps.keys()))
            before, (totals, path) = totals, _cheapest(nodes, steps)
            is_better = (totals < before) & (totals < totals[-1] - DIGIT)
            beam = [i for i in np.argsort(totals).tolist() if is_better[i] and nodes[i].cost][:BEAM]
            if not beam or not any(step.is_poor for step in path):
                return path
            edges = {(i, j) for i in beam for j in ends(i)}

    def _steps(
        self, nodes: list[_Node], edges: list[tuple[int, int]]
    ) -> dict[tuple[int, int], _Step]:
        found = {}
        waiting: dict[bytes, Component] = {}
        for i, j in edges:
            own = nodes[i].right & nodes[j].left
            are_crossed = np.count_nonzero(nodes[i].right | nodes[j].left) < len(own) - 3
            if own.any() and not are_crossed:
                if (key := np.packbits(own).tobytes()) not in self.costs:
                    self.costs[key], candidate = self._prior(own)
                    waiting |= {key: candidate} if candidate else {}
                found[i, j] = own, key
        if waiting:
            for key, cost in zip(waiting, costs_of([*waiting.values()], self.network), strict=True):
                self.costs[key] += cost
        return {
            (i, j): _Step(nodes[i], own, self.costs[key]) for (i, j), (own, key) in found.items()
        }

    def _prior(self, own: np.ndarray) -> tuple[float, Component | None]:
        """A candidate's cost by its shape alone, and the candidate if the network should see it."""
        ink, parts = self._ink(own), np.flatnonzero(np.bincount(self.owners[own])).tolist()
        if ink.height < LOWEST * self.height:
            part = self.parts[parts[0]]
            cost = 0 if part in self.spare else min(DROP * max(ink.size) / self.height, NON_DIGIT)
            return cost if len(parts) == 1 and len(ink.glyph) == len(part.glyph) else np.inf, None
        if len(parts) > MOST_PARTS:
            return np.inf, None
        gaps = [min(self.gap(i, j) for j in parts if j != i) for i in parts if parts[1:]]
        lacking = max(0.6 - ink.height / self.height, 0)
        signs = sum(self.parts[i] in self.spare for i in parts)
        return GAP * max(gaps, default=0) / ink.height + LOW * lacking + SIGN * signs, ink

    def _cuts(self, step: _Step) -> Iterator[_Node]:
        """Nodes that cut through a poor candidate."""
        ink, before = self._ink(step.own), step.start.left
        if ink.height < 0.5 * self.height or not 0.4 < ink.width / ink.height < 20:
            return
        for offsets, crossings in zip(*_seams(ink), strict=True):
            for shared in (0, SHARED) if crossings > 0.7 else (0,):
                left, right = before.copy(), ~before
                left[step.own], right[step.own] = offsets < shared, offsets >= -shared
                yield _Node(left, right, CUT + CROSSING * crossings + SHARING * bool(shared))


def _cheapest(
    nodes: list[_Node], steps: dict[tuple[int, int], _Step]
) -> tuple[np.ndarray, list[_Step]]:
    """The least cost of reaching each node, and the path to the last."""
    totals, paths = [0, *[np.inf] * (len(nodes) - 1)], {0: list[_Step]()}
    for i, j in sorted(steps):
        if (total := totals[i] + steps[i, j].cost + nodes[j].cost) < totals[j]:
            totals[j], paths[j] = total, [*paths[i], steps[i, j]]
    return np.array(totals), paths[len(nodes) - 1]


def _seams(ink: Component) -> tuple[np.ndarray, np.ndarray]:
    """Paths from top to bottom that stay near straight lines and cross few strokes.

    Returns how far each point lies to the right of each, and about how many strokes it crosses.
    """
    y, x = ((ink.glyph[:, :2] - ink.start) * (SEAM_ROWS - 1e-3) / ink.height).T
    rows, margin = y.astype(int), 2
    strokes = np.zeros((SEAM_ROWS, int(x.max()) + 1 + 2 * margin), np.float32)
    strokes[rows, x.astype(int) + margin] = 1
    strokes[:-1] = np.maximum(strokes[:-1], strokes[1:])  # or a seam could slip through a slant
    width, down = strokes.shape[1], np.arange(SEAM_ROWS) - SEAM_ROWS / 2
    middles = np.arange(
        margin + 2, width - margin - 2, max(SEAM_STEP, width * len(SLANTS) / MOST_SEAMS)
    )
    lines = np.concatenate([middles[:, None] + slant * down for slant in SLANTS])  # (seams, rows)

    totals = strokes + PULL * (np.arange(width) - lines[..., None]) ** 2
    for row in range(1, SEAM_ROWS):
        totals[:, row] += ndimage.minimum_filter1d(totals[:, row - 1], 3)
    seams, each = np.zeros(lines.shape, int), np.arange(len(lines))[:, None]
    seams[:, -1] = totals[:, -1].argmin(axis=1)
    for row in range(SEAM_ROWS - 2, -1, -1):
        steps = (seams[:, [row + 1]] + [0, -1, 1]).clip(0, width - 1)
        seams[:, [row]] = steps[each, totals[each, row, steps].argmin(axis=1)[:, None]]

    offsets = (x + margin - seams[:, rows] - 0.5) / SEAM_ROWS
    is_left = offsets < 0
    crossings = strokes[np.arange(SEAM_ROWS), seams].sum(axis=1) / 2.5
    # Seams that differ by a point or two are one.
    moments = np.c_[is_left.sum(axis=1) / 3, is_left @ y / (3 * SEAM_ROWS)].round()
    distinct = np.unique(moments, axis=0, return_index=True)[1]
    distinct = distinct[np.abs(is_left[distinct].mean(axis=1) - 0.5) < 0.5 - 8 / len(x)]
    return offsets[distinct], crossings[distinct]
