"""Joining columns of text into the lines of a CSV file."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def text_of(texts: pa.Array) -> pa.Buffer:
    """The bytes of an Arrow array's strings, end to end, without a copy."""
    _, offsets, text = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]]
    return (text or pa.py_buffer(b"")).slice(int(start), int(stop - start))


def joined_lines(columns: list[pa.Array]) -> pa.Buffer:
    """Join columns of strings, which have no nulls, into lines of comma-separated cells."""
    ends = pc.binary_join_element_wise(columns[-1], "", "\n")
    return text_of(pc.binary_join_element_wise(*columns[:-1], ends, ","))
