"""Printing a formula. Every number is written in full, so that it can be checked by hand."""

from decimal import Decimal

from hedgerow._runtime.jit import Record
from hedgerow.schema import SECONDS_A_DAY, Schema, printable
from hedgerow.tree.linear.formulas import Formula

_UNITS = {SECONDS_A_DAY: "days", 3_600: "hours", 60: "minutes", 1: "seconds"}


def exact_text(number: float) -> str:
    if number and not 1e-9 <= abs(number) < 1e15:
        return repr(float(number))
    return f"{Decimal(repr(float(number) + 0.0)).normalize():,f}"


def variable_text(term: Record, schema: Schema) -> str:
    column = schema.features[term["feature"]]
    name = printable(column.name)
    if not column.is_temporal:
        return f"({name} - {exact_text(term['origin'])})" if term["origin"] else name
    unit = _UNITS.get(term["unit"], f"times {term['unit']:g} seconds")
    if column.kind == "date" or term["origin"]:
        return f"({unit} from {column.text(term['origin'])} to {name})"
    return f"({name} in {unit})"


def effect_text(effect: Record, schema: Schema) -> str:
    column = schema.features[effect["feature"]]
    return f"{printable(column.name)} = {column.text(effect['category'])}"


def formula_text(formula: Formula, schema: Schema) -> str:
    """Write a formula on one line, such as ``1,200 + 52.3 * sqft - 9,000 [type = Condo]``."""
    return " ".join(formula_parts(formula, schema))


def formula_parts(formula: Formula, schema: Schema) -> list[str]:
    """Write a formula as a list of texts: the intercept, and then each term with its sign."""
    parts = [(term["coefficient"], f"* {variable_text(term, schema)}") for term in formula.terms]
    parts += [(effect["effect"], f"[{effect_text(effect, schema)}]") for effect in formula.effects]
    signed = (
        f"{'-' if amount < 0 else '+'} {exact_text(abs(amount))} {text}" for amount, text in parts
    )
    return [exact_text(formula.intercept), *signed]


def limits_text(formula: Formula, schema: Schema) -> str:
    """Describe the ranges that a formula clips its inputs and output to, and its fill values."""
    parts = []
    for term in formula.terms:
        column = schema.features[term["feature"]]
        low, high, fill = (column.text(term[name]) for name in ("low", "high", "if_missing"))
        parts.append(f"{printable(column.name)} {low} to {high} (if missing, {fill})")
    return "; ".join(
        [*parts, f"the answer {exact_text(formula.low)} to {exact_text(formula.high)}"]
    )
