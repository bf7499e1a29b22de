"""The weight of each class in each category, at one node.

Every loop here runs over the bins of all columns at once. Most nodes are small, and short loops
over classes or one column's categories would cost more to start than to run.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, helper, inline
from hedgerow._runtime.prefetch import AHEAD, prefetch
from hedgerow.tree.arrays import clear
from hedgerow.tree.criteria.entropy import xlogx
from hedgerow.tree.criteria.numeric import Sample

Bins = NDArray[np.unsignedinteger]


class Histogram(NamedTuple):
    """A list of the bins that may hold weight. Each column's begin with its bin for gaps."""

    starts: Indices
    """Where each column's bins are in the list."""
    bins: Indices
    counts: Floats
    """A line for each class."""
    weights: Floats
    wholes: Floats
    """``xlogx`` of each weight."""
    information: Floats
    histogram: Floats
    """A line of all bins for each class. Between nodes it is zero, as ``listed`` is."""
    listed: Flags


def tally_for(first_bin: Ints, n_classes: int) -> Histogram:
    n_bins = int(first_bin[-1])
    return Histogram(
        np.empty(len(first_bin), np.uint32),
        np.empty(n_bins, np.uint32),
        np.empty((n_classes, n_bins)),
        np.empty(n_bins),
        np.empty(n_bins),
        np.empty(n_bins),
        np.zeros((n_classes, n_bins)),
        np.zeros(n_bins, np.bool_),
    )


@helper
def count_categories(
    bins: Bins,
    first_bin: Ints,
    first: int,
    last: int,
    rows: Indices,
    sample: Sample,
    tally: Histogram,
) -> None:
    """Tally the categorical columns from ``first`` to ``last``."""
    _fill_histogram(bins, first, last, rows, sample, tally.histogram)
    size, table = _list_bins(bins, first_bin, first, last, rows, tally), sample.table
    clear(tally.weights[:size])
    for label in range(len(sample.counts)):
        histogram, counts = tally.histogram[label], tally.counts[label]
        for place in range(size):
            counts[place], histogram[tally.bins[place]] = histogram[tally.bins[place]], 0.0
            tally.weights[place] += counts[place]
    for place in range(size):
        tally.information[place] = tally.wholes[place] = xlogx(tally.weights[place], table)
    for label in range(len(sample.counts)):
        counts = tally.counts[label]
        for place in range(size):
            if len(table) or counts[place] != tally.weights[place]:
                tally.information[place] -= xlogx(counts[place], table)
            else:  # spares a logarithm
                tally.information[place] = 0.0


@helper
def _fill_histogram(
    bins: Bins, first: int, last: int, rows: Indices, sample: Sample, histogram: Floats
) -> None:
    for place in range(len(rows)):
        coming = rows[np.uint64(min(place + AHEAD, len(rows) - 1))] * bins.shape[1]
        prefetch(bins, coming + first)
        prefetch(bins, coming + last - 1)
        own, counts, weight = (
            bins[rows[place]],
            histogram[sample.labels[place]],
            sample.weights[place],
        )
        for line in range(np.uint64(first), np.uint64(last)):
            counts[own[line]] += weight


@inline
def _list_bins(
    bins: Bins, first_bin: Ints, first: int, last: int, rows: Indices, tally: Histogram
) -> int:
    """All of a column's bins or, if the rows are far fewer, those that they fall in."""
    size = 0
    for line in range(first, last):
        gap, n_bins = first_bin[line], first_bin[line + 1] - first_bin[line]
        tally.starts[line], listed = size, tally.bins[size:]
        if n_bins <= 2 * len(rows) + 8:
            for place in range(n_bins):
                listed[place] = gap + place
        else:
            listed[0], tally.listed[gap], n_bins = gap, True, 1
            for place in range(len(rows)):
                own = listed[n_bins] = bins[rows[place], line]
                n_bins += int(not tally.listed[own])
                tally.listed[own] = True
            for place in range(n_bins):
                tally.listed[listed[place]] = False
        size += n_bins
    tally.starts[last] = size
    return size
