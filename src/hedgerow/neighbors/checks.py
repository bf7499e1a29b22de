"""Checks of the arguments that every kind of query takes: ``k`` and ``where``."""

from numbers import Integral
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Flags
from hedgerow.errors import DataError, HedgerowError, count


def check_k(k: Any, n_rows: int, without_own: bool = False, where: Flags | None = None) -> int:
    """Check that ``k`` is a whole number from 1 to the rows available, and return it as an int.

    Those are the rows that ``where`` flags, or else ``n_rows``, less one ``without_own``.
    """
    if isinstance(k, bool) or not isinstance(k, Integral) or int(k) < 1:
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
