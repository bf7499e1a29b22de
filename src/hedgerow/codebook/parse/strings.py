"""Numbering the distinct strings of a long Arrow column that has few of them.

It reads Arrow's buffers eight bytes at a time, and is several times as fast as Arrow's own
dictionary encoding, which is most of the time that a prediction takes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.jit import Flags, Floats, Ints, Records, helper, inline, kernel, record

Bytes = NDArray[np.uint8]
Places = NDArray[np.uint16]

_SLOT = record(head=np.int64, tail=np.int64, length=np.int32, number=np.uint32, count=np.int64)
_SLOT_BITS, _MOST, _MOST_BYTES = 12, 1024, 1 << 18
_MOST_PROBES = 16
_WORTH_IT = 20_000
_ODD, _OTHER_ODD = 0x1E3779B97F4A7C15, 0x2545F4914F6CDD1D
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(8)] + [-1])


class _Piece(NamedTuple):
    words: Ints
    """One starts at every byte of the text."""
    offsets: NDArray[Any]
    gaps: Flags
    """Empty if there are none."""


class _Known(NamedTuple):
    table: Records
    """A free slot has the length -1 and the number 0. Others have their string's place plus 1."""
    text: Bytes
    words: Ints
    """The distinct strings end to end, as bytes and as a word at every byte."""
    starts: Ints


def number_strings(data: pa.ChunkedArray) -> tuple[pa.Array, Places, Ints] | None:
    """The distinct strings, each row's place among them (gaps come last), and their counts.

    None if the column is short, or has too many.
    """
    if len(data) < _WORTH_IT:
        return None
    text, starts = np.empty(_MOST_BYTES + 8, np.uint8), np.zeros(_MOST + 1, np.int64)
    table = np.zeros((1 << _SLOT_BITS) + _MOST_PROBES, _SLOT)
    table["length"] = -1
    known = _Known(table, text, _words_of(text), starts)
    places, n_known, done = np.empty(len(data), np.uint16), 0, 0
    jit.expect(np.inf)
    for piece in _pieces(data):
        size = len(piece.offsets) - 1
        if (n_known := _number(piece, known, n_known, places[done : done + size])) < 0:
            return None
        done += size
    if data.null_count:
        np.minimum(places, n_known, out=places)
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(text[: starts[n_known]].copy())]
    strings = pa.Array.from_buffers(pa.large_string(), n_known, buffers).cast(data.type)
    numbers, counts = known.table["number"], np.empty(n_known + 1, np.int64)
    counts[numbers] = known.table["count"]
    return strings, places, counts[1:]


def _words_of(text: Bytes) -> Ints:
    words = np.ndarray(len(text) - 7, "<i8", text, strides=(1,))
    words.flags.writeable = False  # like Arrow's, so that the kernel has one signature
    return words


def _gaps_of(chunk: pa.Array) -> Flags:
    if not chunk.null_count:
        return np.empty(0, np.bool_)
    gaps = chunk.is_null()  # NumPy unpacks its bits many times as fast as Arrow
    bits = np.unpackbits(np.frombuffer(gaps.buffers()[1], np.uint8), bitorder="little")
    return bits[gaps.offset :][: len(gaps)].view(np.bool_)


def _pieces(data: pa.ChunkedArray) -> Iterator[_Piece]:
    """A word read at one of a chunk's last strings would overrun it, so those are copied."""
    for chunk in filter(len, data.chunks):
        kind = np.int32 if pa.types.is_string(chunk.type) else np.int64
        offsets = np.frombuffer(chunk.buffers()[1], kind)[chunk.offset :][: len(chunk) + 1]
        text = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
        gaps = _gaps_of(chunk)
        n_safe = int(np.searchsorted(offsets[:-1], kind(len(text) - 9), "right"))
        end = np.concatenate([text[offsets[n_safe] : offsets[-1]], np.zeros(9, np.uint8)])
        for part, bounds, some in (
            (text, offsets[: n_safe + 1], gaps[:n_safe]),
            (end, offsets[n_safe:] - offsets[n_safe], gaps[n_safe:]),
        ):
            if len(bounds) > 1:
                bounds.flags.writeable = False
                yield _Piece(_words_of(part), bounds, some)


@kernel
def _number(piece: _Piece, known: _Known, n_known: int, places: Places) -> int:
    """Gives how many strings are known now, or -1 for too many."""
    row: Any = np.int64(0)
    while True:
        row, index = _number_known(piece, known, row, places)
        if row == len(places):
            return n_known
        start, length, head, tail = _string_at(piece, row)
        if index < 0 or not _keep(piece.words, start, length, known, n_known):
            return -1
        slot, n_known = known.table[index], n_known + 1
        slot.head, slot.tail, slot.length, slot.number = head, tail, length, n_known


@helper
def _number_known(piece: _Piece, known: _Known, first: int, places: Places) -> tuple[Any, Any]:
    """Go as far as the next new string. Gives its row, and its free slot or else -1."""
    for row in range(np.uint64(first), np.uint64(len(places))):
        if len(piece.gaps) and piece.gaps[row]:
            places[row] = _MOST
            continue
        start, length, head, tail = _string_at(piece, row)
        home = index = np.uint64((head * _ODD + tail) * _OTHER_ODD) >> np.uint64(64 - _SLOT_BITS)
        slot = known.table[index]
        while (slot.head ^ head) | (slot.tail ^ tail) | (slot.length ^ length) or (
            length > 16 and _middle_differs(piece.words, start, length, known, slot.number - 1)
        ):
            if not slot.number:
                return np.int64(row), np.int64(index)
            if index - home == _MOST_PROBES:  # long strings may differ only in the middle
                return np.int64(row), -1
            index += np.uint64(1)
            slot = known.table[index]
        places[row] = slot.number - 1
        slot.count += 1
    return len(places), -1


@inline
def _string_at(piece: _Piece, row: int) -> tuple[int, int, int, int]:
    """Its start and length, and its first and last eight bytes."""
    start: Any = np.int64(piece.offsets[row])
    length: Any = np.int64(piece.offsets[np.uint64(row + 1)]) - start
    short = min(length, 8)
    head = piece.words[np.uint64(start)] & _MASKS[np.uint64(short)]
    tail = piece.words[np.uint64(start + length - short)] & _MASKS[np.uint64(short)]
    return start, length, head, tail


@inline
def _middle_differs(words: Ints, start: int, length: int, known: _Known, place: int) -> bool:
    for step in range(8, length - 8, 8):
        if words[np.uint64(start + step)] != known.words[np.uint64(known.starts[place] + step)]:
            return True
    return False


@inline
def _keep(words: Ints, start: int, length: int, known: _Known, n_known: int) -> bool:
    """Copy a new string, if there is room."""
    end = known.starts[n_known]
    if n_known == _MOST or end + length > _MOST_BYTES:
        return False
    for place in range(length):
        word = max(0, min(place, length - 8))
        known.text[end + place] = words[start + word] >> 8 * (place - word) & 0xFF
    known.starts[n_known + 1] = end + length
    return True


@kernel
def spread_codes(codes: Floats, places: Places, out: Floats) -> None:
    """NumPy's ``take`` would first widen the places."""
    for row in range(len(places)):
        out[row] = codes[places[row]]
