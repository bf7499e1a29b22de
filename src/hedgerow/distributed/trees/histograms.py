"""Growing on a cluster the very trees that one machine grows from histograms.

::

    while some new node may be split:
        the workers sum each such node's histogram, for all the trees in one pass
        the client searches each that has too many rows for one worker
        the workers send the rows of any bins that the search opened, and it is run again
    move each smaller node's rows to a worker, which grows its subtree
    under a limit on the leaves, keep the splits that best-first growth would have reached

The sums are exact, so they do not depend on how the rows are partitioned.
"""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from hedgerow._runtime.jit import Flags, Floats, Indices, Ints, expect, run
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.core.decisions import Outputs, no_costs
from hedgerow.core.samples import Samples, samples_for
from hedgerow.distributed.passes import Lazy, compute, compute_sum, later, reduced, shared
from hedgerow.distributed.reading import Partition
from hedgerow.distributed.trees.gather import Upper, batches_of, leaves_in
from hedgerow.distributed.trees.upper import histograms_per_pass
from hedgerow.tree.arrays import LEAF, ONE_PATH, Nodes, blank, compact, graft, link
from hedgerow.tree.grow.partition import may_split
from hedgerow.tree.grow.settings import GrowSettings
from hedgerow.tree.model import Tree
from hedgerow.tree.tuning.histograms.amounts import Amounts, amounts_of, sizes_of
from hedgerow.tree.tuning.histograms.bins import BinnedTable, Layout, TreeBins
from hedgerow.tree.tuning.histograms.grower import grow_binned, split_of_sums, sum_node
from hedgerow.tree.tuning.histograms.sums import joined_stats, n_stats_of
from hedgerow.tree.tuning.interactions import carried_over, joined_stumps
from hedgerow.tree.tuning.recode import Recoding

Place = tuple[int, int]
"""The index of a tree, and of a node in it."""


class _Job(NamedTuple):
    """What every task needs to sum or grow any of the trees."""

    recoding: Recoding
    bins: TreeBins
    n_classes: int
    settings: GrowSettings
    sizes: Floats
    """For each tree, the ``sizes_of`` its rows."""

    def samples(self, part: Partition) -> Samples:
        samples = samples_for(self.recoding.original, part.values, part.labels, part.weights)
        return samples if self.n_classes else samples._replace(labels=part.labels, n_classes=0)

    def amounts(self, part: Partition, tree: int) -> Amounts:
        return amounts_of(self.samples(part), self.sizes[tree])


class _Sums(NamedTuple):
    """For each of some nodes, what ``sum_node`` writes, and the number of its rows."""

    by_bin: Floats
    stats: Floats
    n_rows: Floats


class _Opened(NamedTuple):
    """The rows of a node in opened bins, each with only the value that puts it there."""

    sources: Ints
    own_bins: Ints
    values: Floats
    pairs: Floats


@dataclass
class _Growing:
    """The upper levels of a tree. The last of each node's statistics is its split's priority."""

    nodes: Nodes
    n_rows: dict[int, float] = field(default_factory=dict)
    """The rows of each node that has been summed."""
    small: list[int] = field(default_factory=list)
    """The nodes that may be split, and whose rows fit on one worker."""


