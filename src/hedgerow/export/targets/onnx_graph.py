"""A model as an ONNX graph of standard operators.

ONNX's own tree operator sends a missing value down one branch, where ours follows them all. So a
loop moves a list of (row, node, weight) triples one step at a time, and a fork adds triples.
"""

from itertools import count, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._runtime.threads import slices
from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError, needs
from hedgerow.export.inputs import MISSING, Input, all_spellings, widened
from hedgerow.export.lowered import FORK, Lowered, without_stops
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import (
    ExportTarget,
    Request,
    Results,
    as_number,
    results,
)
from hedgerow.export.targets.source import formula_terms
from hedgerow.io.cells import as_text
from hedgerow.schema import UNSEEN

_ROWS_PER_RUN = 2_000
MOST_BYTES = 1 << 30
"""Of tables in the graph. An ONNX file cannot pass 2 GB."""

_OPSET, _ML_OPSET, _IR_VERSION = 18, 2, 8
_DOUBLE, _INT64, _BOOL, _STRING = 11, 7, 9, 8


class _Builder:
    """Writes operators, giving each result a name that no column has."""

    def __init__(self, onnx: Any, prefix: str) -> None:
        self.onnx, self.nodes, self._prefix, self._numbers = onnx, list[Any](), prefix, count()

    def fresh(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name, domain = name or self.fresh(), "ai.onnx.ml" if operator == "LabelEncoder" else ""
        self.nodes.append(
            self.onnx.helper.make_node(operator, names, [name], domain=domain, **attributes)
        )
        return name

    def constant(self, value: Any) -> str:
        return self("Constant", value=self.onnx.numpy_helper.from_array(np.asarray(value)))

    def declare(self, name: str, kind: int, shape: list[Any]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, kind, shape)


def output_names(model: Lowered) -> list[str]:
    """The names of the outputs, with underscores added if a column has the name."""
    names = ["prediction", *["probabilities"] * bool(model.classes), "leaf"]
    taken = {item.name for item in model.inputs}
    while taken.intersection(names):
        names = [f"{name}_" for name in names]
    return names


def onnx_bytes(model: Lowered, hints: Hints) -> bytes:
    onnx = needs("onnx", "export")
    if not model.inputs or not all(item.name for item in model.inputs):
        raise HedgerowError("An ONNX model needs at least one column, and a name for each.")
    prefix = "hedgerow/"
    while any(item.name.startswith(prefix) for item in model.inputs):
        prefix += "/"
    op = _Builder(onnx, prefix)
    columns = [op("Unsqueeze", _encoded(op, item, hints), [1]) for item in model.inputs]
    values, names = op("Concat", *columns, axis=1), output_names(model)
    ends = _walk(op, model, values)
    leaves = _leaves(op, model, values, ends)
    op("Add", leaves, 1, name=names[-1])
    if model.classes:
        outputs = _classify(op, model, _sums(op, model, values, ends), *names[:2])
    else:
        numbers = (
            _formulas(op, model, values, leaves)
            if model.formulas
            else op("Gather", model.answers[:, 0], leaves)
        )
        outputs = [op.declare(op("Identity", numbers, name=names[0]), _DOUBLE, ["rows"])]
    outputs.append(op.declare(names[-1], _INT64, ["rows"]))
    inputs = [
        op.declare(item.name, _STRING if item.column.categories else _DOUBLE, ["rows"])
        for item in model.inputs
    ]
    opsets = [
        onnx.helper.make_opsetid("", _OPSET),
        onnx.helper.make_opsetid("ai.onnx.ml", _ML_OPSET),
    ]
    graph = onnx.helper.make_graph(op.nodes, "hedgerow", inputs, outputs)
    proto = onnx.helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="hedgerow"
    )
    onnx.helper.set_model_props(
        proto, {f"class {position}": as_text(label) for position, label in enumerate(model.classes)}
    )
    return proto.SerializeToString()


