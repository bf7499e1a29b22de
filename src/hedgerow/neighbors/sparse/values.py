"""A sparse matrix in the place of an encoded table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow._runtime.hashing import hash_terms, scrambled
from hedgerow._runtime.jit import Floats, Hashes, Ints
from hedgerow.neighbors.outliers import are_outliers, typical_rank
from hedgerow.neighbors.search.postings import Sparse
from hedgerow.neighbors.space import row_keys

_MOST_KEYS = 32
"""The most columns of the dense table that stands in for sparse rows, which bounds its memory."""


@dataclass(frozen=True, eq=False)
class SparseValues:
    """A sparse matrix that stands in for an encoded table with shape (feature, row)."""

    matrix: Sparse
    """The matrix, with shape (row, feature)."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[::-1]

    @property
    def size(self) -> int:
        """The number of stored cells."""
        return self.matrix.nnz

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: Ints | range, axis: int = 1) -> "SparseValues":
        return SparseValues(self.matrix[np.asarray(rows, np.int64)])

    def without_outliers(self) -> "SparseValues":
        """A copy with 0 for each outlier. Offsets are measured from 0, the usual value."""
        matrix = self.matrix.copy()
        columns, offsets = matrix.indices, np.abs(matrix.data)
        sizes = np.bincount(columns)
        positions = np.cumsum(sizes) - sizes + typical_rank(sizes)
        typical = offsets[np.lexsort((offsets, columns))][positions[columns]]
        matrix.data[are_outliers(offsets, typical)] = 0
        matrix.eliminate_zeros()
        return SparseValues(matrix)

    @cached_property
    def owners(self) -> Ints:
        """The row of each stored cell."""
        return np.arange(self.shape[1]).repeat(np.diff(self.matrix.indptr))

    def hashes(self, width: int) -> Hashes:
        """``width`` hashes of each row, with shape (width, row). They take its cells in turn."""
        matrix = self.matrix
        sums = np.zeros(width * self.shape[1], np.uint64)
        cells = scrambled(
            hash_terms(matrix.data[None], [0]) + scrambled(matrix.indices.astype(np.uint64))
        )
        turns = (np.arange(self.size) - matrix.indptr[self.owners]) % width
        np.add.at(sums, turns * self.shape[1] + self.owners, cells)
        return sums.reshape(width, -1)


@row_keys.register(SparseValues)
def _sparse_keys(values: SparseValues, n_categories: Ints) -> tuple[Floats, Ints]:
    """Hash sparse rows into a dense table. For one-hot rows it recovers the categorical columns."""
    width = int(np.diff(values.matrix.indptr).max().clip(1, _MOST_KEYS))
    return (values.hashes(width) >> np.uint64(12)).astype(float), np.full(width, values.size + 1)
