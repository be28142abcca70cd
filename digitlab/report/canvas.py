"""The look that all figures share. No pyplot, so a notebook's own plots are left alone."""

import functools
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from digitlab.data.atomic import atomic_write
from digitlab.errors import DigitlabError

SIGNATURE = "digitlab"
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#6b7280"
COLOURS = BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9"  # Okabe and Ito's

# Fonts that the usual systems have for the scripts which Matplotlib's own font lacks.
WIDE_FONTS = re.compile(
    "CJK|Source Han|WenQuanYi|YaHei|SimHei|PingFang|Hiragino|Heiti|Malgun|Yu Gothic|"
    "Arial Unicode|Droid Sans Fallback|Nirmala"
)


@functools.cache
def wide_fonts() -> list[str]:
    """Matplotlib lists the fonts once and for all, so those installed since are added here."""
    manager = font_manager.fontManager
    for path in {*font_manager.findSystemFonts()} - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # a kind of font that it can't use
            manager.addfont(path)
    return sorted({font.name for font in manager.ttflist if WIDE_FONTS.search(font.name)})[:3]


@contextmanager
def styled() -> Iterator[None]:
    style = {
        "font.family": ["DejaVu Sans", *wide_fonts()],
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.axisbelow": True,
        "axes.grid": True,
        "grid.color": "#e5e7eb",
        "legend.frameon": False,
        "font.size": 11,
        "text.parse_math": False,  # a name with dollar signs stays text
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, whether or not pyplot has been used."""
        with styled():
            self.savefig(picture := io.BytesIO(), format="png", dpi=90)
        return picture.getvalue()


def new_figure(width: float = 8, height: float = 4.2) -> Figure:
    return NotebookFigure((width, height), dpi=130, layout="constrained")


def shortened(text: str, most: int = 32) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def save(figure: Figure, path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise DigitlabError(f"{path} is no name for a picture: end it in .png")
    # `--preview *.png` would name one of the user's own pictures.
    if path.exists() and SIGNATURE.encode() not in path.read_bytes()[:200]:
        raise DigitlabError(f"{path} exists and is no earlier preview: choose another name")
    with atomic_write(path) as file:
        file.write(as_png(figure))


def as_png(figure: Figure) -> bytes:
    with styled():  # `savefig` would draw it twice
        FigureCanvasAgg(figure).print_png(file := io.BytesIO(), metadata={"Software": SIGNATURE})
    return file.getvalue()
