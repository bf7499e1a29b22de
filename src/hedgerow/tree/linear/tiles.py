"""The inner loop of a Gram matrix, written out so that a tile of sums stays in the registers.

Numba would load and store each sum for every row, which takes several times as long.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.lazy import cgutils, intrinsic, overload, types

TILE = 8
"""The width and the height of a tile."""


def add_to_tile(gram: Floats, i: int, j: int, block: Floats, weights: Floats, rows: Ints) -> None:
    """Add the weighted products of some rows of a block to the tile whose corner is ``gram[i, j]``.

    The arrays are contiguous. ``gram`` and ``block`` have the same width, in whole tiles.
    """
    for row in rows:
        weighted = weights[row] * block[row, j : j + TILE]
        gram[i : i + TILE, j : j + TILE] += np.outer(block[row, i : i + TILE], weighted)


@intrinsic  # type: ignore[untyped-decorator]
def _add_to_tile(
    _context: Any, gram: Any, _i: Any, _j: Any, block: Any, weights: Any, rows: Any
) -> Any:
    def write(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        gram, i, j, block, weights, rows = (
            context.make_array(kind)(context, build, value) if kind != types.int64 else value
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector = ir.VectorType(ir.DoubleType(), TILE)
        width = build.extract_value(gram.shape, 1)

        def cell(array: Any, row: Any, column: Any) -> Any:
            return build.gep(array.data, [build.add(build.mul(row, width), column)])

        def cells(array: Any, row: Any) -> Any:
            return build.bitcast(cell(array, row, j), vector.as_pointer())

        def times(address: Any, factors: Any) -> Any:
            copies = vector(ir.Undefined)
            for lane in range(TILE):
                copies = build.insert_element(copies, build.load(address), ir.IntType(32)(lane))
            return build.fmul(copies, factors)

        lines = [build.add(i, i.type(line)) for line in range(TILE)]
        sums = [
            cgutils.alloca_once_value(build, build.load(cells(gram, line), align=8))
            for line in lines
        ]
        with cgutils.for_range(build, rows.nitems) as loop:
            row = build.load(build.gep(rows.data, [loop.index]))
            weighted = times(build.gep(weights.data, [row]), build.load(cells(block, row), align=8))
            for line, total in zip(lines, sums, strict=True):
                products = times(cell(block, row, line), weighted)
                build.store(build.fadd(build.load(total), products), total)
        for line, total in zip(lines, sums, strict=True):
            build.store(build.load(total), cells(gram, line), align=8)
        return context.get_dummy_value()

    return types.void(gram, types.int64, types.int64, block, weights, rows), write


@overload(add_to_tile, jit_options={"_nrt": False, "forceinline": True})
def _compiled_add_to_tile(gram, i, j, block, weights, rows):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda gram, i, j, block, weights, rows: _add_to_tile(gram, i, j, block, weights, rows)
