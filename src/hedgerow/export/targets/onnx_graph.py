"""A model as an ONNX graph of standard operators.

ONNX's own tree operator sends a missing value down one branch, where ours may follow them all. So
a loop moves a list of (row, node, weight) triples one step at a time, and a fork adds triples.
"""

from itertools import count, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hedgerow._runtime.threads import slices
from hedgerow.codebook import Hints
from hedgerow.errors import HedgerowError, needs
from hedgerow.export.inputs import MISSING, Input, all_spellings, widened
from hedgerow.export.lowered import FORK, GraphNode, Lowered, Part, Step
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results, as_number, results
from hedgerow.export.targets.source import formula_terms
from hedgerow.io.cells import as_text
from hedgerow.schema import UNSEEN

_ROWS_PER_RUN = 2_000
"""The rows verified at once. Forks multiply a row's triples, so this bounds the memory."""
MOST_BYTES = 1 << 30
"""The limit on the size of the graph's tables. An ONNX file cannot pass 2 GB."""

_OPSET, _ML_OPSET, _IR_VERSION = 18, 2, 8
_DOUBLE, _INT64, _BOOL, _STRING = 11, 7, 9, 8


class _Builder:
    """Writes operators, giving each result a name that no column has."""

    def __init__(self, onnx: Any, prefix: str) -> None:
        self.onnx = onnx
        self.nodes = list[Any]()
        self._prefix = prefix
        self._numbers = count()

    def fresh(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = name or self.fresh()
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else ""
        self.nodes.append(
            self.onnx.helper.make_node(operator, names, [name], domain=domain, **attributes)
        )
        return name

    def constant(self, value: Any) -> str:
        return self("Constant", value=self.onnx.numpy_helper.from_array(np.asarray(value)))

    def declare(self, name: str, kind: int, shape: list[Any]) -> Any:
        return self.onnx.helper.make_tensor_value_info(name, kind, shape)


def _output_names(model: Lowered) -> list[str]:
    """Name the outputs, with underscores if a column has such a name."""
    names = ["prediction"]
    if model.classes:
        names.append("probabilities")
    if model.integer_name:
        names.append(model.integer_name)
    taken = {item.name for item in model.inputs}
    while taken.intersection(names):
        names = [f"{name}_" for name in names]
    return names


def _render(request: Request) -> bytes:
    model = request.model
    onnx = needs("onnx", "export")
    if not model.inputs or not all(item.name for item in model.inputs):
        raise HedgerowError("An ONNX model needs at least one column, and a name for each.")
    prefix = "hedgerow/"
    while any(item.name.startswith(prefix) for item in model.inputs):
        prefix += "/"
    op = _Builder(onnx, prefix)
    columns = [op("Unsqueeze", _encoded(op, item, request.hints), [1]) for item in model.inputs]
    values = op("Concat", *columns, axis=1)
    write_outputs = _tree_outputs if model.has_leaf else _card_outputs
    outputs = write_outputs(op, model, values, _output_names(model))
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


def _tree_outputs(op: _Builder, model: Lowered, values: str, names: list[str]) -> list[Any]:
    """Compute and declare the outputs of a tree or rule list from the encoded inputs."""
    tree = model.graph
    ends = _walk(op, model, tree, values)
    leaves = _leaves(op, model, values, ends)
    op("Add", leaves, 1, name=names[-1])
    leaf = op.declare(names[-1], _INT64, ["rows"])
    if model.classes:
        sums = _sums(op, tree, values, ends)
        return [*_classify(op, model, sums, tree.values.shape[1], *names[:2]), leaf]
    if tree.formulas:
        numbers = _formulas(op, model, values, leaves)
    else:
        numbers = op("Gather", tree.values[:, 0], leaves)
    return [op.declare(op("Identity", numbers, name=names[0]), _DOUBLE, ["rows"]), leaf]


def _card_outputs(op: _Builder, model: Lowered, values: str, names: list[str]) -> list[Any]:
    """Compute and declare the outputs of a scorecard from the encoded inputs."""
    column = _sums(op, model.graph, values, _walk(op, model, model.graph, values))
    total = op("Squeeze", column, [1])
    if not (scale := model.scale):
        numbers = op("Exp" if model.multiplies else "Identity", total, name=names[0])
        return [op.declare(numbers, _DOUBLE, ["rows"])]
    log_odds = op("Add", scale.at_zero, op("Mul", scale.per_point, column))
    signs = np.where(np.arange(2) == scale.positive, -1.0, 1.0)
    op("Div", 1.0, op("Add", 1.0, op("Exp", op("Mul", log_odds, signs))), name=names[1])
    is_high = op("Cast", op("GreaterOrEqual", total, float(scale.threshold)), to=_INT64)
    return [
        _label(op, model, (1 - scale.high, scale.high), is_high, names[0]),
        op.declare(names[1], _DOUBLE, ["rows", 2]),
        op.declare(op("Cast", total, to=_INT64, name=names[2]), _INT64, ["rows"]),
    ]


def _label(op: _Builder, model: Lowered, order: tuple[int, ...], choice: str, name: str) -> Any:
    """Add the graph's output of each row's predicted label.

    The tensor named ``choice`` holds each row's index into ``order``, which lists the classes.
    """
    is_text = isinstance(model.classes[0], str)
    labels = np.array([model.classes[position] for position in order], object if is_text else None)
    op("Gather", labels, choice, name=name)
    return op.declare(name, op.onnx.helper.np_dtype_to_tensor_dtype(labels.dtype), ["rows"])


def _classify(
    op: _Builder, model: Lowered, sums: str, width: int, label_name: str, shares_name: str
) -> list[Any]:
    """Output the class and the probabilities, from ``width`` probabilities and expected payoffs."""
    n_classes = len(model.classes)
    op("Slice", sums, [0], [n_classes], [1], name=shares_name)
    scores = op("Gather", sums, width - n_classes + np.array(model.decision.preference), axis=1)
    highest = op("ReduceMax", scores, [1])
    margin: str | float = model.decision.tolerance
    if len(model.decision.payoffs):
        margin = op("Mul", op("Abs", highest), margin)
    best = op("GreaterOrEqual", scores, op("Sub", highest, margin))
    first = op("ArgMax", op("Cast", best, to=op.onnx.TensorProto.INT32), axis=1, keepdims=0)
    return [
        _label(op, model, model.decision.preference, first, label_name),
        op.declare(shares_name, _DOUBLE, ["rows", n_classes]),
    ]


def _formulas(op: _Builder, model: Lowered, values: str, leaves: str) -> str:
    """Evaluate each row's leaf formula, one term at a time. Short formulas are padded."""
    graph = model.graph
    terms = list(map(formula_terms, graph.formulas))
    by_category = np.array([bool(item.column.categories) for item in model.inputs])

    def of_leaf(table: Any) -> list[str]:
        return [op("Gather", column, leaves) for column in np.array(table, float).T]

    total, lowest, highest = of_leaf([formula[:3] for formula in graph.formulas])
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
        total = op("Add", total, op("Mul", coefficient, amount))
    return op("Min", op("Max", total, lowest), highest)


def _leaves(op: _Builder, model: Lowered, values: str, ends: list[str]) -> str:
    """Find the index of each row's first leaf with the largest share."""
    graph = model.graph
    if not graph.has_forks:
        return ends[1]
    rows, nodes, weights = (
        _walk(op, model, graph.without_stops(), values) if graph.resumes else ends
    )
    n_rows = op("Shape", values, end=1)
    largest = op("ScatterElements", op("Expand", 0.0, n_rows), rows, weights, reduction="max")
    ties = op("GreaterOrEqual", weights, op("Sub", op("Gather", largest, rows), 1e-12))
    nowhere = op("Expand", graph.n_leaves, n_rows)
    tied = op("Where", ties, nodes, graph.n_leaves)
    return op("ScatterElements", nowhere, rows, tied, reduction="min")


def _encoded(op: _Builder, item: Input, hints: Hints) -> str:
    """Encode a column as doubles, NaN if missing. ONNX cannot trim, so padded text is listed."""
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
        values = op("Cast", codes, to=_DOUBLE)
        missing = (float(MISSING),)
    for marker in missing:
        values = op("Where", op("Equal", values, marker), np.nan, values)
    return values


class _Row(NamedTuple):
    """A node in the loop's tables: a leaf that leads to itself, a split, or a two-way fork."""

    input: int = 0
    by_category: bool = False
    low: float = np.inf
    high: float = np.inf
    routes: Any = ()
    """The target of a missing value, then those of each code, or of the values up to ``low``,
    up to ``high`` and beyond."""
    share: float = 1.0
    second: int = -1
    """The second target of a fork."""
    second_share: float = 0.0


def _tables(model: Lowered, graph: Part) -> dict[str, Any]:
    """Make the loop's tables, with a row for each leaf and then for each node.

    A fork of over two steps, or a numeric split of over three, is halved into extra rows.
    """
    n_values = len(graph.values)
    rows = [_Row(routes=[leaf, leaf]) for leaf in range(n_values)]
    extra_rows = list[_Row]()

    def number(target: int) -> int:
        return ~target if target < 0 else n_values + target

    def added(row: _Row) -> int:
        extra_rows.append(row)
        return n_values + len(graph.nodes) + len(extra_rows) - 1

    def halves(steps: tuple[Step, ...]) -> list[tuple[Step, ...]]:
        return [steps[: len(steps) // 2], steps[len(steps) // 2 :]]

    def fork(steps: tuple[Step, ...]) -> _Row:
        (share, first), (second_share, second) = (
            (1.0, added(fork(half))) if len(half) > 1 else (half[0][0], number(half[0][1]))
            for half in halves(steps)
        )
        return _Row(routes=[first, first], share=share, second=second, second_share=second_share)

    def split(node: GraphNode) -> _Row:
        limits = [limit for limit, _ in node.steps]
        targets = [number(to) for _, to in node.steps]
        on_missing = number(node.on_missing)
        if n_categories := len(model.inputs[node.input].column.categories):
            routes = np.take(targets, np.searchsorted(limits, np.arange(UNSEEN, n_categories)))
            return _Row(node.input, True, routes=np.append(on_missing, routes).astype(np.int32))
        if len(limits) > 3:
            limits = [limits[len(limits) // 2 - 1], np.inf]
            targets = [added(split(node._replace(steps=half))) for half in halves(node.steps)]
        high = limits[min(1, len(limits) - 1)]
        return _Row(node.input, False, limits[0], high, [on_missing, *targets])

    size = graph.values.nbytes
    for node in graph.nodes:
        rows.append(fork(node.steps) if node.input == FORK else split(node))
        size += 4 * len(rows[-1].routes)
        if size > MOST_BYTES:
            raise HedgerowError(
                f"This model's ONNX tables would pass the limit of {MOST_BYTES:,} bytes. "
                "Choose another target."
            )
    columns = zip(*rows, *extra_rows, strict=True)
    tables: dict[str, Any] = dict(zip(_Row._fields, columns, strict=True))
    sizes = np.array(list(map(len, tables["routes"])))
    return tables | {
        "first_route": np.cumsum(sizes) - sizes,
        "routes": np.concatenate(tables["routes"], dtype=np.int32),
        "start": number(graph.start),
    }


def _walk(op: _Builder, model: Lowered, graph: Part, values: str) -> list[str]:
    """Walk all rows through a graph. Return the rows, leaves and weights of the final triples."""
    tables = {name: op.constant(table) for name, table in _tables(model, graph).items()}
    n_rows = op("Shape", values, end=1)
    flat = op("Reshape", values, [-1])
    rows = op("Range", 0, op("Squeeze", n_rows), 1)
    first = [rows, op("Expand", tables["start"], n_rows), op("Expand", 1.0, n_rows)]
    outer = op.nodes
    op.nodes = []
    state = [op.fresh() for _ in range(5)]
    results = _step(op, len(model.inputs), len(graph.values), tables, flat, *state[2:])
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


def _sums(op: _Builder, graph: Part, values: str, ends: list[str]) -> str:
    """Add up the weighted values of the leaves that each row reaches."""
    rows, nodes, weights = ends
    width = graph.values.shape[1]
    n_rows = op("Shape", values, end=1)
    parts = op("Mul", op("Gather", graph.values, nodes), op("Unsqueeze", weights, [1]))
    zeros = op("Expand", 0.0, op("Concat", n_rows, [width], axis=0))
    # ScatterElements, as onnxruntime's ScatterND loses updates when threads share a row.
    positions = op("Expand", op("Unsqueeze", rows, [1]), [1, width])
    return op("ScatterElements", zeros, positions, parts, axis=0, reduction="add")


def _step(
    op: _Builder,
    n_inputs: int,
    n_leaves: int,
    tables: dict[str, str],
    values: str,
    rows: str,
    nodes: str,
    weights: str,
) -> list[str]:
    """Move each triple one step. Return whether any has yet to reach a leaf, and the triples."""

    def of(name: str) -> str:
        return op("Gather", tables[name], nodes)

    value = op("Gather", values, op("Add", op("Mul", rows, n_inputs), of("input")))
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
    return [op("GreaterOrEqual", furthest, n_leaves), *moved]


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
    batches = [
        session.run(None, {name: cells[part] for name, cells in columns.items()})
        for part in slices(len(rows), _ROWS_PER_RUN)
    ]
    predictions, *others = map(np.concatenate, zip(*batches, strict=True))
    numbers = [column for output in others for column in output.reshape(len(rows), -1).T]
    return results(model, [predictions.tolist(), *numbers])


TARGET = ExportTarget((".onnx",), _render, _run)
