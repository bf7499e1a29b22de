"""Building the parts of a scan: the quantiser, the order of the points, and their panels.

The order follows from the codes' leading axes, and the panels from the order. Where axes are plain
columns, large codes are never held all at once: a first pass reads only the leading columns, and a
second quantises the points in their order, a block at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, blas_on_one_thread, slices
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.points import AnyPoints, LazyPoints, as_lazy, lengths_of
from hedgerow.neighbors.search.quantized.packing import (
    PackedPoints,
    add_to_terms,
    allocate_panels,
    layout_for,
    pack_points,
)
from hedgerow.neighbors.search.quantized.quantizer import (
    Codes,
    Quantizer,
    quantize,
    train_quantizer,
)
from hedgerow.neighbors.search.simd.codes import GROUP_AXES
from hedgerow.neighbors.search.simd.tiles import PANEL_POINTS
from hedgerow.neighbors.search.split_tree import SplitTree, build_split_tree

_MOST_CODES_HELD = 1 << 26
"""Up to this many coordinates, or 128 MB, one pass is worth the memory."""
_VALUES_PER_BLOCK = 1 << 17
"""Each pass quantises about this many values at a time, which stay in the cache."""
_MAX_LIFT = 2**30 - 1
"""The most that the lift adds to a term, so that no score overflows. Less is still a bound."""


class ScanParts(NamedTuple):
    """All that a scan computes from its points."""

    quantizer: Quantizer
    tree: SplitTree
    packed: PackedPoints
    codes: Codes
    """The points' whole codes. Empty if the panels already hold them."""
    point_error: float
    """The largest Euclidean rounding error of any point, in steps."""
    longest: float
    """Under the inner product, the length of the longest point."""


def build_parts(
    points: AnyPoints, metric: Metric, pool: ThreadPool, k: int, may_rotate: bool
) -> ScanParts:
    """Quantise, order and pack the points, with a quantiser that is tuned for ``k`` neighbours."""
    jit.expect(math.inf)  # the quantiser cannot run as plain Python
    lengths = lengths_of(points[:], pool) if metric.dot else np.empty(0)
    longest = float(lengths.max(initial=0))
    with blas_on_one_thread():
        quantizer = train_quantizer(points, metric, k, may_rotate, longest)
    keeps_codes = quantizer.n_tile_axes < quantizer.n_axes
    is_small = len(points) * quantizer.width <= _MOST_CODES_HELD
    in_one_pass = is_small or not quantizer.axes_are_columns
    if in_one_pass:
        codes, errors = quantize(quantizer, points, pool)
    else:
        codes, errors = _leading_codes(quantizer, as_lazy(points), pool), np.empty(len(points))
    factors = np.ones(min(quantizer.n_axes, GROUP_AXES))
    leading = np.ascontiguousarray(codes[:, :GROUP_AXES])
    tree = build_split_tree(leading, factors, len(factors), PANEL_POINTS, pool)
    layout = layout_for(quantizer)
    packed = allocate_panels(layout, len(points))

    def pack(panels: slice) -> None:
        pool.check()
        ids = tree.order[panels.start * PANEL_POINTS : panels.stop * PANEL_POINTS]
        if in_one_pass:
            pack_points(layout, codes, ids, packed, panels)
        else:
            block, errors[ids] = quantize(quantizer, points[ids], ThreadPool())
            pack_points(layout, block, np.arange(len(ids)), packed, panels)

    n_panels = len(packed.panels)
    if in_one_pass:
        pool.map(pack, slices(n_panels, 64 + n_panels // (4 * pool.size)))
    else:
        pool.map(pack, slices(n_panels, 1 + _VALUES_PER_BLOCK // (PANEL_POINTS * points.shape[1])))
    if metric.dot:
        add_to_terms(layout, packed.terms, _half_squared_lifts(lengths[tree.order], quantizer.step))
    kept = codes if keeps_codes else np.empty((0, quantizer.width), np.int16)
    return ScanParts(quantizer, tree, packed, kept, float(errors.max()), longest)


def _leading_codes(quantizer: Quantizer, points: LazyPoints, pool: ThreadPool) -> Codes:
    """The points' codes on the first group of axes alone."""
    columns = quantizer.axis_order[:GROUP_AXES]
    narrow = quantizer.of_columns(columns)
    codes = np.empty((len(points), GROUP_AXES), np.int16)

    def fill(part: slice) -> None:
        pool.check()
        codes[part] = quantize(narrow, points.columns_at(part, columns), ThreadPool())[0]

    pool.map(fill, slices(len(points), 1 + _VALUES_PER_BLOCK // GROUP_AXES))
    return codes


def _half_squared_lifts(lengths: Floats, step: float) -> Ints:
    """Half the square of the coordinate that makes each point as long as the longest, in steps."""
    longest = lengths.max()
    with np.errstate(over="ignore", invalid="ignore"):
        squares = (longest - lengths) / step * ((longest + lengths) / step)
    return np.nan_to_num(squares / 2).clip(0, _MAX_LIFT).astype(np.int64)
