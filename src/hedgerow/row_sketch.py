"""What a model keeps of its training rows, to recognise them by: Bloom filters of their hashes.

A filter holds no values. It can only say that a given row was probably, or surely not, among them.
"""

from dataclasses import dataclass

MOST_FILTER_BYTES = 24_000
N_PROBES = 7
"""The bits that each row sets."""


@dataclass(frozen=True)
class RowFilter:
    """Of the training rows, each taken as its target and its values in some features."""

    features: tuple[int, ...]
    checksum: int
    """Of all the rows, in any order."""
    bits: bytes
    highest_hash: int
    """A large table's filter covers only the rows with a hash up to this: a random sample."""
    repeat_rate: float
    """The chance that a new row equals a training row."""


@dataclass(frozen=True)
class RowSketch:
    filters: tuple[RowFilter, ...]
    """One of all the features. A model that uses only some has a second of those, since a table
    to be scored need not have the others."""
