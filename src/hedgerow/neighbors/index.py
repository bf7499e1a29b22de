"""Exact nearest-neighbour search over an array of numbers."""

from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow._runtime.threads import thread_count
from hedgerow.codebook.frames.cells import library_of
from hedgerow.codebook.frames.frame import to_dense
from hedgerow.errors import DataError, HedgerowError, count
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.checks import (
    check_k,
    check_magnitudes,
    check_mask,
    check_places,
    check_row_numbers,
    finite_rows,
    sparse_rows,
)
from hedgerow.neighbors.index_file import load_index, save_index
from hedgerow.neighbors.search.metric import INDEX_METRICS, check_metric, check_p
from hedgerow.neighbors.search.nearest import without_own
from hedgerow.neighbors.search.postings import Matrix
from hedgerow.neighbors.segments import IndexSegments, IndexSettings


class NeighborIndex:
    """An index for exact k-nearest-neighbour search over an array of numbers.

    The results are those of computing every distance in float64, whatever the CPU or the number
    of threads. The search method is chosen for you, and built at the first query. An index can be
    saved or pickled, and several threads may query it at once.

    Parameters
    ----------
    X : array-like or SciPy sparse matrix of shape (n_samples, n_features)
        Finite numbers, with a row for each point. The index keeps a copy. Rows of float32 or
        uint8 keep their type, and sparse rows stay sparse.
    p : float, default=2
        The power of the Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``
        (Chebyshev). Sparse rows take 1 or 2.
    metric : {"minkowski", "cosine", "dot", "haversine"}, default="minkowski"
        The cosine distance is 1 less the cosine of the angle, rounded to 12 digits. A zero vector
        is at 1 from every other vector, and at 0 from another zero vector. Under ``"dot"`` the
        distance is minus the inner product. ``"haversine"`` takes dense rows of latitude and
        longitude in radians, and gives the angle between two places, also in radians.
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all the cores that this process may use, -2 all
        but one, and so on.

    Attributes
    ----------
    shape : tuple of (int, int)
        The shape of ``X`` with the rows added and removed since. ``len(index)`` counts its rows.
    removed : ndarray of bool
        For each row that was ever added, whether it has been removed.
    metric : str
        The metric, as given.
    p : float
        The power of the Minkowski distance.
    n_jobs : int or None
        The number of threads, as given.

    Raises
    ------
    DataError
        If ``X`` is empty, is not two-dimensional, holds anything but finite real numbers, or holds
        angles that cannot be radians.
    HedgerowError
        If ``p`` is not a number of at least 1, ``metric`` is unknown, or
        ``n_jobs`` is 0 or not a whole number.

    See Also
    --------
    KNNClassifier, KNNRegressor : Models that also take categories and missing values.

    Examples
    --------
    >>> import hedgerow as hr
    >>> index = hr.NeighborIndex([[0, 0], [3, 4], [6, 8]])
    >>> index
    <NeighborIndex of 3 rows by 2, p=2>
    >>> index.query([[3, 4]], k=3)
    (array([[0., 5., 5.]]), array([[1, 0, 2]]))
    """

    def __init__(
        self, X: ArrayLike, p: float = 2, *, metric: str = "minkowski", n_jobs: int | None = None
    ) -> None:
        self.p, self.metric, self.n_jobs = check_p(p), metric, n_jobs
        thread_count(n_jobs)
        check_metric(metric, self.p, INDEX_METRICS)
        is_sparse = library_of(X) == "scipy" and metric != "haversine"
        if is_sparse and self.p not in (1, 2):
            raise HedgerowError(f"Sparse rows take p=1, p=2 or metric='cosine', not p={self.p:g}.")
        rows = self._checked(X, "X", is_sparse, to_keep=True)
        if 0 in rows.shape:
            raise DataError(f"X must have at least one row and one column, not shape {rows.shape}.")
        settings = IndexSettings(metric, self.p, int(rows.shape[1]), is_sparse)
        self._segments = IndexSegments(settings)
        self._segments.add(settings.kept(rows, n_jobs))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), self._segments.settings.n_columns

    def __len__(self) -> int:
        return self._segments.n_numbered - self._segments.n_removed

    @property
    def removed(self) -> Flags:
        """For each row that was ever added, whether it has been removed."""
        return ~self._segments.remaining()

    def add(self, X: ArrayLike) -> None:
        """Add rows, which are numbered on from those in the index.

        The cost does not depend on the size of the index. The next query indexes the new rows,
        and now and then merges them with earlier ones.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Finite numbers. The index keeps a copy.

        Raises
        ------
        DataError
            If ``X`` has another number of columns, or holds anything but finite real numbers.

        Examples
        --------
        >>> import hedgerow as hr
        >>> index = hr.NeighborIndex([[0, 0], [3, 4]])
        >>> index.add([[6, 8]])
        >>> len(index), index.query([[7, 8]])[1].tolist()
        (3, [[2]])
        """
        rows = self._rows(X, "X", to_keep=True)
        if rows.shape[0]:
            self._segments.add(rows)

    def remove(self, rows: ArrayLike) -> None:
        """Remove rows from all later results. The others keep their numbers, and none is reused.

        A removed row's values stay in memory and in saved files. To erase them, build a new index.

        Parameters
        ----------
        rows : int or array-like of int
            The numbers of the rows.

        Raises
        ------
        HedgerowError
            If a row does not exist, is listed twice or was already removed. None is then removed.

        Examples
        --------
        >>> import hedgerow as hr
        >>> index = hr.NeighborIndex([[0], [1], [5]])
        >>> index.remove([1])
        >>> len(index), index.query([[1]], k=2)[1].tolist()
        (2, [[0, 2]])
        """
        self._segments.remove(check_row_numbers(rows, self._segments.n_numbered))

    def save(self, path: PathLike) -> None:
        """Write the index to a file, for ``load``. A failed save leaves an earlier file whole.

        Parameters
        ----------
        path : str or path
        """
        save_index(self._segments, path, self.n_jobs)

    @classmethod
    def load(cls, path: PathLike, *, n_jobs: int | None = None) -> Self:
        """Open a saved index by memory mapping. The file holds no pickle and no code.

        The rows are checked for damage as they are first read, so a later query may also raise a
        ``ModelFileError``. While the index is open, replace its file only by ``save`` or by
        renaming another over it, and never by writing into it.

        Parameters
        ----------
        path : str or path
        n_jobs : int or None, default=None
            The number of threads, as for a new index.

        Returns
        -------
        NeighborIndex

        Raises
        ------
        ModelFileError
            If the file is not an index, is damaged or cut off, or is from a newer release.
        """
        thread_count(n_jobs)
        index = cls.__new__(cls)
        index._segments = load_index(path, n_jobs)
        index.metric, index.p = index._segments.settings[:2]
        index.n_jobs = n_jobs
        return index

    def query(
        self, Q: ArrayLike | None, k: int = 1, *, where: ArrayLike | None = None
    ) -> tuple[Floats, Ints]:
        """Find the ``k`` nearest rows of ``X`` to each query.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (n_queries, n_features), or None
            Finite numbers, with a row for each query. None asks for the neighbours of each row of
            the index, among the other rows. A removed row gets no result.
        k : int, default=1
            The number of neighbours, from 1 to the number of rows that may answer.
        where : array-like of bool, optional
            For each row that was ever added, whether it may answer. A removed row never does.

        Returns
        -------
        distances : ndarray of shape (n_queries, k), dtype float64
            The distances to each query's neighbours, nearest first.
        indices : ndarray of shape (n_queries, k), dtype int64
            The neighbours' row indices in ``X``. Among equal distances, the lower index is first.

        Raises
        ------
        DataError
            If ``Q`` is not two-dimensional, has another number of columns than ``X``, or holds
            anything but finite real numbers, or if ``where`` has the wrong length or type.
        HedgerowError
            If ``k`` is not a whole number from 1 to the number of rows that may answer.

        Examples
        --------
        >>> import hedgerow as hr
        >>> index = hr.NeighborIndex([[0, 0], [3, 4], [6, 8]], p=1)
        >>> distances, indices = index.query([[0, 1], [6, 6]], k=2)
        >>> distances.tolist()
        [[1.0, 6.0], [2.0, 5.0]]
        >>> indices.tolist()
        [[0, 1], [2, 1]]
        """
        allowed = self._allowed(where)
        k = check_k(k, len(self), Q is None, None if where is None else allowed)
        if Q is not None:
            return self._segments.nearest(self._queries(Q), k, allowed, self.n_jobs)
        queries, own = self._own_queries()
        return without_own(*self._segments.nearest(queries, k + 1, allowed, self.n_jobs), own)

    def query_radius(
        self, Q: ArrayLike | None, r: float, *, where: ArrayLike | None = None
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """Find all the rows within a distance of each query.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (n_queries, n_features), or None
            As for ``query``.
        r : float
            The radius. A row at exactly this distance is included. Under ``"dot"``, the rows
            whose inner product is at least ``-r`` are found, so it may be negative.
        where : array-like of bool, optional
            As for ``query``.

        Returns
        -------
        distances, indices : ndarray of shape (n_queries,), dtype object
            An array for each query, nearest first. Among equal distances, the lower index is first.

        Raises
        ------
        DataError
            As for ``query``.
        HedgerowError
            If ``r`` is not a number of at least 0, or the result has over 100 million neighbours.

        Examples
        --------
        >>> import hedgerow as hr
        >>> distances, indices = hr.NeighborIndex([[0], [1], [5]]).query_radius([[2], [9]], 2)
        >>> [each.tolist() for each in indices]
        [[1, 0], []]
        """
        least = -np.inf if self.metric == "dot" else 0
        if isinstance(r, bool) or not isinstance(r, Real) or not float(r) >= least:
            raise HedgerowError(f"r must be a number of at least {least}, not {r!r}.")
        allowed = self._allowed(where)
        queries, own = self._own_queries() if Q is None else (self._queries(Q), np.arange(0))
        distances, rows = self._segments.within(queries, float(r), allowed, self.n_jobs)
        for query, row in enumerate(own.tolist()):
            others = rows[query] != row
            distances[query], rows[query] = distances[query][others], rows[query][others]
        return _one_array_each(distances), _one_array_each(rows)

    def _allowed(self, where: ArrayLike | None) -> Flags | None:
        """Flag the rows that may answer, or return None if they all may."""
        if where is None:
            return self._segments.remaining() if self._segments.n_removed else None
        remaining = self._segments.remaining()
        rows = "rows, removed ones included" if self._segments.n_removed else "rows of the index"
        return check_mask(where, len(remaining), rows) & remaining

    def _queries(self, Q: ArrayLike) -> Matrix:
        return self._segments.settings.queries(self._rows(Q, "Q"), self.n_jobs)

    def _own_queries(self) -> tuple[Matrix, Ints]:
        """The rows that remain, as queries, and their numbers."""
        own = np.flatnonzero(self._segments.remaining())
        rows = self._segments.all_rows()
        rows = rows if len(own) == rows.shape[0] else rows[own]
        return self._segments.settings.lazy_queries(rows, self.n_jobs), own

    def _checked(self, values: Any, name: str, is_sparse: bool, to_keep: bool) -> Matrix:
        """Check the user's array, and convert it to sparse or dense rows."""
        if is_sparse:
            rows = sparse_rows(values, name)
        else:
            if type(values) is not np.ndarray and library_of(values) == "scipy":
                values = to_dense(values)
            rows = finite_rows(values, name, to_keep, self.n_jobs)
        if self.metric == "haversine":
            check_places(rows, name)
        elif self.metric == "dot":
            check_magnitudes(rows.data if is_sparse else rows, name)
        return rows

    def _rows(self, values: Any, name: str, to_keep: bool = False) -> Matrix:
        """Check the user's array, and convert it to the form in which the index keeps rows."""
        settings = self._segments.settings
        rows = self._checked(values, name, settings.is_sparse, to_keep)
        if rows.shape[1] != settings.n_columns:
            raise DataError(
                f"{name} has {count(rows.shape[1], 'column')}, but "
                f"{'X' if name == 'Q' else 'the index'} has {settings.n_columns}."
            )
        return settings.kept(rows, self.n_jobs)

    def __repr__(self) -> str:
        metric = f"p={self.p:g}" if self.metric == "minkowski" else self.metric
        rows = "sparse rows" if self._segments.settings.is_sparse else "rows"
        return f"<NeighborIndex of {len(self):,} {rows} by {self.shape[1]:,}, {metric}>"


def _one_array_each(arrays: list[Any]) -> NDArray[np.object_]:
    return np.fromiter(arrays, object, len(arrays))
