"""Files that appear whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

DRAFT = re.compile(r"\..*\.(\d+)\.digitlab-draft")


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """A kill or a full disk leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_orphans(path.parent)
    draft = path.with_name(f".{path.name}.{os.getpid()}.digitlab-draft")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        if draft.exists():
            draft.unlink()


def _remove_orphans(folder: Path) -> None:
    """The drafts of processes that were killed."""
    for draft in folder.glob(".*.digitlab-draft"):
        import psutil

        match = DRAFT.fullmatch(draft.name)
        with suppress(OSError, OverflowError):
            if match and not psutil.pid_exists(int(match[1])):
                draft.unlink()
