"""The types of the arrays that kernels work in, and how their callers enlarge them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Indices = NDArray[np.uint32]
"""Unsigned indices, which Numba need not test for counting from the end."""
Hashes = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Records = NDArray[Any]
"""An array made with a ``record`` type."""
Record = Any


def record(**fields: Any) -> np.dtype[Any]:
    """The type of an array whose items have named fields, in kernels and in plain Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


def writable(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """Make an array contiguous and writable, since any other layout compiles a kernel again."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def overlapping_words(text: NDArray[np.uint8]) -> Ints:
    """A view of some bytes with an int64 that starts at every one but the last seven."""
    return np.ndarray(len(text) - 7, "<i8", text, strides=(1,))


def enlarged(array: NDArray[Any], size: int) -> NDArray[Any]:
    """A copy of an array, padded with zeros to ``size`` rows."""
    larger = np.zeros((size, *array.shape[1:]), array.dtype)
    copy_into(larger, array)
    return larger


def copy_into(target: NDArray[Any], source: NDArray[Any]) -> None:
    """Copy ``source`` to the start of ``target``. Records go as bytes, which is quicker."""
    if source.dtype.names:
        target[: len(source)].view(np.uint8)[:] = np.ascontiguousarray(source).view(np.uint8)
    else:
        target[: len(source)] = source
