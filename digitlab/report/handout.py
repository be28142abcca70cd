"""A report as separate files, for a paper or an assignment."""

import hashlib
import io
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from digitlab.analysis.tables import PAPER_WIDTH, Table
from digitlab.data.atomic import atomic_write
from digitlab.data.files import MANIFEST
from digitlab.data.spreadsheet import write_csv
from digitlab.errors import DigitlabError
from digitlab.report.canvas import styled

ARTICLE_WIDTH = 72  # characters
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"±": r"$\pm$", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX |= {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "} | {x: f"\\{x}" for x in "&%$#_{}"}


def export(
    folder: Path,
    figures: dict[str, Figure],
    tables: dict[str, Table],
    records: dict[str, list[dict[str, Any]]],
    texts: dict[str, list[str]],
) -> list[Path]:
    files: dict[str, str | Figure] = {}
    for name, figure in figures.items():
        files |= {f"{name}.{kind}": figure for kind in ("svg", "pdf", "png")}
    for name, table in tables.items():
        files[f"{name}.csv"] = as_csv(records[name])
        files[f"{name}.md"], files[f"{name}.tex"] = as_markdown(table), as_latex(table)
    for name, paragraphs in texts.items():
        files[f"{name}.md"] = "\n\n".join(map(_markdown, paragraphs)) + "\n"
        files[f"{name}.tex"] = "\n\n".join(map(_latex, paragraphs)) + "\n"

    return write_files(folder, {name: _as_bytes(name, x) for name, x in files.items()})


def write_files(folder: Path, contents: dict[str, bytes]) -> list[Path]:
    """Only files that an earlier call wrote, and that nobody has edited, are replaced."""
    manifest = folder / MANIFEST  # it has their checksums
    ours = set(manifest.read_text("utf-8").splitlines()) if manifest.exists() else set()
    ours |= {_stamp(name, content) for name, content in contents.items()}
    for name in contents:
        if (folder / name).exists() and _stamp(name, (folder / name).read_bytes()) not in ours:
            raise DigitlabError(
                f"{folder / name} is no earlier export, or has been edited since: "
                "move it aside, or choose another folder"
            )
    for name, content in {MANIFEST: "\n".join(sorted(ours)).encode(), **contents}.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    return [folder / name for name in contents]


def as_csv(records: list[dict[str, Any]], columns: Sequence[str] = ()) -> str:
    """Plain numbers, which a spreadsheet can compute with."""
    write_csv(
        text := io.StringIO(), list(columns or records[0]), (list(x.values()) for x in records)
    )
    return text.getvalue()


def as_markdown(table: Table) -> str:
    header, rows = table
    lines = [f"| {' | '.join(map(_markdown, row))} |\n" for row in (header, *rows)]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def as_latex(table: Table) -> str:
    """A plain tabular, which needs no package. A wide one is set small, to fit an article."""
    header, rows = table
    widths = [max(map(len, [*x[1:], *x[0].split()])) for x in zip(header, *rows, strict=True)]
    ends = np.cumsum(widths) + 2 * np.arange(len(widths))
    fitting = max(int(np.searchsorted(ends, PAPER_WIDTH)), 2)
    if len(header) > fitting + 1:  # the rest goes into another, under the same names
        parts = np.arange(fitting), np.r_[0, fitting : len(header)]
        return "\n\\medskip\n".join(
            as_latex(([header[i] for i in x], [[row[i] for i in x] for row in rows])) for x in parts
        )
    top = " & ".join(map(_stacked, header, widths)) + r" \\"
    body = [" & ".join(map(_latex, row)) + r" \\" for row in rows]
    lines = [r"\begin{tabular}{l" + "r" * (len(header) - 1) + "}", r"\hline", top, r"\hline"]
    lines += [*body, r"\hline", r"\end{tabular}"]
    if sum(widths) + 2 * len(widths) > ARTICLE_WIDTH:
        lines = [r"{\footnotesize\setlength{\tabcolsep}{1.5pt}%", *lines, "}"]
    return "\n".join([*lines, ""])


def _stacked(heading: str, width: int) -> str:
    lines = [_latex(line) for line in textwrap.wrap(heading, width, break_on_hyphens=False)]
    return r"\shortstack[r]{" + r"\\{}".join(lines) + "}" if len(lines) > 1 else _latex(heading)


def _as_bytes(name: str, content: str | Figure) -> bytes:
    if isinstance(content, str):
        return content.encode()
    with styled():
        content.savefig(file := io.BytesIO(), format=name.rpartition(".")[2], dpi=200)
    return file.getvalue()


def _stamp(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]} {name}"


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_<\[\]|&$]", r"\\\g<0>", text.replace("\n", " "))


def _latex(text: str) -> str:
    return text.translate(str.maketrans(LATEX))
