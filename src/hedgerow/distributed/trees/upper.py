"""The upper levels of a tree, grown from histograms that the workers add up.

Each bin's weight in a class becomes one weighted row. For a numeric target, each bin becomes two
rows with its weight, mean and variance. The local grower then splits those rows, so splits are
chosen by the same code as on one machine. Two rows cannot also match the sum of the loss's
``target_term``, so the histograms carry that sum, and it is written into the nodes afterwards.
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.hashing import hash_labelled
from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Outputs, no_costs
from hedgerow.core.losses import Loss
from hedgerow.core.samples import Samples
from hedgerow.distributed.passes import Lazy, compute_sum, later, shared, with_known_size
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.trees.bins import Bins
from hedgerow.schema import Schema
from hedgerow.tree.arrays import LEAF, Nodes, blank, compact, graft
from hedgerow.tree.criteria.deviance import Tweedie
from hedgerow.tree.fit import Recipe, set_thresholds
from hedgerow.tree.grow.candidates import CANDIDATE, choose_feature
from hedgerow.tree.grow.grower import candidates_at_root, grow
from hedgerow.tree.grow.partition import may_split
from hedgerow.tree.model import Tree

Draws = NDArray[np.float32]

_BYTES_PER_PASS = 16 << 20, 128 << 20
"""The least and most memory for histograms. A level with more nodes takes several passes."""
_CELLS_AT_ONCE = 1 << 20
"""The cells that are turned back into floats at a time, which bounds that copy at 8 MB."""
_GOLDEN = 0.6180339887498949
"""The golden ratio's fraction. Its multiples spread evenly from 0 to 1, with no period."""


@with_known_size
@dataclass(frozen=True)
class BinnedRows:
    bins: NDArray[Any]
    labels: NDArray[Any]
    weights: Floats
    draws: Draws


def binned(
    part: Partition, bins: Bins, first_row: int, by_content: bool, n_classes: int
) -> BinnedRows:
    labels = part.labels.astype(np.uint16) if n_classes else part.labels
    draws = holdout_draws(part, first_row, by_content)
    return BinnedRows(bins.of(part.values), labels, part.weights, draws)


def join_binned(parts: list[BinnedRows]) -> BinnedRows:
    fields = zip(*(vars(part).values() for part in parts), strict=True)
    return BinnedRows(*(np.concatenate(arrays, axis=-1) for arrays in fields))


def holdout_draws(part: Partition, first_row: int, by_content: bool) -> Draws:
    """Give each row a pseudo-random number from 0 to 1. Rows with the lowest are held out.

    With ``by_content`` the number is a hash of the row, so equal rows are held out together.
    Otherwise it comes from the row's position, so held-out rows are spread evenly over the table.
    """
    n_rows = len(part.labels)
    if by_content:
        hashes = hash_labelled(part.values, np.zeros(n_rows), range(len(part.values)))
        return (hashes / 2.0**64).astype(np.float32)
    return ((first_row + np.arange(n_rows)) * _GOLDEN % 1).astype(np.float32)


@dataclass(frozen=True)
class TreeWeights:
    """The rule that gives each row its training weight in one tree, less any part held out."""

    training_weights: Floats
    """The factor on the rows of each class, or a single factor for all the rows."""
    held_share: float
    by_content: bool
    """Whether rows are held out by a hash of their values, so that copies stay together."""
    are_counts: bool = False
    """Whether each weight is a number of observations, which are held out one by one."""

    def held(self, weights: Floats, draws: Draws) -> Floats:
        """The part of each row's weight that is held out."""
        if not (self.are_counts and self.held_share):
            return np.where(draws < self.held_share, weights, 0)
        from scipy.stats import binom

        return binom.isf(draws.clip(1e-7, 1 - 1e-7), weights, self.held_share)

    def __call__(self, weights: Floats, labels: NDArray[Any], draws: Draws) -> Floats:
        factors = self.training_weights
        by_class = factors[labels.astype(np.int64)] if len(factors) > 1 else factors[0]
        return (weights - self.held(weights, draws)) * by_class


