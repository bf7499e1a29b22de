"""The upper levels of a tree, grown from class counts that the workers sum.

A bin's count for a class acts as one row of that weight. Those rows go to the local grower, so
there is one way of choosing and making a split, not two.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow import _jit
from hedgerow._jit import Floats, Ints, kernel, run
from hedgerow._threads import Team, slices
from hedgerow.distributed.bins import Bins
from hedgerow.distributed.passes import Lazy, compute, later, reduced, shared, summed
from hedgerow.schema import Schema
from hedgerow.tree import Tree
from hedgerow.tree.choose import CANDIDATE, verdict
from hedgerow.tree.grow import candidates_at_root, grow
from hedgerow.tree.learn import Recipe, place_thresholds
from hedgerow.tree.nodes import LEAF, Nodes, blank, compact, graft
from hedgerow.tree.settings import Settings
from hedgerow.tree.split import may_split
from hedgerow.tree.workspace import Cases

_BYTES_PER_PASS = 24 << 20
"""Of counts. A level with more nodes than this allows takes several passes."""


@dataclass(frozen=True)
class Binned:
    bins: NDArray[Any]
    labels: NDArray[np.uint16]
    weights: Floats


@dataclass(frozen=True)
class Upper:
    """In breadth-first order."""

    tree: Tree
    sizes: Floats
    """The rows at each node, counting a row with a gap in every branch."""
    open: Ints
    """The leaves that may still be split."""


def grow_upper(
    parts: list[Lazy],
    schema: Schema,
    bins: Bins,
    recipe: Recipe,
    weighing: Any,
    n_rows: int,
    most_rows: int,
) -> Upper:
    """Split every node with over ``most_rows``. ``weighing`` gives each partition's weights."""
    n_classes, settings = len(schema.classes), recipe.settings
    nodes = blank(1, 0, n_classes)
    nodes.nodes["column"], nodes.counts[:] = LEAF, 1
    sizes, depth, waiting, handed = np.array([float(n_rows)]), 0, np.array([0]), []
    while len(waiting):
        # Children are added in the order of their parents, so compacting moves no earlier node.
        tree, shoots, new_sizes = Tree(schema, compact(nodes)), [], []
        for some in slices(
            len(waiting),
            max(1, _BYTES_PER_PASS // (8 * (n_classes + 1) * max(1, int(bins.starts[-1])))),
        ):
            plan = shared((tree, bins, waiting[some]))
            counted = [
                later(_count, part, plan, weigh=weighing, number=number)
                for number, part in enumerate(parts)
            ]
            sums = compute(f"Counting level {depth + 1}", reduced(summed, counted), counted)
            for node, counts in zip(waiting[some], sums, strict=True):
                stump, branch_sizes = _split(counts, schema, bins, recipe, depth)
                nodes.counts[node] = stump.counts[0]
                shoots.append((np.array([node]), stump))
                new_sizes.append(branch_sizes)
        nodes, first, depth = compact(graft(nodes, shoots)), len(sizes), depth + 1
        sizes = np.concatenate([sizes, *new_sizes])
        children = np.array(
            [
                child
                for child in range(first, len(sizes))
                if run(may_split, nodes.counts[child], depth, settings)
            ],
            np.int64,
        )
        waiting = children[sizes[children] > most_rows]
        handed.append(children[sizes[children] <= most_rows])
    return Upper(Tree(schema, nodes), sizes, np.concatenate(handed))


def routed(tree: Tree, values: Floats, wanted: Ints) -> tuple[Ints, Ints, Floats]:
    """The rows that reach some leaves: a row, a place in ``wanted``, and the row's share."""
    slot_of = np.full(len(tree), -1)
    slot_of[wanted] = np.arange(len(wanted))
    rows, nodes, shares = tree.endings(values)
    kept = np.flatnonzero(slot_of[nodes] >= 0)
    return rows[kept], slot_of[nodes[kept]], shares[kept]


def _count(part: Binned, plan: tuple[Tree, Bins, Ints], weigh: Any, number: int) -> Floats:
    """For each waiting node and bin: the weight of each class, and then the number of rows."""
    tree, bins, waiting = plan
    values = np.empty(part.bins.shape)
    for line in tree.used:
        np.take(bins.tops[line], part.bins[line], out=values[line], mode="clip")
    rows, slots, shares = routed(tree, values, waiting)
    weights = weigh(part.weights, part.labels, number)[rows] * shares
    counts = np.zeros((len(waiting), bins.starts[-1], len(tree.schema.classes) + 1))
    _jit.expect(len(rows) * len(values))
    run(
        _add_rows,
        np.require(part.bins, requirements=("C", "W")),
        bins.starts,
        rows,
        slots,
        part.labels[rows],
        weights,
        counts,
    )
    return counts


@kernel
def _add_rows(
    bins: NDArray[Any],
    starts: Ints,
    rows: Ints,
    slots: Ints,
    labels: NDArray[np.uint16],
    weights: Floats,
    counts: Floats,
) -> None:
    for line in range(len(bins)):
        for place in range(len(rows)):
            cell = counts[slots[place], starts[line] + bins[line, rows[place]]]
            cell[labels[place]] += weights[place]
            cell[len(cell) - 1] += weights[place] > 0


def _as_cases(counts: Floats, tops: Floats, n_categories: int) -> Cases:
    places, labels = np.nonzero(counts[:, :-1])
    has_gaps = np.array([not places.all()])
    return Cases(
        tops[places][None],
        np.array([n_categories]),
        has_gaps,
        labels.astype(np.uint32),
        counts[places, labels],
        counts.shape[1] - 1,
    )


def _split(
    counts: Floats, schema: Schema, bins: Bins, recipe: Recipe, depth: int
) -> tuple[Nodes, Floats]:
    """A node with its children, if it gets any, and the number of rows in each child."""
    n_categories, columns = schema.n_categories, np.split(counts, bins.starts[1:-1])
    cases = list(map(_as_cases, columns, bins.tops, n_categories))
    settings: Settings = recipe.settings._replace(
        max_depth=min(1, recipe.settings.max_depth - depth)
    )
    candidates = np.concatenate(
        [candidates_at_root(column, settings)[0] for column in cases], dtype=CANDIDATE
    )
    line = run(verdict, candidates, n_categories, settings)[0]
    stump = compact(
        grow(
            cases[max(line, 0)],
            settings._replace(max_depth=0) if line == LEAF else settings,
            Team(),
        ).tree
    )
    root = stump.nodes[0]
    if root.column == LEAF:
        return stump, np.empty(0)
    root.column, rows = line, columns[line][:, -1]
    if n_categories[line]:
        return stump, rows[0] + np.bincount(
            stump.members["branch"], rows[stump.members["category"] + 1]
        )
    left = rows[bins.tops[line] <= root.threshold].sum()
    if line in bins.exact:  # any other threshold has to stay on the edge of a bin
        place_thresholds(recipe, schema, stump, bins.exact, None)
    return stump, np.array([rows[0] + left, rows.sum() - left])
