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
WRAPPED_DOT         2         ``|a|² / 2 - a·b + |b|² / 2``, modulo 65,536
SUM, BYTE_SUM       1         ``sum(a) / 2 - sum(min(a, b))``
MAX                 above 50  ``max(abs(a - b))``
POWER               others    about ``sum((abs(a - b) / radius) ** p)``, tested against 1.08
==================  ========  ==============================================================

``WRAPPED_DOT`` is the 8-bit tile for CPUs without VNNI. They add products of bytes only in 16 bits,
so it lets the sums wrap around. That is safe: a remainder is never more than the true score, so a
pair within the limit still passes. The quantiser takes a step at which few far pairs wrap.

Numba cannot be made to keep a tile in registers, so the loop is written in LLVM's vector types.
LLVM picks the instructions, such as x86's ``pmaddwd`` or, with VNNI, ``vpdpwssd``. Only the 8-bit
tiles name an instruction, and they are used only on CPUs that have it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hedgerow._runtime.lazy import cgutils, intrinsic, types
from hedgerow.neighbors.search.simd import vectors
from hedgerow.neighbors.search.simd.vectors import F32, I8, I16, I32, I64, Value, VectorBuilder

PANEL_POINTS, TILE_QUERIES = 64, 4

DOT, SUM, MAX, POWER, BYTE_DOT, BYTE_SUM, WRAPPED_DOT = range(7)
"""The kinds of tile."""
EIGHT_BIT = BYTE_DOT, BYTE_SUM, WRAPPED_DOT

MAX_BYTE_CODES = {BYTE_DOT: 127, BYTE_SUM: 127, WRAPPED_DOT: 90}
"""Two products in ``WRAPPED_DOT``, each of at most 180 by 90, must add up within 15 bits."""
MAX_WRAPPED_SCORE = 2**16 - 1

SUM_RUN = 32
"""``SUM`` adds this many coordinates in 16 bits before it widens the sum."""


class TileOperands(NamedTuple):
    """The tiles' inputs for each query of a batch, and the arrays for their results."""

    words: NDArray[np.int32]
    terms: NDArray[np.int64]
    """Half the term of the reduced distance that depends on the query alone, rounded up."""
    limits: NDArray[np.int32]
    masks: NDArray[np.int64]
    """For each of a tile's queries, a bit for each point that passed."""
    scores: NDArray[np.int32]
    """With shape (query of the tile, point of the panel)."""


