"""A histogram of each feature in training, and the counting of new rows in the same bins."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, Ints, helper, inline, kernel, run
from hedgerow._runtime.tallies import tally
from hedgerow.core.model import AnyModel
from hedgerow.schema import UNSEEN, Column, Histogram, Schema

MISSING, BELOW, ABOVE, NEW, FIRST = range(5)
"""Bin indices: missing, below the range, above it, unseen category, and the first ordinary bin."""
MOST_EDGES = 20
"""The most edges in a histogram. Each of nine deciles may need two, around a common value."""
N_BINS = FIRST + MOST_EDGES + 1
SUMMARY_ROWS = 10_000
"""The most training rows in a histogram, which give each share to about half a percent."""


def sample_rows(n_rows: int, size: int, seed: int = 0) -> Ints:
    """Choose at most ``size`` row indices at random, in order."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False, shuffle=False))


def summarise(schema: Schema, values: Floats) -> tuple[Histogram, ...]:
    """Make each feature's histogram, with the sizes of its categories if it has many."""
    return with_sizes(histograms_of(schema, values), count_categories(schema, values))


def category_sizes(codes: Floats, n_categories: int) -> Ints:
    """Count the rows in each category, leaving out missing values and unseen categories."""
    return tally(codes, n_categories).astype(np.int64)


def count_categories(schema: Schema, values: Floats) -> dict[int, Ints]:
    """Count the rows in each category, for features with too many categories for a bin each."""
    return {
        feature: category_sizes(values[feature], n_categories)
        for feature, n_categories in enumerate(schema.n_categories.tolist())
        if n_categories > MOST_EDGES
    }


def with_sizes(summary: tuple[Histogram, ...], sizes: Mapping[int, Ints]) -> tuple[Histogram, ...]:
    """Add the result of ``count_categories`` to the histograms."""
    return tuple(
        replace(histogram, sizes=tuple(sizes[feature].tolist())) if feature in sizes else histogram
        for feature, histogram in enumerate(summary)
    )


