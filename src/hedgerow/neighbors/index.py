"""Exact nearest-neighbour search over an array of numbers."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool, slices, thread_count
from hedgerow.codebook.frames.cells import library_of
from hedgerow.codebook.frames.frame import to_dense
from hedgerow.errors import DataError, HedgerowError, count
from hedgerow.neighbors.checks import check_k
from hedgerow.neighbors.search.metric import Points, check_metric, check_p
from hedgerow.neighbors.search.nearest import without_own
from hedgerow.neighbors.segments import IndexSegments, Matrix

_KERNEL_TYPES = frozenset(map(np.dtype, (np.uint8, np.float32, np.float64)))
_VALUES_PER_TASK = 1 << 17
"""Rows are copied and checked in parts of this size, which stay in the cache."""


class NeighborIndex:
    """An index for exact k-nearest-neighbour search over an array of numbers.

    The results are those of computing every distance in float64, whatever the CPU or the number
    of threads. The search method is chosen for you, and built at the first query. An index can be
    pickled, and several threads may query it at once.

    Parameters
    ----------
    X : array-like or SciPy sparse matrix of shape (n_samples, n_features)
        Finite numbers, with a row for each point. The index keeps a copy, and sparse rows stay so.
    p : float, default=2
        The power of the Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``
        (Chebyshev). Sparse rows take 1 or 2.
    metric : {"minkowski", "cosine"}, default="minkowski"
        The cosine distance is 1 less the cosine of the angle, rounded to 12 digits. A zero vector
        is at 1 from every other vector, and at 0 from another zero vector.
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all the cores that this process may use, -2 all
        but one, and so on.

    Attributes
    ----------
    shape : tuple of (int, int)
        The shape of ``X`` with the rows added since. ``len(index)`` is the number of rows.
    metric : str
        The metric, as given.
    p : float
        The power of the Minkowski distance.
    n_jobs : int or None
        The number of threads, as given.

    Raises
    ------
    DataError
        If ``X`` is empty, is not two-dimensional, or holds anything but finite real numbers.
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
        self._segments = IndexSegments(
            self.p, check_metric(metric, self.p), library_of(X) == "scipy"
        )
        if self._segments.is_sparse and self.p not in (1, 2):
            raise HedgerowError(f"Sparse rows take p=1, p=2 or metric='cosine', not p={self.p:g}.")
        rows = self._rows(X, "X", to_keep=True)
        if 0 in rows.shape:
            raise DataError(f"X must have at least one row and one column, not shape {rows.shape}.")
        self._n_columns: int = rows.shape[1]
        self._segments.add(self._segments.points(rows, self.n_jobs))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), self._n_columns

    def __len__(self) -> int:
        return self._segments.n_rows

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
        points = self._points(X, "X", to_keep=True)
        if points.shape[0]:
            self._segments.add(points)

    def query(self, Q: ArrayLike | None, k: int = 1) -> tuple[Floats, Ints]:
        """Find the ``k`` nearest rows of ``X`` to each query.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (n_queries, n_features), or None
            Finite numbers, with a row for each query. None asks for the neighbours of each row of
            the index, among the other rows.
        k : int, default=1
            The number of neighbours, from 1 to the number of rows in ``X``.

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
            anything but finite real numbers.
        HedgerowError
            If ``k`` is not a whole number from 1 to the number of rows in ``X``.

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
        k = check_k(k, len(self), without_own=Q is None)
        if Q is not None:
            return self._segments.nearest(self._points(Q, "Q"), k, self.n_jobs)
        distances, rows = self._segments.nearest(self._segments.all_points(), k + 1, self.n_jobs)
        return without_own(distances, rows, np.arange(len(rows)))

    def query_radius(
        self, Q: ArrayLike | None, r: float
    ) -> tuple[NDArray[np.object_], NDArray[np.object_]]:
        """Find all the rows within a distance of each query.

        Parameters
        ----------
        Q : array-like or sparse matrix of shape (n_queries, n_features), or None
            As for ``query``.
        r : float
            The radius. A row at exactly this distance is included.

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
        if isinstance(r, bool) or not isinstance(r, Real) or not float(r) >= 0:
            raise HedgerowError(f"r must be a number of at least 0, not {r!r}.")
        queries = self._segments.all_points() if Q is None else self._points(Q, "Q")
        distances, rows = self._segments.within(queries, float(r), self.n_jobs)
        for own in range(len(rows) if Q is None else 0):
            others = rows[own] != own
            distances[own], rows[own] = distances[own][others], rows[own][others]
        return _one_array_each(distances), _one_array_each(rows)

    def _rows(self, values: Any, name: str, to_keep: bool) -> Matrix:
        """Check the user's array, and convert it to sparse or dense rows to match the index."""
        if self._segments.is_sparse:
            return sparse_rows(values, name)
        if type(values) is not np.ndarray and library_of(values) == "scipy":
            values = to_dense(values)
        copies = to_keep and not self._segments.cosine  # directions are a copy in any case
        return _finite_rows(values, name, copies, self.n_jobs)

    def _points(self, values: Any, name: str, to_keep: bool = False) -> Matrix:
        rows = self._rows(values, name, to_keep)
        if rows.shape[1] != self._n_columns:
            raise DataError(
                f"{name} has {count(rows.shape[1], 'column')}, but "
                f"{'X' if name == 'Q' else 'the index'} has {self._n_columns}."
            )
        return self._segments.points(rows, self.n_jobs)

    def __repr__(self) -> str:
        metric = "cosine" if self._segments.cosine else f"p={self.p:g}"
        rows = "sparse rows" if self._segments.is_sparse else "rows"
        return f"<NeighborIndex of {len(self):,} {rows} by {self._n_columns:,}, {metric}>"


