"""The upper levels of a tree, grown from sums that the workers add up.

A bin's count for a class acts as one row of that weight, and its sums of a number as two rows.
Those rows go to the local grower, so there is one way of choosing and making a split, not two.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import writable
from hedgerow._runtime.hashing import hash_labelled
from hedgerow._runtime.jit import Floats, Ints, kernel, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Answers, no_costs
from hedgerow.distributed.passes import (
    Lazy,
    compute,
    later,
    reduced,
    shared,
    summed,
    with_known_size,
)
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.trees.bins import Bins
from hedgerow.schema import Schema
from hedgerow.tree.arrays import LEAF, Nodes, blank, compact, graft
from hedgerow.tree.fit import Recipe, set_thresholds
from hedgerow.tree.grow.candidates import CANDIDATE, choose_feature
from hedgerow.tree.grow.grower import candidates_at_root, grow
from hedgerow.tree.grow.partition import may_split
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.model import Tree

Lots = NDArray[np.float32]

_BYTES_PER_PASS = 16 << 20, 128 << 20
"""The least and most room for counts. A level with more nodes than fit takes several passes."""
_CELLS_AT_ONCE = 1 << 20
_GOLDEN = 0.6180339887498949


@with_known_size
@dataclass(frozen=True)
class BinnedRows:
    bins: NDArray[Any]
    labels: NDArray[Any]
    weights: Floats
    lots: Lots


def binned(
    part: Partition, bins: Bins, first_row: int, by_content: bool, n_classes: int
) -> BinnedRows:
    lots = draw_lots(part, first_row, by_content)
    return BinnedRows(
        bins.of(part.values),
        part.labels.astype(np.uint16) if n_classes else part.labels,
        part.weights,
        lots,
    )


def join_binned(parts: list[BinnedRows]) -> BinnedRows:
    bins, labels, weights, lots = (
        np.concatenate([getattr(part, name) for part in parts], axis=-1)
        for name in ("bins", "labels", "weights", "lots")
    )
    return BinnedRows(bins, labels, weights, lots)


def draw_lots(part: Partition, first_row: int, by_content: bool) -> Lots:
    """A number from 0 to 1 for each row. Those with the lowest are held back.

    By content, equal rows get the same. By position, they are spread evenly over the table, with
    a stride that follows no pattern in it.
    """
    n_rows = len(part.labels)
    if by_content:
        hashes = hash_labelled(part.values, np.zeros(n_rows), range(len(part.values)))
        return (hashes / 2.0**64).astype(np.float32)
    return ((first_row + np.arange(n_rows)) * _GOLDEN % 1).astype(np.float32)


@dataclass(frozen=True)
class Weighing:
    """What rows weigh for one tree."""

    training_weights: Floats
    """For each class, or just one for a numeric target."""
    held_share: float
    by_content: bool
    """Whether rows are held back by what they hold, so that copies go together."""
    are_counts: bool = False
    """Whether each weight is a number of observations, which are held back one by one."""

    def held(self, weights: Floats, lots: Lots) -> Floats:
        """The weight that is held back of each row."""
        if not (self.are_counts and self.held_share):
            return np.where(lots < self.held_share, weights, 0)
        from scipy.stats import binom

        return binom.isf(lots.clip(1e-7, 1 - 1e-7), weights, self.held_share)

    def __call__(self, weights: Floats, labels: NDArray[Any], lots: Lots) -> Floats:
        factors = self.training_weights
        by_class = factors[labels.astype(np.int64)] if len(factors) > 1 else factors[0]
        return (weights - self.held(weights, lots)) * by_class


@dataclass(frozen=True)
class Upper:
    """In breadth-first order."""

    tree: Tree
    sizes: Floats
    """The rows at each node, counting a row with a missing value in every branch."""
    open: Ints
    """The leaves that may still be split."""
    weighing: Weighing


def _routing(schema: Schema, nodes: Nodes) -> Tree:
    """A tree that serves only to send rows down."""
    return Tree(schema, nodes, Answers(np.ones((len(nodes.nodes), 1)), no_costs()))


def grow_upper(
    parts: list[Lazy],
    schema: Schema,
    bins: Bins,
    recipe: Recipe,
    weighing: Weighing,
    most_rows: int,
) -> Upper:
    """Split every node with over ``most_rows``."""
    n_stats, settings = len(schema.classes) or 3, recipe.settings
    nodes = blank(1, 0, n_stats)
    nodes.nodes["column"], nodes.stats[:] = LEAF, 1
    sizes, depth, waiting, handed = np.array([float(schema.n_rows)]), 0, np.array([0]), []
    room = np.clip(8 * len(schema.features) * most_rows, *_BYTES_PER_PASS)
    nodes_per_pass = max(1, int(room // (8 * (n_stats + 1) * max(1, bins.starts[-1]))))
    while len(waiting):
        # Children are added in the order of their parents, so compacting moves no earlier node.
        tree, shoots, new_sizes = _routing(schema, compact(nodes)), [], []
        for some in slices(len(waiting), nodes_per_pass):
            plan = shared((tree, bins, waiting[some], weighing))
            counted = [later(_count, part, plan) for part in parts]
            sums = compute(f"Counting level {depth + 1}", reduced(summed, counted, 3), counted)
            for node, counts in zip(waiting[some], sums, strict=True):
                stump, branch_sizes = _split(counts, schema, bins, recipe, depth)
                nodes.stats[node] = stump.stats[0]
                shoots.append((np.array([node]), stump))
                new_sizes.append(branch_sizes)
        nodes, first, depth = compact(graft(nodes, shoots)), len(sizes), depth + 1
        sizes = np.concatenate([sizes, *new_sizes])
        children = np.array(
            [
                child
                for child in range(first, len(sizes))
                if run(may_split, nodes.stats[child], depth, settings)
            ],
            np.int64,
        )
        waiting = children[sizes[children] > most_rows]
        handed.append(children[sizes[children] <= most_rows])
    return Upper(_routing(schema, nodes), sizes, np.concatenate(handed), weighing)


def routed(tree: Tree, values: Floats, wanted: Ints) -> tuple[Ints, Ints, Floats]:
    """The rows that reach some leaves: a row, a position in ``wanted``, and the row's share."""
    slot_of = np.full(len(tree), -1)
    slot_of[wanted] = np.arange(len(wanted))
    rows, nodes, shares = tree.endings(values)
    kept = np.flatnonzero(slot_of[nodes] >= 0)
    return rows[kept], slot_of[nodes[kept]], shares[kept]


