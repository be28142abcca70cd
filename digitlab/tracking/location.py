"""Which folder is the workspace. Only a folder that digitlab has marked is ever adopted."""

import json
import os
from pathlib import Path

from digitlab.data.atomic import atomic_write
from digitlab.errors import DigitlabError, command_line

FORMAT_VERSION = 3
MARKER = Path("mlruns", "workspace.json")
NOTICE = Path("mlruns", "README.md")  # marks a clone, or a folder from `digitlab init`


def find_root(near: Path | None = None) -> Path:
    """The chosen folder, the nearest marked one, or else the current one."""
    if chosen := os.environ.get("DIGITLAB_WORKSPACE"):
        return Path(chosen).expanduser().resolve()
    start = (near or Path.cwd()).resolve()
    return next(filter(is_marked, (start, *start.parents)), Path.cwd().resolve())


def is_marked(folder: Path) -> bool:
    try:
        return (folder / MARKER).exists() or b"digitlab" in (folder / NOTICE).read_bytes()
    except OSError:
        return False


def is_foreign(folder: Path) -> bool:
    """Whether it holds an MLflow store that is not ours."""
    in_use = (folder / "mlflow.db").exists() or any(folder.glob("mlruns/[!.]*"))
    return in_use and not is_marked(folder)  # in this order, since a new one is marked first


def refuse_foreign(folder: Path) -> None:
    if is_foreign(folder):
        raise DigitlabError(
            f"{folder} holds another project's MLflow store, since it has no {MARKER}: "
            "work in a folder of its own, made by `digitlab init DIR`"
        )


def stored_format(root: Path) -> int:
    """0 for a workspace that is yet to be used. A newer format is refused."""
    try:
        version = int(json.loads((root / MARKER).read_bytes())["format"])
    except FileNotFoundError:
        return 0
    except (ValueError, KeyError, TypeError):
        raise DigitlabError(f"{root / MARKER} is damaged: restore it from a backup") from None
    if version > FORMAT_VERSION:
        raise DigitlabError(
            f"{root} has workspace format {version}, and this digitlab reads up to "
            f"{FORMAT_VERSION}: upgrade digitlab"
        )
    return version


def mark(root: Path) -> None:
    if stored_format(root) < FORMAT_VERSION:
        with atomic_write(root / MARKER) as file:
            file.write(json.dumps({"format": FORMAT_VERSION}).encode())


def with_starter(command: str, file: str) -> str:
    """A command on one of the files of `digitlab init`, in a form that works in this folder."""
    if found := next((x / file for x in (Path.cwd(), find_root()) if (x / file).exists()), None):
        return f"`{command} {file if found == Path.cwd() / file else command_line(str(found))}`"
    return f"`digitlab init .` and then `{command} {file}`"


def first_step() -> str:
    return f"start one with {with_starter('python', 'studies/hidden_size.py')}"
