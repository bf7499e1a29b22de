"""A file of arrays that opens by memory mapping, with a checksum for each block of 16 KiB.

Reading a whole large file to check it would take far longer than mapping it. So the header is
checked on opening, and each array either when it is taken, or block by block as it is read.
``docs/model-files.md`` has the layout.
"""

import json
import math
import mmap
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow._runtime.hashing import checksums
from hedgerow._runtime.jit import Hashes, Ints
from hedgerow._runtime.threads import ThreadPool, slices
from hedgerow.errors import ModelFileError
from hedgerow.io.atomic import PathLike, replacing

BLOCK_BYTES = 1 << 14
_BLOCKS_PER_TASK = 1 << 10
_ALIGNMENT = 64
"""Each part of the file starts on a cache line."""
_OPENING = struct.Struct("<16sII")
"""The file's signature, and the length and CRC-32 of its header."""


def _padded(n_bytes: int) -> int:
    return n_bytes + -n_bytes % _ALIGNMENT


def _n_blocks(n_bytes: int) -> int:
    return -(-n_bytes // BLOCK_BYTES)


def _block_sums(data: NDArray[np.uint8], blocks: Ints, n_jobs: int | None) -> Hashes:
    """The checksums of some blocks of ``data``, in ascending order. The last may be short."""
    n_whole = len(data) // BLOCK_BYTES
    words = data[: n_whole * BLOCK_BYTES].view(np.uint32).reshape(n_whole, BLOCK_BYTES // 4)
    whole = blocks[blocks < n_whole]
    with ThreadPool(n_jobs, len(whole) * words.shape[1] / 10) as pool:
        parts = slices(len(whole), _BLOCKS_PER_TASK)
        sums = pool.map(lambda part: checksums(words, whole[part]), parts)
    if len(whole) < len(blocks):
        rest = data[n_whole * BLOCK_BYTES :]
        last = np.pad(rest, (0, -len(rest) % 4)).view(np.uint32)
        sums.append(checksums(last[None], np.zeros(1, np.int64)))
    return np.concatenate([np.empty(0, np.uint64), *sums])


def write_mapped(
    path: PathLike,
    signature: bytes,
    header: dict[str, Any],
    arrays: Mapping[str, NDArray[Any]],
    n_jobs: int | None,
) -> None:
    """Write a header and arrays, atomically. The same input gives the same bytes."""
    listed = {}
    parts = []
    offset = 0
    for name, array in arrays.items():
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        sums = _block_sums(data, np.arange(_n_blocks(len(data))), n_jobs)
        listed[name] = {
            "dtype": array.dtype.str,
            "shape": array.shape,
            "offset": offset,
            "crc": zlib.crc32(sums.data),
        }
        parts += [data.data, sums.data]
        offset += _padded(data.nbytes) + _padded(sums.nbytes)
    text = json.dumps(header | {"arrays": listed, "size": offset}, allow_nan=False).encode()
    opening = _OPENING.pack(signature, len(text), zlib.crc32(text))
    with replacing(path) as stream:
        for part in (memoryview(opening + text), *parts):
            stream.write(part)
            stream.write(bytes(-part.nbytes % _ALIGNMENT))


class MappedArray:
    """An array in a file, whose ``values`` may be trusted only where they have been checked.

    A reader either checks rows before it reads them, or sets ``touched`` for each block that it
    reads and calls ``check_touched`` before it returns a result. Threads may share one.
    """

    def __init__(self, values: NDArray[Any], sums: Hashes, path: PathLike) -> None:
        self.values = values
        self.touched = np.zeros(len(sums), np.bool_)
        self._checked = np.zeros(len(sums), np.bool_)
        self._sums = sums
        self._path = path

    def check_rows(self, rows: Ints | slice, n_jobs: int | None = 1) -> None:
        """Check the blocks that hold these rows."""
        if self._checked.all():
            return
        row_bytes = self.values[:1].nbytes
        ids = np.arange(*rows.indices(len(self.values))) if isinstance(rows, slice) else rows
        for within in (*range(0, row_bytes, BLOCK_BYTES), row_bytes - 1):
            self.touched[(ids * row_bytes + within) // BLOCK_BYTES] = True
        self.check_touched(n_jobs)

    def checked(self, n_jobs: int | None) -> NDArray[Any]:
        """Check the whole array, and return it."""
        self.touched[:] = True
        self.check_touched(n_jobs)
        return self.values

    def check_touched(self, n_jobs: int | None = 1) -> None:
        """Check the touched blocks that have not been checked before."""
        blocks = np.flatnonzero(self.touched > self._checked)
        if not len(blocks):
            return
        found = _block_sums(self.values.reshape(-1).view(np.uint8), blocks, n_jobs)
        if not np.array_equal(found, self._sums[blocks]):
            raise ModelFileError(f"{self._path} is damaged: its data does not match its checksums.")
        self._checked[blocks] = True


class MappedFile:
    """An open file, with its checked ``header``. It stays mapped while any array is in use."""

    def __init__(self, path: PathLike, signature: bytes, noun: str) -> None:
        """Map the file. ``noun`` says in an error what a file with this signature is."""
        self._path = path
        with Path(path).open("rb") as stream:
            opening = stream.read(_OPENING.size)
            if len(opening) < _OPENING.size or not opening.startswith(signature):
                raise ModelFileError(f"{path} is not {noun}.")
            # Kernels take writable arrays. This mapping is one, and never changes the file.
            mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        _, length, crc = _OPENING.unpack(opening)
        text = mapping[_OPENING.size : _OPENING.size + length]
        self.require(zlib.crc32(text) == crc, "its header does not match its checksum")
        self.header = json.loads(text)
        self._data = np.frombuffer(mapping, np.uint8)[_padded(_OPENING.size + length) :]
        self.require(len(self._data) == self.header["size"], "it has the wrong length")

    def require(self, holds: Any, otherwise: str) -> None:
        """Refuse the file, for the reason ``otherwise``, unless a condition holds."""
        if not holds:
            raise ModelFileError(f"{self._path} is damaged or cut off: {otherwise}.")

    def array(self, name: str, kinds: Any, *shape: int | None) -> MappedArray:
        """Find an array of one of these types and of this shape, in which None is any length."""
        entry = self.header["arrays"][name]
        dtype = np.dtype(entry["dtype"])
        found = entry["shape"]
        fits = len(found) == len(shape) and all(
            n >= 0 and wanted in (None, n) for wanted, n in zip(shape, found, strict=True)
        )
        self.require(fits and dtype in kinds, f"{name} has the wrong shape or type")
        start = entry["offset"]
        n_bytes = math.prod(found) * dtype.itemsize
        values = self._data[start : start + n_bytes].view(dtype).reshape(found)
        sums = self._data[start + _padded(n_bytes) :][: 8 * _n_blocks(n_bytes)].view(np.uint64)
        self.require(zlib.crc32(sums.data) == entry["crc"], f"the checksums of {name} have changed")
        return MappedArray(values, sums, self._path)
