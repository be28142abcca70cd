"""Operations on single floats that Numba has no words for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from digitlab.backends.kernels.compiler import FAST_MATH


@intrinsic
def add_unordered(typing: Any, total: Any, term: Any) -> Any:
    """total + term, in a loop whose terms may be added in any order, so that it vectorises."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=[*sorted(FAST_MATH), "reassoc"])

    return types.float32(types.float32, types.float32), emit


@intrinsic
def float_with_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType())

    return types.float32(types.int32), emit
