"""Printing formulas. Every number is written in full, so that it can be checked by hand."""

from collections.abc import Iterator
from decimal import Decimal

from rich.cells import cell_len

from hedgerow._runtime.jit import Record
from hedgerow.io.text import aligned
from hedgerow.schema import SECONDS_A_DAY, Schema, printable
from hedgerow.tree.linear.formulas import Formula

_UNITS = {SECONDS_A_DAY: "days", 3_600: "hours", 60: "minutes", 1: "seconds"}
_WIDTH = 100
"""A table that is wider than this many characters continues below, with the remaining leaves."""

_Cells = dict[tuple[int, str], str]
"""One formula's cells in a table, each under its row's rank and label."""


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


def formula_tables(formulas: dict[str, Formula], schema: Schema) -> Iterator[str]:
    """Yield the lines of two tables with a column for each formula: coefficients, and ranges."""
    yield ""
    yield "A formula is its intercept, plus each coefficient times the row's value."
    if any(len(formula.effects) for formula in formulas.values()):
        yield "A [category] has the value 1 for rows of that category, and 0 for all others."
    yield from _table({name: _coefficients(each, schema) for name, each in formulas.items()})
    yield ""
    yield "Each formula keeps its inputs, and then its answer, within these ranges."
    if any(len(formula.terms) for formula in formulas.values()):
        yield "A missing input takes the value in parentheses."
    yield from _table({name: _ranges(each, schema) for name, each in formulas.items()})


def _coefficients(formula: Formula, schema: Schema) -> _Cells:
    """List the intercept, the numeric terms and then the categories, in the order of their sum."""
    cells = {(-1, "intercept"): exact_text(formula.intercept)}
    for term in formula.terms:
        cells[term["feature"], variable_text(term, schema)] = exact_text(term["coefficient"])
    for effect in formula.effects:
        rank = len(schema.features) + effect["feature"]
        cells[rank, f"[{effect_text(effect, schema)}]"] = exact_text(effect["effect"])
    return cells


def _ranges(formula: Formula, schema: Schema) -> _Cells:
    """List the range and the fill value of each input, and then the range of the output."""
    cells = {}
    for term in formula.terms:
        column = schema.features[term["feature"]]
        low, high, fill = (column.text(term[name]) for name in ("low", "high", "if_missing"))
        cells[term["feature"], printable(column.name)] = f"{low} to {high} ({fill})"
    answers = f"{exact_text(formula.low)} to {exact_text(formula.high)}"
    return cells | {(len(schema.features), "the answer"): answers}


def _table(columns: dict[str, _Cells]) -> Iterator[str]:
    """Yield the lines of a table, in blocks of as many columns as fit the width."""
    block: dict[str, _Cells] = {}
    for name, cells in columns.items():
        if block and max(map(cell_len, _block_lines(block | {name: cells}))) > _WIDTH:
            yield from _block_lines(block)
            yield ""
            block = {}
        block[name] = cells
    yield from _block_lines(block)


def _block_lines(columns: dict[str, _Cells]) -> list[str]:
    keys = sorted({key for cells in columns.values() for key in cells})
    rows = [[key[1], *(cells.get(key, "-") for cells in columns.values())] for key in keys]
    return aligned([["", *columns], *rows], indent="  ").split("\n")
