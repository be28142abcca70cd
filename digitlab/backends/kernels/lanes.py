"""Small blocks of numbers that stay in registers, which Numba has no type for.

They are made of LLVM's generic vectors, which it splits to fit whichever processor it compiles for.
"""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from digitlab.backends.kernels.cache import PROCESSOR
from digitlab.backends.kernels.compiler import FAST_MATH

LANES = 16  # the floats in a cache line; rows are padded to a multiple of this
WORD = 64  # the bits in a word of a mask
SQUARE = 8  # the side of what `transpose_square` mirrors
PIECE = ir.VectorType(ir.FloatType(), LANES)
INDEX = ir.IntType(32)

# With AVX-512, the registers hold 32 pieces. Other common processors' hold 8.
ROOMY = "+avx512f" in PROCESSOR[2]


class Block(types.Type):
    def __init__(self, rows: int, pieces: int) -> None:
        self.rows, self.pieces = rows, pieces
        super().__init__(f"Block({rows}, {pieces})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Block) -> None:
        super().__init__(manager, kind, ir.ArrayType(PIECE, kind.rows * kind.pieces))


@intrinsic(prefer_literal=True)
def zeros(typing: Any, rows: Any, pieces: Any) -> Any:
    """A block of zeros. Its size must be constant."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_value_type(signature.return_type)(None)

    return Block(rows.literal_value, pieces.literal_value)(rows, pieces), emit


@intrinsic
def down(typing: Any, block: Block, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row + r, column] for each row r of a block. Past the end, the last row repeats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        last = builder.sub(_array(context, builder, matrix, args[1])[1][0], args[2].type(1))
        rows = [builder.add(args[2], args[2].type(r)) for r in range(block.rows)]
        rows[1:] = [builder.select(builder.icmp_signed("<", x, last), x, last) for x in rows[1:]]
        places = [_address(context, builder, matrix, args[1], [x, args[3]]) for x in rows]
        return context.make_tuple(builder, signature.return_type, list(map(builder.load, places)))

    return types.UniTuple(types.float32, block.rows)(block, matrix, types.intp, types.intp), emit


@intrinsic
def take(typing: Any, block: Block, values: Any, starts: Any, offset: Any) -> Any:
    """values[starts[r] + offset] for each row r of a block."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = []
        for r in range(block.rows):
            start = builder.load(_address(context, builder, starts, args[2], [args[3].type(r)]))
            place = _address(context, builder, values, args[1], [builder.add(start, args[3])])
            found.append(builder.load(place))
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(types.float32, block.rows)(block, values, starts, types.intp), emit


@intrinsic
def add_outer(typing: Any, block: Block, scales: Any, matrix: Any, row: Any, column: Any) -> Any:
    """block + outer(scales, matrix[row, column:]), as far as the block is wide.

    Here and in `add_to`, `column` may also be a tuple, with a column for each piece.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result, flags = args[0], sorted(FAST_MATH)
        pointers = _pieces(context, builder, matrix, args[2], args[3:], block.pieces)
        pieces = [builder.load(pointer, align=4) for pointer in pointers]
        for r in range(block.rows):
            scale = _repeat(builder, builder.extract_value(args[1], r))
            for i, piece in enumerate(pieces, r * block.pieces):
                product = builder.fmul(scale, piece, flags=flags)
                total = builder.fadd(product, builder.extract_value(result, i), flags=flags)
                result = builder.insert_value(result, total, i)
        return result

    return block(block, scales, matrix, types.intp, _columns(column)), emit


def _writer(adds: bool) -> Any:
    @intrinsic
    def write(typing: Any, matrix: Any, row: Any, column: Any, block: Block) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            height = _array(context, builder, matrix, args[0])[1][0]
            for r in range(block.rows):
                place = builder.add(args[1], args[1].type(r)), args[2]
                with builder.if_then(builder.icmp_signed("<", place[0], height), likely=True):
                    pointers = _pieces(context, builder, matrix, args[0], place, block.pieces)
                    for i, pointer in enumerate(pointers, r * block.pieces):
                        piece = builder.extract_value(args[3], i)
                        if adds:
                            old = builder.load(pointer, align=4)
                            piece = builder.fadd(piece, old, flags=sorted(FAST_MATH))
                        builder.store(piece, pointer, align=4)

        return types.void(matrix, types.intp, _columns(column), block), emit

    return write


# matrix[row:, column:] = block, and += block. Rows past the matrix's end are left out.
store, add_to = _writer(adds=False), _writer(adds=True)


@intrinsic
def nonzero_bits(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """A word whose bit i says whether matrix[row, column + i] != 0, for one piece."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        [pointer] = _pieces(context, builder, matrix, args[0], args[1:], 1)
        bits = builder.fcmp_unordered("!=", builder.load(pointer, align=4), PIECE(None))
        return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(matrix, types.intp, types.intp), emit


@intrinsic
def transpose_square(typing: Any, out: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Copy the square of `matrix` that starts at [row, column] to out[column, row], mirrored."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(which: int, top: Any, left: Any, i: int) -> Any:
            place = [builder.add(top, top.type(i)), left]
            start = _address(context, builder, signature.args[which], args[which], place, SQUARE)
            return builder.bitcast(start, ir.VectorType(ir.FloatType(), SQUARE).as_pointer())

        def swapped(i: int, size: int) -> Any:
            """Line i, once the corners of this size have changed places."""
            upper, lower = (size, 0) if i & size else (0, size)
            picks = [j + SQUARE - lower if j & size else j + upper for j in range(SQUARE)]
            order = ir.VectorType(INDEX, SQUARE)(picks)
            return builder.shuffle_vector(lines[i & ~size], lines[i | size], order)

        lines = [builder.load(line(1, args[2], args[3], i), align=4) for i in range(SQUARE)]
        for size in 1, 2, 4:
            lines = [swapped(i, size) for i in range(SQUARE)]
        for i, values in enumerate(lines):
            builder.store(values, line(0, args[3], args[2], i), align=4)

    return types.void(out, matrix, types.intp, types.intp), emit


@intrinsic
def transpose_bits(typing: Any, out: Any, words: Any) -> Any:
    """Mirror the square of bits in a vector's first words, by swapping ever smaller corners."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind, places = ir.VectorType(word := ir.IntType(WORD), WORD), range(WORD)
        starts = (
            _address(context, builder, *pair, [word(0)], WORD)
            for pair in zip(signature.args, args, strict=True)
        )
        target, source = (builder.bitcast(x, kind.as_pointer()) for x in starts)
        square = builder.load(source, align=8)
        for size in 32, 16, 8, 4, 2, 1:
            order = ir.VectorType(INDEX, WORD)([i ^ size for i in places])
            others, turn = (
                builder.shuffle_vector(square, square, order),
                [-size if i & size else size for i in places],
            )
            up, down = (kind([sign * x % WORD for x in turn]) for sign in (1, -1))
            moved = builder.or_(builder.shl(others, up), builder.lshr(others, down))
            corner = kind([sum(1 << j for j in places if (i ^ j) & size) for i in places])
            square = builder.xor(square, builder.and_(builder.xor(square, moved), corner))
        builder.store(square, target, align=8)

    return types.void(out, words), emit


@intrinsic
def copy_pair(typing: Any, out: Any, to: Any, values: Any, at: Any) -> Any:
    """out[to : to + 2] = values[at : at + 2], in one move."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        places = (
            _address(context, builder, signature.args[i], args[i], [args[i + 1]], 2) for i in (0, 2)
        )
        target, source = (builder.bitcast(x, ir.IntType(64).as_pointer()) for x in places)
        builder.store(builder.load(source, align=4), target, align=4)

    return types.void(out, types.intp, values, types.intp), emit


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to fetch matrix[row, column] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        place = _address(context, builder, matrix, args[0], args[1:])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INDEX, INDEX, INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(place, kind.args[0]), *map(INDEX, (0, 3, 1))])

    return types.void(matrix, types.intp, types.intp), emit