def _dot(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """``total`` plus each point's dot product with the query, over two 16-bit axes."""
    query = v.build.bitcast(v.broadcast(word), points.type)
    wide = v.type_of(I32, 2)
    products = v.build.mul(v.build.sext(points, wide), v.build.sext(query, wide))
    even, odd = (v.shuffle(products, range(first, 2 * v.lanes, 2)) for first in (0, 1))
    return v.build.add(total, v.build.add(even, odd))


def _byte_dot(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """``total`` plus the dot product of four unsigned bytes of a point and four signed ones."""
    bits = vectors.register_bits()
    words = v.build.bitcast(points, v.type_of(I32))
    query = v.broadcast(word, bits // 32)
    name = f"x86.avx512.vpdpbusd.{bits}"
    pairs = zip(v.registers(total, bits // 32), v.registers(words, bits // 32), strict=True)
    return v.concatenate([v.call(name, query.type, *pair, query) for pair in pairs])


def _wrapped_dot(v: VectorBuilder, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """``total`` plus the dot product of two unsigned bytes of a point and two signed ones."""
    bits = vectors.register_bits()
    name = "x86.avx512.pmaddubs.w.512" if bits == 512 else "x86.avx2.pmadd.ub.sw"
    query = v.build.bitcast(v.broadcast(word, bits // 32), ir.VectorType(I8, bits // 8))
    products = [
        v.call(name, part.type, v.build.bitcast(part, query.type), query)
        for part in v.registers(points, bits // 16)
    ]
    return v.build.add(total, v.concatenate(products))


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
    too large, which the threshold in ``_scores`` allows for.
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


_SPECS = {
    DOT: _TileSpec(_dot, I32, 2),
    SUM: _TileSpec(_sum, I16),
    MAX: _TileSpec(_max, I16),
    POWER: _TileSpec(_power, F32),
    BYTE_DOT: _TileSpec(_byte_dot, I32, 2),
    BYTE_SUM: _TileSpec(_byte_sum, I32, 2),
    WRAPPED_DOT: _TileSpec(_wrapped_dot, I16),
}


def is_available(kind: int) -> bool:
    """Whether the target CPU has the instructions of a kind of tile."""
    if kind == WRAPPED_DOT:
        return vectors.has_avx2()
    return kind not in EIGHT_BIT or vectors.has_vnni()


def codes_per_word(kind: int) -> int:
    """The number of int16 of each point that go with one word of a query."""
    return _SPECS[kind].codes_per_word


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


class _Query(NamedTuple):
    """One query of a tile, as LLVM values."""

    words: Value
    term: Value
    limit: Value


def _totals(
    v: VectorBuilder, kind: int, panel: Value, queries: list[_Query], n_words: Value, p: Value
) -> list[Value]:
    """Each query's accumulator for ``v.lanes`` points, after all the words."""
    build = v.build
    spec = _SPECS[kind]
    words = [query.words for query in queries]
    scales: list[Any] = [None] * len(queries)
    if kind == POWER:  # here a limit holds the bits of the float that is added to each logarithm
        scales = [(v.broadcast(p), v.broadcast(build.bitcast(q.limit, F32))) for q in queries]
    if kind != SUM:
        return _accumulate(v, spec, panel, words, I64(0), n_words, scales)
    sums = [v.accumulator(I32) for _ in queries]
    with cgutils.for_range_slice(build, I64(0), n_words, I64(SUM_RUN)) as (start, _):
        stop = build.add(start, I64(SUM_RUN))
        stop = build.select(build.icmp_signed("<", stop, n_words), stop, n_words)
        partial_sums = _accumulate(v, spec, panel, words, start, stop, scales)
        for wide, short in zip(sums, partial_sums, strict=True):
            build.store(build.add(build.load(wide), build.zext(short, v.type_of(I32))), wide)
    return [build.load(wide) for wide in sums]


def _scores(
    v: VectorBuilder, kind: int, total: Value, terms: Value, first: int, query: _Query
) -> tuple[Value, Value]:
    """A query's scores with the points from ``first``, and flags for those within its limit."""
    build, wide = v.build, v.type_of(I32)
    if kind == POWER:  # its totals change with the radius, so they cannot rank the points
        return v.constant(I32, 0), build.fcmp_ordered("<=", total, v.constant(F32, 1.078125))
    if kind == WRAPPED_DOT:
        limit = build.select(
            build.icmp_signed("<", query.limit, I32(MAX_WRAPPED_SCORE)), query.limit, I32(-1)
        )
        term, limit = (v.broadcast(build.trunc(value, I16)) for value in (query.term, limit))
        terms = build.bitcast(terms, I16.as_pointer())
        scores = build.sub(build.add(v.load(terms, I64(first), total.type), term), total)
        return build.zext(scores, wide), build.icmp_unsigned("<=", scores, limit)
    if kind == MAX:
        scores = build.sext(total, wide)
    else:
        scores = build.sub(v.load(terms, I64(first), wide), total)
    return scores, build.icmp_signed("<=", scores, v.broadcast(query.limit))


def _make_tile(kind: int, n_queries: int = TILE_QUERIES) -> Any:
    """Make the intrinsic ``tile(panel, terms, operands, selected, p)`` of one kind.

    For the queries ``selected[:n_queries]``, it sets the operands' ``scores`` and ``masks``, and
    returns the masks' union. ``terms`` holds the term of each point's score that is its alone.
    """

    def codegen(context: Any, build: ir.IRBuilder, signature: Any, arguments: Any) -> Value:
        if not is_available(kind):  # never used on such a CPU, but it has to compile
            return I64(0)
        panel, terms, selected = (
            context.make_array(signature.args[i])(context, build, arguments[i]) for i in (0, 1, 3)
        )
        words, query_terms, limits, masks, scores = (
            context.make_array(array)(context, build, build.extract_value(arguments[2], i))
            for i, array in enumerate(signature.args[2])
        )
        n_words = build.extract_value(words.shape, 1)
        p = build.fptrunc(arguments[4], F32)
        queries = [
            _Query(
                build.gep(words.data, [build.mul(query, n_words)]),
                build.trunc(build.load(build.gep(query_terms.data, [query])), I32),
                build.load(build.gep(limits.data, [query])),
            )
            for query in (build.load(build.gep(selected.data, [I64(i)])) for i in range(n_queries))
        ]
        # As many accumulators as leave room for operands: 16 of AVX-512's 32 registers, or 8 of 16.
        bits, spec = vectors.register_bits(), _SPECS[kind]
        per_query = (16 if bits == 512 and kind != POWER else 8) // n_queries
        lanes = min(PANEL_POINTS, per_query * bits // (16 if spec.total_type == I16 else 32))
        v, found = VectorBuilder(build, lanes), [I64(0)] * n_queries
        for first in range(0, PANEL_POINTS, lanes):
            points = build.gep(panel.data, [I64(first * spec.codes_per_word)])
            for i, total in enumerate(_totals(v, kind, points, queries, n_words, p)):
                values, flags = _scores(v, kind, total, terms.data, first, queries[i])
                v.store(values, scores.data, I64(i * PANEL_POINTS + first))
                mask = build.zext(build.bitcast(flags, ir.IntType(lanes)), I64)
                found[i] = build.or_(found[i], build.shl(mask, I64(first)))
        for i, mask in enumerate(found):
            build.store(mask, build.gep(masks.data, [I64(i)]))
        return reduce(build.or_, found)

    def tile(_context: Any, panel: Any, terms: Any, operands: Any, selected: Any, p: Any) -> Any:
        return types.int64(panel, terms, operands, selected, p), codegen

    return intrinsic(tile)


dot_tile, sum_tile, max_tile, power_tile = map(_make_tile, (DOT, SUM, MAX, POWER))
byte_dot_tile, byte_sum_tile, wrapped_dot_tile = map(_make_tile, EIGHT_BIT)
single_dot_tile, single_byte_dot_tile, single_wrapped_dot_tile = (
    _make_tile(kind, 1) for kind in (DOT, BYTE_DOT, WRAPPED_DOT)
)
"""The Euclidean tiles for one query, which would otherwise be padded to four."""


@intrinsic  # type: ignore[untyped-decorator]
def trailing_zeros(_context: Any, mask: Any) -> Any:
    """The index of a mask's lowest set bit."""

    def codegen(_context: Any, build: ir.IRBuilder, _signature: Any, arguments: Any) -> Value:
        return build.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(mask), codegen
