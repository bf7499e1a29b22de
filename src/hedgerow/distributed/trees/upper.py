"""The upper levels of a tree of classes, grown from histograms that the workers add up.

Each bin's weight in a class becomes one weighted row. The local grower then splits those rows, so
splits are chosen by the same code as on one machine.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Outputs, no_costs
from hedgerow.core.folds import Fractions, fractions_of
from hedgerow.core.samples import Samples
from hedgerow.distributed.passes import Lazy, compute_sum, later, shared, with_known_size
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.trees.bins import Bins
from hedgerow.distributed.trees.folds import TreeWeights
from hedgerow.distributed.trees.gather import Upper, routed
from hedgerow.schema import Schema
from hedgerow.tree.arrays import LEAF, Nodes, blank, compact, graft
from hedgerow.tree.fit import Recipe, set_thresholds
from hedgerow.tree.grow.candidates import CANDIDATE, choose_feature
from hedgerow.tree.grow.grower import candidates_at_root, grow
from hedgerow.tree.grow.partition import may_split
from hedgerow.tree.model import Tree

_BYTES_PER_PASS = 16 << 20, 128 << 20
"""The least and most memory for histograms. A level with more nodes takes several passes."""
_CELLS_AT_ONCE = 1 << 20
"""The cells that are turned back into floats at a time, which bounds that copy at 8 MB."""


@with_known_size
@dataclass(frozen=True)
class BinnedRows:
    bins: NDArray[Any]
    labels: NDArray[Any]
    weights: Floats
    fractions: Fractions


def binned(part: Partition, bins: Bins) -> BinnedRows:
    labels = part.labels.astype(np.uint16)
    return BinnedRows(bins.of(part.values), labels, part.weights, fractions_of(part.draws))


def join_binned(parts: list[BinnedRows]) -> BinnedRows:
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return BinnedRows(*(np.concatenate(arrays, axis=-1) for arrays in fields))


def histograms_per_pass(n_sums: int, n_features: int, most_rows: int) -> int:
    """Count the histograms of this many sums that fit in the memory of one pass."""
    room = np.clip(8 * n_features * most_rows, *_BYTES_PER_PASS)
    return max(1, int(room // (8 * max(1, n_sums))))


def _routing(schema: Schema, nodes: Nodes) -> Tree:
    """Wrap nodes in a tree with dummy predictions, which serves only to route rows to leaves."""
    return Tree(schema, nodes, Outputs(np.ones((len(nodes.nodes), 1)), no_costs()))


def grow_upper(
    parts: list[Lazy],
    schema: Schema,
    bins: Bins,
    recipe: Recipe,
    tree_weights: TreeWeights,
    most_rows: int,
) -> Upper:
    """Grow a tree level by level, until no node that may be split has over ``most_rows`` rows."""
    nodes = blank(1, 0, len(schema.classes))
    nodes.nodes["column"] = LEAF
    nodes.stats[:] = 1
    sizes = np.array([float(schema.n_rows)])
    depth = 0
    waiting = np.array([0])
    small_leaves = []
    n_sums = _n_sums(schema) * bins.starts[-1]
    nodes_per_pass = histograms_per_pass(n_sums, len(schema.features), most_rows)
    while len(waiting):
        # Children are added in the order of their parents, so compacting moves no earlier node.
        tree = _routing(schema, compact(nodes))
        stumps, new_sizes = [], []
        for some in slices(len(waiting), nodes_per_pass):
            plan = shared((tree, bins, waiting[some], tree_weights))
            counted = [later(_count, part, plan) for part in parts]
            sums = compute_sum(f"Counting level {depth + 1}", counted, fan_in=3)
            for node, counts in zip(waiting[some], sums, strict=True):
                stump, branch_sizes = _split(counts, schema, bins, recipe, depth)
                nodes.stats[node] = stump.stats[0]
                stumps.append((np.array([node]), stump))
                new_sizes.append(branch_sizes)
        nodes = compact(graft(nodes, stumps))
        depth += 1
        first = len(sizes)
        sizes = np.concatenate([sizes, *new_sizes])
        are_open = [
            run(may_split, stats, depth, recipe.settings)
            for stats in nodes.stats[first : len(sizes)]
        ]
        children = first + np.flatnonzero(are_open)
        waiting = children[sizes[children] > most_rows]
        small_leaves.append(children[sizes[children] <= most_rows])
    small = np.concatenate(small_leaves)
    return Upper(_routing(schema, nodes), sizes[small], small)


def _n_sums(schema: Schema) -> int:
    """The number of sums in each bin: the weight of each class, and then the row count."""
    return len(schema.classes) + 1


def _count(part: BinnedRows, plan: tuple[Tree, Bins, Ints, TreeWeights]) -> Floats:
    """Build a partition's histograms: for each waiting node and bin, its sums and row count."""
    tree, bins, waiting, tree_weights = plan
    counts = np.zeros((len(waiting), bins.starts[-1], _n_sums(tree.schema)))
    codes = writable(part.bins)
    weights = tree_weights(part.weights, part.labels, part.fractions)
    found = []
    for some in slices(len(weights), 1 + _CELLS_AT_ONCE // len(codes)):
        values = np.empty(codes[:, some].shape)
        for feature in tree.used:
            np.take(bins.tops[feature], codes[feature, some], out=values[feature], mode="clip")
        rows, slots, shares = routed(tree, values, waiting)
        found.append((rows + some.start, slots, shares))
    if found:
        rows, slots, shares = map(np.concatenate, zip(*found, strict=True))
        jit.expect(len(rows) * len(codes))
        amounts = weights[rows] * shares
        run(add_rows, codes, bins.starts, rows, slots, part.labels[rows], amounts, counts)
    return counts


@kernel
def add_rows(
    bins: NDArray[Any],
    starts: Ints,
    rows: Ints,
    slots: Ints,
    labels: NDArray[np.uint16],
    weights: Floats,
    counts: Floats,
) -> None:
    """Add rows to histograms of the weight of each class, and of the number of rows."""
    for feature in range(len(bins)):
        for position in range(len(rows)):
            cell = counts[slots[position], starts[feature] + bins[feature, rows[position]]]
            cell[labels[position]] += weights[position]
            cell[len(cell) - 1] += weights[position] > 0


def _as_class_rows(counts: Floats, tops: Floats, n_categories: int) -> Samples:
    positions, labels = np.nonzero(counts[:, :-1])
    has_missing = np.array([not positions.all()])
    return Samples(
        tops[positions][None],
        np.array([n_categories]),
        has_missing,
        labels.astype(np.uint32),
        counts[positions, labels],
        counts.shape[1] - 1,
    )


def _split(
    counts: Floats, schema: Schema, bins: Bins, recipe: Recipe, depth: int
) -> tuple[Nodes, Floats]:
    """Choose a node's split from its histograms. Returns the stump, and each child's row count."""
    n_categories = schema.n_categories
    columns = np.split(counts, bins.starts[1:-1])
    samples = list(map(_as_class_rows, columns, bins.tops, n_categories))
    settings = recipe.settings._replace(max_depth=min(1, recipe.settings.max_depth - depth))
    candidates = np.concatenate(
        [candidates_at_root(column, settings)[0] for column in samples], dtype=CANDIDATE
    )
    feature = run(choose_feature, candidates, n_categories, settings)[0]
    if feature == LEAF:
        settings = settings._replace(max_depth=0)
    stump = compact(grow(samples[max(feature, 0)], settings, ThreadPool()).tree)
    root = stump.nodes[0]
    if root.column == LEAF:
        return stump, np.empty(0)
    root.column = feature
    n_rows = columns[feature][:, -1]  # the first are missing values, which count in every branch
    if n_categories[feature]:
        known = n_rows[stump.members["category"] + 1]
        sizes = n_rows[0] + np.bincount(stump.members["branch"], known)
    else:
        left = n_rows[bins.tops[feature] <= root.threshold].sum()
        sizes = np.array([n_rows[0] + left, n_rows.sum() - left])
    if feature in bins.exact:  # any other threshold has to stay on the edge of a bin
        set_thresholds(recipe, schema, stump, bins.exact, None)
    return stump, sizes
