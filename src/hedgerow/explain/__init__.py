"""Explanations of single predictions, in the user's own column names and values."""

from hedgerow.explain import sparse  # noqa: F401 (it registers with explain_row)
from hedgerow.explain.base import Explanation, explain_row, explained_rows
from hedgerow.explain.contributions import AdditiveExplanation, Contribution
from hedgerow.explain.neighbors import NeighborsExplanation
from hedgerow.explain.regression import RegressionExplanation
from hedgerow.explain.rules import RulesExplanation
from hedgerow.explain.scorecard import CardExplanation, PointsExplanation
from hedgerow.explain.tree import TreeExplanation

__all__ = [
    "AdditiveExplanation",
    "CardExplanation",
    "Contribution",
    "Explanation",
    "NeighborsExplanation",
    "PointsExplanation",
    "RegressionExplanation",
    "RulesExplanation",
    "TreeExplanation",
    "explain_row",
    "explained_rows",
]
