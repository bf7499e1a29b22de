"""Long sums in 16 interleaved lanes: a fixed order that vector instructions can keep."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats

LANES = 16


def sum_in_lanes(
    point: NDArray[Any], query: Floats, factors: Floats, n_columns: int, squared: bool
) -> float:
    """Sum the scaled differences, or their squares, of a multiple of ``LANES`` columns.

    This is the definition, and what plain Python runs.
    """
    steps = np.abs(point[:n_columns] - query[:n_columns]) * factors[:n_columns]
    lanes = np.zeros(LANES)
    for terms in (steps * steps if squared else steps).reshape(-1, LANES):
        lanes += terms
    while len(lanes) > 1:
        lanes = lanes[: len(lanes) // 2] + lanes[len(lanes) // 2 :]
    return lanes[0]


@intrinsic  # type: ignore[untyped-decorator]
def _sum_in_lanes(
    _context: Any, point: Any, query: Any, factors: Any, _n_columns: Any, _squared: Any
) -> Any:
    def write(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        doubles, word = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(64)

        def load(place: int, column: Any) -> Any:
            kind = ir.VectorType(context.get_data_type(signature.args[place].dtype), LANES)
            data = context.make_array(signature.args[place])(context, build, arguments[place]).data
            vector = build.load(
                build.bitcast(build.gep(data, [column]), kind.as_pointer()), align=1, typ=kind
            )
            return (
                build.uitofp(vector, doubles)
                if isinstance(kind.element, ir.IntType)
                else build.fpext(vector, doubles)
            )

        def part(vector: Any, places: range) -> Any:
            return build.shuffle_vector(
                vector,
                vector,
                ir.Constant(ir.VectorType(ir.IntType(32), len(places)), list(places)),
            )

        total = cgutils.alloca_once_value(build, ir.Constant(doubles, [0.0] * LANES))
        absolute = cgutils.get_or_insert_function(
            build.module, ir.FunctionType(doubles, [doubles]), f"llvm.fabs.v{LANES}f64"
        )
        with cgutils.for_range_slice(build, word(0), arguments[3], word(LANES)) as (column, _):
            step = build.fmul(build.fsub(load(0, column), load(1, column)), load(2, column))
            term = build.select(arguments[4], build.fmul(step, step), build.call(absolute, [step]))
            build.store(build.fadd(build.load(total), term), total)
        lanes = build.load(total)
        while (size := lanes.type.count) > 1:
            lanes = build.fadd(part(lanes, range(size // 2)), part(lanes, range(size // 2, size)))
        return build.extract_element(lanes, word(0))

    return types.float64(point, query, factors, types.int64, types.boolean), write


@overload(sum_in_lanes, jit_options={"_nrt": False, "forceinline": True})
def _compiled(point, query, factors, n_columns, squared):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda point, query, factors, n_columns, squared: _sum_in_lanes(
        point, query, factors, n_columns, squared
    )
