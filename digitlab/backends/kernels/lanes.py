"""Short vectors that stay in registers, which Numba has no type for.

They are LLVM's generic vectors: LLVM splits them to fit whichever processor it compiles for.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from digitlab.backends.kernels.compiler import FAST_MATH

LANES = 16  # the floats in a cache line; rows are padded to a multiple of this
WORD = 64  # the floats that `differing` compares at once
SQUARE = 8  # the side of what `transpose_square` mirrors
# A vector is an array of these, since LLVM scalarises lengths that are no power of two.
PIECE = ir.VectorType(ir.FloatType(), LANES)


class Vector(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"Vector({length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.ArrayType(PIECE, kind.length // LANES))


@intrinsic(prefer_literal=True)
def zeros(typing: Any, length: Any) -> Any:
    """A vector of zeros. Its length must be a constant."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Vector(length.literal_value)(length), emit


@intrinsic
def add_scaled(typing: Any, total: Vector, scale: Any, matrix: Any, row: Any, column: Any) -> Any:
    """total + scale * matrix[row, column : column + len(total)]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        for i, pointer in enumerate(_pieces(context, builder, matrix, args[2:], total.length)):
            piece = builder.extract_value(result, i)
            piece = _multiply_add(builder, args[1], builder.load(pointer, align=4), piece)
            result = builder.insert_value(result, piece, i)
        return result

    return total(total, types.float32, matrix, types.intp, types.intp), emit


@intrinsic
def add_to(typing: Any, matrix: Any, row: Any, column: Any, scale: Any, total: Vector) -> Any:
    """matrix[row, column : column + len(total)] += scale * total"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for i, pointer in enumerate(_pieces(context, builder, matrix, args[:3], total.length)):
            piece = builder.extract_value(args[4], i)
            piece = _multiply_add(builder, args[3], piece, builder.load(pointer, align=4))
            builder.store(piece, pointer, align=4)

    return types.void(matrix, types.intp, types.intp, types.float32, total), emit


@intrinsic
def differing(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """A word whose bit i says whether matrix[row, column + i] != value."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _pieces(context, builder, matrix, args[:3], WORD)[0]
        word = ir.VectorType(ir.FloatType(), WORD)
        floats = builder.load(builder.bitcast(start, word.as_pointer()), align=4)
        bits = builder.fcmp_unordered("!=", floats, _repeat(builder, args[3], WORD))
        return builder.bitcast(bits, ir.IntType(WORD))

    return types.int64(matrix, types.intp, types.intp, types.float32), emit


@intrinsic
def transpose_square(typing: Any, out: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Copy the square of `matrix` that starts at [row, column] to out[column, row], mirrored."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(which: int, top: Any, left: Any, i: int) -> Any:
            place = args[which], builder.add(top, top.type(i)), left
            start = _pieces(context, builder, signature.args[which], place, LANES)[0]
            return builder.bitcast(start, ir.VectorType(ir.FloatType(), SQUARE).as_pointer())

        def swapped(i: int, size: int) -> Any:
            """Line i, once the corners of this size have changed places."""
            upper, lower = (size, 0) if i & size else (0, size)
            picks = [j + SQUARE - lower if j & size else j + upper for j in range(SQUARE)]
            order = ir.VectorType(ir.IntType(32), SQUARE)(picks)
            return builder.shuffle_vector(lines[i & ~size], lines[i | size], order)

        lines = [builder.load(line(1, args[2], args[3], i), align=4) for i in range(SQUARE)]
        for size in 1, 2, 4:
            lines = [swapped(i, size) for i in range(SQUARE)]
        for i, values in enumerate(lines):
            builder.store(values, line(0, args[3], args[2], i), align=4)

    return types.void(out, matrix, types.intp, types.intp), emit


@intrinsic
def float_with_bits(typing: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType())

    return types.float32(types.int32), emit


def _pieces(context: Any, builder: Any, kind: Any, place: Any, length: int) -> Any:
    """Pointers to the pieces of a vector in a float32 matrix whose rows are contiguous."""
    matrix, row, column = place
    array = context.make_array(kind)(context, builder, matrix)
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    start = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
    start = builder.gep(builder.bitcast(start, array.data.type), [column])
    start = builder.bitcast(start, PIECE.as_pointer())
    return [builder.gep(start, [column.type(i)]) for i in range(length // LANES)]


def _repeat(builder: Any, value: Any, length: int) -> Any:
    blank = ir.VectorType(value.type, length)(None)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), length)(None))


def _multiply_add(builder: Any, scale: Any, vector: Any, total: Any) -> Any:
    flags = sorted(FAST_MATH)
    product = builder.fmul(_repeat(builder, scale, LANES), vector, flags=flags)
    return builder.fadd(product, total, flags=flags)
