"""How much each varied setting matters, alone and in pairs: an analysis of variance."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import special

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.statistics import ALPHA
from digitlab.analysis.tables import Table
from digitlab.analysis.wording import listing


@dataclass(frozen=True)
class Effect:
    names: tuple[str, ...]  # one setting, or a pair for what they do beyond their sum
    share: float  # of the variance among the finalists' means
    points: float  # from its lowest to its highest value, averaged over the other settings
    is_clear: bool  # other seeds and images would show it too

    @property
    def title(self) -> str:
        return " with ".join(name.replace("_", " ") for name in self.names)


def effects(ranking: Ranking) -> list[Effect]:
    """The largest first. Nothing unless several settings vary."""
    # Each group's best finalist, of those that never diverged.
    cells = list({x.setting.label(ranking.varied): x for x in reversed(ranking.gaps)}.values())
    columns = {name: [x.setting.text(name) for x in cells] for name in ranking.varied}
    columns = {name: values for name, values in columns.items() if len(set(values)) > 1}
    means = np.array([x.score.mean for x in cells])
    if len(columns) < 2 or not np.ptp(means):
        return []
    terms = [*itertools.combinations(columns, 1), *itertools.combinations(columns, 2)]
    levels = {term: _indicators([columns[name] for name in term]) for term in terms}
    by_image = np.array([x.sample.influence.mean(axis=0) for x in cells])
    noise = np.cov(by_image) / by_image.shape[1]
    noise += np.diag([x.scores.var() / max(len(x.scores) - 1, 1) for x in cells])

    found = []
    for term in terms:
        # What the term adds to all others of its order and below, in case some cells are missing.
        others = [levels[x] for x in terms if x != term and len(x) <= len(term)]
        projection = _projection([*others, levels[term]]) - _projection(others)
        if np.trace(projection) < 0.5:  # the cells that are left can't tell it from the others
            continue
        part, spread = projection @ means, projection @ noise
        # Satterthwaite's chi-square, for a sum of squares of correlated noise.
        expected, variance = np.trace(spread), np.sum(spread * spread.T) + 1e-30
        p_value = special.chdtrc(expected**2 / variance, part @ part * expected / variance)
        share, is_clear = part @ part / (means.var() * len(means)), p_value < ALPHA / len(terms)
        found.append(Effect(term, float(share), 100 * float(np.ptp(part)), bool(is_clear)))
    return sorted(found, key=lambda x: -x.share)


def effects_table(found: list[Effect]) -> Table:
    rows = [
        [x.title, f"{x.share:.1%}", f"{x.points:.2f}", "clear" if x.is_clear else "within chance"]
        for x in found
    ]
    return ["setting", "share of variance", "points", "evidence"], rows


def effects_sentence(found: list[Effect]) -> str:
    alone = [x for x in found if len(x.names) == 1]
    clear = [f"{x.title} ({x.share:.0%}, {x.points:.2f} points)" for x in alone if x.is_clear]
    text = "No varied setting is shown to matter alone."
    if clear:
        text = f"By share of the variance, what matters is {listing(clear)}."
        if idle := [x.title for x in alone if not x.is_clear]:
            text += f" No effect is shown for {listing(idle)}."
    pairs = [f"{x.title} ({x.share:.0%})" for x in found if x.is_clear and len(x.names) == 2]
    if not pairs:
        return f"{text} No pair is shown to interact."
    return f"{text} These interact: {listing(pairs, 4)}."


def _indicators(columns: list[list[str]]) -> np.ndarray:
    _, which = np.unique(np.array(columns).T, axis=0, return_inverse=True)
    return np.eye(which.max() + 1)[which.ravel()]


def _projection(blocks: list[np.ndarray]) -> np.ndarray:
    basis = np.hstack(blocks)
    return basis @ np.linalg.pinv(basis, rtol=1e-9)
