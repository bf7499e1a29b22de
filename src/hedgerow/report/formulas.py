"""A linear tree's formulas, a term to a line, with the ranges that they clip to."""

from functools import singledispatch
from typing import NamedTuple

from hedgerow.core.model import Model
from hedgerow.report.sets import Wording
from hedgerow.rules.table import rules_of
from hedgerow.schema import Schema
from hedgerow.tree.linear.formulas import Formula
from hedgerow.tree.linear.model import LinearTree
from hedgerow.tree.linear.text import effect_text, exact_text, variable_text


class LeafFormula(NamedTuple):
    number: int | None
    premise: str
    rows: list[tuple[str, ...]]
    """Each term's amount and text, and for a number its range and what fills a missing value."""
    low: str
    high: str


@singledispatch
def formulas_of(model: Model, wording: Wording) -> list[LeafFormula]:
    return []


@formulas_of.register
def _leaf_formulas(tree: LinearTree, wording: Wording) -> list[LeafFormula]:
    return [
        LeafFormula(
            leaf.number,
            " and ".join(wording.conditions(rule.conditions)) or "every row",
            _term_rows(leaf.formula, tree.schema),
            exact_text(leaf.formula.low),
            exact_text(leaf.formula.high),
        )
        for leaf, rule in zip(tree.leaves, rules_of(tree), strict=True)
        if len(leaf.formula.terms) + len(leaf.formula.effects)
    ]


def _term_rows(formula: Formula, schema: Schema) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [(exact_text(formula.intercept), "to start with")]
    for term in formula.terms:
        text = schema.features[term["feature"]].text
        name = f"× {variable_text(term, schema)}"
        limits = f"{text(term['low'])} to {text(term['high'])}"
        rows.append((_signed(term["coefficient"]), name, limits, text(term["if_missing"])))
    return rows + [
        (_signed(effect["effect"]), f"if {effect_text(effect, schema)}")
        for effect in formula.effects
    ]


def _signed(amount: float) -> str:
    return f"{'−' if amount < 0 else '+'} {exact_text(abs(amount))}"
