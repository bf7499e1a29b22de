"""Why a regression tree gave its number: the average, and what each condition adds."""

from dataclasses import dataclass
from itertools import pairwise

from hedgerow.explain.base import Check, Explanation, Row, explain_row
from hedgerow.io.text import aligned, number_text
from hedgerow.tree import Condition
from hedgerow.tree.condition import merged
from hedgerow.tree.regression import RegressionTree


@dataclass(frozen=True)
class Contribution:
    column: str | None
    text: str
    """The condition or term."""
    value_text: str
    amount: float


@dataclass(frozen=True, repr=False, kw_only=True)
class RegressionExplanation(Explanation):
    """A prediction as a sum, beside the fields of every ``Explanation``.

    Attributes
    ----------
    average : float
        The mean target of the training rows.
    contributions : tuple of Contribution
        Each with a ``column``, a ``text`` and an ``amount``: first the conditions on the row's
        path, then any terms of a formula. With ``average`` they add up to ``prediction``.
    leaf : int
        The number of the row's leaf.
    figures : str
        That leaf's training rows, in words.
    """

    average: float
    contributions: tuple[Contribution, ...]
    leaf: int
    figures: str

    def _reasons(self) -> list[str]:
        rows = [(number_text(self.average), "the average", "")]
        for part in self.contributions:
            amount = f"{'-' if part.amount < 0 else '+'} {number_text(abs(part.amount))}"
            rows.append((amount, part.text, part.value_text and f"this row: {part.value_text}"))
        return [aligned(rows, "><<", "  "), f"  Training rows in leaf {self.leaf}: {self.figures}"]


@explain_row.register
def explain_path(tree: RegressionTree, row: Row, n_jobs: int | None) -> RegressionExplanation:
    leaf = tree.node(int(tree.leaves_of(row.codes[:, None])[0]))
    path = [leaf]
    while not path[0].is_root:
        path.insert(0, tree.node(int(tree.parents[path[0].index])))
    conditions: tuple[Condition, ...] = ()
    amounts: dict[str | None, float] = {}
    for parent, node in pairwise(path):
        conditions = merged(conditions, node.condition)
        amounts[parent.column] = amounts.get(parent.column, 0.0) + node.output - parent.output
    checks = (Check.of(condition, row) for condition in conditions)
    parts = tuple(
        Contribution(check.column, check.condition, check.value_text, amounts[check.column])
        for check in checks
    )
    return RegressionExplanation(
        **row.verdict(),
        average=path[0].output,
        contributions=parts,
        leaf=leaf.number or 0,
        figures=leaf.figures(),
    )
