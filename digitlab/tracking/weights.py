"""Read a network from the disk. This needs no MLflow, and runs no code that came with a model."""

import zipfile
from pathlib import Path

from digitlab.errors import DigitlabError, first_line
from digitlab.model.network import Network

WEIGHTS = "network.npz"  # in a model's folder


def read_network(path: Path, name: str) -> Network:
    """From an .npz file or a model's folder. `name` is what a message calls it."""
    if not path.is_file() and not (path := path / WEIGHTS).is_file():
        raise DigitlabError(f"{name} holds no digitlab model: it has no {WEIGHTS}")
    if not zipfile.is_zipfile(path):
        raise DigitlabError(f"{name} is no digitlab model: it is not a whole .npz file")
    try:
        return Network.load(path)
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise DigitlabError(f"{name} can't be read as a model: {first_line(error)}") from None
