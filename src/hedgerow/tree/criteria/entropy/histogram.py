"""The weight of each class in each category, at one node.

A *bin* is one category of one feature, or that feature's missing values. The rows are first added
into a dense array of all bins. The bins that may hold weight are then moved to a compact list, so
that a small node pays nothing for the many categories that it lacks.

Every loop here runs over the bins of all features at once. Most nodes are small, and short loops
over classes or one feature's categories would cost more to start than to run.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.intrinsics import AHEAD, prefetch
from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, helper, inline
from hedgerow.tree.arrays import clear
from hedgerow.tree.criteria.entropy.information import NodeClasses, xlogx
from hedgerow.tree.criteria.interface import FeatureSet

BinMatrix = NDArray[np.unsignedinteger]


class ClassHistogram(NamedTuple):
    """A node's class weights, in a compact list of bins. Each feature's missing bin comes first."""

    starts: Indices
    """Where each categorical feature's bins begin in the list."""
    bins: Indices
    """The number of each listed bin."""
    counts: Floats
    """The weight of each class in each listed bin, of shape (n_classes, n_listed)."""
    weights: Floats
    xlogx_weights: Floats
    information: Floats
    """Each listed bin's entropy times its weight."""
    dense: Floats
    """The running sums for all bins, of shape (n_classes, n_bins). Between nodes it is all zero."""
    is_listed: Flags
    """Whether each bin is in the list yet. Between nodes it is all False."""


def new_histogram(first_bin: Ints, n_classes: int) -> ClassHistogram:
    n_bins = int(first_bin[-1])
    return ClassHistogram(  # type: ignore[call-arg]
        np.empty(len(first_bin), np.uint32),
        np.empty(n_bins, np.uint32),
        np.empty((n_classes, n_bins)),
        *np.empty((3, n_bins)),
        np.zeros((n_classes, n_bins)),
        np.zeros(n_bins, np.bool_),
    )


@helper
def build_histogram(
    features: FeatureSet,
    first: int,
    stop: int,
    rows: Indices,
    node: NodeClasses,
    out: ClassHistogram,
) -> None:
    """List the class weights and information of the bins of ``categorical[first:stop]``."""
    _add_rows(features.bins, first, stop, rows, node, out.dense)
    size = _list_bins(features.bins, features.first_bin, first, stop, rows, out)
    lookup = node.xlogx_table
    clear(out.weights[:size])
    for label in range(len(node.counts)):
        dense, counts = out.dense[label], out.counts[label]
        for i in range(size):
            counts[i], dense[out.bins[i]] = dense[out.bins[i]], 0.0
            out.weights[i] += counts[i]
    for i in range(size):
        out.information[i] = out.xlogx_weights[i] = xlogx(out.weights[i], lookup)
    for label in range(len(node.counts)):
        counts = out.counts[label]
        for i in range(size):
            if len(lookup) or counts[i] != out.weights[i]:
                out.information[i] -= xlogx(counts[i], lookup)
            else:  # the bin is pure, which spares a logarithm
                out.information[i] = 0.0


@helper
def _add_rows(
    bins: BinMatrix, first: int, stop: int, rows: Indices, node: NodeClasses, dense: Floats
) -> None:
    """Add each row's weight to ``dense[label, bin]``, for its bin in each feature."""
    for i in range(len(rows)):
        upcoming = rows[np.uint64(min(i + AHEAD, len(rows) - 1))] * bins.shape[1]
        prefetch(bins, upcoming + first)
        prefetch(bins, upcoming + stop - 1)
        row_bins = bins[rows[i]]
        counts = dense[node.labels[i]]
        weight = node.weights[i]
        for feature in range(np.uint64(first), np.uint64(stop)):
            counts[row_bins[feature]] += weight


@inline
def _list_bins(
    bins: BinMatrix, first_bin: Ints, first: int, stop: int, rows: Indices, out: ClassHistogram
) -> int:
    """List all of each feature's bins or, if the rows are far fewer, those that they fall in.

    Returns the length of the list.
    """
    size = 0
    for feature in range(first, stop):
        missing_bin = first_bin[feature]
        n_bins = first_bin[feature + 1] - first_bin[feature]
        out.starts[feature], listed = size, out.bins[size:]
        if n_bins <= 2 * len(rows) + 8:
            for i in range(n_bins):
                listed[i] = missing_bin + i
        else:
            listed[0], out.is_listed[missing_bin], n_bins = missing_bin, True, 1
            for i in range(len(rows)):
                row_bin = listed[n_bins] = bins[rows[i], feature]
                n_bins += int(not out.is_listed[row_bin])
                out.is_listed[row_bin] = True
            for i in range(n_bins):
                out.is_listed[listed[i]] = False
        size += n_bins
    out.starts[stop] = size
    return size
