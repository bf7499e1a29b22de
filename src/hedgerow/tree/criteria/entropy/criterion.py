"""The entropy criterion. A node's statistics are the weight of each class.

Scoring a node goes as follows::

    renumber the classes without those that are absent
    for each numeric feature:       find the best threshold             (numeric, screen)
    count the classes in each category of each categorical feature      (histogram)
    for each categorical feature:   find the best two sets of categories (subsets),
                                    or score a branch for each category  (multiway)
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats, Indices, helper, inline, run
from hedgerow.core.decisions import EPSILON
from hedgerow.tree.arrays import errors, total
from hedgerow.tree.criteria.entries import N_TAGS
from hedgerow.tree.criteria.entropy.histogram import ClassHistogram, build_histogram, new_histogram
from hedgerow.tree.criteria.entropy.information import NodeClasses, fill_xlogx_table
from hedgerow.tree.criteria.entropy.multiway import score_multiway
from hedgerow.tree.criteria.entropy.numeric import Blocks, new_blocks, score_numeric
from hedgerow.tree.criteria.entropy.screen import prepare_screen
from hedgerow.tree.criteria.entropy.subsets import CategoryGroups, new_groups, score_subsets
from hedgerow.tree.criteria.interface import FeatureSet, NodeView


class EntropyScratch(NamedTuple):
    """One thread's working arrays. The last four back the fields of ``NodeClasses``."""

    blocks: Blocks
    groups: CategoryGroups
    histogram: ClassHistogram
    labels: Indices
    local_label: Indices
    counts: Floats
    known: Floats


class Entropy(NamedTuple):
    """The information gain criterion, for uint32 classes. ``Criterion`` describes the methods."""

    def root_stats(self, targets: Indices, weights: Floats, n_classes: int) -> Floats:
        return np.bincount(targets, weights, n_classes).astype(float)

    def row_tags(self, targets: Indices) -> NDArray[np.uint8]:
        """Tag each row with its class, which spares a lookup if there are at most ``N_TAGS``."""
        return (targets & N_TAGS - 1).astype(np.uint8)

    def precompute(self, whole_total: int) -> Floats:
        """Build the lookup table for ``xlogx``, up to the total weight."""
        xlogx_table = np.zeros(whole_total + 1 if whole_total else 0)
        run(fill_xlogx_table, xlogx_table)
        return xlogx_table

    def new_scratch(self, features: FeatureSet, max_rows: int, n_stats: int) -> EntropyScratch:
        return EntropyScratch(
            new_blocks(max_rows, n_stats),
            new_groups(1 + int(features.n_categories.max(initial=2)), n_stats),
            new_histogram(features.first_bin, n_stats),
            np.empty(max_rows, np.uint32),
            np.empty(n_stats, np.uint32),
            *np.empty((2, n_stats)),
        )

    @inline
    def add_row(self, stats: Floats, target: int, weight: float) -> None:
        stats[target] += weight

    @inline
    def weight_of(self, stats: Floats) -> float:
        return total(stats)

    @inline
    def is_impure(self, stats: Floats, tolerance: float) -> bool:
        """Whether the weight outside the majority class is above ``tolerance``."""
        return errors(stats) - tolerance >= EPSILON

    @helper
    def score_features(self, node: NodeView, scratch: Any, thread: int, n_threads: int) -> None:
        """Find the split with the highest information gain for each of this thread's features."""
        features, histogram, n_present = node.features, scratch.histogram, 0
        for label in range(len(node.stats)):
            scratch.local_label[label] = 0
            if node.stats[label] > 0:
                scratch.local_label[label], scratch.counts[n_present] = n_present, node.stats[label]
                n_present += 1
        labels = node.rows.targets
        weights = node.rows.weights
        counts = scratch.counts[:n_present]
        if n_present < len(node.stats):
            for row in range(len(labels)):
                scratch.labels[row] = scratch.local_label[labels[row]]
            labels = scratch.labels
        lookup = features.precomputed[: len(features.precomputed) if node.whole_weights else 0]
        known, local_label = scratch.known[:n_present], scratch.local_label
        classes = NodeClasses(
            labels, weights, counts, known, local_label, lookup, node.unit_weights, node.rules
        )

        screened = (
            len(features.numeric) > 0
            and node.unit_weights
            and prepare_screen(scratch.blocks.screen, node.stats, len(weights), lookup)
        )
        for i in range(thread, len(features.numeric), n_threads):
            candidate = node.candidates[features.numeric[i]]
            entries = node.entries[i][node.start : node.stop]
            score_numeric(entries, classes, scratch.blocks, screened, candidate)

        first = len(features.categorical) * thread // n_threads
        stop = len(features.categorical) * (thread + 1) // n_threads
        if first == stop:
            return
        build_histogram(features, first, stop, node.rows.indices, classes, histogram)
        weight = total(counts)
        for i in range(first, stop):
            for label in range(n_present):
                known[label] = counts[label] - histogram.counts[label, histogram.starts[i]]
            candidate = node.candidates[features.categorical[i]]
            if node.rules.category_subsets:
                groups, goes_right = scratch.groups, node.goes_right
                score_subsets(histogram, i, classes, weight, groups, goes_right, candidate)
            else:
                score_multiway(histogram, i, classes, weight, candidate)
