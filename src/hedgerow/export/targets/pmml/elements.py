"""The XML elements that PMML's models are built from."""

import xml.etree.ElementTree as ET
from typing import Any

from hedgerow.schema import Value

TYPES = {str: "string", bool: "boolean", int: "integer", float: "double"}
NUMBER = {"optype": "continuous", "dataType": "double"}
TEXT = {"optype": "categorical", "dataType": "string"}
INTEGER = {"optype": "categorical", "dataType": "integer"}


def tag(
    kind: str, /, *children: ET.Element, text: str | None = None, **attributes: Any
) -> ET.Element:
    element = ET.Element(kind, {name: _spelled(value) for name, value in attributes.items()})
    element.extend(children)
    element.text = text
    return element


def _spelled(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def apply(function: str, *arguments: ET.Element | Value) -> ET.Element:
    """Call a built-in PMML function. An argument that is not an element becomes a constant."""
    parts = (
        part
        if isinstance(part, ET.Element)
        else tag("Constant", text=_spelled(part), dataType=TYPES[type(part)])
        for part in arguments
    )
    return tag("Apply", *parts, function=function)


def field_ref(name: str) -> ET.Element:
    return tag("FieldRef", field=name)


def joined(operator: str, parts: list[ET.Element]) -> ET.Element:
    """Combine any number of predicates with "and" or "or"."""
    if len(parts) > 1:
        return tag("CompoundPredicate", *parts, booleanOperator=operator)
    return parts[0] if parts else tag("True" if operator == "and" else "False")


def segmentation(method: str, models: list[ET.Element]) -> ET.Element:
    segments = (tag("Segment", tag("True"), model, id=at) for at, model in enumerate(models, 1))
    return tag("Segmentation", *segments, multipleModelMethod=method)


def passed_on(name: str, kind: dict[str, str] = NUMBER) -> ET.Element:
    """Declare the output that hands a model's result to the next model of a chain."""
    return tag("OutputField", name=name, feature="predictedValue", **kind, isFinalResult=False)


def computed(name: str, expression: ET.Element, kind: dict[str, str]) -> ET.Element:
    """Declare an output that an expression computes."""
    return tag("OutputField", expression, name=name, feature="transformedValue", **kind)


def regression_table(
    field: str, intercept: float = 0, coefficient: float = 1, **attributes: Any
) -> ET.Element:
    """Write a regression on one field, which by default gives that field unchanged."""
    predictor = tag("NumericPredictor", name=field, coefficient=coefficient)
    return tag("RegressionTable", predictor, intercept=intercept, **attributes)


def mapped(field: str, texts: dict[Any, str], key_name: str, text_name: str) -> ET.Element:
    """Look a field's value up in a table of texts. A value that is not there gives no text."""
    if not texts:  # a table may not be empty
        return tag("Constant", dataType="string", missing=True)
    rows = (
        tag("row", tag(key_name, text=str(key)), tag(text_name, text=text))
        for key, text in texts.items()
    )
    return tag(
        "MapValues",
        tag("FieldColumnPair", field=field, column=key_name),
        tag("InlineTable", *rows),
        outputColumn=text_name,
        dataType="string",
    )
