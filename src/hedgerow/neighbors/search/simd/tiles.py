"""The scan's micro-kernels. A *tile* compares 4 queries with a *panel* of 64 points, in registers.

A panel holds the points' integer coordinates, axis by axis. A query is a row of 32-bit *words*,
each with one, two or four coordinates, ready to broadcast (see ``packing``). Every tile runs::

    for each word:
        load the matching axes of the points
        for each of the 4 queries:
            total[query] = step(total[query], points, broadcast(word of the query))
    mask[query] = a bit for each point whose score is at most the query's limit

For a point ``a`` and a query ``b``, the kinds of tile score as follows. The term of the distance
that depends on the query alone is already subtracted from its limit.

==================  ========  ==============================================================
kind                p         score
==================  ========  ==============================================================
DOT, BYTE_DOT       2         ``|a|² / 2 - a·b``
SUM, BYTE_SUM       1         ``sum(a) / 2 - sum(min(a, b))``
MAX                 above 50  ``max(abs(a - b))``
POWER               others    about ``sum((abs(a - b) / radius) ** p)``, tested against 1.08
==================  ========  ==============================================================

Numba cannot be made to keep a tile in registers, so the loop is written in LLVM's vector types.
LLVM picks the instructions, such as x86's ``pmaddwd`` or, with VNNI, ``vpdpwssd``. Only the 8-bit
(``BYTE``) tiles name an instruction, and they are used only on CPUs that have it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from hedgerow._runtime.lazy import cgutils, intrinsic, types
from hedgerow.neighbors.search.simd import vectors
from hedgerow.neighbors.search.simd.vectors import F32, I8, I16, I32, I64, Value, VectorBuilder

PANEL_POINTS, TILE_QUERIES = 64, 4

DOT, SUM, MAX, POWER, BYTE_DOT, BYTE_SUM = range(6)
"""The kinds of tile."""
EIGHT_BIT = BYTE_DOT, BYTE_SUM

SUM_RUN = 32
"""``SUM`` adds this many coordinates in 16 bits before it widens the sum."""


def _dot(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """``total`` plus each point's dot product with the query, over two 16-bit axes."""
    query, wide = v.build.bitcast(v.broadcast(word), points.type), v.type_of(I32, 2)
    products = v.build.mul(v.build.sext(points, wide), v.build.sext(query, wide))
    even, odd = (v.shuffle(products, range(first, 2 * v.lanes, 2)) for first in (0, 1))
    return v.build.add(total, v.build.add(even, odd))