@dataclass(frozen=True)
class Upper:
    """The upper levels of a tree, in breadth-first order, and the leaves still to be grown."""

    tree: Tree
    sizes: Floats
    """The number of rows at each node, counting a row with a missing value in every branch."""
    open: Ints
    """The leaves that may still be split."""
    tree_weights: TreeWeights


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
    n_stats = len(schema.classes) or 3
    loss = None if schema.classes else cast(Tweedie, recipe.settings.criterion).loss
    nodes = blank(1, 0, n_stats)
    nodes.nodes["column"] = LEAF
    nodes.stats[:] = 1
    sizes = np.array([float(schema.n_rows)])
    depth = 0
    waiting = np.array([0])
    small_leaves = []
    room = np.clip(8 * len(schema.features) * most_rows, *_BYTES_PER_PASS)
    nodes_per_pass = max(1, int(room // (8 * _n_sums(schema) * max(1, bins.starts[-1]))))
    while len(waiting):
        # Children are added in the order of their parents, so compacting moves no earlier node.
        tree = _routing(schema, compact(nodes))
        stumps, new_sizes = [], []
        for some in slices(len(waiting), nodes_per_pass):
            plan = shared((tree, bins, waiting[some], tree_weights, loss))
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
    return Upper(_routing(schema, nodes), sizes, np.concatenate(small_leaves), tree_weights)


def routed(tree: Tree, values: Floats, wanted: Ints) -> tuple[Ints, Ints, Floats]:
    """Route rows down a tree, and keep those that reach one of the ``wanted`` leaves.

    Returns their indices, their leaves' positions in ``wanted``, and their shares in those leaves.
    """
    slot_of = np.full(len(tree), -1)
    slot_of[wanted] = np.arange(len(wanted))
    rows, nodes, shares = tree.destinations(values)
    kept = np.flatnonzero(slot_of[nodes] >= 0)
    return rows[kept], slot_of[nodes[kept]], shares[kept]


def _n_sums(schema: Schema) -> int:
    """The number of sums in each bin: those that ``add_rows`` lists, and then the row count."""
    return (len(schema.classes) or 4) + 1


def _count(part: BinnedRows, plan: tuple[Tree, Bins, Ints, TreeWeights, Loss | None]) -> Floats:
    """Build a partition's histograms: for each waiting node and bin, its sums and row count."""
    tree, bins, waiting, tree_weights, loss = plan
    counts = np.zeros((len(waiting), bins.starts[-1], _n_sums(tree.schema)))
    codes = writable(part.bins)
    weights = tree_weights(part.weights, part.labels, part.draws)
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
        labels = part.labels[rows].astype(float)
        n_classes = len(tree.schema.classes)
        terms = loss.target_term(labels) if loss else labels
        run(add_rows, codes, bins.starts, rows, slots, labels, terms, amounts, n_classes, counts)
    return counts


@kernel
def add_rows(
    bins: NDArray[Any],
    starts: Ints,
    rows: Ints,
    slots: Ints,
    labels: Floats,
    terms: Floats,
    weights: Floats,
    n_classes: int,
    counts: Floats,
) -> None:
    """Add rows to histograms: the weight of each class, or else w, wy, wy² and w * term."""
    for feature in range(len(bins)):
        for position in range(len(rows)):
            cell = counts[slots[position], starts[feature] + bins[feature, rows[position]]]
            label, weight = labels[position], weights[position]
            if n_classes:
                cell[int(label)] += weight
            else:
                cell[0] += weight
                cell[1] += weight * label
                cell[2] += weight * label * label
                cell[3] += weight * terms[position]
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


def _as_number_rows(sums: Floats, tops: Floats, n_categories: int) -> Samples:
    """Replace each bin by two weighted rows that have its weight, mean and variance.

    If the mean is positive, so are both rows' targets, as the gamma loss requires.
    """
    filled = np.flatnonzero(sums[:, 0] > 0)
    weights = sums[filled, 0]
    means, squares = (sums[filled, 1:3] / sums[filled, :1]).T
    deviations = np.sqrt((squares - means**2).clip(0))
    down = np.where(means > 0, np.minimum(deviations, means / 2), deviations)
    up = np.divide(deviations**2, down, out=np.zeros(len(down)), where=down > 0)
    low_shares = np.divide(up, up + down, out=np.ones(len(up)), where=up > 0)
    samples = Samples(
        np.tile(tops[filled], 2)[None],
        np.array([n_categories]),
        np.zeros(1, np.bool_),
        np.concatenate([means - down, means + up]),
        np.concatenate([weights * low_shares, weights * (1 - low_shares)]),
        0,
    )
    return samples.weighted(samples.weights)


def _split(
    counts: Floats, schema: Schema, bins: Bins, recipe: Recipe, depth: int
) -> tuple[Nodes, Floats]:
    """Choose a node's split from its histograms. Returns the stump, and each child's row count."""
    n_categories = schema.n_categories
    columns = np.split(counts, bins.starts[1:-1])
    as_rows = _as_class_rows if schema.classes else _as_number_rows
    samples = list(map(as_rows, columns, bins.tops, n_categories))
    settings = recipe.settings._replace(
        max_depth=min(1, recipe.settings.max_depth - depth),
        # For a numeric target the penalty may depend on the row count, which binning has lost.
        mdl_penalty=recipe.settings.mdl_penalty and bool(schema.classes),
    )
    candidates = np.concatenate(
        [candidates_at_root(column, settings)[0] for column in samples], dtype=CANDIDATE
    )
    feature = run(choose_feature, candidates, n_categories, settings)[0]
    if feature == LEAF:
        settings = settings._replace(max_depth=0)
    stump = compact(grow(samples[max(feature, 0)], settings, ThreadPool()).tree)
    root = stump.nodes[0]
    sums = columns[max(feature, 0)]
    if not schema.classes:
        stump.stats[0, 2] = sums[:, 3].sum()
    if root.column == LEAF:
        return stump, np.empty(0)
    root.column = feature

    def by_branch(amounts: Floats) -> Floats:
        """Sum an amount of each bin by branch. Missing values count in every branch."""
        if n_categories[feature]:
            known = amounts[stump.members["category"] + 1]
            return amounts[0] + np.bincount(stump.members["branch"], known)
        left = amounts[bins.tops[feature] <= root.threshold].sum()
        return np.array([amounts[0] + left, amounts.sum() - left])

    if not schema.classes:
        stump.stats[1:, 2] = by_branch(sums[:, 3])
    sizes = by_branch(sums[:, -1])
    if feature in bins.exact:  # any other threshold has to stay on the edge of a bin
        set_thresholds(recipe, schema, stump, bins.exact, None)
    return stump, sizes
