"""A linear tree in PMML: a ``TreeModel`` gives the leaf, and a ``RegressionModel`` its formula."""

import xml.etree.ElementTree as ET

from hedgerow.export.targets.pmml.document import Document, category_name
from hedgerow.export.targets.pmml.elements import (
    INTEGER,
    NUMBER,
    apply,
    computed,
    field_ref,
    passed_on,
    regression_table,
    tag,
)
from hedgerow.tree.linear.formulas import Formula


class LinearTreeDocument(Document):
    def _formula(self, formula: Formula) -> ET.Element:
        def within(value: ET.Element, low: float, high: float) -> ET.Element:
            return apply("min", apply("max", value, low), high)

        inputs = self.model.inputs
        terms = list[ET.Element | float]()
        for position, coefficient, low, high, fill, origin, unit in formula.terms.tolist():
            cell = field_ref(inputs[position].name)
            value = apply("if", apply("isMissing", cell), fill, within(cell, low, high))
            if (origin, unit) != (0, 1):
                value = apply("/", apply("-", value, origin), unit)
            terms.append(apply("*", coefficient, value))
        for position, code, effect in formula.effects.tolist():
            column = inputs[position].column
            matches = apply(
                "equal", field_ref(self.fields[column.name]), category_name(column, code)
            )
            terms.append(apply("if", matches, effect, 0.0))
        return within(apply("sum", formula.intercept, *terms or [0.0]), formula.low, formula.high)

    def _model(self) -> ET.Element:
        """Chain a tree that gives the leaf's number to a regression that applies its formula."""
        tree = self.model.graph
        number = self._fresh("leaf number")
        result = self._fresh("formula")

        def among(first: int, last: int) -> ET.Element:
            if first == last:
                return self._formula(tree.formulas[first - 1])
            middle = (first + last) // 2
            earlier = apply("lessOrEqual", field_ref(number), float(middle))
            return apply("if", earlier, among(first, middle), among(middle + 1, last))

        formulas = tag("DerivedField", among(1, tree.n_leaves), name=result, **NUMBER)
        leaf = computed(self.outputs[-1], field_ref(number), INTEGER)
        regression = tag(
            "RegressionModel",
            self._schema(True, number),
            tag("Output", self._outputs()[0], leaf),
            tag("LocalTransformations", formulas),
            regression_table(result),
            functionName="regression",
        )
        return self._chain(self._tree(tree, [passed_on(number)]), regression)