def histograms_of(schema: Schema, values: Floats) -> tuple[Histogram, ...]:
    """Make each feature's histogram, from a sample of the rows if there are many."""
    if values.shape[1] > SUMMARY_ROWS:
        values = values.take(sample_rows(values.shape[1], SUMMARY_ROWS), axis=1)
    values = writable(values, float)
    n_categories = schema.n_categories
    starts = np.concatenate([[0], np.cumsum(n_categories + 2)])
    sizes = np.zeros(starts[-1], np.int64)
    ordered = values[n_categories == 0]
    jit.expect(values.size // 4 + 40 * len(ordered))
    run(_tally, values, starts, sizes)
    numbers = _of_numbers(ordered)
    tallies = sizes.tolist()
    return tuple(
        _of_categories(*tallies[start:stop]) if stop > start + 2 else next(numbers)
        for start, stop in pairwise(starts.tolist())
    )


@kernel
def _tally(values: Floats, starts: Ints, sizes: Ints) -> None:
    """Count into ``sizes`` each categorical feature's missing, unseen and known categories."""
    for feature in range(len(values)):
        codes = values[feature]
        own = sizes[starts[feature] : starts[feature + 1]]
        for row in range(len(codes) if len(own) > 2 else 0):
            own[np.uint32(codes[row] + 2 if codes[row] >= UNSEEN else 0)] += 1


def with_summary(model: AnyModel, summary: tuple[Histogram, ...]) -> AnyModel:
    return replace(model, schema=replace(model.schema, summary=summary))


def _of_categories(n_missing: int, n_unseen: int, *sizes: int) -> Histogram:
    if len(sizes) <= MOST_EDGES:  # all are common, and the first bin stays empty
        counts = [n_missing, 0, 0, n_unseen, 0, *sizes]
        return Histogram(tuple(map(float, range(len(sizes)))), tuple(counts), sizes.count(1))
    common = sorted(np.argsort(np.negative(sizes), kind="stable")[:MOST_EDGES].tolist())
    counts = np.bincount(_category_bins(len(sizes), common), sizes).astype(np.int64).tolist()
    counts[MISSING] = n_missing
    counts[NEW] = n_unseen
    return Histogram(tuple(map(float, common)), tuple(counts), sizes.count(1))


def _category_bins(n_categories: int, common: Sequence[float]) -> Ints:
    """Assign each category a bin: the common ones all different bins, and the rest in rotation.

    Some categories are common only by chance, and will be rarer in new rows. Alone in a bin, that
    would look like drift. Mixed with rare categories, the errors cancel.
    """
    is_common = np.zeros(n_categories, np.bool_)
    is_common[np.array(common, np.int64)] = True
    turns = np.where(is_common, is_common.cumsum(), (~is_common).cumsum() - 1)
    return FIRST + turns % (len(common) + 1)


def _of_numbers(values: Floats) -> Iterator[Histogram]:
    """Yield the histogram of each numeric feature in ``values``, which is sorted in place."""
    values.sort()
    edges = np.empty((len(values), MOST_EDGES))
    n_edges = np.zeros(len(values), np.int64)
    counts = np.zeros((len(values), N_BINS), np.int64)
    run(_bin_numbers, values, edges, n_edges, counts)
    for own, size, sizes in zip(edges.tolist(), n_edges.tolist(), counts.tolist(), strict=True):
        yield Histogram(tuple(own[:size]), tuple(sizes[: FIRST + size + 1]), 0)


@kernel
def _bin_numbers(values: Floats, edges: Floats, n_edges: Ints, counts: Ints) -> None:
    """Find each sorted feature's bin edges, and count its values in each bin. NaNs come last."""
    for feature in range(len(values)):
        known = values[feature][: _n_up_to(values[feature], math.inf, True)]
        sizes = counts[feature]
        n_edges[feature] = _decile_edges(known, edges[feature])
        start = 0
        for i in range(n_edges[feature]):
            stop = _n_up_to(known, edges[feature, i], True)
            sizes[FIRST + i] = stop - start
            start = stop
        sizes[MISSING] = values.shape[1] - len(known)
        sizes[FIRST + n_edges[feature]] = len(known) - start


@inline
def _decile_edges(known: Floats, edges: Floats) -> int:
    """Fill ``edges`` with cuts between sorted values near their deciles, and return their number.

    A value that a tenth of the rows have gets a narrow bin to itself.
    """
    n_edges = 0
    size = len(known)
    for tenth in range(1, 10 if size else 0):
        decile = known[tenth * size // 10]
        start, stop = _n_up_to(known, decile, False), _n_up_to(known, decile, True)
        is_common = 10 * (stop - start) >= size
        for is_above in range(int(not is_common), 2):
            # How far the edge lies from the value below it toward that above.
            part = 0.5
            if is_common:
                part = 0.001 if is_above else 0.999
            split = stop if is_above else start
            if 0 < split < size:
                edges[n_edges] = known[split - 1] * (1 - part) + known[split] * part
                n_edges += int(n_edges == 0 or edges[n_edges] > edges[n_edges - 1])
    return n_edges


@helper
def _n_up_to(ordered: Floats, value: float, inclusive: bool) -> int:
    """Count the sorted values below ``value``, and if ``inclusive`` also those equal to it."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < value or (inclusive and ordered[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low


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
    ordinary = range(FIRST, FIRST + len(edges) + 1)
    return np.array(bounds), np.array([BELOW, *ordinary, ABOVE, MISSING])


def _from_schema(column: Column, n_rows: int) -> Histogram:
    """Make a histogram of only missing and known values, for a format 1 file, which stores none."""
    n_missing = max(column.gaps, 0)
    n_known = max(n_rows - n_missing, int(not n_missing))
    return Histogram((), (n_missing, 0, 0, 0, n_known), min(len(column.categories), n_known))


def _singletons(histogram: Histogram, column: Column, n_rows: int) -> float:
    """Count the categories that occurred once in all the rows, on the scale of the histogram.

    Far more occur once in a sample of a large table. Where a file has only that number, the
    number of categories bounds it.
    """
    sampled_share = sum(histogram.counts) / max(n_rows, 1)
    if histogram.sizes:
        return histogram.sizes.count(1) * sampled_share
    return min(histogram.n_singletons, len(column.categories) * sampled_share)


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
            self.n_singletons[index] = _singletons(found, column, schema.n_rows)
            self._binnings.append(_binning(column, found.edges))

    def count(self, values: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Count encoded rows in the training bins."""
        counts = np.empty_like(self.counts)
        for index, (bounds, bins) in enumerate(self._binnings):
            codes = values[self.features[index]][rows]
            counts[index] = np.bincount(bins[bounds.searchsorted(codes)], minlength=N_BINS)
        return counts
