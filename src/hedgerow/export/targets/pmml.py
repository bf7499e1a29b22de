"""PMML 4.4, for models whose rows each reach one leaf or rule.

A tree is a ``TreeModel``, and so is a rule list, with every rule a child of the root. A linear tree
is a chain of that tree, which gives the leaf, and a ``RegressionModel``, which gives its formula.
"""

import json
import math
import re
import shutil
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

from hedgerow._version import __version__
from hedgerow.errors import HedgerowError, MissingToolError, needs, quote
from hedgerow.export.branches import branches_of
from hedgerow.export.inputs import MISSING, Input
from hedgerow.export.rows import Rows
from hedgerow.export.targets.base import ExportTarget, Request, Results, as_number, results
from hedgerow.io.cells import as_text
from hedgerow.schema import Column, Value
from hedgerow.tree import Condition
from hedgerow.tree.linear.formulas import Formula

_MISSING, _UNSEEN = "(missing)", "(unseen)"
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "double"}
_NUMBER = {"optype": "continuous", "dataType": "double"}
_TEXT = {"optype": "categorical", "dataType": "string"}
_LEAF = {"optype": "categorical", "dataType": "integer"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MOST_DEPTH = 200
_ABOUT = (
    "Each text field is first matched to a category, whatever its spelling. In the tree, the first "
    "child whose predicate holds is taken, and a leaf's id is its number. "
    "Dates and times are in seconds."
)


def _tag(tag: str, *children: ET.Element, text: str | None = None, **attributes: Any) -> ET.Element:
    element = ET.Element(tag, {name: _spelled(value) for name, value in attributes.items()})
    element.extend(children)
    element.text = text
    return element


def _spelled(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _apply(function: str, *arguments: ET.Element | str | float) -> ET.Element:
    parts = (
        part
        if isinstance(part, ET.Element)
        else _tag("Constant", text=str(part), dataType=_TYPES[type(part)])
        for part in arguments
    )
    return _tag("Apply", *parts, function=function)


def _field(name: str) -> ET.Element:
    return _tag("FieldRef", field=name)


def _joined(operator: str, parts: list[ET.Element]) -> ET.Element:
    if parts[1:]:
        return _tag("CompoundPredicate", *parts, booleanOperator=operator)
    return parts[0] if parts else _tag("True" if operator == "and" else "False")


def _category(column: Column, code: int) -> str:
    """A category's name in the model: its own, unless a PMML array would garble that."""
    if code == MISSING:
        return _MISSING
    text = as_text(column.categories[code])
    return text if re.fullmatch(r"[\w.,:+/-]+( [\w.,:+/-]+)*", text) else f"(category {code + 1})"


def _markers(item: Input) -> list[float | str]:
    """List what means a missing number or date. A scorer matches words letter for letter."""
    if item.column.categories:
        return []
    words = [text for text, _ in item.spellings]
    spellings = [form for word in words for form in (word, word.upper(), word.capitalize())]
    return [*item.missing_numbers, *dict.fromkeys([*spellings, "NaN", "NaT", " "])]


class _Document:
    """Writes one model. No two fields of a PMML file may have the same name."""

    def __init__(self, request: Request) -> None:
        self.model = model = request.model
        self._taken = {item.name for item in model.inputs}
        self.outputs = list(map(self._fresh, model.output_names))
        self.target = self._fresh(request.target)
        self.fields = {
            item.name: self._fresh(f"category of {item.name}")
            if item.column.categories
            else item.name
            for item in model.inputs
        }
        self.target_type = _NUMBER
        if model.classes:
            self.target_type = {"optype": "categorical", "dataType": _TYPES[type(model.classes[0])]}

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def root(self) -> ET.Element:
        model = self.model
        classes = (_tag("Value", value=label) for label in model.classes)
        fields = [_tag("DataField", *classes, name=self.target, **self.target_type)]
        for item in model.inputs:
            markers = (_tag("Value", value=at, property="missing") for at in _markers(item))
            kind = _TEXT if item.column.categories else _NUMBER
            fields.append(_tag("DataField", *markers, name=item.name, **kind))
        categories = [
            field for item in model.inputs if item.column.categories for field in self._lookup(item)
        ]
        return _tag(
            "PMML",
            _tag(
                "Header",
                _tag("Application", name="hedgerow", version=__version__),
                description=_ABOUT,
            ),
            _tag("DataDictionary", *fields, numberOfFields=len(fields)),
            _tag("TransformationDictionary", *categories),
            self._chain() if model.formulas else self._tree(self._outputs(), has_target=True),
            xmlns="http://www.dmg.org/PMML-4_4",
            version="4.4",
        )

    def _lookup(self, item: Input) -> list[ET.Element]:
        """Scorers trim the text of elements, so no table or constant here ends in a space."""
        key, codes = _field(item.name), dict(item.spellings)
        if item.trims:
            key = _apply("replace", _apply("trimBlanks", key), r"(\x20)\x20+", "$1")
        if item.lowers:
            key, codes = _apply("lowercase", key), {text.lower(): at for text, at in codes.items()}
        is_missing = _apply("isMissing", _field(item.name))
        key = _apply("if", is_missing, _MISSING, _apply("concat", "[", key, "]"))
        pairs = {f"[{text}]": _category(item.column, code) for text, code in codes.items()}
        rows = (
            _tag("row", _tag("spelling", text=text), _tag("category", text=category))
            for text, category in (pairs | {_MISSING: _MISSING}).items()
        )
        spelling = self._fresh(f"spelling of {item.name}")
        table = _tag(
            "MapValues",
            _tag("FieldColumnPair", field=spelling, column="spelling"),
            _tag("InlineTable", *rows),
            outputColumn="category",
            defaultValue=_UNSEEN,
            dataType="string",
        )
        return [
            _tag("DerivedField", key, name=spelling, **_TEXT),
            _tag("DerivedField", table, name=self.fields[item.name], **_TEXT),
        ]

    def _schema(self, has_target: bool, *names: str) -> ET.Element:
        fields = [_tag("MiningField", name=self.target, usageType="target")] * has_target
        fields += [_tag("MiningField", name=name) for name in (*self.fields, *names)]
        return _tag("MiningSchema", *fields)

    def _outputs(self) -> list[ET.Element]:
        prediction, *shares, leaf = self.outputs
        return [
            _tag("OutputField", name=prediction, feature="predictedValue", **self.target_type),
            *(
                _tag("OutputField", name=name, feature="probability", value=label, **_NUMBER)
                for name, label in zip(shares, self.model.classes, strict=True)
            ),
            _tag("OutputField", name=leaf, feature="entityId", **_LEAF),
        ]

    def _holds(self, condition: Condition) -> ET.Element:
        field = self.fields[condition.column]
        if condition.codes is not None:
            names = [_category(condition.feature, code) for code in condition.codes]
            names += [_MISSING] * condition.or_gap + [_UNSEEN] * condition.or_unseen
            listed = _tag("Array", text=" ".join(f'"{name}"' for name in names), type="string")
            among = _tag("SimpleSetPredicate", listed, field=field, booleanOperator="isIn")
            return _joined("or", [among] * bool(names))
        bounds = [
            _tag("SimplePredicate", field=field, operator=operator, value=limit)
            for operator, limit in (
                ("greaterThan", condition.above),
                ("lessOrEqual", condition.up_to),
            )
            if math.isfinite(limit)
        ] or [_tag("SimplePredicate", field=field, operator="isNotMissing")]
        missing = [_tag("SimplePredicate", field=field, operator="isMissing")] * condition.or_gap
        return _joined("or", missing + [_joined("and", bounds)] * (not condition.takes_no_value))

    def _leaf(self, answer: int, predicate: ET.Element) -> ET.Element:
        model, values = self.model, self.model.answers[answer].tolist()
        if not model.classes:
            score = answer + 1 if model.formulas else values[0]
            return _tag("Node", predicate, id=answer + 1, score=score)
        shares = (
            _tag("ScoreDistribution", value=label, recordCount=share, probability=share)
            for label, share in zip(model.classes, values, strict=False)
        )
        label = model.classes[model.outputs[answer]]
        return _tag("Node", predicate, *shares, id=answer + 1, score=label)

    def _tree(self, outputs: list[ET.Element], has_target: bool) -> ET.Element:
        model = self.model
        branches = {} if model.premises else branches_of(model)

        def node(target: int, predicate: ET.Element, depth: int) -> ET.Element:
            if target < 0:
                return self._leaf(~target, predicate)
            if depth == _MOST_DEPTH:
                raise HedgerowError(f"PMML is limited to {_MOST_DEPTH} levels. Set max_depth.")
            below = [
                node(way.target, self._holds(way.condition), depth + 1) for way in branches[target]
            ]
            return _tag("Node", predicate, *below, id=f"split {target + 1}")

        rules = [
            self._leaf(answer, _joined("and", list(map(self._holds, premise))))
            for answer, premise in enumerate(model.premises)
        ]
        return _tag(
            "TreeModel",
            self._schema(has_target),
            _tag("Output", *outputs),
            _tag("Node", _tag("True"), *rules, id="rules")
            if rules
            else node(model.start, _tag("True"), 0),
            functionName="classification" if model.classes else "regression",
        )

    def _formula(self, formula: Formula) -> ET.Element:
        def within(value: ET.Element, low: float, high: float) -> ET.Element:
            return _apply("min", _apply("max", value, low), high)

        inputs, terms = self.model.inputs, list[ET.Element | float]()
        for position, coefficient, low, high, fill, origin, unit in formula.terms.tolist():
            cell = _field(inputs[position].name)
            value = _apply("if", _apply("isMissing", cell), fill, within(cell, low, high))
            if (origin, unit) != (0, 1):
                value = _apply("/", _apply("-", value, origin), unit)
            terms.append(_apply("*", coefficient, value))
        for position, code, effect in formula.effects.tolist():
            column = inputs[position].column
            matches = _apply("equal", _field(self.fields[column.name]), _category(column, code))
            terms.append(_apply("if", matches, effect, 0.0))
        return within(_apply("sum", formula.intercept, *terms or [0.0]), formula.low, formula.high)

    def _chain(self) -> ET.Element:
        number, answer = self._fresh("leaf number"), self._fresh("formula")

        def among(first: int, last: int) -> ET.Element:
            if first == last:
                return self._formula(self.model.formulas[first - 1])
            middle = (first + last) // 2
            earlier = _apply("lessOrEqual", _field(number), float(middle))
            return _apply("if", earlier, among(first, middle), among(middle + 1, last))

        found = _tag("OutputField", name=number, feature="predictedValue", **_NUMBER)
        found.set("isFinalResult", "false")
        formulas = _tag("DerivedField", among(1, self.model.n_leaves), name=answer, **_NUMBER)
        leaf = _tag("OutputField", _field(number), name=self.outputs[-1], **_LEAF)
        leaf.set("feature", "transformedValue")
        regression = _tag(
            "RegressionModel",
            self._schema(True, number),
            _tag("Output", self._outputs()[0], leaf),
            _tag("LocalTransformations", formulas),
            _tag(
                "RegressionTable", _tag("NumericPredictor", name=answer, coefficient=1), intercept=0
            ),
            functionName="regression",
        )
        parts = self._tree([found], has_target=False), regression
        segments = (_tag("Segment", _tag("True"), part, id=at) for at, part in enumerate(parts, 1))
        chain = _tag("Segmentation", *segments, multipleModelMethod="modelChain")
        return _tag("MiningModel", self._schema(True), chain, functionName="regression")


def _render(request: Request) -> bytes:
    if request.model.spreads:
        raise HedgerowError(
            "PMML cannot give this tree's answers exactly, as it shares a row with a missing value "
            "among its branches. Train a TreeClassifier or rules, or choose another target."
        )
    ET.indent(root := _Document(request).root())
    for row in root.iter("row"):  # on one line
        row.text = row[0].tail = row[1].tail = None
    text = ET.tostring(root, "unicode").replace("\r", "&#13;")
    if found := _NOT_XML.search(text):
        raise HedgerowError(f"A name or category holds {quote(found[0])}, which XML cannot carry.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    """pypmml reads JSON exactly, where it would round the numbers of a DataFrame."""
    pypmml, model = needs("pypmml", "pmml"), request.model
    if not shutil.which("java"):
        raise MissingToolError(
            "Running PMML needs Java. Install it (on Debian or Ubuntu: "
            "apt install default-jre-headless)."
        )
    records = [
        {
            item.name: cell if isinstance(cell, str) else as_number(cell)
            for item, cell in zip(model.inputs, row, strict=True)
            if cell is not None
        }
        for row in rows
    ]
    scored = json.loads(pypmml.Model.fromFile(str(path)).predict(json.dumps(records)))
    prediction, *shares, leaves = (
        [row.get(name) for row in scored] for name in _Document(request).outputs
    )
    return results(model, prediction, list(zip(*shares, strict=True)), leaves)


TARGET = ExportTarget((".pmml",), _render, _run)
