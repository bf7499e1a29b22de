"""Turning rows to new axes: a matrix product held in registers. BLAS would bring its own threads.

It may fuse multiplying and adding, so its last bits must not reach an answer.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow._runtime.jit import Floats, inline
from hedgerow.neighbors.search.simd.vectors import F64, I64, Vectors, aligned, register_bits

ROWS, AXES = 4, 32


def in_strips(rotation: Floats) -> Floats:
    """The matrix as strips of ``AXES`` columns, the last filled up with zeros."""
    strips = aligned((-(-rotation.shape[1] // AXES), len(rotation), AXES), np.float64)
    for number, strip in enumerate(strips):
        columns = rotation[:, number * AXES : (number + 1) * AXES]
        strip[:, : columns.shape[1]] = columns
    return strips


@inline
def rotate(rows: Floats, n_rows: int, strips: Floats, turned: Floats) -> None:
    """``rows`` and ``turned`` have a multiple of ``ROWS`` lines, and ``turned`` whole strips."""
    for strip in range(len(strips)):
        for row in range(0, n_rows, ROWS):
            _turn_tile(rows, row, strips[strip], turned, strip * AXES)


@intrinsic  # type: ignore[untyped-decorator]
def _turn_tile(_context: Any, rows: Any, _row: Any, strip: Any, turned: Any, _axis: Any) -> Any:
    def write(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        source, weights, target = (
            context.make_array(signature.args[place])(context, build, arguments[place])
            for place in (0, 2, 3)
        )

        def cell(array: Any, line: int, column: Any) -> Any:
            start = build.mul(
                build.add(arguments[1], I64(line)), build.extract_value(array.shape, 1)
            )
            return build.gep(array.data, [build.add(start, column)])

        v = Vectors(build, {512: 32, 256: 8, 128: 4}[register_bits()])
        for first in range(0, AXES, v.lanes):
            totals = [cgutils.alloca_once_value(build, v.constant(F64, 0)) for _ in range(ROWS)]
            with cgutils.for_range(build, build.extract_value(source.shape, 1)) as loop:
                place = build.add(build.mul(loop.index, I64(AXES)), I64(first))
                along = v.load(weights.data, place, v.of(F64))
                for line, total in enumerate(totals):
                    value = v.broadcast(build.load(cell(source, line, loop.index)))
                    product = build.fmul(value, along, flags=["contract"])
                    build.store(build.fadd(build.load(total), product, flags=["contract"]), total)
            for line, total in enumerate(totals):
                address = cell(target, line, build.add(arguments[4], I64(first)))
                build.store(build.load(total), build.bitcast(address, v.of(F64).as_pointer()), 8)
        return context.get_dummy_value()

    return types.void(rows, types.int64, strip, turned, types.int64), write
