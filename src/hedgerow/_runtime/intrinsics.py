"""Instructions that Numba would not choose by itself. Each has a plain Python form too."""

from typing import Any

from llvmlite import ir
from numpy.typing import NDArray

from hedgerow._runtime.lazy import cgutils, intrinsic, overload, types

AHEAD = 12
"""How many rows ahead a loop prefetches, so that each arrives from memory before it is read."""


def prefetch(array: NDArray[Any], index: Any) -> None:
    """Fetch ``array.flat[index]`` of a contiguous array into the cache. It cannot fault."""


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_context: Any, array: Any, _index: Any) -> Any:
    def write(context: Any, build: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, build, arguments[0]).data
        address = build.gep(data, [arguments[1]])
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(build.module, kind, "llvm.prefetch.p0")
        build.call(function, [build.bitcast(address, cgutils.voidptr_t), word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), write


@overload(prefetch, jit_options={"_nrt": False, "forceinline": True})
def _compiled_prefetch(array, index):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda array, index: _prefetch(array, index)


def add_pair(pairs: NDArray[Any], row: Any, first: float, second: float) -> None:
    """Add to both cells of a row of a contiguous float64 array with two columns, at once."""
    pairs[row] += first, second


@intrinsic  # type: ignore[untyped-decorator]
def _add_pair(_context: Any, pairs: Any, _row: Any, _first: Any, _second: Any) -> Any:
    def write(context: Any, build: ir.IRBuilder, _signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(pairs)(context, build, arguments[0]).data
        address = build.gep(build.bitcast(data, kind.as_pointer()), [arguments[1]])
        pair = kind(ir.Undefined)
        for lane, value in enumerate(arguments[2:]):
            pair = build.insert_element(pair, value, ir.IntType(32)(lane))
        build.store(build.fadd(build.load(address, align=8), pair), address, align=8)
        return context.get_dummy_value()

    return types.void(pairs, types.int64, types.float64, types.float64), write


@overload(add_pair, jit_options={"_nrt": False, "forceinline": True})
def _compiled_add_pair(pairs, row, first, second):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    return lambda pairs, row, first, second: _add_pair(pairs, row, first, second)
