"""The innermost loop of the filter: 4 queries against a panel of 32 points, in registers.

Numba cannot be made to keep such a tile in registers, so this writes the loop in LLVM's own
vector types. It names no instruction of any CPU: LLVM picks them, such as x86's ``pmaddwd`` or,
with VNNI, ``vpdpwssd``.

A panel holds 16-bit grid coordinates, a column at a time (a pair of columns for ``DOT``). A query
is a line of 32-bit words that are ready to broadcast. Each form scores a pair, and the pair
survives if its score is at most the query's limit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

PANEL, TILE = 32, 4

DOT, SUM, MAX, POWER = range(4)
"""For p = 2, 1, infinity, and any other."""

SUM_RUN = 32
"""``SUM`` adds this many coordinates in 16 bits before it widens the sum."""

_I16, _I32, _I64, _F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()

Value = Any


class _Vectors:
    """Shorthand for the few vector operations that the forms use."""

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
            vector, vector, ir.Constant(ir.VectorType(_I32, len(places)), places)
        )

    def broadcast(self, value: Value, lanes: int = 0) -> Value:
        one = self.build.insert_element(
            ir.Constant(ir.VectorType(value.type, 1), None), value, _I32(0)
        )
        return self.pick(one, [0] * (lanes or self.lanes))

    def choose(self, test: str, one: Value, other: Value) -> Value:
        compare = self.build.fcmp_ordered if one.type.element == _F32 else self.build.icmp_signed
        return self.build.select(compare(test, one, other), one, other)


def _dot(v: _Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """Sums products. The score is half the point's squared length, less this."""
    query = v.build.bitcast(v.broadcast(word), points.type)
    products = v.build.mul(v.build.sext(points, v.of(_I32, 2)), v.build.sext(query, v.of(_I32, 2)))
    even, odd = (v.pick(products, range(first, 2 * v.lanes, 2)) for first in (0, 1))
    return v.build.add(total, v.build.add(even, odd))


def _sum(v: _Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    """Sums minima, since ``|a - b| = a + b - 2 * min(a, b)``."""
    query = v.build.bitcast(v.broadcast(word, v.lanes // 2), points.type)
    return v.build.add(total, v.choose("<", points, query))


def _max(v: _Vectors, total: Value, points: Value, word: Value, _scale: Any) -> Value:
    step = v.build.sub(points, v.build.bitcast(v.broadcast(word, v.lanes // 2), points.type))
    return v.choose(">", total, v.choose(">", step, v.build.neg(step)))


def _power(v: _Vectors, total: Value, points: Value, word: Value, scale: Any) -> Value:
    """Sums ``(|a - b| / reach) ** p``, taking a float's bits for its logarithm.

    That makes a term at most 6.2% too large.
    """
    p, shift = scale
    step = v.build.fsub(
        v.build.sitofp(points, v.of(_F32)), v.broadcast(v.build.bitcast(word, _F32))
    )
    bits = v.build.and_(v.build.bitcast(step, v.of(_I32)), v.constant(_I32, 0x7FFFFFFF))
    log = v.build.fadd(v.build.fmul(v.build.sitofp(bits, v.of(_F32)), p), shift)
    # Terms stay from 2**-100, short of slow subnormal floats, to 4, which already rules a pair out.
    log = v.choose(">", log, v.constant(_F32, 27 << 23))
    log = v.choose("<", log, v.constant(_F32, 129 << 23))
    return v.build.fadd(total, v.build.bitcast(v.build.fptosi(log, v.of(_I32)), v.of(_F32)))


@dataclass(frozen=True)
class _Form:
    step: Callable[[_Vectors, Value, Value, Value, Any], Value]
    total: ir.Type
    columns_per_word: int = 1


_FORMS = {
    DOT: _Form(_dot, _I32, 2),
    SUM: _Form(_sum, _I16),
    MAX: _Form(_max, _I16),
    POWER: _Form(_power, _F32),
}


def _accumulate(
    v: _Vectors,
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
        offset = build.mul(loop.index, _I64(PANEL * form.columns_per_word))
        points = v.load(panel, offset, v.of(_I16, form.columns_per_word))
        for total, line, scale in zip(totals, lines, scales, strict=True):
            word = build.load(build.gep(line, [loop.index]))
            build.store(form.step(v, build.load(total), points, word, scale), total)
    return [build.load(total) for total in totals]


def _survivors(
    v: _Vectors,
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
        scales = [(v.broadcast(p), v.broadcast(build.bitcast(limit, _F32))) for limit in limits]
    if kind == SUM:
        sums = [cgutils.alloca_once_value(build, v.constant(_I32, 0)) for _ in lines]
        with cgutils.for_range_slice(build, _I64(0), n_words, _I64(SUM_RUN)) as (start, _):
            stop = build.add(start, _I64(SUM_RUN))
            stop = build.select(build.icmp_signed("<", stop, n_words), stop, n_words)
            for wide, short in zip(
                sums, _accumulate(v, form, panel, lines, start, stop, scales), strict=True
            ):
                build.store(build.add(build.load(wide), build.zext(short, v.of(_I32))), wide)
        totals = [build.load(wide) for wide in sums]
    else:
        totals = _accumulate(v, form, panel, lines, _I64(0), n_words, scales)
    if kind == POWER:
        return [build.fcmp_ordered("<=", total, v.constant(_F32, 1.078125)) for total in totals]
    if kind == MAX:
        scores = [build.sext(total, v.of(_I32)) for total in totals]
    else:
        scores = [build.sub(v.load(bases, _I64(0), v.of(_I32)), total) for total in totals]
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
        n_words, p = build.extract_value(words.shape, 1), build.fptrunc(arguments[5], _F32)
        queries = [build.load(build.gep(chosen.data, [_I64(place)])) for place in range(TILE)]
        lines = [build.gep(words.data, [build.mul(query, n_words)]) for query in queries]
        reaches = [build.load(build.gep(limits.data, [query])) for query in queries]
        # Eight registers of totals hide the latency of an addition, and leave room for operands.
        triple, _, features = context.codegen().magic_tuple()
        bits = (
            512
            if "+avx512bw" in features
            else 256
            if "+avx2" in features or "x86" not in triple
            else 128
        )
        lanes = min(PANEL, 2 * bits // (16 if kind in (SUM, MAX) else 32))
        v, found = _Vectors(build, lanes), [_I64(0)] * TILE
        for first in range(0, PANEL, lanes):
            points = build.gep(panel.data, [_I64(first * _FORMS[kind].columns_per_word)])
            flags = _survivors(
                v, kind, points, build.gep(bases.data, [_I64(first)]), lines, n_words, reaches, p
            )
            for place, flag in enumerate(flags):
                mask = build.zext(build.bitcast(flag, ir.IntType(lanes)), _I64)
                found[place] = build.or_(found[place], build.shl(mask, _I64(first)))
        union = _I64(0)
        for place, mask in enumerate(found):
            build.store(mask, build.gep(masks.data, [_I64(place)]))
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


dot_tile, sum_tile, max_tile, power_tile = map(_tile, (DOT, SUM, MAX, POWER))


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_context: Any, mask: Any) -> Any:
    """The place of a mask's lowest set bit."""

    def write(_context: Any, build: ir.IRBuilder, _signature: Any, arguments: Any) -> Value:
        return build.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(mask), write
