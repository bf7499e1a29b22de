"""The innermost loop of the filter: 4 queries against a panel of 64 points, in registers.

Numba cannot be made to keep such a tile in registers, so this writes the loop in LLVM's own
vector types. LLVM picks the instructions, such as x86's ``pmaddwd`` or, with VNNI, ``vpdpwssd``.
Only the 8-bit forms name one, and only CPUs that have it take those forms.

A panel holds 16-bit grid coordinates, a column at a time (a pair of columns for ``DOT``, and four
columns in the 8-bit forms). A query is a line of 32-bit words that are ready to broadcast. Each
form scores a pair, and the pair survives if its score is at most the query's limit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hedgerow.neighbors.search.simd.vectors import (
    F32,
    I8,
    I16,
    I32,
    I64,
    Value,
    Vectors,
    multiplies_bytes,
    register_bits,
)

PANEL, TILE = 64, 4

DOT, SUM, MAX, POWER, BYTE_DOT, BYTE_SUM = range(6)
"""For p = 2, 1, infinity, and any other; and in 8 bits for p = 2 and 1."""
IN_BYTES = BYTE_DOT, BYTE_SUM

SUM_RUN = 32
"""``SUM`` adds this many coordinates in 16 bits before it widens the sum."""


def _dot(v: Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """Sums products. The score is half the point's squared length, less this."""
    query = v.build.bitcast(v.broadcast(word), points.type)
    products = v.build.mul(v.build.sext(points, v.of(I32, 2)), v.build.sext(query, v.of(I32, 2)))
    even, odd = (v.pick(products, range(first, 2 * v.lanes, 2)) for first in (0, 1))
    return v.build.add(total, v.build.add(even, odd))


