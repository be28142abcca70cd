"""The Numba settings that all compiled code shares."""

from collections.abc import Callable, Iterable
from typing import Any

import numba
from numba.core.types import unliteral

from digitlab.backends.kernels import cache

# NaN and infinity keep their meaning: divergence must show. Nothing is reordered, since LLVM would
# choose one order for the process that compiles a subroutine, and another for those that load it.
FAST_MATH = {"contract", "nsz"}

# Kernels allocate nothing, so they go without reference counts (_nrt), which cost more than a
# short loop does. Divisions go unchecked, so that loops with one still vectorise.
_OPTIONS: dict[str, Any] = {"fastmath": FAST_MATH, "error_model": "numpy", "_nrt": False}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk if we may."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    cache.enable(compiled)
    return compiled


def subroutine(function: Callable[..., Any], inline: bool = False) -> Any:
    """Compile a function that only kernels call."""
    compiled = numba.njit(forceinline=inline, **_INNER)(function)
    # Numba would compile it anew for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, named: template(tuple(map(unliteral, args)), named)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine so short that a call would cost more than its work."""
    return subroutine(function, inline=True)


def switch(cases: Iterable[Any]) -> Any:
    """A subroutine `(index, arguments)` that calls that one of a table's subroutines."""
    first, *others = cases
    if not others:
        return inlined(lambda index, arguments: first(*arguments))
    rest = switch(others)
    return inlined(
        lambda index, arguments: first(*arguments) if index == 0 else rest(index - 1, arguments)
    )
