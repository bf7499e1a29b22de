"""Joining columns of text into the lines of a CSV file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hedgerow._runtime import jit
from hedgerow._runtime.arrays import overlapping_words
from hedgerow._runtime.jit import Ints, kernel, run

_COMMA, _NEWLINE = b",\n"
_PADDING = 16  # The kernel copies 16 bytes at a time, and may pass the last cell's end.


def text_of(texts: pa.Array) -> pa.Buffer:
    """The bytes of an Arrow array's strings, end to end, without a copy."""
    _, offsets, text = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return (text or pa.py_buffer(b"")).slice(int(start), int(stop - start))


def joined_lines(columns: list[pa.Array]) -> pa.Buffer:
    """Join columns of strings, without nulls, into CSV lines. The kernel is faster than Arrow."""
    if jit.is_plain():
        ends = pc.binary_join_element_wise(columns[-1], "", "\n")
        return text_of(pc.binary_join_element_wise(*columns[:-1], ends, ","))
    cells = pa.concat_arrays([*columns, pa.array([" " * _PADDING])])
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells))
    words = overlapping_words(np.frombuffer(cells.buffers()[2], np.uint8))
    offsets.flags.writeable = words.flags.writeable = False  # so that the kernel compiles once
    size = int(offsets[-1]) + len(cells) - 1
    buffer = pa.allocate_buffer(size + _PADDING)
    lines = np.frombuffer(buffer, np.uint8)
    run(_join, words, offsets, len(columns[0]), lines, overlapping_words(lines))
    return buffer.slice(0, size)


@kernel
def _join(
    words: Ints, offsets: NDArray[np.int32], n_rows: int, lines: NDArray[np.uint8], out: Ints
) -> None:
    """Copy cells that are stored column by column into ``lines``, with commas and newlines.

    ``out`` is ``lines`` as overlapping words. Each cell is copied 16 bytes at a time, and the next
    cell overwrites any excess.
    """
    end = 0
    for row in range(n_rows):
        cell = row
        while cell < len(offsets) - 1:
            start = np.int64(offsets[np.uint64(cell)])
            length = offsets[np.uint64(cell + 1)] - start
            done = 0
            while done < length:
                out[np.uint64(end + done)] = words[np.uint64(start + done)]
                out[np.uint64(end + done + 8)] = words[np.uint64(start + done + 8)]
                done += 16
            lines[np.uint64(end + length)] = _COMMA
            end = end + length + 1
            cell += n_rows
        lines[end - 1] = _NEWLINE
