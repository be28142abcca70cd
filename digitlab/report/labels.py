"""Names beside the points of a figure, none over another."""

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

# Where a name may stand, in points from its own, the best place first.
PLACES = (0, 7), (7, 0), (-7, 0), (0, -7), (6, 6), (-6, 6), (6, -6), (-6, -6)


def label_points(figure: Figure, names: dict[Axes, dict[tuple[float, float], str]]) -> None:
    """In the order given. A name that finds no room is left out."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    for axes, points in names.items():
        dots = axes.transData.transform(list(points))
        taken = [Bbox([dot - 4, dot + 4]) for dot in dots]
        for point, name in points.items():
            for x, y in PLACES:
                across = "center" if x == 0 else "left" if x > 0 else "right"
                down = "center" if y == 0 else "bottom" if y > 0 else "top"
                text = axes.annotate(
                    name, point, (x, y), textcoords="offset points", ha=across, va=down, size=8
                )
                text.set_in_layout(False)
                text.set_bbox({"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.5})
                box = text.get_window_extent(renderer).padded(1)
                if not box.count_overlaps(taken) and axes.bbox.count_contains(box.corners()) == 4:
                    taken.append(box)
                    break
                text.remove()