def _classify(
    op: _Builder, model: Lowered, sums: str, label_name: str, shares_name: str
) -> list[Any]:
    n_classes = len(model.classes)
    op("Slice", sums, [0], [n_classes], [1], name=shares_name)
    scores = op(
        "Gather", sums, model.answers.shape[1] - n_classes + np.array(model.preference), axis=1
    )
    highest = op("ReduceMax", scores, [1])
    margin: str | float = model.tolerance
    if len(model.payoffs):
        margin = op("Mul", op("Abs", highest), margin)
    best = op("GreaterOrEqual", scores, op("Sub", highest, margin))
    first = op("ArgMax", op("Cast", best, to=op.onnx.TensorProto.INT32), axis=1, keepdims=0)
    labels = np.array(
        [model.classes[position] for position in model.preference],
        object if isinstance(model.classes[0], str) else None,
    )
    op("Gather", labels, first, name=label_name)
    return [
        op.declare(label_name, op.onnx.helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"]),
        op.declare(shares_name, _DOUBLE, ["rows", n_classes]),
    ]


def _formulas(op: _Builder, model: Lowered, values: str, leaves: str) -> str:
    """Add every leaf's first term, then its second, and so on. Short formulas are padded."""
    terms = list(map(formula_terms, model.formulas))
    by_category = np.array([bool(item.column.categories) for item in model.inputs])

    def of_leaf(table: Any) -> list[str]:
        return [op("Gather", column, leaves) for column in np.array(table, float).T]

    answer, lowest, highest = of_leaf([formula[:3] for formula in model.formulas])
    for turn in zip_longest(*terms, fillvalue=(0, 0, 0, 0, 0, 0, 1)):
        position, coefficient, low, high, fill, origin, unit = of_leaf(turn)
        position = op("Cast", position, to=_INT64)
        value = op("GatherElements", values, op("Unsqueeze", position, [1]), axis=1)
        value = op("Squeeze", value, [1])
        held = op("Where", op("Equal", value, value), op("Min", op("Max", value, low), high), fill)
        amount = op(
            "Where",
            op("Gather", by_category, position),
            op("Cast", op("Equal", value, low), to=_DOUBLE),
            op("Div", op("Sub", held, origin), unit),
        )
        answer = op("Add", answer, op("Mul", coefficient, amount))
    return op("Min", op("Max", answer, lowest), highest)


def _leaves(op: _Builder, model: Lowered, values: str, ends: list[str]) -> str:
    """The index of each row's first leaf with the largest share."""
    if not model.spreads:
        return ends[1]
    rows, nodes, weights = _walk(op, without_stops(model), values) if model.resumes else ends
    n_rows = op("Shape", values, end=1)
    largest = op("ScatterElements", op("Expand", 0.0, n_rows), rows, weights, reduction="max")
    ties = op("GreaterOrEqual", weights, op("Sub", op("Gather", largest, rows), 1e-12))
    nowhere, tied = op("Expand", model.n_leaves, n_rows), op("Where", ties, nodes, model.n_leaves)
    return op("ScatterElements", nowhere, rows, tied, reduction="min")


def _encoded(op: _Builder, item: Input, hints: Hints) -> str:
    """A column as doubles, NaN if missing. ONNX cannot trim text, so padding is listed too."""
    values, missing = item.name, item.missing_numbers
    if item.column.categories:
        spellings = all_spellings(item.column, hints.for_column(item.name).markers)
        if item.trims:
            spellings = {
                wider: code for text, code in spellings.items() for wider in widened(text)
            } | spellings
        pads = ("{} ", " {}", " {} ") if item.trims else ()
        spellings = {
            pad.format(text): code for pad in pads for text, code in spellings.items()
        } | spellings
        codes = op(
            "LabelEncoder",
            values,
            keys_strings=list(spellings),
            values_int64s=list(spellings.values()),
            default_int64=int(UNSEEN),
        )
        values, missing = op("Cast", codes, to=_DOUBLE), (float(MISSING),)
    for marker in missing:
        values = op("Where", op("Equal", values, marker), np.nan, values)
    return values


def _tables(model: Lowered) -> dict[str, Any]:
    """Renumber the graph: answers first, each leading to itself, then splits and two-way forks.

    A node's routes are for a missing value, then for each range of a number or each code of a
    category.
    """
    n_answers = len(model.answers)
    rows: list[tuple[Any, ...]] = [
        (0, False, np.inf, np.inf, [answer] * 2, 1.0, -1, 0.0) for answer in range(n_answers)
    ]
    later: list[Any] = []

    def number(target: int) -> int:
        return ~target if target < 0 else n_answers + target

    def fork(steps: tuple[tuple[float, int], ...]) -> Any:
        halves = []
        for half in (steps[: len(steps) // 2], steps[len(steps) // 2 :]):
            if len(half) > 1:
                later.append(fork(half))
            halves.append(
                (1.0, n_answers + len(model.nodes) + len(later) - 1)
                if len(half) > 1
                else (half[0][0], number(half[0][1]))
            )
        return (
            0,
            False,
            np.inf,
            np.inf,
            [halves[0][1]] * 2,
            halves[0][0],
            halves[1][1],
            halves[1][0],
        )

    size = model.answers.nbytes
    for node in model.nodes:
        limits, targets = [limit for limit, _ in node.steps], [number(to) for _, to in node.steps]
        if node.input == FORK:
            rows.append(fork(node.steps))
        elif n_categories := len(model.inputs[node.input].column.categories):
            routes = np.take(targets, np.searchsorted(limits, np.arange(UNSEEN, n_categories)))
            rows.append(
                (
                    node.input,
                    True,
                    np.inf,
                    np.inf,
                    np.append(number(node.on_missing), routes).astype(np.int32),
                    1.0,
                    -1,
                    0.0,
                )
            )
        else:
            rows.append(
                (
                    node.input,
                    False,
                    limits[0],
                    limits[min(1, len(limits) - 1)],
                    [number(node.on_missing), *targets],
                    1.0,
                    -1,
                    0.0,
                )
            )
        if (size := size + 4 * len(rows[-1][4])) > MOST_BYTES:
            raise HedgerowError(
                f"This model's ONNX tables would pass the limit of {MOST_BYTES:,} bytes. "
                "Choose another target."
            )
    names = ("input", "by_category", "low", "high", "routes", "share", "second", "second_share")
    tables: dict[str, Any] = dict(zip(names, zip(*rows, *later, strict=True), strict=True))
    sizes = np.array(list(map(len, tables["routes"])))
    return tables | {
        "first_route": np.cumsum(sizes) - sizes,
        "routes": np.concatenate(tables["routes"], dtype=np.int32),
        "start": number(model.start),
    }


def _walk(op: _Builder, model: Lowered, values: str) -> list[str]:
    """The rows, answers and weights at which the walk ends."""
    tables = {name: op.constant(table) for name, table in _tables(model).items()}
    n_rows = op("Shape", values, end=1)
    flat = op("Reshape", values, [-1])
    rows = op("Range", 0, op("Squeeze", n_rows), 1)
    first = [rows, op("Expand", tables["start"], n_rows), op("Expand", 1.0, n_rows)]
    outer, op.nodes = op.nodes, []
    state = [op.fresh() for _ in range(5)]
    results = _step(op, model, tables, flat, *state[2:])
    kinds = (_INT64, _BOOL, _INT64, _INT64, _DOUBLE)
    shapes: tuple[list[None], ...] = ([], [], [None], [None], [None])
    body = op.onnx.helper.make_graph(
        op.nodes,
        "step",
        list(map(op.declare, state, kinds, shapes)),
        list(map(op.declare, results, kinds[1:], shapes[1:])),
    )
    op.nodes = outer
    ends = [op.fresh() for _ in range(3)]
    op.nodes.append(
        op.onnx.helper.make_node("Loop", ["", op.constant(True), *first], ends, body=body)
    )
    return ends


def _sums(op: _Builder, model: Lowered, values: str, ends: list[str]) -> str:
    (rows, nodes, weights), width = ends, model.answers.shape[1]
    n_rows = op("Shape", values, end=1)
    parts = op("Mul", op("Gather", model.answers, nodes), op("Unsqueeze", weights, [1]))
    zeros = op("Expand", 0.0, op("Concat", n_rows, [width], axis=0))
    # ScatterElements, as onnxruntime's ScatterND loses updates when threads share a row.
    positions = op("Expand", op("Unsqueeze", rows, [1]), [1, width])
    return op("ScatterElements", zeros, positions, parts, axis=0, reduction="add")


def _step(
    op: _Builder,
    model: Lowered,
    tables: dict[str, str],
    values: str,
    rows: str,
    nodes: str,
    weights: str,
) -> list[str]:
    def of(name: str) -> str:
        return op("Gather", tables[name], nodes)

    value = op("Gather", values, op("Add", op("Mul", rows, len(model.inputs)), of("input")))
    low, high = (op("Cast", op("Greater", value, of(name)), to=_DOUBLE) for name in ("low", "high"))
    outcome = op(
        "Where", of("by_category"), op("Add", value, 2.0), op("Add", op("Add", low, high), 1.0)
    )
    outcome = op("Cast", op("Where", op("Equal", value, value), outcome, 0.0), to=_INT64)
    first = op(
        "Cast", op("Gather", tables["routes"], op("Add", of("first_route"), outcome)), to=_INT64
    )
    second = of("second")
    forks = op("GreaterOrEqual", second, 0)
    pairs = [
        (rows, rows),
        (first, second),
        (op("Mul", weights, of("share")), op("Mul", weights, of("second_share"))),
    ]
    moved = [op("Concat", kept, op("Compress", added, forks), axis=0) for kept, added in pairs]
    furthest = op("ReduceMax", op("Concat", moved[1], [0], axis=0), keepdims=0)
    return [op("GreaterOrEqual", furthest, len(model.answers)), *moved]


def _run(request: Request, path: Path, rows: Rows) -> Results:
    session = needs("onnxruntime", "export").InferenceSession(
        str(path), providers=["CPUExecutionProvider"]
    )
    model = request.model
    columns = {
        item.name: np.array(column.cells(lambda cell: cell or ""), object)
        if item.column.categories
        else np.array(column.cells(as_number))
        for item, column in zip(model.inputs, rows.columns, strict=True)
    }
    parts = [
        session.run(None, {name: cells[part] for name, cells in columns.items()})
        for part in slices(len(rows), _ROWS_PER_RUN)
    ]
    outputs = list(map(np.concatenate, zip(*parts, strict=True)))
    return results(model, outputs[0].tolist(), outputs[1], outputs[-1])


TARGET = ExportTarget((".onnx",), lambda request: onnx_bytes(request.model, request.hints), _run)
