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
    if len(data) < _WORTH_IT:
        return None
    texts = data.cast(pa.large_string())
    texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    offsets = np.frombuffer(texts.buffers()[1], np.int64)[
        texts.offset : texts.offset + len(texts) + 1
    ]
    offsets.flags.writeable = False
    padded = np.empty(offsets[-1] - offsets[0] + 8, np.uint8)
    padded[:-8] = np.frombuffer(texts.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    words = np.ndarray(len(padded) - 7, "<i8", padded, strides=(1,))  # one starts at every byte
    gaps = (
        texts.is_null().to_numpy(zero_copy_only=False)
        if texts.null_count
        else np.zeros(0, np.bool_)
    )
    places, firsts = np.empty(len(texts), np.int64), np.empty(_MOST, np.int64)
    _jit.expect(np.inf)
    table = np.zeros(1 << _SLOT_BITS, _SLOT)
    found = _number(words, offsets, gaps, table, places, firsts)
    if found < 0:
        return None
    if len(gaps):
        np.putmask(places, gaps, found)
    used = np.flatnonzero(table["number"])
    return texts.take(firsts[:found]), places, table["count"][used[table["number"][used].argsort()]]


@inline
def _same_middle(words: NDArray[Any], start: int, other: int, length: int) -> bool:
    same = True
    for place in range(8, length - 8, 8):
        same &= words[start + place] == words[other + place]
    return same


@kernel
def _number(
    words: NDArray[Any], offsets: Ints, gaps: Flags, table: Records, places: Ints, firsts: Ints
) -> int:
    """A slot's number is 0 while it is free, and then its string's place plus 1."""
    found = probes = 0
    for row in range(len(places)):
        if len(gaps) and gaps[row]:
            continue
        start, length = offsets[row] - offsets[0], offsets[row + 1] - offsets[row]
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
        if probes > 4 * len(places):  # long strings that differ only in the middle
            return -1
        if not slot.number:
            if found == len(firsts):
                return -1
            firsts[found], found = row, found + 1
            slot.head, slot.tail, slot.length, slot.start, slot.number = (
                head,
                tail,
                length,
                start,
                found,
            )
        places[row] = slot.number - 1
        slot.count += 1
    return found
