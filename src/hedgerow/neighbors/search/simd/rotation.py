"""The matrix product ``rows @ rotation``, for projecting rows on their principal components.

BLAS would bring its own threads, so this is a small GEMM of the usual design. The matrix is packed
into *strips* of 16 columns, and a micro-kernel multiplies 4 rows by one strip in registers.

It may fuse multiplying and adding, so its last bits depend on the CPU. They only feed the scan's
filters, and never reach a result.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from hedgerow._runtime.jit import Floats, inline
from hedgerow._runtime.lazy import cgutils, intrinsic, types
from hedgerow.neighbors.search.simd import vectors
from hedgerow.neighbors.search.simd.vectors import F64, I64, VectorBuilder

_TILE_ROWS, STRIP_WIDTH = 4, 16


def pack_strips(rotation: Floats) -> Floats:
    """The matrix with shape (strip, row, column in the strip). The last strip is zero-padded."""
    n_strips = -(-rotation.shape[1] // STRIP_WIDTH)
    strips = vectors.aligned_zeros((n_strips, len(rotation), STRIP_WIDTH), np.float64)
    for index, strip in enumerate(strips):
        columns = rotation[:, index * STRIP_WIDTH : (index + 1) * STRIP_WIDTH]
        strip[:, : columns.shape[1]] = columns
    return strips


@inline
def rotate(rows: Floats, n_rows: int, strips: Floats, out: Floats) -> None:
    """Set ``out[:n_rows]`` to the product of ``rows[:n_rows]`` and the packed matrix.

    Both arrays must be padded to a multiple of ``_TILE_ROWS`` rows, and ``out`` to whole strips.
    """
    for strip in range(len(strips)):
        for row in range(0, n_rows, _TILE_ROWS):
            _multiply_tile(rows, row, strips[strip], out, strip * STRIP_WIDTH)


@intrinsic  # type: ignore[untyped-decorator]
def _multiply_tile(_context: Any, rows: Any, _row: Any, strip: Any, out: Any, _axis: Any) -> Any:
    """Set the 4 by 16 tile of ``out`` at ``(_row, _axis)`` to ``rows[_row:][:4] @ strip``."""

    def codegen(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        source, weights, target = (
            context.make_array(signature.args[i])(context, build, arguments[i]) for i in (0, 2, 3)
        )
        first_row, first_axis = arguments[1], arguments[4]

        def element(array: Any, row: int, column: Any) -> Any:
            start = build.mul(build.add(first_row, I64(row)), build.extract_value(array.shape, 1))
            return build.gep(array.data, [build.add(start, column)])

        v = VectorBuilder(build, {512: 16, 256: 8, 128: 4}[vectors.register_bits()])
        for first in range(0, STRIP_WIDTH, v.lanes):
            totals = [v.accumulator(F64) for _ in range(_TILE_ROWS)]
            with cgutils.for_range(build, build.extract_value(source.shape, 1)) as loop:
                offset = build.add(build.mul(loop.index, I64(STRIP_WIDTH)), I64(first))
                strip_row = v.load(weights.data, offset, v.type_of(F64))
                for row, total in enumerate(totals):
                    value = v.broadcast(build.load(element(source, row, loop.index)))
                    product = build.fmul(value, strip_row, flags=["contract"])
                    build.store(build.fadd(build.load(total), product, flags=["contract"]), total)
            for row, total in enumerate(totals):
                address = element(target, row, build.add(first_axis, I64(first)))
                build.store(build.load(total), build.bitcast(address, total.type), 8)
        return context.get_dummy_value()

    return types.void(rows, types.int64, strip, out, types.int64), codegen
