"""The settings that make one grower ID3, C4.5 or the recommended tree."""

from typing import NamedTuple

from hedgerow.tree.criteria.entropy.criterion import Entropy
from hedgerow.tree.criteria.interface import Criterion

BY_GAIN = 0
BY_GAIN_RATIO = 1
BY_C45 = 2
"""C4.5's rule for choosing a split: the best gain ratio among splits of at least average gain."""
BY_GUIDE = 3
"""A self-sizing tree's name for growing ``BY_GAIN`` on the blended targets of ``tuning.guide``."""

NO_LIMIT = 2**62


class GrowSettings(NamedTuple):
    selection: int
    """How the best feature is chosen: ``BY_GAIN``, ``BY_GAIN_RATIO`` or ``BY_C45``."""
    min_branch_weight: float
    """The weight that at least two branches of a split must each receive."""
    max_depth: int = NO_LIMIT
    mdl_penalty: bool = False
    """Subtract C4.5's MDL penalty, the bits that describe a split, and require a positive gain."""
    category_subsets: bool = False
    """Split categories into two sets, rather than a branch for each."""
    n_declared_classes: int = 1
    """The number of classes, even absent ones, in C4.5's least weight beside a threshold."""
    many_categories: float = float("inf")
    """A feature with this many categories does not count towards C4.5's average gain."""
    max_leaf_errors: float = 0.0
    """A node whose training error, as the criterion measures it, is at most this stays a leaf."""
    criterion: Criterion = Entropy()
