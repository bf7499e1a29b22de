"""Shared by the Python, C and C# targets, which hold a model as tables that a loop walks."""

from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import accumulate

from jinja2 import Environment, StrictUndefined

from hedgerow.export.lowered import Lowered
from hedgerow.export.targets.arithmetic import probabilities
from hedgerow.io.cells import as_text
from hedgerow.tree.linear.formulas import Formula

_KINDS = {"number": 0, "date": 1, "category": 2, "exact": 2, "time": 3, "duration": 3}


_TEMPLATES = Environment(
    variable_start_string="${",
    variable_end_string="}",
    line_statement_prefix="%%",
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)


def fill(template: str, **values: object) -> str:
    """Render one of the files in ``templates/`` with these values."""
    source = files(__package__).joinpath("templates", template).read_text("ascii")
    return _TEMPLATES.from_string(source).render(values)


def formula_terms(formula: Formula) -> list[tuple[float, ...]]:
    """List each term of a formula as its input, coefficient, low, high, fill, origin and unit.

    A category's effect is a term too, with the category's code as its low.
    """
    effects = formula.effects.tolist()
    return formula.terms.tolist() + [(at, size, code, 0, 0, 0, 1) for at, code, size in effects]


def listed(items: Iterable[str], indent: int = 4) -> str:
    return "\n".join(f"{' ' * indent}{item}," for item in items)


def _wrapped(numbers: Iterable[object], indent: int = 4) -> str:
    """Write numbers eight to a line, and then a 0, because C forbids an empty array."""
    margin = " " * indent
    texts = [*map(str, numbers), "0"]
    return "\n".join(
        margin + ", ".join(texts[start : start + 8]) + "," for start in range(0, len(texts), 8)
    )


def number_writer(infinity: str) -> Callable[[float], str]:
    """Make a function that writes a double exactly, with this name for infinity."""
    return lambda value: repr(float(value)).replace("inf", infinity)


def output_code(model: Lowered, exp: str, absolute: str) -> dict[str, object]:
    """Write the templates' expressions for the outputs, given a language's names for functions.

    ``linked`` lists a scorecard's probabilities, or its one number, in terms of the variable
    ``total``. ``margin`` is how far below the variable ``best`` a tied score may be.
    """
    decision = model.decision
    linked = [f"{exp}(total)" if model.multiplies else "total"]
    if model.scale:
        linked = probabilities(model.scale, "total", exp, repr)
    margin = str(decision.tolerance)
    if len(decision.payoffs):
        margin += f" * {absolute}(best)"
    return {"has_leaf": model.has_leaf, "scale": model.scale, "linked": linked, "margin": margin}


def tables(
    model: Lowered, text: Callable[[str], str], infinity: str, indent: int
) -> dict[str, object]:
    """Write the arrays and sizes that the C and C# templates share. ``text`` quotes a string."""
    inputs, graph = model.inputs, model.graph
    nodes = graph.nodes
    number = number_writer(infinity)
    terms = list(map(formula_terms, graph.formulas))
    numbers = {
        "kinds": [_KINDS[item.column.kind] for item in inputs],
        "cleaning": [item.trims + 2 * item.lowers for item in inputs],
        "first_spelling": accumulate((len(item.spellings) for item in inputs), initial=0),
        "codes": [code for item in inputs for _, code in item.spellings],
        "first_missing_number": accumulate(
            (len(item.missing_numbers) for item in inputs), initial=0
        ),
        "missing_numbers": [number(value) for item in inputs for value in item.missing_numbers],
        "node_input": [node.input for node in nodes],
        "node_on_missing": [node.on_missing for node in nodes],
        "first_step": accumulate((len(node.steps) for node in nodes), initial=0),
        "step_number": [number(value) for node in nodes for value, _ in node.steps],
        "step_target": [to for node in nodes for _, to in node.steps],
        "answers": graph.values.ravel().tolist(),
        "preference": model.decision.preference,
        "resumes": graph.resumes,
        "first_term": accumulate(map(len, terms), initial=0),
        "terms": [number(value) for own in terms for term in own for value in term],
        "bounds": [number(value) for formula in graph.formulas for value in formula[:3]],
    }
    texts = {
        "columns": [item.name for item in inputs],
        "classes": list(map(as_text, model.classes)),
        "spellings": [spelling for item in inputs for spelling, _ in item.spellings],
    }
    return {
        **{name: _wrapped(values, indent) for name, values in numbers.items()},
        **{name: listed(map(text, values), indent) for name, values in texts.items()},
        "n_columns": len(inputs),
        "n_classes": len(model.classes),
        "width": graph.values.shape[1],
        "n_leaves": graph.n_leaves,
        "linear": bool(graph.formulas),
        "start": graph.start,
    }
