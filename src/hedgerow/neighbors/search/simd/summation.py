"""Summing a distance's terms in 16 partial sums (SIMD *lanes*), in an order that every CPU keeps.

A compiler may not vectorise a float sum, as that would reorder it. So the order is fixed here:
column ``c`` is added to lane ``c % 16``, and the lanes are then added pairwise. The NumPy version
and the compiled one give the same bits.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.lazy import cgutils, intrinsic, overload, types
from hedgerow.neighbors.search.simd.vectors import F64, I64, VectorBuilder

LANES = 16


def sum_in_lanes(
    point: NDArray[Any], query: Floats, factors: Floats, n_columns: int, squared: bool
) -> float:
    """The sum of the scaled absolute differences, or of their squares, over ``n_columns`` columns.

    ``n_columns`` is a multiple of ``LANES``. This is the definition, and what plain Python runs.
    """
    scaled = np.abs(point[:n_columns] - query[:n_columns]) * factors[:n_columns]
    lanes = np.zeros(LANES)
    for terms in (scaled * scaled if squared else scaled).reshape(-1, LANES):
        lanes += terms
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return lanes[0]


@intrinsic  # type: ignore[untyped-decorator]
def _sum_in_lanes(
    _context: Any, point: Any, query: Any, factors: Any, _n_columns: Any, _squared: Any
) -> Any:
    """The sum of ``sum_in_lanes``, in vector instructions."""

    def codegen(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        v = VectorBuilder(build, LANES)
        doubles = v.type_of(F64)

        def load(argument: int, column: Any) -> Any:
            """``LANES`` elements of an array argument, converted to float64."""
            array = signature.args[argument]
            data = context.make_array(array)(context, build, arguments[argument]).data
            vector = v.load(data, column, v.type_of(context.get_data_type(array.dtype)), align=1)
            convert = build.uitofp if array.dtype == types.uint8 else build.fpext
            return convert(vector, doubles)

        total = v.accumulator(F64)
        with cgutils.for_range_slice(build, I64(0), arguments[3], I64(LANES)) as (column, _):
            diff = build.fmul(build.fsub(load(0, column), load(1, column)), load(2, column))
            absolute = v.call(f"fabs.v{LANES}f64", doubles, diff)
            term = build.select(arguments[4], build.fmul(diff, diff), absolute)
            build.store(build.fadd(build.load(total), term), total)
        return v.reduce(build.load(total), build.fadd)

    return types.float64(point, query, factors, types.int64, types.boolean), codegen


@overload(sum_in_lanes, jit_options={"_nrt": False, "forceinline": True})
def _compiled(point, query, factors, n_columns, squared):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda point, query, factors, n_columns, squared: _sum_in_lanes(
        point, query, factors, n_columns, squared
    )
