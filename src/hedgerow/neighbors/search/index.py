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
    """Exact search: the answers are those of computing every distance in float64.

    Parameters
    ----------
    X
        Finite numbers, a row for each point. The index keeps a copy.
    p
        The Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``.
    n_jobs
        The number of threads. By default, all the cores that this process may use.

    Examples
    --------
    >>> distances, indices = NeighborIndex([[0, 0], [3, 4], [6, 8]]).query([[3, 4]], k=3)
    >>> distances, indices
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
        """The distances and row numbers of each query's ``k`` nearest rows.

        The nearest comes first, and equal distances go by row number.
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
    if isinstance(k, bool) or not isinstance(k, Integral) or int(k) < 1:
        raise HedgerowError(f"k must be a whole number of at least 1, not {k!r}.")
    if int(k) > n_rows:
        raise HedgerowError(
            f"k is {k}, but there are only {count(n_rows, 'row')} (n_samples = {n_rows})."
        )
    return int(k)


def _finite_rows(values: ArrayLike, name: str) -> Points:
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
    if (
        rows.size
        and rows.dtype.kind == "f"
        and not (np.isfinite(rows.min()) and np.isfinite(rows.max()))
    ):
        row, column = np.argwhere(~np.isfinite(rows))[0]
        raise DataError(
            f"{name}[{row}, {column}] is {rows[row, column]}: in that row and column there must "
            "be a finite number, not NaN or infinity. KNNClassifier and KNNRegressor take gaps."
        )
    return rows
