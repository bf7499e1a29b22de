"""Dictionary encoding of an Arrow string column that has few distinct values.

It is several times as fast as Arrow's own, which is most of the time that a prediction takes. It
reads Arrow's buffers a *word* (eight bytes) at a time. A string's key is its length and its first
and last word, ``head`` and ``tail``, which settle equality for strings of up to 16 bytes::

    for each row:
        look its key up in a hash table with linear probing
        if the string is longer than 16 bytes, also compare its middle
        if it is new, append it to the dictionary, or give up if that or the probe is too long
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import overlapping_words
from hedgerow._runtime.jit import Flags, Floats, Ints, Records, helper, inline, kernel, record
from hedgerow.io.cells import missing_mask

Bytes = NDArray[np.uint8]
Indices16 = NDArray[np.uint16]

_SLOT = record(head=np.int64, tail=np.int64, extent=np.int32, number=np.uint32)
_SLOT_BITS, _MAX_STRINGS, _MAX_BYTES = 12, 1024, 1 << 18
_MAX_PROBES = 16
_MIN_ROWS, _ROWS_TO_COMPILE = 1_000, 20_000
_COPIED_BYTES = 1 << 16
_ROWS_PER_STEP = 4
"""Work on a table so long that this uses up the plain steps will soon need kernels anyway."""
_HASH_A, _HASH_B = 0x1E3779B97F4A7C15, 0x2545F4914F6CDD1D
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(8)] + [-1])


class _StringChunk(NamedTuple):
    """Consecutive strings of an Arrow column."""

    words: Ints
    """An overlapping view of the text: ``words[i]`` is the eight bytes from byte ``i``."""
    offsets: NDArray[Any]
    """String ``i`` has the bytes from ``offsets[i]`` to ``offsets[i + 1]``."""
    missing: Flags
    """Empty if no value is missing."""


class _StringTable(NamedTuple):
    """The distinct strings seen so far."""

    table: Records
    """The hash table. A slot has its string's index and length, each plus 1. A free one has 0s."""
    text: Bytes
    words: Ints
    """The distinct strings end to end, as bytes and as overlapping words."""
    starts: Ints
    counts: Ints
    """How many rows have each number."""


def suits_kernels(n_rows: int) -> bool:
    """Whether to use compiled kernels on a column of this length. A long one starts compilation."""
    if n_rows >= _ROWS_TO_COMPILE:
        jit.foresee(n_rows / _ROWS_PER_STEP)
    return n_rows >= _MIN_ROWS and not jit.is_plain()


def dictionary_encode_strings(data: pa.ChunkedArray) -> tuple[pa.Array, Indices16, Ints] | None:
    """The distinct strings, each row's index among them, and the count of each.

    A missing value gets the index after the last. The result is None if the column is too short, or
    has too many distinct strings.
    """
    if not suits_kernels(len(data)):
        return None
    text, (starts, counts) = (
        np.empty(_MAX_BYTES + 8, np.uint8),
        np.zeros((2, _MAX_STRINGS + 1), np.int64),
    )
    table = np.zeros((1 << _SLOT_BITS) + _MAX_PROBES, _SLOT)
    seen = _StringTable(table, text, _words_of(text), starts, counts)
    indices, n_seen, done = np.empty(len(data), np.uint16), 0, 0
    for strings in _string_chunks(data):
        size = len(strings.offsets) - 1
        if (n_seen := _encode(strings, seen, n_seen, indices[done : done + size])) < 0:
            return None
        done += size
    if data.null_count:
        np.minimum(indices, n_seen, out=indices)
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(text[: starts[n_seen]].copy())]
    distinct = pa.Array.from_buffers(pa.large_string(), n_seen, buffers)
    distinct = distinct if distinct.type == data.type else distinct.cast(data.type)
    return distinct, indices, counts[1 : n_seen + 1]


def _words_of(text: Bytes) -> Ints:
    """A read-only view of ``text`` with an int64 that starts at every byte."""
    words = overlapping_words(text)
    words.flags.writeable = False  # like Arrow's, so that the kernel has one signature
    return words


