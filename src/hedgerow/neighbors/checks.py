"""Checks of what users give to a search: rows, ``k``, masks and row numbers."""

from collections.abc import Set
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hedgerow._runtime.jit import Flags, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.errors import DataError, HedgerowError, count
from hedgerow.neighbors.search.metric import ROW_TYPES, Points
from hedgerow.neighbors.search.postings import Matrix

_MAX_DOT_VALUE = 1e100
"""Up to this magnitude, no inner product overflows."""
_MAX_ANGLES = np.array([np.pi / 2, 2 * np.pi], np.float32)
"""The largest latitude and longitude. Rounding to float32 raises both a little."""
_VALUES_PER_TASK = 1 << 17
"""Rows are copied and checked in parts of this size, which stay in the cache."""


def check_k(k: Any, n_rows: int, without_own: bool = False, where: Flags | None = None) -> int:
    """Check that ``k`` is a whole number from 1 to the rows available, and return it as an int.

    Those are the rows that ``where`` flags, or else ``n_rows``, less one ``without_own``.
    """
    if isinstance(k, bool) or not isinstance(k, (int, Integral)) or int(k) < 1:  # int is quicker
        raise HedgerowError(f"k must be a whole number of at least 1, not {k!r}.")
    n_allowed = n_rows if where is None else int(np.count_nonzero(where))
    if int(k) > n_allowed - without_own:
        rows = count(max(0, n_allowed - without_own), "other row" if without_own else "row")
        if where is not None:
            raise HedgerowError(f"k is {k}, but where allows only {rows}.")
        raise HedgerowError(f"k is {k}, but there are only {rows} (n_samples = {n_rows}).")
    return int(k)


def check_mask(where: Any, n_rows: int, rows: str) -> Flags:
    """Check that ``where`` has a Boolean for each of ``n_rows``, which the error calls ``rows``."""
    mask = np.asarray(where)
    if mask.dtype != np.bool_ or mask.ndim != 1 or np.ma.is_masked(where):
        raise DataError(
            f"where must hold True or False for each of the {n_rows:,} {rows}, with none missing, "
            f"and not {mask.dtype} values of shape {mask.shape}."
        )
    if len(mask) != n_rows:
        raise DataError(
            f"where has {count(len(mask), 'value')}, but needs one for each of the "
            f"{n_rows:,} {rows}."
        )
    return mask


def check_row_numbers(given: Any, n_rows: int) -> Ints:
    """Check that one or more row numbers are distinct and below ``n_rows``, and return them."""
    rows = np.ravel(sorted(given) if isinstance(given, Set) else given)
    if rows.size and rows.dtype.kind not in "iu":
        raise DataError(
            f"Give the rows' numbers, and not {rows.dtype} values. "
            "To turn a mask into numbers, use numpy.flatnonzero."
        )
    rows = np.sort(rows)
    if len(absent := rows[(rows < 0) | (rows >= n_rows)]):
        raise DataError(f"There is no row {absent[0]}. The rows are numbered 0 to {n_rows - 1}.")
    if len(repeated := rows[1:][rows[1:] == rows[:-1]]):
        raise DataError(f"Row {repeated[0]} is listed twice.")
    return rows.astype(np.int64)


def check_places(rows: Points, name: str) -> None:
    """Check that each row could be a latitude and a longitude in radians."""
    if rows.shape[1] != 2:
        raise DataError(
            f"metric='haversine' takes two columns, latitude and longitude, but {name} has "
            f"{rows.shape[1]}."
        )
    for column, angle in enumerate(("latitude", "longitude")):
        if (is_beyond := np.abs(rows[:, column]) > _MAX_ANGLES[column]).any():
            row = is_beyond.argmax()
            raise DataError(
                f"{name}[{row}, {column}] is {rows[row, column]:g}, which is not a {angle} in "
                "radians. Put latitude first, and convert degrees with numpy.radians."
            )


def check_magnitudes(values: Points, name: str) -> None:
    """Check that no inner product of such values can overflow, which only float64 could."""
    if values.dtype != np.float64:
        return
    if max(values.max(initial=0), -values.min(initial=0)) > _MAX_DOT_VALUE:
        raise DataError(
            f"metric='dot' takes numbers up to {_MAX_DOT_VALUE:g} in size, but {name} has larger."
        )


def sparse_rows(values: Any, name: str) -> Matrix:
    """Copy ``values`` to a canonical CSR array of finite float64, or raise a ``DataError``."""
    from scipy import sparse

    if not sparse.issparse(values):
        values = finite_rows(values, name)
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


def finite_rows(
    values: ArrayLike, name: str, copies: bool = False, n_jobs: int | None = 1
) -> Points:
    """Convert ``values`` to a finite 2D array of a type that kernels take, or raise an error."""
    rows = np.asarray(values)
    if rows.dtype.kind == "c" or (rows is not values and np.ma.is_masked(values)):
        raise DataError(f"{name} must hold real numbers, with none masked.")
    if rows.dtype not in ROW_TYPES:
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
