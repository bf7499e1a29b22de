"""Making the paths of a tree more general, as Quinlan's C4.5rules does.

A premise stands for a class, and drops conditions for as long as its pessimistic error rate does
not rise. One pass over its rows, and those that fail just one condition, judges every drop.
"""

from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Hashes, Indices, Ints, helper, inline, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import EPSILON
from hedgerow.core.samples import Samples
from hedgerow.core.wilson import wilson_bound
from hedgerow.rules.rowsets import (
    NO_ROWS,
    ROWS_PER_CALL,
    Parts,
    count_bits,
    equal_rows_of,
    first_row,
    padded,
)

_Z = 0.6744897501960817
"""The normal quantile of C4.5's usual confidence, 0.25."""


class _Rows(NamedTuple):
    bits: Hashes
    labels: Indices
    weights: Floats
    equal_rows: Hashes
    met: Hashes
    """Scratch: the rows that meet every condition of a premise."""
    near: Hashes
    """Scratch: the rows that fail exactly one of its conditions."""


def simplified(
    labelled: list[tuple[Parts, int]], bits: Hashes, samples: Samples, threads: ThreadPool
) -> list[Parts]:
    """Drop from each premise the conditions that do not help it to predict its paired class."""
    width = max((len(parts) for parts, _ in labelled), default=1)
    premises = padded([parts for parts, _ in labelled], width)
    classes = np.array([label for _, label in labelled], np.int64)
    equal_rows = equal_rows_of(samples)

    def simplify(some: slice) -> None:
        met, near = np.empty((2, bits.shape[1]), np.uint64)
        rows = _Rows(bits, samples.labels, samples.weights, equal_rows, met, near)
        run(_simplify, rows, premises[some], classes[some], np.empty((width + 1, 2)))

    jit.expect(premises.size * len(samples.labels))
    threads.map(simplify, slices(len(labelled), 1 + ROWS_PER_CALL // (width * len(equal_rows))))
    return [tuple(filter(None, parts)) for parts in premises.tolist()]


@kernel
def _simplify(rows: _Rows, premises: Ints, classes: Ints, counts: Floats) -> None:
    for index in range(len(premises)):
        parts = premises[index]
        size = 0
        for number in parts:
            size += number > 0
        while size > 1:
            _count(rows, parts[:size], classes[index], counts)
            least = _error_rate(counts[size, 0], counts[size, 1]) + 2e-9
            dropped = -1
            for part in range(size):
                rate = _error_rate(
                    counts[size, 0] + counts[part, 0], counts[size, 1] + counts[part, 1]
                )
                if rate < least - 1e-9:
                    least, dropped = rate, part
            if dropped < 0:
                break
            size -= 1
            for part in range(dropped, size):
                parts[part] = parts[part + 1]
            parts[size] = 0


@helper
def _count(rows: _Rows, parts: Ints, label: int, counts: Floats) -> None:
    """Fill ``counts`` with the weights of the rows that are not, and that are, of class ``label``.

    Entry i is for the rows that fail only condition i, and the next for the rows that fail none.
    """
    for part in range(len(counts)):
        counts[part, 0], counts[part, 1] = 0.0, 0.0
    met, near = rows.met, rows.near
    for word in range(len(met)):
        met[word] = rows.bits[0, word]
        near[word] = NO_ROWS
    for number in parts:
        own = rows.bits[number]
        for word in range(len(met)):
            near[word] = near[word] & own[word] | met[word] & ~own[word]
            met[word] &= own[word]
    for word in range(len(met)):
        for part in range(len(parts) + 1 if near[word] | met[word] else 0):
            left = near[word] & ~rows.bits[parts[part], word] if part < len(parts) else met[word]
            while left != NO_ROWS:
                row = first_row(word, left)
                alike = left & rows.equal_rows[row]
                weight = rows.weights[row] * np.int64(count_bits(alike))
                counts[part, 1 if rows.labels[row] == label else 0] += weight
                left ^= alike


@inline
def _error_rate(wrong: float, right: float) -> float:
    """Estimate an error rate pessimistically: Wilson's upper bound, corrected for continuity."""
    weight = max(wrong + right, EPSILON)
    return wilson_bound(min((wrong + 0.5) / weight, 1.0), weight, _Z, 1.0)