def _string_chunks(data: pa.ChunkedArray) -> Iterator[_StringChunk]:
    """The column as chunks in which a word can be read at the start of any string.

    That would overrun Arrow's buffer at a chunk's last strings, so those are copied and padded.
    A short chunk is copied whole.
    """
    for chunk in filter(len, data.chunks):
        dtype = np.int32 if pa.types.is_string(chunk.type) else np.int64
        offsets = np.frombuffer(chunk.buffers()[1], dtype)[chunk.offset :][: len(chunk) + 1]
        text = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
        missing = missing_mask(chunk)
        n_safe = 0
        if len(text) > _COPIED_BYTES:
            n_safe = int(np.searchsorted(offsets[:-1], dtype(len(text) - 9), "right"))
        end = np.concatenate([text[offsets[n_safe] : offsets[-1]], np.zeros(9, np.uint8)])
        for part, bounds, mask in (
            (text, offsets[: n_safe + 1], missing[:n_safe]),
            (end, offsets[n_safe:] - offsets[n_safe], missing[n_safe:]),
        ):
            if len(bounds) > 1:
                bounds.flags.writeable = False
                yield _StringChunk(_words_of(part), bounds, mask)


@kernel
def _encode(strings: _StringChunk, seen: _StringTable, n_seen: int, indices: Indices16) -> int:
    """Write each row's index. Returns the number of strings seen, or -1 if there are too many."""
    row: Any = np.int64(0)
    while True:
        row, probe = _encode_seen(strings, seen, row, indices)
        if row == len(indices):
            return n_seen
        start, length, head, tail = _key_of(strings, row)
        if probe < 0 or not _append(strings.words, start, length, seen, n_seen):
            return -1
        slot, n_seen = seen.table[probe], n_seen + 1
        slot.head, slot.tail, slot.extent, slot.number = head, tail, length + 1, n_seen


@helper
def _encode_seen(
    strings: _StringChunk, seen: _StringTable, first: int, indices: Indices16
) -> tuple[Any, Any]:
    """Write the indices of the rows from ``first``, as far as the next new string.

    Returns that string's row, and a free slot for it or else -1.
    """
    for row in range(np.uint64(first), np.uint64(len(indices))):
        if len(strings.missing) and strings.missing[row]:
            indices[row] = _MAX_STRINGS  # lowered to the number of strings once that is known
            continue
        start, length, head, tail = _key_of(strings, row)
        hashed = np.uint64((head * _HASH_A + tail) * _HASH_B)
        first_probe = probe = hashed >> np.uint64(64 - _SLOT_BITS)
        slot = seen.table[probe]
        while (slot.head ^ head) | (slot.tail ^ tail) | (slot.extent ^ length + 1) or (
            length > 16 and _middle_differs(strings.words, start, length, seen, slot.number - 1)
        ):
            if not slot.number:
                return np.int64(row), np.int64(probe)
            if probe - first_probe == _MAX_PROBES:  # long strings may differ only in the middle
                return np.int64(row), -1
            probe += np.uint64(1)
            slot = seen.table[probe]
        indices[row] = slot.number - 1
        seen.counts[slot.number] += 1
    return len(indices), -1


@inline
def _key_of(strings: _StringChunk, row: int) -> tuple[int, int, int, int]:
    """A string's start and length, and its first and last eight bytes."""
    start: Any = np.int64(strings.offsets[row])
    length: Any = np.int64(strings.offsets[np.uint64(row + 1)]) - start
    short = min(length, 8)
    head = strings.words[np.uint64(start)] & _MASKS[np.uint64(short)]
    tail = strings.words[np.uint64(start + length - short)] & _MASKS[np.uint64(short)]
    return start, length, head, tail


@inline
def _middle_differs(words: Ints, start: int, length: int, seen: _StringTable, entry: int) -> bool:
    """Whether a string differs from the dictionary's ``entry`` between its head and its tail."""
    for step in range(8, length - 8, 8):
        if words[np.uint64(start + step)] != seen.words[np.uint64(seen.starts[entry] + step)]:
            return True
    return False


@inline
def _append(words: Ints, start: int, length: int, seen: _StringTable, n_seen: int) -> bool:
    """Copy a new string to the end of the dictionary, and return whether there was room."""
    end = seen.starts[n_seen]
    if n_seen == _MAX_STRINGS or end + length > _MAX_BYTES:
        return False
    for i in range(length):
        word = max(0, min(i, length - 8))
        seen.text[end + i] = words[start + word] >> 8 * (i - word) & 0xFF
    seen.starts[n_seen + 1] = end + length
    return True


@kernel
def take_codes(codes: Floats, indices: Indices16, out: Floats) -> None:
    """Set ``out`` to ``codes[indices]``. NumPy's ``take`` would first widen the indices."""
    for row in range(len(indices)):
        out[row] = codes[min(np.uint64(indices[row]), np.uint64(len(codes) - 1))]


@kernel
def count_indices(indices: Indices16, counts: Ints) -> None:
    """Count each index, in one pass where ``bincount`` takes three."""
    for index in indices:
        counts[min(np.uint64(index), np.uint64(len(counts) - 1))] += 1
