"""Write a Network as a file that other programs read."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

from digitlab.model.network import Network


def _write_onnx(network: Network, file: IO[bytes]) -> None:
    from digitlab.interop.onnx import to_onnx

    file.write(to_onnx(network).SerializeToString())


def _write_keras(network: Network, file: IO[bytes]) -> None:
    with tempfile.TemporaryDirectory() as folder:  # Keras writes only to a name of its own kind
        network.to_keras().save(path := Path(folder, "model.keras"))
        file.write(path.read_bytes())


WRITERS: dict[str, Callable[[Network, IO[bytes]], None]] = {
    ".onnx": _write_onnx,
    ".keras": _write_keras,
    ".npz": Network.save,
}
