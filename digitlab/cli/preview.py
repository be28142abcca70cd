"""The figure of `predict --preview`: each picture with its boxes, beside what the network saw."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from digitlab.model.network import Network
from digitlab.prediction.readings import Reading, seen_by
from digitlab.prediction.sources import pages_of
from digitlab.prediction.tables import located
from digitlab.report.canvas import BLUE, ORANGE, new_figure, styled
from digitlab.report.galleries import shades

COLUMNS = 10  # the figure's width, in small tiles
MOST_PICTURES = 48
MOST_SEEN = 60  # digits of one picture
TALLEST = 90  # the figure ends at about this height, in small tiles


class Tile(NamedTuple):
    image: np.ndarray
    title: str
    size: tuple[float, float] = (1, 1)  # width and height
    colour: str = "black"
    boxes: tuple[tuple[np.ndarray, str, str], ...] = ()  # corners from 0 to 1, label and colour


@styled()
def preview(readings: list[Reading], network: Network) -> tuple[Figure, int]:
    """The figure, and how many of the readings it shows."""
    figure = new_figure()
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    x = top = bottom = 0.0
    shown = 0
    for group in itertools.islice(_by_picture(readings), MOST_PICTURES):
        if bottom > TALLEST:
            break
        shown += len(group)
        for i, tile in enumerate(_tiles(group, network)):
            width, height = tile.size
            starts_line = len(group) > 1 and i < 2
            if x + max(width, 2 - i) > COLUMNS * 1.1 or starts_line:
                x, top = 0, bottom
            corner = np.array([x + 0.05, top + 0.3])
            extent = corner[0], corner[0] + width, corner[1] + height, corner[1]
            axes.imshow(tile.image, shades(network), vmin=0, vmax=1, extent=extent, aspect="auto")
            axes.text(x + 0.05, top + 0.26, tile.title, fontsize=8, color=tile.colour, va="bottom")
            for ends, label, colour in tile.boxes:
                start, stop = corner + ends * tile.size
                axes.add_patch(Rectangle(start, *stop - start, fill=False, color=colour, lw=0.8))
                axes.text(start[0], start[1], label, color=colour, fontsize=8, va="bottom")
            x, bottom = x + max(width, 1) + 0.1, max(bottom, top + height + 0.4)
        x = x if len(group) == 1 else np.inf
    axes.set(xlim=(0, COLUMNS * 1.1), ylim=(max(bottom, 1), 0))
    axes.set_axis_off()
    figure.set_size_inches(9, 9 * max(bottom, 1) / (COLUMNS * 1.1))
    return figure, shown


def _by_picture(readings: list[Reading]) -> Iterator[list[Reading]]:
    """Each row of a table counts as a picture."""
    read = (x for x in readings if x.pixels is not None)
    for _, group in itertools.groupby(read, lambda x: (x.file, x.page if x.box else x.row)):
        yield list(group)


def _tiles(group: list[Reading], network: Network) -> Iterator[Tile]:
    first = group[0]
    name = Path(first.file).name
    if not first.box:
        yield Tile(network.style.shown(np.asarray(first.pixels)), f"row {first.row}")
    else:
        with located(Path(first.file)) as path:
            picture = next(itertools.islice(pages_of(path), first.page - 1, None)).convert("RGB")
        size, is_large = np.array(picture.size), len(group) > 1
        boxes = tuple(
            (
                np.array(x.box).reshape(2, 2) / size,
                f"{x.separator.strip()}{x.label}" if is_large else "",
                _colour(x),
            )
            for x in group
        )
        room = (COLUMNS * 1.1 - 0.1, 16 if len(group) > 20 else 4) if is_large else (1, 1)
        picture.thumbnail((1600, 1600) if is_large else (200, 200))
        title = name if is_large else name[-14:]
        yield Tile(np.asarray(picture), title, tuple(size * min(room / size)), boxes=boxes)
    # Of a full page, the unsure digits matter most.
    for x in group if len(group) <= MOST_SEEN else [x for x in group if x.unsure][:MOST_SEEN]:
        title = f"{str(x.label)[:8]}{'?' if x.unsure else ''} ({x.confidence:.0%})"
        yield Tile(seen_by(network, x), title, colour=_colour(x))


def _colour(reading: Reading) -> str:
    return ORANGE if reading.unsure else BLUE
