"""Numbering the distinct strings of a long Arrow column that has few of them.

It reads Arrow's buffers eight bytes at a time, and is about three times as fast as Arrow's own
dictionary encoding, which is most of the time that a prediction takes.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow import _jit
from hedgerow._jit import Flags, Ints, Records, inline, kernel, record

_SLOT = record(
    head=np.int64, tail=np.int64, length=np.int64, start=np.int64, number=np.int64, count=np.int64
)
_SLOT_BITS, _MOST = 12, 1024
_WORTH_IT = 20_000
_ODD, _OTHER_ODD = 0x1E3779B97F4A7C15, 0x2545F4914F6CDD1D


def number_strings(data: pa.ChunkedArray) -> tuple[pa.Array, Ints, Ints] | None:
    """The distinct strings, each row's place among them (gaps come last), and their counts.

    None if the column is short, or has too many.
    """
    if len(data) < _WORTH_IT or len(data[: 2 * _MOST].unique()) > _MOST:
        return None
    # The first bytes of `text` keep a copy of each distinct string. Each chunk follows in turn.
    text, table = np.empty(0, np.uint8), np.zeros(1 << _SLOT_BITS, _SLOT)
    places, strings, kept, done = np.empty(len(data), np.int64), list[str](), 0, 0
    _jit.expect(np.inf)
    for chunk in filter(len, data.chunks):
        kind = np.int32 if pa.types.is_string(chunk.type) else np.int64
        offsets = np.frombuffer(chunk.buffers()[1], kind)[
            chunk.offset : chunk.offset + len(chunk) + 1
        ]
        offsets.flags.writeable, size = False, int(offsets[-1] - offsets[0])
        if len(text) < kept + size + 8:
            text = (
                np.concatenate([text[:kept], np.empty(size + 8, np.uint8)])
                if kept
                else np.empty(size + 8, np.uint8)
            )
        text[kept : kept + size] = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)[
            offsets[0] : offsets[-1]
        ]
        words = np.ndarray(len(text) - 7, "<i8", text, strides=(1,))  # one starts at every byte
        gaps = (
            chunk.is_null().to_numpy(zero_copy_only=False)
            if chunk.null_count
            else np.zeros(0, np.bool_)
        )
        new = np.empty(_MOST - len(strings), np.int64)
        n_new = _number(
            words, kept, offsets, gaps, table, len(strings), places[done : done + len(chunk)], new
        )
        if n_new < 0:
            return None
        fresh = new[:n_new]
        found = [
            text[start : start + length].tobytes()
            for start, length in zip(
                table["start"][fresh].tolist(), table["length"][fresh].tolist(), strict=True
            )
        ]
        joined = np.frombuffer(b"".join(found), np.uint8)
        table["start"][fresh] = kept + np.cumsum(table["length"][fresh]) - table["length"][fresh]
        text[kept : kept + len(joined)], kept = joined, kept + len(joined)
        strings += map(bytes.decode, found)
        done += len(chunk)
    if data.null_count:
        np.minimum(places, len(strings), out=places)
    used = np.flatnonzero(table["number"])
    return (
        pa.array(strings, data.type),
        places,
        table["count"][used[table["number"][used].argsort()]],
    )


@inline
def _same_middle(words: NDArray[Any], start: int, other: int, length: int) -> bool:
    same = True
    for place in range(8, length - 8, 8):
        same &= words[start + place] == words[other + place]
    return same


@kernel
def _number(
    words: NDArray[Any],
    first: int,
    offsets: NDArray[Any],
    gaps: Flags,
    table: Records,
    n_known: int,
    places: Ints,
    new: Ints,
) -> int:
    """Gives how many strings were new, with their slots in ``new``; or -1 for too many.

    A slot's number is 0 while it is free, and then its string's place plus 1.
    """
    found = probes = 0
    for row in range(len(places)):
        if len(gaps) and gaps[row]:
            places[row] = _MOST
            continue
        start = first + offsets[row] - offsets[0]
        length: Any = np.int64(offsets[row + 1] - offsets[row])
        # Shifted in two halves, since a shift by all 64 bits is not defined.
        unused = 4 * max(0, 8 - length)
        head = words[np.uint64(start)] << unused << unused
        tail = words[np.uint64(start + max(0, length - 8))] << unused << unused
        index = np.uint64((head * _ODD + tail) * _OTHER_ODD + length * _ODD) >> np.uint64(
            64 - _SLOT_BITS
        )
        slot = table[index]
        while slot.number and not (
            (slot.head ^ head) | (slot.tail ^ tail) | (slot.length ^ length) == 0
            and (length <= 16 or _same_middle(words, start, slot.start, length))
        ):
            index = (index + np.uint64(1)) & np.uint64(len(table) - 1)
            slot = table[index]
            probes += 1
        if probes > 4 * len(places) + 10_000:  # long strings that differ only in the middle
            return -1
        if not slot.number:
            if found == len(new):
                return -1
            new[found], found = index, found + 1
            slot.head, slot.tail, slot.length, slot.start = head, tail, length, start
            slot.number = n_known + found
        places[row] = slot.number - 1
        slot.count += 1
    return found
