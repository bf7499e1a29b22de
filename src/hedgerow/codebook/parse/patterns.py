"""Matching Arrow's strings against regular expressions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def matches(texts: pa.Array, pattern: str) -> NDArray[np.bool_]:
    """Whether each text contains a match of ``pattern``."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False).copy()


def lowered(texts: pa.Array) -> pa.Array:
    """The texts in lower case, with plain spaces in place of no-break spaces."""
    return pc.replace_substring_regex(pc.utf8_lower(texts), "[\xa0\u202f]", " ")
