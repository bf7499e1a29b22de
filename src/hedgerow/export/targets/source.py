"""Exports as source code: the lowered form as tables, and a short loop that walks them."""

import math
from collections.abc import Callable, Iterable
from importlib.resources import files
from itertools import accumulate
from string import Template

from hedgerow.export.lowered import Lowered
from hedgerow.io.cells import as_text

_KINDS = {"number": 0, "date": 1, "category": 2, "exact": 2, "time": 3, "duration": 3}


def _fill(template: str, **parts: object) -> str:
    return Template(
        files(__package__).joinpath("templates", template).read_text("ascii")
    ).substitute(parts)


def _lines(items: Iterable[str], indent: int = 4) -> str:
    return "\n".join(f"{' ' * indent}{item}," for item in items)


def _wrapped(numbers: Iterable[object], indent: int = 4) -> str:
    """Numbers, several to a line. A last 0 keeps the array from being empty, which C forbids."""
    margin, texts = " " * indent, [*map(str, numbers), "0"]
    return "\n".join(
        margin + ", ".join(texts[start : start + 8]) + "," for start in range(0, len(texts), 8)
    )


def _number(infinity: str) -> Callable[[float], str]:
    return lambda value: infinity if value == math.inf else repr(float(value))


def python_source(model: Lowered) -> str:
    number = _number("_INF")
    inputs = (
        f"({item.name!a}, {item.column.kind!r}, {item.trims}, {item.lowers}, "
        f"{dict(item.spellings)!a}, {item.gap_numbers})"
        for item in model.inputs
    )
    nodes = []
    for node in model.nodes:
        limits = ", ".join(number(limit) for limit, _ in node.steps)
        targets = [to for _, to in node.steps]
        nodes.append(f"({node.input}, {node.on_gap}, [{limits}], {targets})")
    return _fill(
        "model.py.txt",
        classes=ascii(list(model.classes)),
        preference=list(model.preference),
        inputs=_lines(inputs),
        start=model.start,
        nodes=_lines(nodes),
        answers=_lines(map(repr, model.answers.tolist())),
    )


def _c_text(text: str) -> str:
    """Octal escapes keep the file ASCII, and leave no quote, trigraph or comment mark."""
    plain = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*' else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{plain}"'


def _csharp_text(text: str) -> str:
    units = text.encode("utf-16-be")
    codes = (int.from_bytes(units[place : place + 2]) for place in range(0, len(units), 2))
    return (
        '"'
        + "".join(
            chr(code) if 32 <= code < 127 and chr(code) not in '"\\' else f"\\u{code:04x}"
            for code in codes
        )
        + '"'
    )


def _tables(
    model: Lowered, text: Callable[[str], str], infinity: str, indent: int
) -> dict[str, object]:
    """The arrays that the C and C# templates share."""
    inputs, nodes, number = model.inputs, model.nodes, _number(infinity)
    numbers = {
        "kinds": [_KINDS[item.column.kind] for item in inputs],
        "cleaning": [item.trims + 2 * item.lowers for item in inputs],
        "first_spelling": accumulate((len(item.spellings) for item in inputs), initial=0),
        "codes": [code for item in inputs for _, code in item.spellings],
        "first_gap_number": accumulate((len(item.gap_numbers) for item in inputs), initial=0),
        "gap_numbers": [number(value) for item in inputs for value in item.gap_numbers],
        "node_input": [node.input for node in nodes],
        "node_on_gap": [node.on_gap for node in nodes],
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
        **{name: _lines(map(text, values), indent) for name, values in texts.items()},
        "n_columns": len(inputs),
        "n_classes": len(model.classes),
        "width": model.answers.shape[1],
        "start": model.start,
    }


def c_header(model: Lowered, name: str) -> str:
    order = "\n".join(
        f" *   row[{place}]  {item.column.kind:<8}  {_c_text(item.name)}"
        for place, item in enumerate(model.inputs)
    )
    return _fill(
        "model.h.txt",
        name=name,
        NAME=name.upper(),
        order=order,
        n_columns=len(model.inputs),
        n_classes=len(model.classes),
    )


def c_source(model: Lowered, name: str) -> str:
    return c_header(model, name) + _fill(
        "model.c.txt", name=name, NAME=name.upper(), **_tables(model, _c_text, "HUGE_VAL", 4)
    )


def csharp_source(model: Lowered, name: str) -> str:
    return _fill(
        "model.cs.txt", name=name, **_tables(model, _csharp_text, "double.PositiveInfinity", 8)
    )


def csharp_harness(name: str) -> str:
    """A program that scores rows from standard input, for ``verify``."""
    return _fill("harness.cs.txt", name=name)
