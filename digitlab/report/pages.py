"""Self-contained pages of text, tables and figures."""

import base64
import html
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from digitlab.analysis.tables import Table

LINE_LENGTH = 95  # characters of a printed table


class Panel(NamedTuple):
    name: str
    section: str  # of its page
    figure: Figure
    caption: str


def render(template: str, panels: list[Panel], pngs: dict[str, bytes], **values: Any) -> str:
    sections = defaultdict(list)
    for panel in panels:
        sections[panel.section].append(panel)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pictures = {name: base64.b64encode(content).decode() for name, content in pngs.items()}
    templates.globals.update(sections=sections, pictures=pictures, is_crowded=_is_crowded)
    return templates.get_template(template).render(values)


def framed(path: Path) -> str:
    """A page for a notebook, in a frame so that its style leaves the notebook's alone."""
    page = html.escape(path.read_text("utf-8"))
    return f'<iframe srcdoc="{page}" sandbox style="width:100%;height:48rem;border:0"></iframe>'


def _is_crowded(table: Table) -> bool:
    """Whether it is too wide for paper even with a word to a line."""
    header, rows = table
    words = (" ".join(column).split() for column in zip(header, *rows, strict=True))
    return sum(max(map(len, column), default=0) + 1 for column in words) > LINE_LENGTH
