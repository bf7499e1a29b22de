"""Vector operations on one of the scan's codes, which are padded to whole groups of 16 axes."""

from typing import Any

from llvmlite import ir

from hedgerow._runtime.lazy import cgutils, intrinsic, types
from hedgerow.neighbors.search.simd.vectors import F32, F64, I16, I32, I64, Value, VectorBuilder

GROUP_AXES = 16


def _arrays(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any, n: int) -> Any:
    """The first ``n`` arguments of an intrinsic, which are arrays."""
    return (context.make_array(signature.args[i])(context, build, arguments[i]) for i in range(n))


@intrinsic  # type: ignore[untyped-decorator]
def fold_and_round(_context: Any, axes: Any, code: Any, _per_step: Any, _max_code: Any) -> Any:
    """Set ``code`` to ``axes * per_step``, folded into ``±max_code`` and rounded.

    The fold is a triangle wave, which is the identity within that range. It returns the sum of
    the squared rounding errors.
    """

    def codegen(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Value:
        source, target = _arrays(context, build, signature, arguments, 2)
        v = VectorBuilder(build, GROUP_AXES // 2)
        doubles, total = v.type_of(F64), v.accumulator(F64)
        per_step, edge = map(v.broadcast, arguments[2:])
        period = build.fmul(edge, v.constant(F64, 4))
        per_period = v.broadcast(build.fdiv(F64(0.25), arguments[3]))

        def apply(name: str, vector: Value) -> Value:
            return v.call(f"{name}.v{v.lanes}f64", doubles, vector)

        with cgutils.for_range_slice(build, I64(0), target.nitems, I64(v.lanes)) as (axis, _):
            phase = build.fsub(build.fmul(v.load(source.data, axis, doubles), per_step), edge)
            whole_periods = build.fmul(period, apply("rint", build.fmul(phase, per_period)))
            folded = build.fsub(edge, apply("fabs", build.fsub(phase, whole_periods)))
            rounded = apply("rint", folded)
            integers = build.trunc(build.fptosi(rounded, v.type_of(I32)), v.type_of(I16))
            v.store(integers, target.data, axis)
            error = build.fsub(rounded, folded)
            build.store(build.fadd(build.load(total), build.fmul(error, error)), total)
        return v.reduce(build.load(total), build.fadd)

    return types.float64(axes, code, types.float64, types.float64), codegen


@intrinsic  # type: ignore[untyped-decorator]
def distance_to_box(_context: Any, point: Any, low: Any, high: Any, _p: Any) -> Any:
    """The distance from a point to a box, on 16 axes of float32.

    It is taken in the 1-norm, the squared 2-norm or the maximum norm: the first of them that never
    exceeds the p-norm.
    """

    def codegen(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Value:
        v, p = VectorBuilder(build, GROUP_AXES), arguments[3]
        values, lows, highs = (
            v.load(array.data, I64(0), v.type_of(F32))
            for array in _arrays(context, build, signature, arguments, 3)
        )
        outside = v.min_or_max(">", build.fsub(lows, values), build.fsub(values, highs))
        outside = v.min_or_max(">", outside, v.constant(F32, 0))
        result = cgutils.alloca_once(build, F32)
        with build.if_else(build.fcmp_ordered(">", p, F64(2))) as (largest, summed):
            with largest:
                build.store(v.reduce(outside, lambda a, b: v.min_or_max(">", a, b)), result)
            with summed:
                is_manhattan = build.fcmp_ordered("==", p, F64(1))
                terms = build.select(is_manhattan, outside, build.fmul(outside, outside))
                build.store(v.reduce(terms, build.fadd), result)
        return build.load(result)

    return types.float32(point, low, high, types.float64), codegen
