"""Why a regression tree gave its number: the average, and what each condition adds."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from hedgerow.explain.base import Check, Explanation, Row, explain_row
from hedgerow.explain.layout import Flow, Grid, Line
from hedgerow.io.text import number_text
from hedgerow.tree import Condition
from hedgerow.tree.condition import merged
from hedgerow.tree.linear.model import LinearTree
from hedgerow.tree.linear.text import effect_text, exact_text, formula_parts, variable_text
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
    formula : str or None
        Its formula, in a linear tree.
    formula_parts : tuple of str
        The intercept and each term of that formula.
    """

    average: float
    contributions: tuple[Contribution, ...]
    leaf: int
    figures: str
    formula: str | None = None
    formula_parts: tuple[str, ...] = ()

    def _reasons(self) -> list[Line]:
        rows = [(number_text(self.average), "the average", "")]
        for part in self.contributions:
            amount = f"{'-' if part.amount < 0 else '+'} {number_text(abs(part.amount))}"
            rows.append((amount, part.text, part.value_text and f"this row: {part.value_text}"))
        formula = [Flow(["Its formula:", *self.formula_parts], "  ")] * bool(self.formula)
        return [
            Grid(rows, "><<", "  "),
            f"  Training rows in leaf {self.leaf}: {self.figures}",
            *formula,
        ]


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


@explain_row.register
def _explain_formula(tree: LinearTree, row: Row, n_jobs: int | None) -> RegressionExplanation:
    """The conditions lead to the leaf's answer for typical values, from which the terms depart."""
    path, schema = explain_path(tree, row, n_jobs), tree.schema
    leaf, parts = tree.node(int(tree.leaves_of(row.codes[:, None])[0])), list(path.contributions)
    for term in leaf.formula.terms:
        column, code, typical = (
            schema.features[term["feature"]],
            row.codes[term["feature"]],
            term["if_missing"],
        )
        taken = typical if math.isnan(code) else min(max(code, term["low"]), term["high"])
        note = "" if taken == code else f", taken as {column.text(taken)}"
        text = f"{exact_text(term['coefficient'])} * {variable_text(term, schema)}"
        text += f", against a typical {column.text(typical)}"
        amount = float(term["coefficient"] * ((taken - typical) / term["unit"]))
        parts.append(Contribution(column.name, text, row.text(column) + note, amount))
    for effect in leaf.formula.effects:
        if row.codes[effect["feature"]] == effect["category"]:
            column = schema.features[effect["feature"]]
            parts.append(
                Contribution(
                    column.name,
                    effect_text(effect, schema),
                    row.text(column),
                    float(effect["effect"]),
                )
            )
    average, answer = float(tree.proportions[0, 0]), float(row.answer[0])
    if leaf.is_root:
        parts.insert(0, Contribution(None, "typical values", "", leaf.output - average))
    rest = answer - average - sum(part.amount for part in parts)
    if abs(rest) > 1e-9 * (abs(average) + sum(abs(part.amount) for part in parts)):
        low, high = exact_text(leaf.formula.low), exact_text(leaf.formula.high)
        parts.append(Contribution(None, f"keeping the answer from {low} to {high}", "", rest))
    return replace(
        path,
        average=average,
        contributions=tuple(parts),
        formula=leaf.answer_text,
        formula_parts=tuple(formula_parts(leaf.formula, schema)),
    )