def _byte_dot(v: Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """The same for the points' unsigned bytes and the query's signed ones, four to a word."""
    if not multiplies_bytes():  # never chosen on such a CPU, but it has to compile
        return total
    bits, words = register_bits(), v.build.bitcast(points, v.of(I32))
    kind = ir.VectorType(I32, bits // 32)
    instruction = cgutils.get_or_insert_function(
        v.build.module, ir.FunctionType(kind, [kind] * 3), f"llvm.x86.avx512.vpdpbusd.{bits}"
    )
    query = v.broadcast(word, kind.count)
    registers = [range(first, first + kind.count) for first in range(0, v.lanes, kind.count)]
    operands = [[v.pick(total, lanes), v.pick(words, lanes), query] for lanes in registers]
    return v.join([v.build.call(instruction, three) for three in operands])


def _byte_sum(v: Vectors, total: Value, points: Value, word: Value, scale: Any) -> Value:
    """Sums minima of unsigned bytes, as products with 1."""
    one, other = (v.build.bitcast(words, v.of(I8, 4)) for words in (points, v.broadcast(word)))
    least = v.build.select(v.build.icmp_unsigned("<", one, other), one, other)
    return _byte_dot(v, total, least, I32(0x01010101), scale)


def _sum(v: Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """Sums minima, since ``|a - b| = a + b - 2 * min(a, b)``."""
    query = v.build.bitcast(v.broadcast(word, v.lanes // 2), points.type)
    return v.build.add(total, v.choose("<", points, query))


def _max(v: Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    step = v.build.sub(points, v.build.bitcast(v.broadcast(word, v.lanes // 2), points.type))
    return v.choose(">", total, v.choose(">", step, v.build.neg(step)))


def _power(v: Vectors, total: Value, points: Value, word: Value, scale: Any) -> Value:
    """Sums ``(|a - b| / reach) ** p``, taking a float's bits for its logarithm.

    That makes a term at most 6.2% too large.
    """
    p, shift = scale
    step = v.build.fsub(v.build.sitofp(points, v.of(F32)), v.broadcast(v.build.bitcast(word, F32)))
    bits = v.build.and_(v.build.bitcast(step, v.of(I32)), v.constant(I32, 0x7FFFFFFF))
    log = v.build.fadd(v.build.fmul(v.build.sitofp(bits, v.of(F32)), p), shift)
    # Terms stay from 2**-100, short of slow subnormal floats, to 4, which already rules a pair out.
    log = v.choose(">", log, v.constant(F32, 27 << 23))
    log = v.choose("<", log, v.constant(F32, 129 << 23))
    return v.build.fadd(total, v.build.bitcast(v.build.fptosi(log, v.of(I32)), v.of(F32)))


@dataclass(frozen=True)
class _Form:
    step: Callable[[Vectors, Value, Value, Value, Any], Value]
    total: ir.Type
    cells_per_word: int = 1


_FORMS = {
    DOT: _Form(_dot, I32, 2),
    SUM: _Form(_sum, I16),
    MAX: _Form(_max, I16),
    POWER: _Form(_power, F32),
    BYTE_DOT: _Form(_byte_dot, I32, 2),
    BYTE_SUM: _Form(_byte_sum, I32, 2),
}


def _accumulate(
    v: Vectors,
    form: _Form,
    panel: Value,
    lines: list[Value],
    start: Value,
    stop: Value,
    scales: list[Any],
) -> list[Value]:
    """Run a form's step over a range of words, for each query of the tile."""
    build = v.build
    totals = [cgutils.alloca_once_value(build, v.constant(form.total, 0)) for _ in lines]
    with cgutils.for_range(build, stop, start=start) as loop:
        offset = build.mul(loop.index, I64(PANEL * form.cells_per_word))
        points = v.load(panel, offset, v.of(I16, form.cells_per_word))
        for total, line, scale in zip(totals, lines, scales, strict=True):
            word = build.load(build.gep(line, [loop.index]))
            build.store(form.step(v, build.load(total), points, word, scale), total)
    return [build.load(total) for total in totals]


def _survivors(
    v: Vectors,
    kind: int,
    panel: Value,
    bases: Value,
    lines: list[Value],
    n_words: Value,
    limits: list[Value],
    p: Value,
) -> list[Value]:
    """For each query, a bit for each of ``v.lanes`` points."""
    build, form = v.build, _FORMS[kind]
    scales: list[Any] = [None] * TILE
    if kind == POWER:  # a limit holds the float that shifts logarithms by that of the reach
        scales = [(v.broadcast(p), v.broadcast(build.bitcast(limit, F32))) for limit in limits]
    if kind == SUM:
        sums = [cgutils.alloca_once_value(build, v.constant(I32, 0)) for _ in lines]
        with cgutils.for_range_slice(build, I64(0), n_words, I64(SUM_RUN)) as (start, _):
            stop = build.add(start, I64(SUM_RUN))
            stop = build.select(build.icmp_signed("<", stop, n_words), stop, n_words)
            for wide, short in zip(
                sums, _accumulate(v, form, panel, lines, start, stop, scales), strict=True
            ):
                build.store(build.add(build.load(wide), build.zext(short, v.of(I32))), wide)
        totals = [build.load(wide) for wide in sums]
    else:
        totals = _accumulate(v, form, panel, lines, I64(0), n_words, scales)
    if kind == POWER:
        return [build.fcmp_ordered("<=", total, v.constant(F32, 1.078125)) for total in totals]
    if kind == MAX:
        scores = [build.sext(total, v.of(I32)) for total in totals]
    else:
        scores = [build.sub(v.load(bases, I64(0), v.of(I32)), total) for total in totals]
    return [
        build.icmp_signed("<=", s, v.broadcast(limit))
        for s, limit in zip(scores, limits, strict=True)
    ]


def _tile(kind: int) -> Any:
    """``tile(panel, bases, words, chosen, limits, p, masks)`` sets a mask for 4 chosen queries.

    It gives the masks' union.
    """

    def write(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Value:
        panel, bases, words, chosen, limits, masks = (
            context.make_array(signature.args[place])(context, build, arguments[place])
            for place in (0, 1, 2, 3, 4, 6)
        )
        n_words, p = build.extract_value(words.shape, 1), build.fptrunc(arguments[5], F32)
        queries = [build.load(build.gep(chosen.data, [I64(place)])) for place in range(TILE)]
        lines = [build.gep(words.data, [build.mul(query, n_words)]) for query in queries]
        reaches = [build.load(build.gep(limits.data, [query])) for query in queries]
        # As many totals as leave room for operands: 16 of AVX-512's 32 registers, or 8 of 16.
        bits = register_bits()
        per_query = 4 if bits == 512 and kind != POWER else 2
        lanes = min(PANEL, per_query * bits // (16 if kind in (SUM, MAX) else 32))
        v, found = Vectors(build, lanes), [I64(0)] * TILE
        for first in range(0, PANEL, lanes):
            points = build.gep(panel.data, [I64(first * _FORMS[kind].cells_per_word)])
            flags = _survivors(
                v, kind, points, build.gep(bases.data, [I64(first)]), lines, n_words, reaches, p
            )
            for place, flag in enumerate(flags):
                mask = build.zext(build.bitcast(flag, ir.IntType(lanes)), I64)
                found[place] = build.or_(found[place], build.shl(mask, I64(first)))
        union = I64(0)
        for place, mask in enumerate(found):
            build.store(mask, build.gep(masks.data, [I64(place)]))
            union = build.or_(union, mask)
        return union

    def tile(
        _context: Any,
        panel: Any,
        bases: Any,
        words: Any,
        chosen: Any,
        limits: Any,
        p: Any,
        masks: Any,
    ) -> Any:
        return types.int64(panel, bases, words, chosen, limits, p, masks), write

    return intrinsic(tile)


dot_tile, sum_tile, max_tile, power_tile, byte_dot_tile, byte_sum_tile = map(_tile, _FORMS)


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_context: Any, mask: Any) -> Any:
    """The place of a mask's lowest set bit."""

    def write(_context: Any, build: ir.IRBuilder, _signature: Any, arguments: Any) -> Value:
        return build.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(mask), write
