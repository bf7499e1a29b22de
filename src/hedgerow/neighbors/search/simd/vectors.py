"""Shorthand for writing loops in LLVM's vector types, which serve every CPU."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.registry import cpu_target
from numpy.typing import DTypeLike, NDArray

I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
I8, F64 = ir.IntType(8), ir.DoubleType()

Value = Any


def _target() -> tuple[str, str, str]:
    return cpu_target.target_context.codegen().magic_tuple()


def multiplies_bytes() -> bool:
    """Whether the CPU that is compiled for has VNNI."""
    return bool({"+avx512vnni", "+avxvnni"} & set(_target()[2].split(",")))


def register_bits() -> int:
    """Of the CPU that is compiled for. Arm's 32 registers of 128 bits count as 16 of 256."""
    triple, _, features = _target()
    if "+avx512bw" in features:
        return 512
    return 256 if "+avx2" in features or "x86" not in triple else 128


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector is read from two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


class Vectors:
    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self.build, self.lanes = builder, lanes

    def of(self, kind: ir.Type, times: int = 1) -> ir.VectorType:
        return ir.VectorType(kind, self.lanes * times)

    def constant(self, kind: ir.Type, value: float) -> Value:
        return ir.Constant(self.of(kind), [value] * self.lanes)

    def load(self, pointer: Value, offset: Value, kind: ir.VectorType) -> Value:
        address = self.build.bitcast(self.build.gep(pointer, [offset]), kind.as_pointer())
        return self.build.load(address, align=2, typ=kind)

    def pick(self, vector: Value, places: Any) -> Value:
        places = list(places)
        return self.build.shuffle_vector(
            vector, vector, ir.Constant(ir.VectorType(I32, len(places)), places)
        )

    def join(self, parts: list[Value]) -> Value:
        """End to end. Their number is a power of two."""
        if len(parts) == 1:
            return parts[0]
        left, right = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        places = list(range(2 * left.type.count))
        return self.build.shuffle_vector(
            left, right, ir.Constant(ir.VectorType(I32, len(places)), places)
        )

    def broadcast(self, value: Value, lanes: int = 0) -> Value:
        one = self.build.insert_element(
            ir.Constant(ir.VectorType(value.type, 1), None), value, I32(0)
        )
        return self.pick(one, [0] * (lanes or self.lanes))

    def choose(self, test: str, one: Value, other: Value) -> Value:
        compare = self.build.fcmp_ordered if one.type.element == F32 else self.build.icmp_signed
        return self.build.select(compare(test, one, other), one, other)
