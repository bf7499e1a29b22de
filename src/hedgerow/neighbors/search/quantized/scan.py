"""The quantised scan: the search method for many columns. It filters cheaply, then verifies.

Each point is quantised to a *code* of 16-bit integers, one for each *axis* (see ``quantizer``). An
axis is a scaled numeric column, one of a categorical column's one-hot indicators or, for p = 2, a
principal component of those. Axes are in order of decreasing variance, so the first or *leading*
ones say most about a distance. Distances between codes are measured in quantisation *steps*.

The points are ordered by a ``split_tree`` whose leaves are *panels* of 64 (see ``packing``). A
*tile* is the micro-kernel that compares 4 queries with one panel (see ``simd.tiles``). It gives
each pair a *score*, which grows with the distance between their codes, and passes those within the
query's limit. There are kinds of tile for each p, in 16 or 8 bits.

Tiles exist only as machine code. So the scan calls ``jit.expect(math.inf)``, which announces
endless work: from then on, kernels are compiled and never run as plain Python.

The inner product becomes a Euclidean distance by a *lift* (Bachrach et al. 2014). Each point gets
one more coordinate, which makes it as long as the longest. A query is scaled to that length too,
with 0 there. So the coordinate needs no axis: its square is added to the point's term in the tiles.

``kernel`` has the algorithm, and the reason why it is exact.
"""

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Self

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, bound, run
from hedgerow._runtime.progress import Advance, ignore
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.nearest import NeighborLists
from hedgerow.neighbors.search.points import AnyPoints, as_lazy, lengths_of, stretched
from hedgerow.neighbors.search.quantized import cost_model
from hedgerow.neighbors.search.quantized.building import ScanParts, build_parts
from hedgerow.neighbors.search.quantized.kernel import QueryBatch, ScanIndex, Slack, scan_batch
from hedgerow.neighbors.search.quantized.packing import layout_for
from hedgerow.neighbors.search.quantized.pending import allocate_pending
from hedgerow.neighbors.search.quantized.quantizer import (
    Codes,
    quantize,
    quantize_rows,
)
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.codes import GROUP_AXES
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS, TILE_QUERIES, TileOperands
from hedgerow.neighbors.search.sorting import allocate_sort_space
from hedgerow.neighbors.search.split_tree import (
    find_leaves,
    flags_by_leaf,
    node_boxes,
    sort_by_leaf,
)

_BATCH_QUERIES = 512
"""At most this many queries pass over a panel together, while it is in the cache."""
_CACHED_BYTES = 1 << 22
"""Panels of less than this stay in the cache anyway, and small batches keep all threads busy."""
_PENDING_PER_BATCH = 1 << 18


