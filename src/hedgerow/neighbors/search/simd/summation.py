"""Summing a distance's terms in 16 partial sums (SIMD *lanes*), in an order that every CPU keeps.

A compiler may not vectorise a float sum, as that would reorder it. So the order is fixed here:
column ``c`` is added to lane ``c % 16``, and the lanes are then added pairwise. The NumPy version
and the compiled one give the same bits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.lazy import cgutils, intrinsic, overload, types
from hedgerow.neighbors.search.simd.vectors import F64, I64, Value, VectorBuilder

LANES = 16


def sum_in_lanes(
    point: NDArray[Any], query: Floats, factors: Floats, n_columns: int, squared: bool
) -> float:
    """The sum of the scaled absolute differences, or of their squares, over ``n_columns`` columns.

    ``n_columns`` is a multiple of ``LANES``. This is the definition, and what plain Python runs.
    With no ``factors`` it sums the squares of the differences as they are, which is quicker.
    """
    scaled = np.abs(point[:n_columns] - query[:n_columns]) * (
        factors[:n_columns] if len(factors) else 1
    )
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
    """Compute ``sum_in_lanes`` in vector instructions."""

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
        n_columns = arguments[3]
        squared = arguments[4]
        is_plain = build.icmp_signed(
            "==", context.make_array(signature.args[2])(context, build, arguments[2]).nitems, I64(0)
        )

        def add_terms(term_of: Callable[[Value, Value], Value]) -> None:
            with cgutils.for_range_slice(build, I64(0), n_columns, I64(LANES)) as (column, _):
                term = term_of(build.fsub(load(0, column), load(1, column)), column)
                build.store(build.fadd(build.load(total), term), total)

        def general_term(diff: Value, column: Value) -> Value:
            diff = build.fmul(diff, load(2, column))
            absolute = v.call(f"fabs.v{LANES}f64", doubles, diff)
            return build.select(squared, build.fmul(diff, diff), absolute)

        with build.if_else(is_plain) as (plain, general):
            with plain:
                add_terms(lambda diff, _: build.fmul(diff, diff))
            with general:
                add_terms(general_term)
        return v.reduce(build.load(total), build.fadd)

    return types.float64(point, query, factors, types.int64, types.boolean), codegen


@overload(sum_in_lanes, jit_options={"_nrt": False, "forceinline": True})
def _compiled(point, query, factors, n_columns, squared):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda point, query, factors, n_columns, squared: _sum_in_lanes(
        point, query, factors, n_columns, squared
    )
