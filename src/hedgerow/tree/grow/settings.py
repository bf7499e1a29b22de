"""The settings that make one grower ID3, C4.5 or the recommended tree."""

from typing import NamedTuple

BY_GAIN = 0
BY_RATIO = 1
BY_C45 = 2
"""The best gain ratio among tests of at least average gain."""

NO_LIMIT = 2**62


class GrowSettings(NamedTuple):
    choice: int
    min_cases: float
    """The weight that at least two branches of a test must each receive."""
    max_depth: int = NO_LIMIT
    priced: bool = False
    """As in C4.5: a test pays for the bits that describe it, and must gain more than that."""
    grouped: bool = False
    """Split categories into two sets, rather than a branch for each."""
    n_declared: int = 1
    """The number of classes, counting declared ones that never occur."""
    many_values: float = float("inf")
    """A column with this many categories does not count towards C4.5's average gain."""
    few_errors: float = 0.0
    """A node with no more training errors than this stays a leaf."""
