"""A PMML file's fields and predicates, and the ``TreeModel`` of a tree or a rule list.

In a rule list, every rule is a child of the root.
"""

import math
import re
import xml.etree.ElementTree as ET

from hedgerow._version import __version__
from hedgerow.errors import HedgerowError
from hedgerow.export.branches import branches_of
from hedgerow.export.cards import is_one_number
from hedgerow.export.inputs import MISSING, Input
from hedgerow.export.lowered import Part
from hedgerow.export.targets.base import Request
from hedgerow.export.targets.pmml.elements import (
    INTEGER,
    NUMBER,
    TEXT,
    TYPES,
    apply,
    computed,
    field_ref,
    joined,
    mapped,
    segmentation,
    tag,
)
from hedgerow.io.cells import as_text
from hedgerow.schema import Column
from hedgerow.tree import Condition

_MISSING, _UNSEEN = "(missing)", "(unseen)"
_MOST_DEPTH = 200
"""Trees are written and read by recursion, which a deeper tree could overflow."""
_ABOUT = (
    "Each text field is first matched to a category, whatever its spelling. The first node or "
    "attribute whose predicate holds is taken, and a leaf's id is its number. "
    "Dates and times are in seconds."
)


def category_name(column: Column, code: int) -> str:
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


class Document:
    """Writes a tree or a rule list. No two fields of a PMML file may have the same name."""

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
        self.target_type = NUMBER
        if model.classes:
            self.target_type = {"optype": "categorical", "dataType": TYPES[type(model.classes[0])]}

    def _fresh(self, name: str) -> str:
        """Give a name for a new PMML field: this one, with underscores added until it is unused."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def root(self) -> ET.Element:
        model = self.model
        classes = (tag("Value", value=label) for label in model.classes)
        fields = [tag("DataField", *classes, name=self.target, **self.target_type)]
        for item in model.inputs:
            markers = (tag("Value", value=at, property="missing") for at in _markers(item))
            kind = TEXT if item.column.categories else NUMBER
            fields.append(tag("DataField", *markers, name=item.name, **kind))
        categories = [
            field for item in model.inputs if item.column.categories for field in self._lookup(item)
        ]
        return tag(
            "PMML",
            tag(
                "Header",
                tag("Application", name="hedgerow", version=__version__),
                description=_ABOUT,
            ),
            tag("DataDictionary", *fields, numberOfFields=len(fields)),
            tag("TransformationDictionary", *categories),
            self._model(),
            xmlns="http://www.dmg.org/PMML-4_4",
            version="4.4",
        )

    def _model(self) -> ET.Element:
        return self._tree(self.model.graph, self._outputs(), has_target=True)

    def _lookup(self, item: Input) -> list[ET.Element]:
        """Derive the fields that clean a text input and map it to its category.

        Scorers trim the text of elements, so each spelling is put in brackets.
        """
        key = field_ref(item.name)
        codes = dict(item.spellings)
        if item.trims:
            key = apply("replace", apply("trimBlanks", key), r"(\x20)\x20+", "$1")
        if item.lowers:
            key = apply("lowercase", key)
            codes = {text.lower(): at for text, at in codes.items()}
        is_missing = apply("isMissing", field_ref(item.name))
        key = apply("if", is_missing, _MISSING, apply("concat", "[", key, "]"))
        pairs = {f"[{text}]": category_name(item.column, code) for text, code in codes.items()}
        spelling = self._fresh(f"spelling of {item.name}")
        table = mapped(spelling, pairs | {_MISSING: _MISSING}, "spelling", "category")
        table.set("defaultValue", _UNSEEN)
        return [
            tag("DerivedField", key, name=spelling, **TEXT),
            tag("DerivedField", table, name=self.fields[item.name], **TEXT),
        ]

    def _schema(self, has_target: bool, *names: str) -> ET.Element:
        """List the fields that a model reads: the inputs, and ``names`` from earlier in a chain."""
        fields = [tag("MiningField", name=name) for name in (*self.fields, *names)]
        if has_target:
            fields.insert(0, tag("MiningField", name=self.target, usageType="target"))
        return tag("MiningSchema", *fields)

    def _outputs(self) -> list[ET.Element]:
        """Declare the prediction, the probabilities and, for a tree, the leaf and any reasons."""
        names = self.outputs
        fields = [tag("OutputField", name=names[0], feature="predictedValue", **self.target_type)]
        fields += [
            tag("OutputField", name=name, feature="probability", value=label, **NUMBER)
            for name, label in zip(names[1:], self.model.classes, strict=False)
        ]
        if self.model.has_leaf:
            leaf = names[len(fields)]
            fields.append(tag("OutputField", name=leaf, feature="entityId", **INTEGER))
            texts = dict(enumerate(self.model.reasons.texts))
            for name, numbers in zip(self.reasons, self.model.reasons.by_leaf, strict=True):
                own = {at: texts[number] for at, number in enumerate(numbers, 1) if number in texts}
                fields.append(computed(name, mapped(leaf, own, "leaf", "reason"), TEXT))
        return fields

    def _predicate(self, condition: Condition) -> ET.Element:
        field = self.fields[condition.column]
        if condition.codes is not None:
            names = [category_name(condition.feature, code) for code in condition.codes]
            if condition.or_gap:
                names.append(_MISSING)
            if condition.or_unseen:
                names.append(_UNSEEN)
            listed = tag("Array", text=" ".join(f'"{name}"' for name in names), type="string")
            among = tag("SimpleSetPredicate", listed, field=field, booleanOperator="isIn")
            return among if names else tag("False")
        limits = [("greaterThan", condition.above), ("lessOrEqual", condition.up_to)]
        if is_one_number(condition):
            limits = [("equal", condition.up_to)]
        bounds = [
            tag("SimplePredicate", field=field, operator=operator, value=limit)
            for operator, limit in limits
            if math.isfinite(limit)
        ] or [tag("SimplePredicate", field=field, operator="isNotMissing")]
        tests = [] if condition.takes_no_value else [joined("and", bounds)]
        if condition.or_gap:
            tests.insert(0, tag("SimplePredicate", field=field, operator="isMissing"))
        return joined("or", tests)

    def _all_of(self, premise: tuple[Condition, ...]) -> ET.Element:
        return joined("and", list(map(self._predicate, premise)))

    def _leaf(self, part: Part, leaf: int, predicate: ET.Element) -> ET.Element:
        values = part.values[leaf].tolist()
        if not part.leaf_classes:
            score = leaf + 1 if part.formulas else values[0]
            return tag("Node", predicate, id=leaf + 1, score=score)
        shares = (
            tag("ScoreDistribution", value=label, recordCount=share, probability=share)
            for label, share in zip(self.model.classes, values, strict=False)
        )
        label = self.model.classes[part.leaf_classes[leaf]]
        return tag("Node", predicate, *shares, id=leaf + 1, score=label)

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
            return tag("Node", predicate, *below, id=f"split {target + 1}")

        children = [self._schema(has_target)]
        if outputs:
            children.append(tag("Output", *outputs))
        if part.premises:
            rules = [
                self._leaf(part, rule, self._all_of(premise))
                for rule, premise in enumerate(part.premises)
            ]
            children.append(tag("Node", tag("True"), *rules, id="rules"))
        else:
            children.append(node(part.start, tag("True"), 0))
        function = "classification" if part.leaf_classes else "regression"
        return tag("TreeModel", *children, functionName=function)

    def _chain(self, *models: ET.Element) -> ET.Element:
        chain = segmentation("modelChain", list(models))
        return tag("MiningModel", self._schema(True), chain, functionName=self.function)