@dataclass(frozen=True)
class HistogramGrower:
    """Grows several trees together. A lazy part is a list of one partition for each tree.

    Those partitions differ only in their targets and weights.
    """

    recoding: Recoding
    bins: TreeBins
    parts: Callable[[], list[Lazy]]
    first_rows: Ints
    n_classes: int
    settings: GrowSettings
    max_leaves: int | None
    most_rows: int

    def grow(self, first: Nodes | None) -> list[Nodes]:
        """Grow every tree. Each starts with the split of the stump ``first``, if there is one."""
        job = _Job(self.recoding, self.bins, self.n_classes, self.settings, np.empty(0))
        given = shared(job)
        measured = [later(_sizes, part, given) for part in self.parts()]
        job = job._replace(sizes=compute_sum("Weighing the rows", measured))
        trees = [_Growing(_leaves(1, self.n_classes)) for _ in job.sizes]
        forced = self._first_splits(first) if first else {}
        while waiting := self._waiting(trees):
            routers = [self._router(tree.nodes) for tree in trees]
            stumps: dict[Place, Nodes] = {}
            n_sums = int(self.bins.layout.starts[-1]) * (self.n_classes or 2)
            for some in slices(
                len(waiting), histograms_per_pass(n_sums, len(self.bins.binnings), self.most_rows)
            ):
                stumps |= self._stumps(job, trees, routers, waiting[some], forced)
            for index, tree in enumerate(trees):
                # Children follow the order of their parents, so compacting moves no earlier node.
                own = [(np.array([node]), stumps[at, node]) for at, node in stumps if at == index]
                tree.nodes = _grafted(tree.nodes, own)
        return [self._completed(job, index, tree) for index, tree in enumerate(trees)]

    def _waiting(self, trees: list[_Growing]) -> list[Place]:
        """List the nodes that are not yet summed, and that the limit on the leaves may reach."""
        return [
            (index, node)
            for index, tree in enumerate(trees)
            for node in np.flatnonzero(_reached(tree.nodes, self.max_leaves)).tolist()
            if node not in tree.n_rows
        ]

    def _router(self, nodes: Nodes) -> Tree:
        """Make a tree on the user's features, which serves only to send rows to these nodes."""
        ones = np.ones(len(nodes.nodes))
        restored = self.recoding.restore(nodes, ones)
        outputs = Outputs(ones[:, None], no_costs())
        return Tree(self.recoding.original, restored, outputs, routing=ONE_PATH)

    def _first_splits(self, first: Nodes) -> dict[Place, Nodes]:
        """Fit a sample's stump to all the rows, for each tree whose sides are heavy enough."""
        given = shared((first, self.recoding))
        found = [later(_carried_over, part, given) for part in self.parts()]
        stump, sides = compute("Placing the first split", reduced(_joined_firsts, found), found)
        is_heavy = sides.min(axis=1) >= self.settings.min_branch_weight
        return {(tree, 0): stump for tree in np.flatnonzero(is_heavy).tolist()}

    def _stumps(
        self,
        job: _Job,
        trees: list[_Growing],
        routers: list[Tree],
        places: list[Place],
        forced: dict[Place, Nodes],
    ) -> dict[Place, Nodes]:
        """Sum some nodes. Give each its statistics and, if it is too large to move, its split."""
        level = 1 + max(int(routers[tree].depths[node]) for tree, node in places)
        plan = shared((job, routers, places))
        counted = [later(_summed, part, plan) for part in self.parts()]
        summed = reduced(_added, counted, 3, n_classes=self.n_classes)
        sums = dict(
            zip(
                places,
                zip(*compute(f"Counting level {level}", summed, counted), strict=True),
                strict=True,
            )
        )
        stumps = {}
        opened = dict.fromkeys(places, _joined_rows([]))
        known = {place: np.empty(0, np.int64) for place in places}
        while places:
            lacking = {}
            for place in places:
                tree, node = place
                by_bin, stats, n_rows = sums[place]
                is_small = n_rows <= self.most_rows and place not in forced
                settings = _below(self.settings, int(routers[tree].depths[node]))
                searched = (
                    settings._replace(max_depth=0) if is_small or place in forced else settings
                )
                table, amounts = _table_of(opened[place], self.bins.layout, job, tree)
                (found, priority), bins = split_of_sums(by_bin, stats, table, amounts, searched)
                if not np.isin(bins, known[place]).all():
                    known[place] = lacking[place] = np.union1d(known[place], bins)
                    continue
                trees[tree].n_rows[node] = n_rows
                if is_small and run(may_split, found.stats[0], 0, amounts.above_rounding(settings)):
                    trees[tree].small.append(node)
                stumps[place] = _stump(forced.get(place, found), found.stats[0], priority[0])
            places = list(lacking)
            if places:
                plan = shared((job, routers, lacking))
                fetched = [later(_opened_rows, part, plan) for part in self.parts()]
                opened |= compute(f"Placing level {level}", reduced(_joined, fetched), fetched)
        return stumps

    def _completed(self, job: _Job, index: int, tree: _Growing) -> Nodes:
        """Grow the subtrees of a tree's small nodes, and cut it to the limit on the leaves."""
        nodes, router = tree.nodes, self._router(tree.nodes)
        small = np.intersect1d(tree.small, np.flatnonzero(_reached(nodes, self.max_leaves)))
        if len(small := small.astype(np.int64)):
            upper = Upper(router, np.array([tree.n_rows[node] for node in small]), small)
            parts = [part[index] for part in self.parts()]
            batches, steps = batches_of(parts, self.first_rows, upper, self.most_rows)
            limits = [_below(self.settings, depth) for depth in router.depths[small].tolist()]
            plan = shared((job, index, limits, self.max_leaves))
            finished = [later(_subtrees, batch, plan) for batch in batches]
            grown = compute("Growing the subtrees", finished, steps + finished)
            subtrees = [(small[[leaf]], subtree) for batch in grown for leaf, subtree in batch]
            nodes = _grafted(nodes, subtrees)
        is_reached = _reached(nodes, self.max_leaves)
        first_children = nodes.nodes["first_child"].clip(max=len(is_reached) - 1)
        return compact(nodes._replace(stats=nodes.stats[:, :-1]), ~is_reached[first_children])


