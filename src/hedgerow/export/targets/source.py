"""What exports as source code share: the lowered form as tables, which a short loop walks."""

import math
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import accumulate
from string import Template

from hedgerow.export.lowered import Lowered
from hedgerow.io.cells import as_text

_KINDS = {"number": 0, "date": 1, "category": 2, "exact": 2, "time": 3, "duration": 3}


def fill(template: str, **parts: object) -> str:
    return Template(
        files(__package__).joinpath("templates", template).read_text("ascii")
    ).substitute(parts)


def listed(items: Iterable[str], indent: int = 4) -> str:
    return "\n".join(f"{' ' * indent}{item}," for item in items)


def _wrapped(numbers: Iterable[object], indent: int = 4) -> str:
    """Numbers, several to a line. A last 0 keeps the array from being empty, which C forbids."""
    margin, texts = " " * indent, [*map(str, numbers), "0"]
    return "\n".join(
        margin + ", ".join(texts[start : start + 8]) + "," for start in range(0, len(texts), 8)
    )


def number_writer(infinity: str) -> Callable[[float], str]:
    return lambda value: infinity if value == math.inf else repr(float(value))


def tables(
    model: Lowered, text: Callable[[str], str], infinity: str, indent: int
) -> dict[str, object]:
    """The arrays that the C and C# templates share."""
    inputs, nodes, number = model.inputs, model.nodes, number_writer(infinity)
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
        "answers": model.answers.ravel().tolist(),
        "preference": model.preference,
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
        "width": model.answers.shape[1],
        "start": model.start,
    }
