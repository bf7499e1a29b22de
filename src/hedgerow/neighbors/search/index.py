"""Exact nearest-neighbour search over an array of numbers."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import thread_count
from hedgerow.errors import DataError, HedgerowError, count
from hedgerow.neighbors.search.exact import Search
from hedgerow.neighbors.search.metric import Metric, Points, check_p


class NeighborIndex:
    """An index for exact k-nearest-neighbour search over an array of numbers.

    The results are those of computing every distance in float64, whatever the CPU or the number
    of threads. The search method is chosen for you, and built at the first query. An index can be
    pickled, and several threads may query it at once.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        Finite numbers, with a row for each point. The index keeps a copy.
    p : float, default=2
        The power of the Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``
        (Chebyshev).
    n_jobs : int or None, default=None
        The number of threads. None and -1 mean all the cores that this process may use, -2 all
        but one, and so on.

    Attributes
    ----------
    shape : tuple of (int, int)
        The shape of ``X``.
    p : float
        The power of the Minkowski distance.
    n_jobs : int or None
        The number of threads, as given.

    Raises
    ------
    DataError
        If ``X`` is empty, is not two-dimensional, or holds anything but finite real numbers.
    HedgerowError
        If ``p`` is not a number of at least 1, or ``n_jobs`` is 0 or not a whole number.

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

    def __init__(self, X: ArrayLike, p: float = 2, *, n_jobs: int | None = None) -> None:
        self.p, self.n_jobs = check_p(p), n_jobs
        thread_count(n_jobs)
        rows = np.array(_finite_rows(X, "X"), order="C")
        if not rows.size:
            raise DataError(f"X must have at least one row and one column, not shape {rows.shape}.")
        self.shape = rows.shape
        self._search = Search(rows, Metric(self.p, np.ones(rows.shape[1]), rows.shape[1]), n_jobs)

    def query(self, Q: ArrayLike, k: int = 1) -> tuple[Floats, Ints]:
        """Find the ``k`` nearest rows of ``X`` to each query.

        Parameters
        ----------
        Q : array-like of shape (n_queries, n_features)
            Finite numbers, with a row for each query.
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
        queries = _finite_rows(Q, "Q")
        if queries.shape[1] != self.shape[1]:
            raise DataError(
                f"Q has {count(queries.shape[1], 'column')}, but X has {self.shape[1]}."
            )
        return self._search.nearest_rows(queries, check_k(k, self.shape[0]), self.n_jobs)

    def __reduce__(self) -> tuple[Any, ...]:
        rows = self._search.points[self._search.groups.point_of]
        return NeighborIndex, (rows, self.p), {"n_jobs": self.n_jobs}

    def __repr__(self) -> str:
        return f"<NeighborIndex of {self.shape[0]:,} rows by {self.shape[1]:,}, p={self.p:g}>"


def check_k(k: Any, n_rows: int) -> int:
    """``k`` as an int, or an error unless it is a whole number from 1 to ``n_rows``."""
    if isinstance(k, bool) or not isinstance(k, Integral) or int(k) < 1:
        raise HedgerowError(f"k must be a whole number of at least 1, not {k!r}.")
    if int(k) > n_rows:
        raise HedgerowError(
            f"k is {k}, but there are only {count(n_rows, 'row')} (n_samples = {n_rows})."
        )
    return int(k)


def _finite_rows(values: ArrayLike, name: str) -> Points:
    """``values`` as a finite 2D array of a type that the kernels take, or an error."""
    rows = np.asarray(values)
    if rows.dtype.kind == "c" or np.ma.is_masked(values):
        raise DataError(f"{name} must hold real numbers, with none masked.")
    if rows.dtype not in (np.uint8, np.float32, np.float64):
        try:
            rows = rows.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"{name} must hold only numbers ({error}).") from None
    if rows.ndim != 2:
        raise DataError(
            f"{name} must be a 2D array with a row for each point, not of shape {rows.shape}."
        )
    if rows.size and rows.dtype.kind == "f" and not np.isfinite([rows.min(), rows.max()]).all():
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise DataError(
            f"{name}[{row}, {column}] is {rows[row, column]}: in that row and column there must "
            "be a finite number, not NaN or infinity. KNNClassifier and KNNRegressor accept "
            "missing values."
        )
    return rows
