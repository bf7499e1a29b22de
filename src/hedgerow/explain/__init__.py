"""The reason for an answer, in the user's own column names and values."""

from hedgerow.explain.base import Explanation
from hedgerow.explain.neighbors import NeighborsExplanation, explain_neighbors
from hedgerow.explain.rules import RulesExplanation, explain_rules
from hedgerow.explain.tree import TreeExplanation, explain_tree

__all__ = [
    "Explanation",
    "NeighborsExplanation",
    "RulesExplanation",
    "TreeExplanation",
    "explain_neighbors",
    "explain_rules",
    "explain_tree",
]
