"""The contributions of a regression tree: the conditions on a row's path, and a leaf's formula."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

from hedgerow.core.losses.base import IDENTITY
from hedgerow.explain.base import Row, explain_row
from hedgerow.explain.contributions import AdditiveExplanation, Contribution
from hedgerow.explain.layout import Flow, Line
from hedgerow.explain.tree import path_checks, path_to
from hedgerow.tree import Node
from hedgerow.tree.linear.model import LinearNode, LinearTree
from hedgerow.tree.linear.text import effect_text, exact_text, formula_parts, variable_text
from hedgerow.tree.regression import RegressionTree


@dataclass(frozen=True, repr=False, kw_only=True)
class RegressionExplanation(AdditiveExplanation):
    """A regression tree's prediction as a sum, beside the fields of every ``Explanation``.

    Attributes
    ----------
    contributions : tuple of Contribution
        Each with a ``column``, a ``text`` and an ``amount``: first the conditions on the row's
        path, then any terms of a formula. With ``average`` they add up to ``prediction``.
    leaf : int
        The number of the row's leaf.
    figures : str
        That leaf's training rows, in words.
    formula : str or None
        The leaf's formula, in a linear tree.
    formula_parts : tuple of str
        The intercept and each term of that formula.
    """

    leaf: int
    figures: str
    formula: str | None = None
    formula_parts: tuple[str, ...] = ()

    _base_text: ClassVar[str] = "the average"

    @property
    def average(self) -> float:
        """The mean target of the training rows, which is a tree's base value."""
        return self.base

    def to_dict(self) -> dict[str, Any]:
        """Give the fields as plain values, with the base value as ``average``.

        Returns
        -------
        dict
        """
        fields = super().to_dict()
        del fields["link"]
        return {"average" if name == "base" else name: value for name, value in fields.items()}

    def _reasons(self) -> list[Line]:
        lines = [*super()._reasons(), f"  Training rows in leaf {self.leaf}: {self.figures}"]
        if self.formula:
            lines.append(Flow(["Its formula:", *self.formula_parts], "  "))
        return lines


@explain_row.register
def _explain_mean(tree: RegressionTree, row: Row, n_jobs: int | None) -> RegressionExplanation:
    """Explain a leaf's prediction as a sum, as a tree's steps are differences under any loss."""
    leaf = tree.node(int(tree.leaves_of(row.codes[:, None])[0]))
    terms = _path_terms(leaf, row)
    return RegressionExplanation.of(
        row, IDENTITY, tree.node(0).output, terms, leaf=leaf.number, figures=leaf.figures()
    )


@explain_row.register
def _explain_formula(tree: LinearTree, row: Row, n_jobs: int | None) -> RegressionExplanation:
    """Explain a linear leaf: the path gives its output at typical values, the formula the rest."""
    leaf = tree.node(int(tree.leaves_of(row.codes[:, None])[0]))
    average = float(tree.proportions[0, 0])
    terms = [*_path_terms(leaf, row), *_formula_terms(leaf, row)]
    if leaf.is_root:
        terms.insert(0, Contribution(None, "typical values", "", leaf.output - average))
    clipped = float(row.outputs[0]) - average - sum(term.amount for term in terms)
    if abs(clipped) > 1e-9 * (abs(average) + sum(abs(term.amount) for term in terms)):
        low, high = exact_text(leaf.formula.low), exact_text(leaf.formula.high)
        terms.append(Contribution(None, f"keeping the answer from {low} to {high}", "", clipped))
    return RegressionExplanation.of(
        row,
        IDENTITY,
        average,
        terms,
        leaf=leaf.number,
        figures=leaf.figures(),
        formula=leaf.prediction_text,
        formula_parts=tuple(formula_parts(leaf.formula, tree.schema)),
    )


def _path_terms(leaf: Node, row: Row) -> Iterator[Contribution]:
    """Yield, for each column on the path to a leaf, how far its splits move the prediction."""
    amounts: dict[str | None, float] = {}
    for parent, node in pairwise(path_to(leaf)):
        so_far = amounts.get(parent.column, 0.0)
        amounts[parent.column] = so_far + float(node.output) - float(parent.output)
    for check in path_checks(leaf, row):
        yield Contribution(check.column, check.condition, check.value_text, amounts[check.column])


def _formula_terms(leaf: LinearNode, row: Row) -> Iterator[Contribution]:
    """Yield what each term of a leaf's formula adds for a row, compared with a typical row."""
    schema = row.schema
    for term in leaf.formula.terms:
        column = schema.features[term["feature"]]
        code = row.codes[term["feature"]]
        typical = term["if_missing"]
        taken = typical if math.isnan(code) else min(max(code, term["low"]), term["high"])
        note = "" if taken == code else f", taken as {column.text(taken)}"
        text = f"{exact_text(term['coefficient'])} * {variable_text(term, schema)}"
        text += f", against a typical {column.text(typical)}"
        amount = float(term["coefficient"] * ((taken - typical) / term["unit"]))
        yield Contribution(column.name, text, row.text(column) + note, amount)
    for effect in leaf.formula.effects:
        if row.codes[effect["feature"]] == effect["category"]:
            column = schema.features[effect["feature"]]
            text = effect_text(effect, schema)
            yield Contribution(column.name, text, row.text(column), float(effect["effect"]))
