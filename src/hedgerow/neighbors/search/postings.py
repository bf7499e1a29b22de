"""Sparse rows in the forms that ``sparse`` searches: row by row, and as an inverted index."""

import math
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.jit import Floats, Indices, Ints, expect, kernel, run
from hedgerow.neighbors.search.metric import Metric

Sparse = Any
"""A SciPy CSR array of float64, with sorted columns and no stored zeros or repeated entries."""
Matrix = Any
"""Dense or sparse rows."""

_MARGIN = 1e-8
"""More than the relative rounding error of a sum of ten million terms."""
_COMMON_SHARE = 50
"""A column is common if more than one row in this many has a value in it."""


class SparseRows(NamedTuple):
    starts: Ints
    columns: Ints
    values: Floats
    terms: Floats
    """A little less than each row's own term, or minus infinity if sums with it might overflow."""


class Postings(NamedTuple):
    """For each column, a list of the rows that have a value in it."""

    starts: Ints
    rows: Indices
    values: Floats
    largest: Floats
    """The largest magnitude in each common column, and 0 for the others."""
    row_largest: Floats
    """The largest magnitude that each row has in any common column."""
    least_term: float
    """The smallest of the rows' terms."""


def sparse_directions(matrix: Sparse) -> Sparse:
    """Scale sparse rows to length 1. An empty row gets a 1 in one more column."""
    from scipy import sparse

    (n_rows, width), starts = matrix.shape, matrix.indptr.astype(np.int64)
    size = matrix.nnz + np.count_nonzero(starts[1:] == starts[:-1])
    units = np.empty(size), np.empty(size, np.int64), np.zeros(n_rows + 1, np.int64)
    expect(size)
    run(_scale_sparse_rows, matrix.data, matrix.indices.astype(np.int64), starts, width, *units)
    return sparse.csr_array(units, (n_rows, width + 1))


@kernel
def _scale_sparse_rows(
    values: Floats,
    columns: Ints,
    starts: Ints,
    width: int,
    units: Floats,
    unit_columns: Ints,
    unit_starts: Ints,
) -> None:
    """Write each row scaled to length 1. An empty row gets a 1 in the column ``width``."""
    for row in range(len(starts) - 1):
        own, first = values[starts[row] : starts[row + 1]], unit_starts[row]
        unit_starts[row + 1] = first + max(len(own), 1)
        units[first], unit_columns[first] = 1.0, width
        scaled, largest, total = units[first:], 0.0, 0.0
        for value in own:
            largest = max(largest, abs(value))
        for i in range(len(own)):
            scaled[i], unit_columns[first + i] = own[i] / largest, columns[starts[row] + i]
            total += scaled[i] * scaled[i]
        for i in range(len(own)):
            scaled[i] *= 1 / math.sqrt(total)


def rows_of(matrix: Sparse, metric: Metric) -> SparseRows:
    """Wrap a matrix's arrays, and add each row's own term: its sum of squares or of magnitudes.

    An inner product has no such term, so it keeps only the margin for rounding.
    """
    starts, columns = (np.asarray(each, np.int64) for each in (matrix.indptr, matrix.indices))
    rows = SparseRows(starts, columns, matrix.data, np.empty(matrix.shape[0]))
    expect(matrix.nnz)
    run(_sum_terms, rows, metric.p == 2, -_MARGIN if metric.dot else 1 - _MARGIN)
    return rows


@kernel
def _sum_terms(rows: SparseRows, squares: bool, factor: float) -> None:
    for row in range(len(rows.terms)):
        total = 0.0
        for value in rows.values[rows.starts[row] : rows.starts[row + 1]]:
            total += value * value if squares else abs(value)
        rows.terms[row] = total * factor if total <= 1e300 else -math.inf


class InvertedIndex:
    """The posting lists of a matrix. If it has more columns than values, empty ones get no list."""

    def __init__(self, matrix: Sparse, rows: SparseRows) -> None:
        from scipy import sparse

        self._listed: Ints | None = None
        if matrix.shape[1] > matrix.nnz:
            self._listed, columns = np.unique(rows.columns, return_inverse=True)
            shape = matrix.shape[0], len(self._listed)
            matrix = sparse.csr_array((rows.values, columns, rows.starts), shape)
        lists = matrix.tocsc()
        starts = np.asarray(lists.indptr, np.int64)
        owners = lists.indices.astype(np.uint32)
        largest = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[0])
        self.postings = Postings(starts, owners, lists.data, *largest, float(rows.terms.min()))
        run(_find_largest, self.postings, matrix.shape[0] // _COMMON_SHARE)

    def lists_of(self, columns: Ints) -> Ints:
        """The number of each column's list, or -1 if it has none."""
        if self._listed is None:
            return columns
        found = np.searchsorted(self._listed, columns)
        found[np.append(self._listed, -1)[found] != columns] = -1
        return found


@kernel
def _find_largest(postings: Postings, max_uncommon: int) -> None:
    for column in range(len(postings.largest)):
        start = postings.starts[column]
        stop = postings.starts[column + 1]
        largest = 0.0
        for entry in range(start, stop if stop - start > max_uncommon else start):
            row, size = postings.rows[entry], abs(postings.values[entry])
            postings.row_largest[row] = max(postings.row_largest[row], size)
            largest = max(largest, size)
        postings.largest[column] = largest
