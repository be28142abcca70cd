"""The Numba settings that all compiled code shares."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Sums may be reordered and fused, but NaN and infinity keep their meaning: divergence must show.
FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

# Kernels allocate nothing, so they go without reference counts (_nrt), which cost more than a
# short loop does. Divisions go unchecked, so that loops with one still vectorise.
_OPTIONS: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy", "_nrt": False}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    # Numba notices edits to the kernel's own file only. Its subroutines live beside it, so their
    # text goes into the name under which the code is cached.
    sources = [*sorted(Path(function.__code__.co_filename).parent.glob("*.py")), Path(__file__)]
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def subroutine(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine so short that a call would cost more than its work."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(
        function
    )