def _leaves(n_nodes: int, n_classes: int) -> Nodes:
    nodes = blank(n_nodes, 0, (n_classes or 3) + 1)
    nodes.nodes["column"] = LEAF
    return nodes


def _stump(split: Nodes, stats: Floats, priority: float) -> Nodes:
    """Give the first node of ``split`` these statistics and, unless it is a leaf, two children."""
    is_split = split.nodes["column"][0] != LEAF
    stump = _leaves(3 if is_split else 1, len(stats))
    stump.stats[0] = *stats, priority
    if is_split:
        stump.nodes[0] = split.nodes[0]
        stump.nodes["n_children"][0] = 2
        link(stump.nodes)
    return stump._replace(members=split.members)


def _grafted(main: Nodes, subtrees: list[tuple[Ints, Nodes]]) -> Nodes:
    """Put each subtree, with the statistics of its root, in the place of one leaf."""
    tree = graft(main, subtrees)
    expect(20 * len(tree.nodes))
    for leaf, subtree in subtrees:
        tree.stats[leaf] = subtree.stats[0]
    return compact(tree)


def _below(settings: GrowSettings, depth: int) -> GrowSettings:
    return settings._replace(max_depth=settings.max_depth - depth)


def _reached(tree: Nodes, max_leaves: int | None) -> Flags:
    """Mark the nodes that growing best first to ``max_leaves`` reaches, by the known splits."""
    is_reached = np.full(len(tree.nodes), max_leaves is None)
    open_nodes: list[tuple[float, int]] = []
    new_nodes = [0]
    for _ in range(max_leaves or 0):
        is_reached[new_nodes] = True
        for node in new_nodes:
            if tree.nodes[node].column != LEAF:
                heapq.heappush(open_nodes, (-tree.stats[node, -1], node))
        if not open_nodes:
            break
        first = int(tree.nodes[heapq.heappop(open_nodes)[1]].first_child)
        new_nodes = [first, first + 1]
    return is_reached


def _sizes(parts: list[Partition], job: _Job) -> Floats:
    return np.array([sizes_of(job.samples(part)) for part in parts])


def _carried_over(parts: list[Partition], given: tuple[Nodes, Recoding]) -> tuple[Nodes, Floats]:
    """Fit a stump to one partition, and sum each tree's weight on its two sides."""
    first, recoding = given
    stump, goes_right = carried_over(
        first, recoding.codes_of(first.nodes[0].column, parts[0].values)
    )
    return stump, np.array([np.bincount(goes_right, part.weights, 2) for part in parts])


def _joined_firsts(found: list[tuple[Nodes, Floats]]) -> tuple[Nodes, Floats]:
    stumps, sides = zip(*found, strict=True)
    return joined_stumps(stumps), np.sum(sides, axis=0)


