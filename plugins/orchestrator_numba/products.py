"""Products of small matrices, in vector instructions.

BLAS would copy both matrices first, which for layers of this size takes a good part of the time.
Here a tile of the result stays in registers while its sums run. Each sum is taken in one fixed
order, so a row's result depends neither on its batch nor on the machine's number of cores.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from orchestrator_numba.compiling import compiled, intrinsic

LANES = 8
"""Numbers in a vector. A matrix's width is padded to a multiple of this."""
Floats = NDArray[np.float32]
Matrix = tuple[int, int, int]
"""Where it begins in the memory, and how far apart its rows and its columns lie."""
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


def _tile(rows: int, vectors: int) -> Any:
    """The kernel for a tile of this many rows, each of this many vectors."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        memory = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        result, start, left, right = (cgutils.unpack_tuple(builder, x) for x in arguments[1:5])
        depth, top, first = arguments[5:]

        def address(matrix: Any, row: Any, column: Any) -> Any:
            steps = builder.add(builder.mul(row, matrix[1]), builder.mul(column, matrix[2]))
            return builder.gep(memory, [builder.add(matrix[0], steps)])

        def vector(matrix: Any, row: Any, index: int) -> Any:
            place = builder.gep(address(matrix, row, first), [first.type(index * LANES)])
            return builder.bitcast(place, _VECTOR.as_pointer())

        own_rows = [builder.add(top, top.type(row)) for row in range(rows)]
        sums = {
            (row, index): cgutils.alloca_once_value(
                builder, builder.load(vector(start, own_rows[row], index), align=4)
            )
            for row in range(rows)
            for index in range(vectors)
        }
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        with cgutils.for_range(builder, depth) as loop:
            factors = [builder.load(vector(right, loop.index, x), align=4) for x in range(vectors)]
            for row in range(rows):
                number = builder.load(address(left, own_rows[row], loop.index))
                one = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
                spread = builder.shuffle_vector(one, one, zeros)
                for index, factor in enumerate(factors):
                    total = sums[row, index]
                    builder.store(builder.call(fused, [spread, factor, builder.load(total)]), total)
        for (row, index), total in sums.items():
            builder.store(builder.load(total), vector(result, own_rows[row], index), align=4)

    def typed(_: Any, memory: Any, c: Any, s: Any, a: Any, b: Any, k: Any, i: Any, j: Any) -> Any:
        return types.void(memory, *[types.UniTuple(types.intp, 3)] * 4, *[types.intp] * 3), emit

    return intrinsic(typed)


# Six rows of two vectors fill the 16 registers of AVX2. The others are for what is left over.
_six_wide, _four_wide, _one_wide = _tile(6, 2), _tile(4, 2), _tile(1, 2)
_eight_narrow, _one_narrow = _tile(8, 1), _tile(1, 1)


@compiled
def multiply(
    memory: Floats,
    result: Matrix,
    start: Matrix,
    left: Matrix,
    right: Matrix,
    shape: tuple[int, int, int],
) -> None:
    """`result = start + left @ right`. `shape` has its rows and its width, and the sums' length.

    Only `left` may have its columns apart, as a transposed matrix has.
    """
    rows, width, depth = shape
    for column in range(0, width, 2 * LANES):
        row, is_wide = 0, width - column > LANES
        while row < rows:
            if is_wide and rows - row >= 6 and rows - row != 8:
                _six_wide(memory, result, start, left, right, depth, row, column)
                row += 6
            elif is_wide and rows - row >= 4:
                _four_wide(memory, result, start, left, right, depth, row, column)
                row += 4
            elif is_wide:
                _one_wide(memory, result, start, left, right, depth, row, column)
                row += 1
            elif rows - row >= 8:
                _eight_narrow(memory, result, start, left, right, depth, row, column)
                row += 8
            else:
                _one_narrow(memory, result, start, left, right, depth, row, column)
                row += 1
