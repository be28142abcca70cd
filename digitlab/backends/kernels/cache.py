"""Machine code on disk. Whatever the cache has been through, a kernel computes the same."""

import functools
import re
import secrets
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target

ROOT = Path(__file__).parents[3]
PROCESSOR = cpu_target.target_context.codegen().magic_tuple()  # its system, name and features

# Numba tells namesakes, such as lambdas, apart by a counter that starts anew in each process. Two
# kernels that different processes cached could then hold different code under one symbol, and the
# first to be loaded would serve both. Random numbers never repeat, even in a forked process.
FunctionIdentity._unique_ids = iter(lambda: secrets.randbits(63), None)


class KernelCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # After a race or a kill, the index may point at the code for other types of argument.
        found = super().load_overload(sig, target_context)
        return found if found and found.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save_overload(sig, data)


def enable(kernel: Any) -> None:
    """Cache a kernel under a name that holds all that its code depends on.

    Numba itself notices edits to the kernel's own file only, and lets processors share files.
    """
    function = kernel.py_func
    facts = _digest(Path(function.__code__.co_filename)), PROCESSOR, numba.config.BOUNDSCHECK
    function.__qualname__ += f"_{zlib.crc32(repr(facts).encode()):08x}"
    with suppress(RuntimeError):  # neither the package nor the home folder can be written
        kernel._cache = KernelCache(function)


@functools.cache
def _digest(start: Path) -> int:
    """Of the text of a file, and of all that it imports from digitlab."""
    texts, waiting = {}, [start, Path(__file__)]
    while waiting:
        path = waiting.pop()
        if path.is_file() and path not in texts:
            texts[path] = text = path.read_bytes()
            for module in re.findall(r"^from (digitlab\S*) import", text.decode(), re.MULTILINE):
                place = ROOT.joinpath(*module.split("."))
                waiting += place.with_suffix(".py"), place / "__init__.py"
    return zlib.crc32(b"".join(texts[path] for path in sorted(texts)))
