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

``kernel`` has the algorithm, and the reason why it is exact.
"""

import math
from collections.abc import Callable

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints, bound, run
from hedgerow._runtime.progress import Advance
from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread, slices
from hedgerow.neighbors.search.metric import Metric, Points
from hedgerow.neighbors.search.nearest import NeighborLists
from hedgerow.neighbors.search.quantized import cost_model
from hedgerow.neighbors.search.quantized.kernel import QueryBatch, ScanIndex, Slack, scan_batch
from hedgerow.neighbors.search.quantized.packing import layout_for, pack_points
from hedgerow.neighbors.search.quantized.pending import allocate_pending
from hedgerow.neighbors.search.quantized.quantizer import (
    Codes,
    quantize,
    quantize_rows,
    train_quantizer,
)
from hedgerow.neighbors.search.simd import tiles
from hedgerow.neighbors.search.simd.codes import GROUP_AXES
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS, TILE_QUERIES, TileOperands
from hedgerow.neighbors.search.sorting import allocate_sort_space
from hedgerow.neighbors.search.split_tree import (
    build_split_tree,
    find_leaves,
    node_boxes,
    sort_by_leaf,
)

_BATCH_QUERIES = 512
"""At most this many queries pass over a panel together, while it is in the cache."""
_CACHED_BYTES = 1 << 22
"""Panels of less than this stay in the cache anyway, and small batches keep all threads busy."""
_PENDING_PER_BATCH = 1 << 18


class QuantizedScan:
    """Quantises and packs the points, and runs the scan kernel on a pool of threads."""

    def __init__(
        self, points: Points, metric: Metric, pool: ThreadPool, k: int = 10, may_rotate: bool = True
    ) -> None:
        """Index the points. The quantiser is tuned for ``k`` neighbours, but serves any number."""
        jit.expect(math.inf)  # the tiles cannot run as plain Python
        self._metric = metric
        with blas_on_one_thread():
            self._quantizer = quantizer = train_quantizer(points, metric, k, may_rotate)
        codes, errors = quantize(quantizer, points, pool)
        n_axes, n_tile_axes = quantizer.n_axes, quantizer.n_tile_axes
        n_box_axes = min(n_axes, GROUP_AXES)
        layout = layout_for(quantizer)
        leading = np.ascontiguousarray(codes[:, :GROUP_AXES])
        self._tree = tree = build_split_tree(leading, np.ones(n_box_axes), PANEL_POINTS, pool)
        packed = pack_points(layout, codes, tree.order, pool)
        lows, highs = node_boxes(tree, packed.lows, packed.highs)
        roots = (size ** (1 / metric.p) for size in (n_box_axes, n_tile_axes, n_axes))
        self._index = ScanIndex(
            points,
            codes if n_tile_axes < n_axes else codes[:0].copy(),
            tree.order,
            packed._replace(lows=lows, highs=highs),
            tree.height,
            cost_model.panel_cycles(layout.kind, n_tile_axes),
            layout,
            1 / quantizer.step,
            Slack(float(errors.max()), n_axes ** max(0.0, 1 / metric.p - 0.5), *roots),
        )

    def search(
        self,
        queries: Floats,
        radii: Floats,
        lists: NeighborLists,
        pool: ThreadPool,
        advance: Advance,
    ) -> None:
        """Fill each query's list with the nearest points within its radius."""
        codes, errors = quantize(self._quantizer, queries, pool)
        ids, panels = sort_by_leaf(self._tree, codes)
        k = 0 if lists.collects else int(np.diff(lists.starts).max())

        def search_part(part: slice) -> None:
            own, step = ids[part], 0
            batch = self._batch(own, panels[part], codes[own], errors[own], k)
            while step >= 0:
                pool.check()
                step = run(
                    scan_batch, self._index, self._metric, queries, radii, batch, lists, step
                )
            advance(len(own))

        pool.map(search_part, slices(len(ids), self._batch_size(len(ids), k, pool.size)))

    def _batch_size(self, n_queries: int, k: int, n_threads: int) -> int:
        """A size that shares the queries evenly among the threads, in whole tiles."""
        largest = min(_BATCH_QUERIES, _PENDING_PER_BATCH // (2 * k + 1) + 1)
        if self._index.packed.panels.nbytes < _CACHED_BYTES:
            largest = min(largest, max(_BATCH_QUERIES // 8, n_queries // (4 * n_threads)))
        n_batches = n_threads * math.ceil(n_queries / (n_threads * largest))
        return TILE_QUERIES * math.ceil(n_queries / (TILE_QUERIES * n_batches))

    def prepare(self, query: Floats, radius: Floats, lists: NeighborLists) -> Callable[[], None]:
        """Return a function that searches for the one row that ``query`` holds at each call."""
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
            *(ids, panels, codes, errors, own_height, patience, operands),
            box_coordinates=np.empty((size, GROUP_AXES), np.float32),
            box_limits=np.empty(size, np.float32),
            score_limits=np.empty(size, np.int32),
            selected=selected,
            n_selected=np.full(height + 2, size),
            box_savings=np.zeros(height + 1),
            pending=allocate_pending(size, room + 1),
            spare=allocate_sort_space(room),
            row=np.empty(codes.shape[1], np.int16),
        )
