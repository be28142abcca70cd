"""Write a Network as a file that other programs read."""

from collections.abc import Callable
from typing import IO

from digitlab.model.network import Network


def _write_onnx(network: Network, file: IO[bytes]) -> None:
    from digitlab.interop.onnx import to_onnx

    file.write(to_onnx(network).SerializeToString())


def _write_keras(network: Network, file: IO[bytes]) -> None:
    from digitlab.interop.keras import as_bytes

    file.write(as_bytes(network.to_keras()))


WRITERS: dict[str, Callable[[Network, IO[bytes]], None]] = {
    ".onnx": _write_onnx,
    ".keras": _write_keras,
    ".npz": Network.save,
}
