"""A histogram of each feature in training, and the counting of new rows in the same bins."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow.schema import UNSEEN, Column, Histogram, Schema
from hedgerow.tasks.model import Model

AnyModel = TypeVar("AnyModel", bound=Model)

MISSING, BELOW, ABOVE, NEW, FIRST = range(5)
"""The bins of missing values, of values out of range, of unseen categories, and the first of the
rest."""
MOST_EDGES = 20
N_BINS = FIRST + MOST_EDGES + 1
SUMMARY_ROWS = 10_000
_TENTHS = np.arange(1, 10)


def sample_rows(n_rows: int, size: int, seed: int = 0) -> Ints:
    """Choose at most ``size`` row indices at random, in order."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False, shuffle=False))


def summarise(schema: Schema, values: Floats) -> tuple[Histogram, ...]:
    """Make each feature's histogram, from a sample if there are many rows."""
    if values.shape[1] > SUMMARY_ROWS:
        values = values.take(sample_rows(values.shape[1], SUMMARY_ROWS), axis=1)
    values, n_categories = np.require(values, float, ["C", "W"]), schema.n_categories
    starts = np.concatenate([[0], np.cumsum(n_categories + 1)])
    sizes, ordered = np.zeros(starts[-1], np.int64), values[n_categories == 0]
    jit.expect(values.size // 4)
    run(_tally, values, starts, sizes)
    ordered.sort()
    numbers, tallies = iter(ordered), sizes.tolist()
    return tuple(
        _of_categories(*tallies[start:stop]) if stop > start + 1 else _of_numbers(next(numbers))
        for start, stop in pairwise(starts.tolist())
    )


@kernel
def _tally(values: Floats, starts: Ints, sizes: Ints) -> None:
    """From each categorical feature's start: its missing values, and then each category's rows."""
    for feature in range(len(values)):
        codes, own = values[feature], sizes[starts[feature] : starts[feature + 1]]
        for row in range(len(codes) if len(own) > 1 else 0):
            own[np.uint32(codes[row] + 1 if codes[row] >= 0 else 0)] += 1


def with_summary(model: AnyModel, summary: tuple[Histogram, ...]) -> AnyModel:
    return replace(model, schema=replace(model.schema, summary=summary))


def _of_categories(n_missing: int, *sizes: int) -> Histogram:
    common = sorted(np.argsort(np.negative(sizes), kind="stable")[:MOST_EDGES].tolist())
    counts = np.bincount(_category_bins(len(sizes), common), sizes).astype(np.int64).tolist()
    counts[MISSING] = n_missing
    return Histogram(tuple(map(float, common)), tuple(counts), sizes.count(1))


def _category_bins(n_categories: int, common: Sequence[float]) -> Ints:
    """Put each of the commonest categories in another bin, and share the rest among all bins.

    Some are commonest only by luck, and will be rarer in new rows. In bins of their own that
    would look like drift. Dealt so, each bin has its part of the lucky and of the unlucky.
    """
    is_common = np.zeros(n_categories, np.bool_)
    is_common[np.array(common, np.int64)] = True
    turns = np.where(is_common, is_common.cumsum(), (~is_common).cumsum() - 1)
    return FIRST + turns % (len(common) + 1)


def _of_numbers(codes: Floats) -> Histogram:
    """The codes are sorted, with the missing values last."""
    known = codes[: codes.searchsorted(np.nan)]
    edges = _decile_edges(known)
    stops = [0, *known.searchsorted(edges, "right").tolist(), len(known)]
    sizes = [stop - start for start, stop in pairwise(stops)]
    return Histogram(tuple(edges), (len(codes) - len(known), 0, 0, 0, *sizes), 0)


def _decile_edges(known: Floats) -> list[float]:
    """Split sorted values near their deciles, between two distinct ones.

    A value that a tenth of the rows have gets a narrow bin to itself.
    """
    if not (size := len(known)):
        return []
    deciles, edges = known[_TENTHS * size // 10], set()
    starts, stops = known.searchsorted(deciles), known.searchsorted(deciles, "right")
    for start, stop in set(zip(starts.tolist(), stops.tolist(), strict=True)):
        # Each split comes with how far its edge lies from the value below toward that above.
        is_common = 10 * (stop - start) >= size
        for split, part in ((start, 0.999), (stop, 0.001)) if is_common else ((stop, 0.5),):
            if 0 < split < size:
                edges.add(known.item(split - 1) * (1 - part) + known.item(split) * part)
    return sorted(edges)


def _binning(column: Column, edges: Sequence[float]) -> tuple[Floats, Ints]:
    """Give bounds and bins, such that a code's bin is ``bins[bounds.searchsorted(code)]``."""
    if column.categories:
        bins = np.concatenate([[NEW], _category_bins(len(column.categories), edges), [MISSING]])
        return np.arange(UNSEEN, len(column.categories)), bins
    low, high = column.low or 0.0, column.high or 0.0
    # A value that went through float32 or a text file is not out of range for that.
    margin = (high / 2 - low / 2) * 2e-6
    low, high = math.nextafter(low - margin, -math.inf), high + margin
    bounds = [low, *(min(max(edge, low), high) for edge in edges), high, math.inf]
    return np.array(bounds), np.array(
        [BELOW, *range(FIRST, FIRST + len(edges) + 1), ABOVE, MISSING]
    )


def _from_schema(column: Column, n_rows: int) -> Histogram:
    """Make do with what a format 1 file has: the missing values, and the range or categories."""
    n_missing = max(column.gaps, 0)
    n_known = max(n_rows - n_missing, int(not n_missing))
    return Histogram((), (n_missing, 0, 0, 0, n_known), min(len(column.categories), n_known))


class Baseline:
    """The training histograms of some features, as arrays with a row for each."""

    def __init__(self, schema: Schema, features: Sequence[int]) -> None:
        self.features = list(features)
        self.columns = [schema.features[feature] for feature in features]
        self.counts, self.left_out = np.zeros((2, len(features), N_BINS))
        self.n_singletons = np.zeros(len(features))
        self._binnings = []
        for index, (feature, column) in enumerate(zip(features, self.columns, strict=True)):
            found = (
                schema.summary[feature] if schema.summary else _from_schema(column, schema.n_rows)
            )
            self.counts[index, : len(found.counts)] = found.counts
            self.left_out[index, : len(found.left_out)] = found.left_out
            self.n_singletons[index] = found.n_singletons
            self._binnings.append(_binning(column, found.edges))

    def count(self, values: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Count encoded rows in the training bins."""
        counts = np.empty_like(self.counts)
        for index, (bounds, bins) in enumerate(self._binnings):
            codes = values[self.features[index]][rows]
            counts[index] = np.bincount(bins[bounds.searchsorted(codes)], minlength=N_BINS)
        return counts