def _one_array_each(arrays: list[Any]) -> NDArray[np.object_]:
    return np.fromiter(arrays, object, len(arrays))


def sparse_rows(values: Any, name: str) -> Matrix:
    """Copy ``values`` to a canonical CSR array of finite float64, or raise a ``DataError``."""
    from scipy import sparse

    if not sparse.issparse(values):
        values = _finite_rows(values, name)
    if values.ndim != 2 or values.dtype.kind == "c":
        raise DataError(f"{name} must be a 2D matrix of real numbers, with a row for each point.")
    rows = sparse.csr_array(values, dtype=np.float64, copy=True)
    try:
        rows.check_format()
    except ValueError as error:
        raise DataError(f"{name} is not a valid sparse matrix: {error}.") from None
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if not np.isfinite(rows.data).all():
        raise DataError(f"{name} must hold finite numbers, not NaN or infinity.")
    return rows


def _finite_rows(
    values: ArrayLike, name: str, copies: bool = False, n_jobs: int | None = 1
) -> Points:
    """Convert ``values`` to a finite 2D array of a type that kernels take, or raise an error."""
    rows = np.asarray(values)
    if rows.dtype.kind == "c" or (rows is not values and np.ma.is_masked(values)):
        raise DataError(f"{name} must hold real numbers, with none masked.")
    if rows.dtype not in _KERNEL_TYPES:
        try:
            rows = rows.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name} must hold only numbers ({error}).") from None
    if rows.ndim != 2:
        raise DataError(
            f"{name} must be a 2D array with a row for each point, not of shape {rows.shape}."
        )
    kept = np.empty(rows.shape, rows.dtype) if copies else rows

    def is_finite(part: slice) -> bool:
        if copies:
            kept[part] = rows[part]
        return np.count_nonzero(flags := np.isfinite(kept[part])) == flags.size

    if rows.size <= _VALUES_PER_TASK:
        all_finite = is_finite(slice(None))
    else:
        with ThreadPool(n_jobs, rows.size / 10) as pool:
            parts = slices(len(rows), 1 + _VALUES_PER_TASK // rows.shape[1])
            all_finite = all(pool.map_evenly(is_finite, parts))
    if not all_finite:
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise DataError(
            f"{name}[{row}, {column}] is {rows[row, column]}: in that row and column there must "
            "be a finite number, not NaN or infinity. KNNClassifier and KNNRegressor accept "
            "missing values."
        )
    return kept