@intrinsic
def flat(typing: Any, matrix: Any) -> Any:
    """matrix.ravel(), which Numba has only with reference counts."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data, shape, _ = _array(context, builder, matrix, args[0])
        return make_array(context, builder, signature.return_type, data, [builder.mul(*shape)])

    return (matrix.copy(ndim=1)(matrix), emit) if (matrix.ndim, matrix.layout) == (2, "C") else None


def make_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A contiguous vector or matrix over memory that someone else owns."""
    array, size = (
        context.make_array(kind)(context, builder),
        shape[0].type(kind.dtype.bitwidth // 8),
    )
    strides = [*(builder.mul(length, size) for length in shape[1:]), size]
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()


def _array(context: Any, builder: Any, kind: Any, value: Any) -> tuple[Any, list[Any], list[Any]]:
    array = context.make_array(kind)(context, builder, value)
    return array.data, *(cgutils.unpack_tuple(builder, x) for x in (array.shape, array.strides))


def _address(context: Any, builder: Any, kind: Any, value: Any, place: Any, length: int = 1) -> Any:
    """A pointer to an element. With NUMBA_BOUNDSCHECK, it and the next `length` must be inside."""
    data, shape, strides = _array(context, builder, kind, value)
    if numba.config.BOUNDSCHECK:
        last = builder.add(place[-1], place[-1].type(length - 1))
        for index, size in zip([*place, last], [*shape, shape[-1]], strict=True):
            cgutils.do_boundscheck(context, builder, index, size)
    return cgutils.get_item_pointer2(context, builder, data, shape, strides, kind.layout, place)


def _pieces(context: Any, builder: Any, kind: Any, value: Any, place: Any, count: int) -> Any:
    """Pointers to pieces in a float32 matrix whose rows are contiguous."""
    row, column = place
    if not isinstance(column.type, ir.IntType):
        columns = cgutils.unpack_tuple(builder, column)
        return [_pieces(context, builder, kind, value, (row, x), 1)[0] for x in columns]
    start = _address(context, builder, kind, value, [row, column], count * LANES)
    return [
        builder.gep(builder.bitcast(start, PIECE.as_pointer()), [INDEX(i)]) for i in range(count)
    ]


def _columns(kind: Any) -> Any:
    return (
        types.UniTuple(types.intp, len(kind)) if isinstance(kind, types.BaseTuple) else types.intp
    )


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(PIECE(None), value, INDEX(0))
    return builder.shuffle_vector(first, PIECE(None), ir.VectorType(INDEX, LANES)(None))
