"""Asking the CPU for memory shortly before a kernel needs it."""

from typing import Any

from llvmlite import ir
from numpy.typing import NDArray

from hedgerow._runtime.lazy import cgutils, intrinsic, overload, types

AHEAD = 12
"""How many rows ahead to ask."""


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
