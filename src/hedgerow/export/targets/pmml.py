"""PMML 4.4, for models whose rows each reach one leaf or rule.

A tree is a ``TreeModel``, and so is a rule list, with every rule a child of the root. A linear tree
is a chain of that tree, which gives the leaf, and a ``RegressionModel``, which gives its formula.
A scorecard is a chain of a ``Scorecard``, which gives the total, and a ``RegressionModel``.
"""

import json
import math
import re
import shutil
import xml.etree.ElementTree as ET
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow._version import __version__
from hedgerow.errors import HedgerowError, MissingToolError, needs, quote
from hedgerow.export.branches import branches_of
from hedgerow.export.cards import is_one_number
from hedgerow.export.inputs import MISSING, Input
from hedgerow.export.lowered import Part, Scale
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
_INTEGER = {"optype": "categorical", "dataType": "integer"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_MOST_DEPTH = 200
"""Trees are written and read by recursion, which a deeper tree could overflow."""
_ABOUT = (
    "Each text field is first matched to a category, whatever its spelling. The first node or "
    "attribute whose predicate holds is taken, and a leaf's id is its number. "
    "Dates and times are in seconds."
)


def _tag(tag: str, *children: ET.Element, text: str | None = None, **attributes: Any) -> ET.Element:
    element = ET.Element(tag, {name: _spelled(value) for name, value in attributes.items()})
    element.extend(children)
    element.text = text
    return element


def _spelled(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _apply(function: str, *arguments: ET.Element | Value) -> ET.Element:
    """Call a built-in PMML function. An argument that is not an element becomes a constant."""
    parts = (
        part
        if isinstance(part, ET.Element)
        else _tag("Constant", text=_spelled(part), dataType=_TYPES[type(part)])
        for part in arguments
    )
    return _tag("Apply", *parts, function=function)


def _field(name: str) -> ET.Element:
    return _tag("FieldRef", field=name)


def _joined(operator: str, parts: list[ET.Element]) -> ET.Element:
    """Combine any number of predicates with "and" or "or"."""
    if len(parts) > 1:
        return _tag("CompoundPredicate", *parts, booleanOperator=operator)
    return parts[0] if parts else _tag("True" if operator == "and" else "False")


def _segmentation(method: str, models: list[ET.Element]) -> ET.Element:
    segments = (_tag("Segment", _tag("True"), model, id=at) for at, model in enumerate(models, 1))
    return _tag("Segmentation", *segments, multipleModelMethod=method)


def _passed_on(name: str, kind: dict[str, str] = _NUMBER) -> ET.Element:
    """Declare the output that hands a model's result to the next model of a chain."""
    return _tag("OutputField", name=name, feature="predictedValue", **kind, isFinalResult=False)


def _computed(name: str, expression: ET.Element, kind: dict[str, str]) -> ET.Element:
    """Declare an output that an expression computes."""
    return _tag("OutputField", expression, name=name, feature="transformedValue", **kind)


def _regression_table(
    field: str, intercept: float = 0, coefficient: float = 1, **attributes: Any
) -> ET.Element:
    """Write a regression on one field, which by default gives that field unchanged."""
    predictor = _tag("NumericPredictor", name=field, coefficient=coefficient)
    return _tag("RegressionTable", predictor, intercept=intercept, **attributes)


def _mapped(field: str, texts: dict[Any, str], key_name: str, text_name: str) -> ET.Element:
    """Look a field's value up in a table of texts. A value that is not there gives no text."""
    if not texts:  # a table may not be empty
        return _tag("Constant", dataType="string", missing=True)
    rows = (
        _tag("row", _tag(key_name, text=str(key)), _tag(text_name, text=text))
        for key, text in texts.items()
    )
    return _tag(
        "MapValues",
        _tag("FieldColumnPair", field=field, column=key_name),
        _tag("InlineTable", *rows),
        outputColumn=text_name,
        dataType="string",
    )


def _columns_of(part: Part) -> list[str]:
    """Name the columns that a rule list tests."""
    return list(dict.fromkeys(each.column for premise in part.premises for each in premise))


def _category(column: Column, code: int) -> str:
    """Name a category in the file: by its own text, unless a PMML array would garble that."""
    if code == MISSING:
        return _MISSING
    text = as_text(column.categories[code])
    return text if re.fullmatch(r"[\w.,:+/-]+( [\w.,:+/-]+)*", text) else f"(category {code + 1})"


def _markers(item: Input) -> list[float | str]:
    """List the values that mean a missing number or date. Scorers match words exactly."""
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
        self.reasons = self.outputs[len(self.outputs) - model.reasons.n :]
        self.target = self._fresh(request.target)
        self.fields = {
            item.name: self._fresh(f"category of {item.name}")
            if item.column.categories
            else item.name
            for item in model.inputs
        }
        self.function = "classification" if model.classes else "regression"
        self.target_type = _NUMBER
        if model.classes:
            self.target_type = {"optype": "categorical", "dataType": _TYPES[type(model.classes[0])]}

    def _fresh(self, name: str) -> str:
        """Reserve a field's name, with underscores added until no other field has it."""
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
            self._model(),
            xmlns="http://www.dmg.org/PMML-4_4",
            version="4.4",
        )

    def _model(self) -> ET.Element:
        if self.model.base is not None:
            return self._card(self.model.base)
        if self.model.graph.formulas:
            return self._linear_tree(self.model.graph)
        return self._tree(self.model.graph, self._outputs(), has_target=True)

    def _lookup(self, item: Input) -> list[ET.Element]:
        """Derive the fields that clean a text input and map it to its category.

        Scorers trim the text of elements, so each spelling is put in brackets.
        """
        key = _field(item.name)
        codes = dict(item.spellings)
        if item.trims:
            key = _apply("replace", _apply("trimBlanks", key), r"(\x20)\x20+", "$1")
        if item.lowers:
            key = _apply("lowercase", key)
            codes = {text.lower(): at for text, at in codes.items()}
        is_missing = _apply("isMissing", _field(item.name))
        key = _apply("if", is_missing, _MISSING, _apply("concat", "[", key, "]"))
        pairs = {f"[{text}]": _category(item.column, code) for text, code in codes.items()}
        spelling = self._fresh(f"spelling of {item.name}")
        table = _mapped(spelling, pairs | {_MISSING: _MISSING}, "spelling", "category")
        table.set("defaultValue", _UNSEEN)
        return [
            _tag("DerivedField", key, name=spelling, **_TEXT),
            _tag("DerivedField", table, name=self.fields[item.name], **_TEXT),
        ]

    def _schema(self, has_target: bool, *names: str) -> ET.Element:
        """List the fields that a model reads: the inputs, and ``names`` from earlier in a chain."""
        fields = [_tag("MiningField", name=name) for name in (*self.fields, *names)]
        if has_target:
            fields.insert(0, _tag("MiningField", name=self.target, usageType="target"))
        return _tag("MiningSchema", *fields)

    def _outputs(self) -> list[ET.Element]:
        """Declare the prediction, the probabilities and, for a tree, the leaf and any reasons."""
        names = self.outputs
        fields = [_tag("OutputField", name=names[0], feature="predictedValue", **self.target_type)]
        fields += [
            _tag("OutputField", name=name, feature="probability", value=label, **_NUMBER)
            for name, label in zip(names[1:], self.model.classes, strict=False)
        ]
        if self.model.has_leaf:
            leaf = names[len(fields)]
            fields.append(_tag("OutputField", name=leaf, feature="entityId", **_INTEGER))
            texts = dict(enumerate(self.model.reasons.texts))
            for name, numbers in zip(self.reasons, self.model.reasons.by_leaf, strict=True):
                own = {at: texts[number] for at, number in enumerate(numbers, 1) if number in texts}
                fields.append(_computed(name, _mapped(leaf, own, "leaf", "reason"), _TEXT))
        return fields

    def _predicate(self, condition: Condition) -> ET.Element:
        field = self.fields[condition.column]
        if condition.codes is not None:
            names = [_category(condition.feature, code) for code in condition.codes]
            if condition.or_gap:
                names.append(_MISSING)
            if condition.or_unseen:
                names.append(_UNSEEN)
            listed = _tag("Array", text=" ".join(f'"{name}"' for name in names), type="string")
            among = _tag("SimpleSetPredicate", listed, field=field, booleanOperator="isIn")
            return among if names else _tag("False")
        limits = [("greaterThan", condition.above), ("lessOrEqual", condition.up_to)]
        if is_one_number(condition):
            limits = [("equal", condition.up_to)]
        bounds = [
            _tag("SimplePredicate", field=field, operator=operator, value=limit)
            for operator, limit in limits
            if math.isfinite(limit)
        ] or [_tag("SimplePredicate", field=field, operator="isNotMissing")]
        tests = [] if condition.takes_no_value else [_joined("and", bounds)]
        if condition.or_gap:
            tests.insert(0, _tag("SimplePredicate", field=field, operator="isMissing"))
        return _joined("or", tests)

    def _all_of(self, premise: tuple[Condition, ...]) -> ET.Element:
        return _joined("and", list(map(self._predicate, premise)))

    def _leaf(self, part: Part, leaf: int, predicate: ET.Element) -> ET.Element:
        values = part.values[leaf].tolist()
        if not part.leaf_classes:
            score = leaf + 1 if part.formulas else values[0]
            return _tag("Node", predicate, id=leaf + 1, score=score)
        shares = (
            _tag("ScoreDistribution", value=label, recordCount=share, probability=share)
            for label, share in zip(self.model.classes, values, strict=False)
        )
        label = self.model.classes[part.leaf_classes[leaf]]
        return _tag("Node", predicate, *shares, id=leaf + 1, score=label)

    def _tree(self, part: Part, outputs: list[ET.Element], has_target: bool = False) -> ET.Element:
        """Write one part as a ``TreeModel``."""
        branches = {} if part.premises else branches_of(part, self.model.inputs)

        def node(target: int, predicate: ET.Element, depth: int) -> ET.Element:
            if target < 0:
                return self._leaf(part, ~target, predicate)
            if depth == _MOST_DEPTH:
                raise HedgerowError(f"PMML is limited to {_MOST_DEPTH} levels. Set max_depth.")
            below = [
                node(branch.target, self._predicate(branch.condition), depth + 1)
                for branch in branches[target]
            ]
            return _tag("Node", predicate, *below, id=f"split {target + 1}")

        children = [self._schema(has_target)]
        if outputs:
            children.append(_tag("Output", *outputs))
        if part.premises:
            rules = [
                self._leaf(part, rule, self._all_of(premise))
                for rule, premise in enumerate(part.premises)
            ]
            children.append(_tag("Node", _tag("True"), *rules, id="rules"))
        else:
            children.append(node(part.start, _tag("True"), 0))
        function = "classification" if part.leaf_classes else "regression"
        return _tag("TreeModel", *children, functionName=function)

    def _formula(self, formula: Formula) -> ET.Element:
        def within(value: ET.Element, low: float, high: float) -> ET.Element:
            return _apply("min", _apply("max", value, low), high)

        inputs = self.model.inputs
        terms = list[ET.Element | float]()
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

    def _linear_tree(self, tree: Part) -> ET.Element:
        """Chain a tree that gives the leaf's number to a regression that applies its formula."""
        number = self._fresh("leaf number")
        result = self._fresh("formula")

        def among(first: int, last: int) -> ET.Element:
            if first == last:
                return self._formula(tree.formulas[first - 1])
            middle = (first + last) // 2
            earlier = _apply("lessOrEqual", _field(number), float(middle))
            return _apply("if", earlier, among(first, middle), among(middle + 1, last))

        formulas = _tag("DerivedField", among(1, tree.n_leaves), name=result, **_NUMBER)
        leaf = _computed(self.outputs[-1], _field(number), _INTEGER)
        regression = _tag(
            "RegressionModel",
            self._schema(True, number),
            _tag("Output", self._outputs()[0], leaf),
            _tag("LocalTransformations", formulas),
            _regression_table(result),
            functionName="regression",
        )
        return self._chain(self._tree(tree, [_passed_on(number)]), regression)

    def _card(self, base: float) -> ET.Element:
        """Chain the model that gives a card's total to a regression that gives its outputs."""
        model = self.model
        total = self._fresh("total")
        models = [self._total(base, total)]
        passed = [total]
        outputs = self._outputs()
        tables = [_regression_table(total)]
        normalization = "exp" if model.multiplies else "none"
        if scale := model.scale:
            points = _computed(self.outputs[3], _field(total), _INTEGER)
            passed.append(label := self._fresh("class"))
            models.append(self._class_tree(scale, total, label))
            outputs[0] = _computed(self.outputs[0], _field(label), self.target_type)
            outputs.append(points)
            positive, other = (model.classes[at] for at in (scale.positive, 1 - scale.positive))
            tables = [
                _regression_table(total, scale.at_zero, scale.per_point, targetCategory=positive),
                _tag("RegressionTable", intercept=0, targetCategory=other),
            ]
            normalization = "logit"
        for part, ranks in zip(model.parts, model.reasons.ranks, strict=False):
            passed.append(name := self._fresh(f"rank of {' and '.join(_columns_of(part))}"))
            models.append(self._tree(replace(part, values=np.c_[ranks]), [_passed_on(name)]))
        derived = self._ranking(passed[len(passed) - len(model.reasons.ranks) :])
        for name, text in zip(self.reasons, derived[1::2], strict=True):
            outputs.append(_computed(name, _field(text.attrib["name"]), _TEXT))
        regression = _tag(
            "RegressionModel",
            self._schema(True, *passed),
            _tag("Output", *outputs),
            _tag("LocalTransformations", *derived),
            *tables,
            functionName=self.function,
            normalizationMethod=normalization,
        )
        return self._chain(*models, regression)

    def _ranking(self, rank_fields: list[str]) -> list[ET.Element]:
        """Derive the rank and then the text of each reason: the lowest ranks of a row's lines.

        A ``Scorecard`` has reason codes of its own, but they cannot name pairs, and scorers differ
        on ties and on what they give for a row with too few.
        """
        reasons = self.model.reasons
        no_reason = float(len(reasons.texts))
        ranks = list[ET.Element | float](map(_field, rank_fields))
        for group, first_rank, pair, pair_rank in reasons.offsets:
            is_offset = _apply(
                "and",
                _apply("equal", _field(rank_fields[pair]), float(pair_rank)),
                _apply("greaterOrEqual", _field(rank_fields[group]), float(first_rank)),
            )
            ranks[group] = _apply("if", is_offset, no_reason, ranks[group])
        fields = []
        later = ranks
        for output in self.reasons:
            name = self._fresh(f"rank of {output}")
            least = _apply("min", no_reason, *later or [no_reason])
            fields.append(_tag("DerivedField", least, name=name, **_INTEGER))
            text = _mapped(name, dict(enumerate(reasons.texts)), "rank", "reason")
            fields.append(
                _tag("DerivedField", text, name=self._fresh(f"text of {output}"), **_TEXT)
            )
            later = [
                _apply("if", _apply("greaterThan", own, _field(name)), own, no_reason)
                for own in ranks
            ]
        return fields

    def _total(self, base: float, name: str) -> ET.Element:
        """Write the model that adds a card's base and lines, and passes the sum on as ``name``.

        A ``Scorecard`` may test only one column at a time, so each pair is a tree beside it.
        """
        model = self.model
        parts = [replace(part, values=model.addends(part.values)) for part in model.parts]
        columns = [part for part in parts if len(_columns_of(part)) == 1]
        pairs = [self._tree(part, []) for part in parts if len(_columns_of(part)) != 1]
        adding = self._scorecard(float(model.addends(base)), columns)
        if pairs:
            summed = _segmentation("sum", [adding, *pairs])
            adding = _tag("MiningModel", self._schema(False), summed, functionName="regression")
        adding.insert(1, _tag("Output", _passed_on(name)))
        return adding

    def _scorecard(self, base: float, parts: list[Part]) -> ET.Element:
        """Write a ``Scorecard``. It must have a characteristic, so a base alone is a tree."""
        if not parts:
            return self._tree(Part(~0, (), np.array([[base]])), [])
        characteristics = []
        for part in parts:
            lines = zip(part.premises, part.values[:, 0].tolist(), strict=True)
            attributes = (
                _tag("Attribute", self._all_of(premise), partialScore=score)
                for premise, score in lines
            )
            characteristics.append(_tag("Characteristic", *attributes, name=_columns_of(part)[0]))
        return _tag(
            "Scorecard",
            self._schema(False),
            _tag("Characteristics", *characteristics),
            functionName="regression",
            initialScore=base,
            useReasonCodes=False,
        )

    def _class_tree(self, scale: Scale, total: str, name: str) -> ET.Element:
        """Write the tree that gives a total's class. A regression would give the likelier class."""
        classes = self.model.classes
        is_high = _tag(
            "SimplePredicate", field=total, operator="greaterOrEqual", value=scale.threshold
        )
        high = _tag("Node", is_high, score=classes[scale.high])
        low = _tag("Node", _tag("True"), score=classes[1 - scale.high])
        return _tag(
            "TreeModel",
            self._schema(True, total),
            _tag("Output", _passed_on(name, self.target_type)),
            _tag("Node", _tag("True"), high, low),
            functionName="classification",
        )

    def _chain(self, *models: ET.Element) -> ET.Element:
        chain = _segmentation("modelChain", list(models))
        return _tag("MiningModel", self._schema(True), chain, functionName=self.function)


def _render(request: Request) -> bytes:
    if request.model.spreads:
        raise HedgerowError(
            "PMML cannot give this tree's predictions exactly, as it shares a row with a missing "
            "value among its branches. Train a TreeClassifier or rules, or choose another target."
        )
    root = _Document(request).root()
    ET.indent(root)
    for row in root.iter("row"):  # on one line
        row.text = row[0].tail = row[1].tail = None
    text = ET.tostring(root, "unicode").replace("\r", "&#13;")
    if found := _NOT_XML.search(text):
        raise HedgerowError(f"A name or category holds {quote(found[0])}, which XML cannot carry.")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _run(request: Request, path: Path, rows: Rows) -> Results:
    """Score rows with pypmml. They go as JSON, as it would round the numbers of a DataFrame."""
    pypmml = needs("pypmml", "pmml")
    model = request.model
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
    names = _Document(request).outputs
    return results(model, [[row.get(name) for row in scored] for name in names])


TARGET = ExportTarget((".pmml",), _render, _run, gives_reasons=True)
