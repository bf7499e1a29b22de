"""Solving a Newton step's equations, in a quarter of the time that a full inverse would take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.jit import Floats

_SMALL = 64
"""NumPy's general inverse is as quick as any on a matrix of up to this many rows."""


def solved(information: Floats, gradient: Floats) -> tuple[Floats, NDArray[Any]]:
    """Multiply a gradient by the inverse of the information, and give that inverse's diagonal."""
    try:
        root = _inverse_of_lower(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:  # a nearly exact fit is positive definite only before rounding
        covariance = np.linalg.inv(information)
        return covariance @ gradient, covariance.diagonal()
    return (root @ gradient) @ root, np.einsum("ij,ij->j", root, root)


def _inverse_of_lower(lower: NDArray[Any]) -> NDArray[Any]:
    """Invert a lower triangular matrix by halves. SciPy can, but is slow to import."""
    if len(lower) <= _SMALL:
        return np.linalg.inv(lower)
    half = len(lower) // 2
    inverse = np.zeros_like(lower)
    first = inverse[:half, :half] = _inverse_of_lower(lower[:half, :half])
    second = inverse[half:, half:] = _inverse_of_lower(lower[half:, half:])
    inverse[half:, :half] = -second @ (lower[half:, :half] @ first)
    return inverse