class QuantizedScan:
    """Runs the scan kernel over packed points, on a pool of threads."""

    def __init__(
        self,
        points: AnyPoints,
        metric: Metric,
        pool: ThreadPool,
        k: int = 10,
        may_rotate: bool = True,
    ) -> None:
        """Index the points. The quantiser is tuned for ``k`` neighbours, but serves any number."""
        self._use(points, metric, build_parts(points, metric, pool, k, may_rotate))

    @classmethod
    def of(cls, points: AnyPoints, metric: Metric, parts: ScanParts) -> Self:
        """The scan whose parts were built earlier, on the same points."""
        scan = cls.__new__(cls)
        scan._use(points, metric, parts)
        return scan

    def _use(self, points: AnyPoints, metric: Metric, parts: ScanParts) -> None:
        jit.expect(math.inf)  # the tiles cannot run as plain Python
        self.parts = parts
        self._metric = metric
        self._quantizer = quantizer = parts.quantizer
        self._tree = tree = parts.tree
        self._points = lazy = as_lazy(points)
        n_axes, n_tile_axes = quantizer.n_axes, quantizer.n_tile_axes
        layout = layout_for(quantizer)
        lows, highs = node_boxes(tree, parts.packed.lows, parts.packed.highs)
        roots = (size ** (1 / metric.p) for size in (min(n_axes, GROUP_AXES), n_tile_axes, n_axes))
        allowed = np.full(len(parts.packed.panels), 2**64 - 1, np.uint64)
        allowed[-1] >>= np.uint64(-len(points) % PANEL_POINTS)
        self._index = ScanIndex(
            lazy.rows,
            lazy.scales,
            lazy.touched,
            parts.codes,
            tree.order,
            parts.packed._replace(lows=lows, highs=highs),
            tree.height,
            cost_model.panel_cycles(layout.kind, n_tile_axes),
            layout,
            1 / quantizer.step,
            Slack(parts.point_error, n_axes ** max(0.0, 1 / metric.p - 0.5), *roots),
            parts.longest,
            allowed.view(np.int64),
        )

    def among(self, allowed: Flags) -> Self:
        """A scan that shares these arrays, and finds only the allowed points."""
        bits = np.packbits(flags_by_leaf(self._tree, allowed), bitorder="little")
        masked = copy(self)
        masked._index = self._index._replace(allowed=bits.view(np.int64))
        return masked

    def search(
        self,
        queries: Floats,
        radii: Floats,
        lists: NeighborLists,
        pool: ThreadPool,
        advance: Advance,
    ) -> None:
        """Fill each query's list with the nearest points within its radius."""
        scaled, spans = queries, np.empty(0)
        if self._metric.dot:
            scaled = stretched(queries, self.parts.longest)
            spans = (lengths_of(queries, pool) * self.parts.longest).clip(1e-300)
        codes, errors = quantize(self._quantizer, scaled, pool)
        ids, panels = sort_by_leaf(self._tree, codes)
        k = 0 if lists.collects else int(np.diff(lists.starts).max())

        def search_part(part: slice) -> None:
            own, step = ids[part], 0
            batch = self._batch(own, panels[part], codes[own], errors[own], k)
            if len(spans):
                batch = batch._replace(spans=spans[own])
            while step >= 0:
                pool.check()
                step = run(
                    scan_batch, self._index, self._metric, queries, radii, batch, lists, step
                )
            advance(len(own))

        pool.map(search_part, slices(len(ids), self._batch_size(len(ids), k, pool.size)))
        if self._points.file:
            self._points.file.check_touched(pool.size)

    def _batch_size(self, n_queries: int, k: int, n_threads: int) -> int:
        """A size that shares the queries evenly among the threads, in whole tiles."""
        largest = min(_BATCH_QUERIES, _PENDING_PER_BATCH // (2 * k + 1) + 1)
        if self._index.packed.panels.nbytes < _CACHED_BYTES:
            largest = min(largest, max(_BATCH_QUERIES // 8, n_queries // (4 * n_threads)))
        n_batches = n_threads * math.ceil(n_queries / (n_threads * largest))
        return TILE_QUERIES * math.ceil(n_queries / (TILE_QUERIES * n_batches))

    def prepare(self, query: Floats, radius: Floats, lists: NeighborLists) -> Callable[[], None]:
        """Return a function that searches for the one row that ``query`` holds at each call."""
        if self._metric.dot:
            return partial(self.search, query, radius, lists, ThreadPool(), ignore)
        code, error = quantize(self._quantizer, query, ThreadPool())
        batch = self._batch(
            np.zeros(1, np.int64), np.zeros(1, np.int64), code, error, len(lists.points)
        )
        scratch = self._quantizer.scratch()
        encode = bound(quantize_rows, self._quantizer, query, code, error, *scratch)
        locate = bound(find_leaves, self._tree, code, batch.own_panels)
        arguments = self._index, self._metric, query, radius, batch, lists
        begin = bound(scan_batch, *arguments, 0)

        def search() -> None:
            encode()
            locate()
            step = begin()
            while step >= 0:
                step = run(scan_batch, *arguments, step)
            if self._points.file:
                self._points.file.check_touched()

        return search

    def _batch(self, ids: Ints, panels: Ints, codes: Codes, errors: Floats, k: int) -> QueryBatch:
        """Allocate a batch of queries for up to ``k`` neighbours each.

        For a radius query ``k`` is 0.
        """
        size = len(ids)
        height = self._tree.height
        layout = self._index.layout
        own_height = min(height, max(1, (2 * k // PANEL_POINTS).bit_length()))
        patience = 1 if layout.kind == tiles.POWER else min(4 * k + 12, 2 * k + 64)
        room = min(max(patience, PANEL_POINTS << own_height) + PANEL_POINTS, len(self._tree.order))
        operands = TileOperands(
            words=np.empty((size, layout.n_groups), np.int32),
            terms=np.empty(size, np.int64),
            limits=np.empty(size, np.int32),
            masks=np.empty(TILE_QUERIES, np.int64),
            scores=np.empty((TILE_QUERIES, PANEL_POINTS), np.int32),
        )
        selected = np.empty((height + 2, size + TILE_QUERIES), np.int64)
        selected[-1, :size] = np.arange(size)  # above the root
        return QueryBatch(
            *(ids, panels, codes, errors, np.empty(0), own_height, patience, operands),
            box_coordinates=np.empty((size, GROUP_AXES), np.float32),
            box_limits=np.empty(size, np.float32),
            score_limits=np.empty(size, np.int32),
            selected=selected,
            n_selected=np.full(height + 2, size),
            box_savings=np.zeros(height + 1),
            pending=allocate_pending(size, room + 1),
            spare=allocate_sort_space(room),
            row=np.empty(codes.shape[1], np.int16),
            direction=np.empty(self._points.shape[1]),
        )