def _byte_dot(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """``total`` plus the dot product of four unsigned bytes of a point and four signed ones."""
    if not vectors.has_vnni():  # never used on such a CPU, but it has to compile
        return total
    bits, words = vectors.register_bits(), v.build.bitcast(points, v.type_of(I32))
    kind = ir.VectorType(I32, bits // 32)
    instruction = cgutils.get_or_insert_function(
        v.build.module, ir.FunctionType(kind, [kind] * 3), f"llvm.x86.avx512.vpdpbusd.{bits}"
    )
    query = v.broadcast(word, kind.count)
    registers = [range(first, first + kind.count) for first in range(0, v.lanes, kind.count)]
    operands = [[v.shuffle(total, lanes), v.shuffle(words, lanes), query] for lanes in registers]
    return v.concatenate([v.build.call(instruction, triple) for triple in operands])


def _byte_sum(v: VectorBuilder, total: Value, points: Value, word: Value, scale: Any) -> Value:
    """``total`` plus the sum of ``min(a, b)`` over four unsigned bytes, as a dot product with 1."""
    one, other = (v.build.bitcast(words, v.type_of(I8, 4)) for words in (points, v.broadcast(word)))
    minima = v.build.select(v.build.icmp_unsigned("<", one, other), one, other)
    return _byte_dot(v, total, minima, I32(0x01010101), scale)


def _sum(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """``total`` plus ``min(a, b)`` on one axis. Note that ``|a - b| = a + b - 2 min(a, b)``."""
    query = v.build.bitcast(v.broadcast(word, v.lanes // 2), points.type)
    return v.build.add(total, v.min_or_max("<", points, query))


def _max(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """The greater of ``total`` and ``|a - b|`` on one axis."""
    diff = v.build.sub(points, v.build.bitcast(v.broadcast(word, v.lanes // 2), points.type))
    return v.min_or_max(">", total, v.min_or_max(">", diff, v.build.neg(diff)))


def _power(v: VectorBuilder, total: Value, points: Value, word: Value, scale: Any) -> Value:
    """``total`` plus about ``(|a - b| / radius) ** p`` on one axis.

    A float's bits, read as an integer, stand in for its logarithm. That makes a term at most 6.2%
    too large, which the threshold in ``_within_limits`` allows for.
    """
    (p, log_offset), query = scale, v.broadcast(v.build.bitcast(word, F32))
    diff = v.build.fsub(v.build.sitofp(points, v.type_of(F32)), query)
    bits = v.build.and_(v.build.bitcast(diff, v.type_of(I32)), v.constant(I32, 0x7FFFFFFF))
    log = v.build.fadd(v.build.fmul(v.build.sitofp(bits, v.type_of(F32)), p), log_offset)
    # Terms stay from 2**-100, short of slow subnormal floats, to 4, which already fails a pair.
    log = v.min_or_max(">", log, v.constant(F32, 27 << 23))
    log = v.min_or_max("<", log, v.constant(F32, 129 << 23))
    return v.build.fadd(total, v.build.bitcast(v.build.fptosi(log, v.type_of(I32)), v.type_of(F32)))


@dataclass(frozen=True)
class _TileSpec:
    step: Callable[[VectorBuilder, Value, Value, Value, Any], Value]
    """Updates a query's accumulator, given a vector of points and one of the query's words."""
    total_type: ir.Type
    codes_per_word: int = 1
    """How many int16 of each point go with one word of a query."""


_SPECS = {
    DOT: _TileSpec(_dot, I32, 2),
    SUM: _TileSpec(_sum, I16),
    MAX: _TileSpec(_max, I16),
    POWER: _TileSpec(_power, F32),
    BYTE_DOT: _TileSpec(_byte_dot, I32, 2),
    BYTE_SUM: _TileSpec(_byte_sum, I32, 2),
}


def _accumulate(
    v: VectorBuilder,
    spec: _TileSpec,
    panel: Value,
    queries: list[Value],
    start: Value,
    stop: Value,
    scales: list[Any],
) -> list[Value]:
    """Each query's accumulator, after the tile's step has run over the words ``start:stop``."""
    build = v.build
    totals = [v.accumulator(spec.total_type) for _ in queries]
    with cgutils.for_range(build, stop, start=start) as loop:
        offset = build.mul(loop.index, I64(PANEL_POINTS * spec.codes_per_word))
        points = v.load(panel, offset, v.type_of(I16, spec.codes_per_word))
        for total, query, scale in zip(totals, queries, scales, strict=True):
            word = build.load(build.gep(query, [loop.index]))
            build.store(spec.step(v, build.load(total), points, word, scale), total)
    return [build.load(total) for total in totals]


def _within_limits(
    v: VectorBuilder,
    kind: int,
    panel: Value,
    terms: Value,
    queries: list[Value],
    n_words: Value,
    limits: list[Value],
    p: Value,
) -> list[Value]:
    """For each query, a vector of flags: which of ``v.lanes`` points score within its limit."""
    build, spec = v.build, _SPECS[kind]
    scales: list[Any] = [None] * TILE_QUERIES
    if kind == POWER:  # here a limit holds the bits of the float that is added to each logarithm
        scales = [(v.broadcast(p), v.broadcast(build.bitcast(limit, F32))) for limit in limits]
    if kind == SUM:
        sums = [v.accumulator(I32) for _ in queries]
        with cgutils.for_range_slice(build, I64(0), n_words, I64(SUM_RUN)) as (start, _):
            stop = build.add(start, I64(SUM_RUN))
            stop = build.select(build.icmp_signed("<", stop, n_words), stop, n_words)
            partial_sums = _accumulate(v, spec, panel, queries, start, stop, scales)
            for wide, short in zip(sums, partial_sums, strict=True):
                build.store(build.add(build.load(wide), build.zext(short, v.type_of(I32))), wide)
        totals = [build.load(wide) for wide in sums]
    else:
        totals = _accumulate(v, spec, panel, queries, I64(0), n_words, scales)
    if kind == POWER:
        return [build.fcmp_ordered("<=", total, v.constant(F32, 1.078125)) for total in totals]
    if kind == MAX:
        scores = [build.sext(total, v.type_of(I32)) for total in totals]
    else:
        scores = [build.sub(v.load(terms, I64(0), v.type_of(I32)), total) for total in totals]
    pairs = zip(scores, limits, strict=True)
    return [build.icmp_signed("<=", score, v.broadcast(limit)) for score, limit in pairs]


def _make_tile(kind: int) -> Any:
    """The intrinsic ``tile(panel, terms, words, selected, limits, p, masks)`` of one kind.

    For the queries ``selected[:4]``, it sets ``masks`` to a bit for each point that passes, and
    returns the masks' union. ``terms`` holds the term of each point's score that is its alone.
    """

    def codegen(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Value:
        panel, terms, words, selected, limits, masks = (
            context.make_array(signature.args[i])(context, build, arguments[i])
            for i in (0, 1, 2, 3, 4, 6)
        )
        n_words, p = build.extract_value(words.shape, 1), build.fptrunc(arguments[5], F32)
        ids = [build.load(build.gep(selected.data, [I64(i)])) for i in range(TILE_QUERIES)]
        queries = [build.gep(words.data, [build.mul(query, n_words)]) for query in ids]
        own_limits = [build.load(build.gep(limits.data, [query])) for query in ids]
        # As many accumulators as leave room for operands: 16 of AVX-512's 32 registers, or 8 of 16.
        bits = vectors.register_bits()
        per_query = 4 if bits == 512 and kind != POWER else 2
        lanes = min(PANEL_POINTS, per_query * bits // (16 if kind in (SUM, MAX) else 32))
        v, found = VectorBuilder(build, lanes), [I64(0)] * TILE_QUERIES
        for first in range(0, PANEL_POINTS, lanes):
            points = build.gep(panel.data, [I64(first * _SPECS[kind].codes_per_word)])
            own_terms = build.gep(terms.data, [I64(first)])
            flags = _within_limits(v, kind, points, own_terms, queries, n_words, own_limits, p)
            for i, flag in enumerate(flags):
                mask = build.zext(build.bitcast(flag, ir.IntType(lanes)), I64)
                found[i] = build.or_(found[i], build.shl(mask, I64(first)))
        union = I64(0)
        for i, mask in enumerate(found):
            build.store(mask, build.gep(masks.data, [I64(i)]))
            union = build.or_(union, mask)
        return union

    def tile(
        _context: Any,
        panel: Any,
        terms: Any,
        words: Any,
        selected: Any,
        limits: Any,
        p: Any,
        masks: Any,
    ) -> Any:
        return types.int64(panel, terms, words, selected, limits, p, masks), codegen

    return intrinsic(tile)


dot_tile, sum_tile, max_tile, power_tile, byte_dot_tile, byte_sum_tile = map(_make_tile, _SPECS)


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(_context: Any, mask: Any) -> Any:
    """The index of a mask's lowest set bit."""

    def codegen(_context: Any, build: ir.IRBuilder, _signature: Any, arguments: Any) -> Value:
        return build.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(mask), codegen
