"""Joining columns of text into the lines of a CSV file."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import overlapping_words
from hedgerow._runtime.jit import Ints, kernel, run

_COMMA, _NEWLINE = b",\n"
_PADDING = 16


def text_of(texts: pa.Array) -> pa.Buffer:
    """The bytes of some strings, end to end."""
    _, offsets, text = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return (text or pa.py_buffer(b"")).slice(int(start), int(stop - start))


def joined_lines(columns: list[pa.Array]) -> pa.Buffer:
    """The columns are strings without nulls. A kernel is several times as fast as Arrow's join."""
    if jit.is_plain():
        ends = pc.binary_join_element_wise(columns[-1], "", "\n")
        return text_of(pc.binary_join_element_wise(*columns[:-1], ends, ","))
    cells = pa.concat_arrays([*columns, pa.array([" " * _PADDING])])
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells))
    words = overlapping_words(np.frombuffer(cells.buffers()[2], np.uint8))
    offsets.flags.writeable = words.flags.writeable = False  # for one signature
    size = int(offsets[-1]) + len(cells) - 1
    buffer = pa.allocate_buffer(size + _PADDING)
    lines = np.frombuffer(buffer, np.uint8)
    run(_join, words, offsets, len(columns[0]), lines, overlapping_words(lines))
    return buffer.slice(0, size)


@kernel
def _join(words: Ints, offsets: NDArray[Any], n_rows: int, lines: NDArray[Any], out: Ints) -> None:
    """The cells lie column after column. ``out`` is ``lines`` as words.

    Each cell is copied 16 bytes at a time. What that writes past its end, the next overwrites.
    """
    end = 0
    for row in range(n_rows):
        cell = row
        while cell < len(offsets) - 1:
            start = np.int64(offsets[np.uint64(cell)])
            length, done = offsets[np.uint64(cell + 1)] - start, 0
            while done < length:
                out[np.uint64(end + done)] = words[np.uint64(start + done)]
                out[np.uint64(end + done + 8)] = words[np.uint64(start + done + 8)]
                done += 16
            lines[np.uint64(end + length)] = _COMMA
            end, cell = end + length + 1, cell + n_rows
        lines[end - 1] = _NEWLINE