def _count(part: BinnedRows, plan: tuple[Tree, Bins, Ints, Weighing]) -> Floats:
    """For each waiting node and bin: its sums, and then the number of rows."""
    tree, bins, waiting, weighing = plan
    counts = np.zeros((len(waiting), bins.starts[-1], tree.arrays.stats.shape[1] + 1))
    codes = writable(part.bins)
    weights = weighing(part.weights, part.labels, part.lots)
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
        labels, n_classes = part.labels[rows].astype(float), len(tree.schema.classes)
        run(add_rows, codes, bins.starts, rows, slots, labels, amounts, n_classes, counts)
    return counts


@kernel
def add_rows(
    bins: NDArray[Any],
    starts: Ints,
    rows: Ints,
    slots: Ints,
    labels: Floats,
    weights: Floats,
    n_classes: int,
    counts: Floats,
) -> None:
    """Sum the weight of each class or, for a numeric target, w, w*y and w*y*y."""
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
            cell[len(cell) - 1] += weights[position] > 0


def _as_cases(counts: Floats, tops: Floats, n_categories: int) -> Samples:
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


def _as_number_cases(sums: Floats, tops: Floats, n_categories: int) -> Samples:
    """Two rows with each bin's weight, mean and variance, and from 0 up if the mean is."""
    filled = np.flatnonzero(sums[:, 0] > 0)
    weights, means, squares = sums[filled, 0], *(sums[filled, 1:3] / sums[filled, :1]).T
    deviations = np.sqrt((squares - means**2).clip(0))
    down = np.where(means > 0, np.minimum(deviations, means), deviations)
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
    """A node with its children, if it gets any, and the number of rows in each child."""
    n_categories, columns = schema.n_categories, np.split(counts, bins.starts[1:-1])
    samples = list(
        map(_as_cases if schema.classes else _as_number_cases, columns, bins.tops, n_categories)
    )
    settings: GrowSettings = recipe.settings._replace(
        max_depth=min(1, recipe.settings.max_depth - depth),
        # The penalty for numbers may go by the number of rows, which these are not.
        mdl_penalty=recipe.settings.mdl_penalty and bool(schema.classes),
    )
    candidates = np.concatenate(
        [candidates_at_root(column, settings)[0] for column in samples], dtype=CANDIDATE
    )
    feature = run(choose_feature, candidates, n_categories, settings)[0]
    stump = compact(
        grow(
            samples[max(feature, 0)],
            settings._replace(max_depth=0) if feature == LEAF else settings,
            ThreadPool(),
        ).tree
    )
    root = stump.nodes[0]
    if root.column == LEAF:
        return stump, np.empty(0)
    root.column, rows = feature, columns[feature][:, -1]
    if n_categories[feature]:
        return stump, rows[0] + np.bincount(
            stump.members["branch"], rows[stump.members["category"] + 1]
        )
    left = rows[bins.tops[feature] <= root.threshold].sum()
    if feature in bins.exact:  # any other threshold has to stay on the edge of a bin
        set_thresholds(recipe, schema, stump, bins.exact, None)
    return stump, np.array([rows[0] + left, rows.sum() - left])
