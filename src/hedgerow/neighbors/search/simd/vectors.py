"""Shorthand for writing loops in LLVM's vector types, which LLVM lowers for any CPU.

A *lane* is one element of a vector. A vector may be wider than a register, and then takes several.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike, NDArray

from hedgerow._runtime.lazy import cgutils, registry

I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
I8, F64 = ir.IntType(8), ir.DoubleType()

Value = Any
"""An LLVM value."""


@cache
def _target() -> tuple[str, str, str]:
    """The triple, CPU name and feature flags that Numba compiles for."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


def has_vnni() -> bool:
    """Whether the target CPU has VNNI, x86's instructions for dot products of bytes."""
    return bool({"+avx512vnni", "+avxvnni"} & set(_target()[2].split(",")))


def has_avx2() -> bool:
    """Whether the target CPU has AVX2, which multiplies bytes and adds the products in pairs."""
    return "+avx2" in _target()[2].split(",")


def register_bits() -> int:
    """The width of the target CPU's vector registers. Arm's 32 of 128 bits count as 16 of 256."""
    triple, _, features = _target()
    if "+avx512bw" in features:
        return 512
    return 256 if "+avx2" in features or "x86" not in triple else 128


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(shape)


class VectorBuilder:
    """An LLVM IR builder, ``build``, with operations on vectors of ``lanes`` elements."""

    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self.build, self.lanes = builder, lanes

    def type_of(self, kind: ir.Type, times: int = 1) -> ir.VectorType:
        """The type of a vector of ``lanes * times`` elements."""
        return ir.VectorType(kind, self.lanes * times)

    def constant(self, kind: ir.Type, value: float) -> Value:
        """A vector with a constant in every lane."""
        return ir.Constant(self.type_of(kind), [value] * self.lanes)

    def accumulator(self, kind: ir.Type) -> Value:
        """A pointer to a new vector variable that holds zeros. LLVM keeps it in registers."""
        return cgutils.alloca_once_value(self.build, self.constant(kind, 0))

    def load(self, pointer: Value, offset: Value, kind: ir.VectorType, align: int = 2) -> Value:
        """The vector that starts ``offset`` elements after ``pointer``."""
        address = self.build.bitcast(self.build.gep(pointer, [offset]), kind.as_pointer())
        return self.build.load(address, align=align, typ=kind)

    def shuffle(self, vector: Value, indices: Sequence[int], second: Value = None) -> Value:
        """The lanes at ``indices``, counted through ``vector`` and then through ``second``."""
        mask = ir.Constant(ir.VectorType(I32, len(indices)), list(indices))
        return self.build.shuffle_vector(vector, vector if second is None else second, mask)

    def concatenate(self, parts: list[Value]) -> Value:
        """Vectors joined end to end. Their number must be a power of two."""
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        left, right = self.concatenate(parts[:half]), self.concatenate(parts[half:])
        return self.shuffle(left, range(2 * left.type.count), right)

    def store(self, vector: Value, pointer: Value, offset: Value) -> None:
        """Write a vector from ``offset`` elements after ``pointer``."""
        address = self.build.bitcast(self.build.gep(pointer, [offset]), vector.type.as_pointer())
        self.build.store(vector, address, align=1)

    def call(self, name: str, result: ir.Type, *operands: Value) -> Value:
        """The result of one of LLVM's own intrinsic functions."""
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(self.build.module, kind, f"llvm.{name}")
        return self.build.call(function, operands)

    def reduce(self, vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
        """All the lanes combined into one number: the low half with the high half, and so on."""
        while (size := vector.type.count) > 1:
            halves = range(size // 2), range(size // 2, size)
            vector = combine(*(self.shuffle(vector, half) for half in halves))
        return self.build.extract_element(vector, I64(0))

    def registers(self, vector: Value, lanes: int) -> list[Value]:
        """A vector cut into parts of ``lanes`` elements, for an instruction that takes so many."""
        starts = range(0, vector.type.count, lanes)
        return [self.shuffle(vector, range(start, start + lanes)) for start in starts]

    def broadcast(self, value: Value, lanes: int = 0) -> Value:
        """A vector with a scalar in every lane."""
        one = self.build.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
        return self.shuffle(one, [0] * (lanes or self.lanes))

    def min_or_max(self, comparison: str, one: Value, other: Value) -> Value:
        """The lane-wise minimum for ``"<"``, or maximum for ``">"``."""
        is_float = one.type.element in (F32, F64)
        compare = self.build.fcmp_ordered if is_float else self.build.icmp_signed
        return self.build.select(compare(comparison, one, other), one, other)