def _rows_at(
    parts: list[Partition], job: _Job, routers: list[Tree], places: list[Place]
) -> Iterator[tuple[Place, Amounts, Indices]]:
    """Yield each place with its tree's amounts, and with this partition's rows that reach it."""
    for tree in sorted({tree for tree, _ in places}):
        amounts = job.amounts(parts[tree], tree)
        rows = amounts.rows_without(None)
        nodes = routers[tree].leaves_of(parts[tree].values)[rows]
        order = np.argsort(nodes.astype(np.min_scalar_type(len(routers[tree]))), kind="stable")
        starts = np.append(0, np.bincount(nodes, minlength=len(routers[tree])).cumsum())
        rows = rows[order]
        for place in places:
            if place[0] == tree:
                yield place, amounts, rows[starts[place[1]] : starts[place[1] + 1]]


def _summed(parts: list[Partition], plan: tuple[_Job, list[Tree], list[Place]]) -> _Sums:
    job, _, places = plan
    table = job.bins.table_of(parts[0].values, ThreadPool())
    sums = _Sums(
        np.zeros((len(places), table.layout.starts[-1], job.n_classes or 2)),
        np.zeros((len(places), n_stats_of(job.settings.criterion, job.n_classes))),
        np.zeros(len(places)),
    )
    for at, (_, amounts, rows) in enumerate(_rows_at(parts, *plan)):
        sum_node(table, amounts, rows, job.settings, sums.by_bin[at], sums.stats[at])
        sums.n_rows[at] = len(rows)
    return sums


def _added(parts: list[_Sums], n_classes: int) -> _Sums:
    by_bin, stats, n_rows = zip(*parts, strict=True)
    return _Sums(
        reduce(np.add, by_bin), joined_stats(np.array(stats), n_classes), reduce(np.add, n_rows)
    )


def _opened_rows(
    parts: list[Partition], plan: tuple[_Job, list[Tree], dict[Place, Ints]]
) -> dict[Place, _Opened]:
    """Gather, at each place, a partition's rows in the bins that it asks for."""
    job, routers, wanted = plan
    table = job.bins.table_of(parts[0].values, ThreadPool())
    starts = table.layout.starts
    found = {}
    for place, amounts, rows in _rows_at(parts, job, routers, list(wanted)):
        is_wanted = np.zeros(starts[-1], np.bool_)
        is_wanted[wanted[place]] = True
        pieces = []
        for source in np.unique(starts.searchsorted(wanted[place], "right") - 1):
            own = rows[is_wanted[starts[source] :][table.by_row[rows, source]]]
            cells = table.by_row[own, source], table.values[source, own], amounts.pairs[own]
            pieces.append(_Opened(np.full(len(own), source), *cells))
        found[place] = _joined_rows(pieces)
    return found


def _joined_rows(pieces: list[_Opened]) -> _Opened:
    none = _Opened(np.empty(0, np.int64), np.empty(0, np.uint16), np.empty(0), np.empty((0, 2)))
    return _Opened._make(map(np.concatenate, zip(none, *pieces, strict=True)))


def _joined(parts: list[dict[Place, _Opened]]) -> dict[Place, _Opened]:
    return {place: _joined_rows([part[place] for part in parts]) for place in parts[0]}


def _table_of(opened: _Opened, layout: Layout, job: _Job, tree: int) -> tuple[BinnedTable, Amounts]:
    """Make the table that a search reads opened bins from. A row's other bins are 0."""
    n_sources, rows = len(layout.starts) - 1, np.arange(len(opened.values))
    values, by_row = np.empty((n_sources, len(rows))), np.zeros((len(rows), n_sources), np.uint16)
    values[opened.sources, rows], by_row[rows, opened.sources] = opened.values, opened.own_bins
    table = BinnedTable(layout, values, by_row)
    none = np.empty(0)
    return table, Amounts(none, none, job.n_classes, opened.pairs, none, job.sizes[tree][2])


def _subtrees(
    batch: pd.DataFrame, plan: tuple[_Job, int, list[GrowSettings], int | None]
) -> list[tuple[int, Nodes]]:
    job, tree, settings, max_leaves = plan
    grown = []
    for leaf, part in leaves_in(batch, len(job.bins.binnings)):
        table, amounts = job.bins.table_of(part.values, ThreadPool()), job.amounts(part, tree)
        rows = amounts.rows_without(None)
        nodes, priorities = grow_binned(table, amounts, rows, settings[leaf], None, max_leaves)
        stats = np.column_stack([nodes.stats, priorities])
        grown.append((leaf, compact(nodes._replace(stats=stats))))
    return grown
