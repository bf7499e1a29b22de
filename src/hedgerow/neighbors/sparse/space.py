"""Scaling sparse rows. A distance needs no centring, so zeros stay zeros."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from hedgerow._runtime.jit import Floats
from hedgerow._runtime.threads import ThreadPool
from hedgerow.neighbors.search.metric import Metric
from hedgerow.neighbors.search.postings import Sparse, sparse_directions
from hedgerow.neighbors.space import ColumnStats, Space, column_stats, may_be_robust
from hedgerow.neighbors.sparse.points import SparsePoints
from hedgerow.neighbors.sparse.values import SparseValues
from hedgerow.schema import Schema

_LARGEST = np.finfo(float).max


@dataclass(frozen=True, eq=False)
class SparseSpace(Space):
    """A space for sparse rows, whose points are already multiplied by the factors."""

    is_dense: ClassVar[bool] = False

    @cached_property
    def metric(self) -> Metric:
        return Metric(self.p, np.ones(0), 0, self.cosine)

    def points(self, values: Any) -> Sparse:
        points = values.matrix.copy()
        unit = self.factors.max() if self.cosine and self.factors.any() else 1
        with np.errstate(over="ignore"):
            points.data *= self.factors[points.indices] / unit
        points.data.clip(-_LARGEST, _LARGEST, out=points.data)
        points.eliminate_zeros()
        return sparse_directions(points) if self.cosine else points

    def search(self, values: Any, n_jobs: int | None) -> Any:
        return SparsePoints(self.points(values), self.metric)


@dataclass(frozen=True)
class SparseStats(ColumnStats):
    """A sparse matrix's column statistics.

    Tuning never standardises, which inflates rare columns.
    """

    @property
    def scales(self) -> tuple[str, ...]:
        if np.array_equal(self.ranges, self.robust_ranges):
            return "none", "range"
        return "none", "robust-range", "range"

    @property
    def space_type(self) -> type[Space]:
        return SparseSpace


@column_stats.register(SparseValues)
def sparse_stats(
    values: SparseValues, _schema: Schema, _pool: ThreadPool, scale: str | None
) -> SparseStats:
    """The column statistics. For the robust ones, an outlier counts as 0."""
    numeric = np.zeros(len(values), np.int64)
    spreads = sparse_spreads(values)
    robust = sparse_spreads(values.without_outliers()) if may_be_robust(scale) else spreads
    return SparseStats(numeric, np.zeros(len(values)), *spreads, *robust, numeric[:0])


def sparse_spreads(values: SparseValues) -> tuple[Floats, Floats]:
    """Each column's standard deviation and range. Sums run in the order of the rows' hashes."""
    n_columns, n_rows = values.shape
    matrix = values.matrix[np.argsort(values.hashes(1)[0])]
    columns, cells = matrix.indices, matrix.data
    n_zeros = n_rows - np.bincount(columns, minlength=n_columns)
    lows, highs = np.where(n_zeros, 0, np.inf), np.where(n_zeros, 0, -np.inf)
    np.minimum.at(lows, columns, cells)
    np.maximum.at(highs, columns, cells)
    units = np.maximum(highs, -lows)
    cells = cells / units[columns]  # so that squares stay finite
    means = np.bincount(columns, cells, n_columns) / n_rows
    squares = np.bincount(columns, (cells - means[columns]) ** 2, n_columns) + n_zeros * means**2
    with np.errstate(over="ignore"):
        ranges = np.minimum(highs - lows, _LARGEST)
    return np.sqrt(squares / n_rows) * units, ranges
