"""A scorecard in PMML: a ``Scorecard`` gives the total, and a ``RegressionModel`` the outputs."""

import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np

from hedgerow.export.lowered import Part, Scale
from hedgerow.export.targets.pmml.document import Document
from hedgerow.export.targets.pmml.elements import (
    INTEGER,
    TEXT,
    apply,
    computed,
    field_ref,
    mapped,
    passed_on,
    regression_table,
    segmentation,
    tag,
)


def _columns_of(part: Part) -> list[str]:
    """Name the columns that a rule list tests."""
    return list(dict.fromkeys(each.column for premise in part.premises for each in premise))


class ScorecardDocument(Document):
    def _model(self) -> ET.Element:
        """Chain the model that gives a card's total to a regression that gives its outputs."""
        model = self.model
        assert model.base is not None
        total = self._fresh("total")
        models = [self._total(model.base, total)]
        passed = [total]
        outputs = self._outputs()
        tables = [regression_table(total)]
        normalization = "exp" if model.multiplies else "none"
        if scale := model.scale:
            points = computed(self.outputs[3], field_ref(total), INTEGER)
            passed.append(label := self._fresh("class"))
            models.append(self._class_tree(scale, total, label))
            outputs[0] = computed(self.outputs[0], field_ref(label), self.target_type)
            outputs.append(points)
            positive, other = (model.classes[at] for at in (scale.positive, 1 - scale.positive))
            tables = [
                regression_table(total, scale.at_zero, scale.per_point, targetCategory=positive),
                tag("RegressionTable", intercept=0, targetCategory=other),
            ]
            normalization = "logit"
        for part, ranks in zip(model.parts, model.reasons.ranks, strict=False):
            passed.append(name := self._fresh(f"rank of {' and '.join(_columns_of(part))}"))
            models.append(self._tree(replace(part, values=np.c_[ranks]), [passed_on(name)]))
        derived = self._ranking(passed[len(passed) - len(model.reasons.ranks) :])
        for name, text in zip(self.reasons, derived[1::2], strict=True):
            outputs.append(computed(name, field_ref(text.attrib["name"]), TEXT))
        regression = tag(
            "RegressionModel",
            self._schema(True, *passed),
            tag("Output", *outputs),
            tag("LocalTransformations", *derived),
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
        ranks = list[ET.Element | float](map(field_ref, rank_fields))
        for group, first_rank, pair, pair_rank in reasons.offsets:
            is_offset = apply(
                "and",
                apply("equal", field_ref(rank_fields[pair]), float(pair_rank)),
                apply("greaterOrEqual", field_ref(rank_fields[group]), float(first_rank)),
            )
            ranks[group] = apply("if", is_offset, no_reason, ranks[group])
        fields = []
        later = ranks
        for output in self.reasons:
            name = self._fresh(f"rank of {output}")
            least = apply("min", no_reason, *later or [no_reason])
            fields.append(tag("DerivedField", least, name=name, **INTEGER))
            text = mapped(name, dict(enumerate(reasons.texts)), "rank", "reason")
            fields.append(tag("DerivedField", text, name=self._fresh(f"text of {output}"), **TEXT))
            later = [
                apply("if", apply("greaterThan", own, field_ref(name)), own, no_reason)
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
            summed = segmentation("sum", [adding, *pairs])
            adding = tag("MiningModel", self._schema(False), summed, functionName="regression")
        adding.insert(1, tag("Output", passed_on(name)))
        return adding

    def _scorecard(self, base: float, parts: list[Part]) -> ET.Element:
        """Write a ``Scorecard``. It must have a characteristic, so a base alone is a tree."""
        if not parts:
            return self._tree(Part(~0, (), np.array([[base]])), [])
        characteristics = []
        for part in parts:
            lines = zip(part.premises, part.values[:, 0].tolist(), strict=True)
            attributes = (
                tag("Attribute", self._all_of(premise), partialScore=score)
                for premise, score in lines
            )
            characteristics.append(tag("Characteristic", *attributes, name=_columns_of(part)[0]))
        return tag(
            "Scorecard",
            self._schema(False),
            tag("Characteristics", *characteristics),
            functionName="regression",
            initialScore=base,
            useReasonCodes=False,
        )

    def _class_tree(self, scale: Scale, total: str, name: str) -> ET.Element:
        """Write the tree that gives a total's class. A regression would give the likelier class."""
        classes = self.model.classes
        is_high = tag(
            "SimplePredicate", field=total, operator="greaterOrEqual", value=scale.threshold
        )
        high = tag("Node", is_high, score=classes[scale.high])
        low = tag("Node", tag("True"), score=classes[1 - scale.high])
        return tag(
            "TreeModel",
            self._schema(True, total),
            tag("Output", passed_on(name, self.target_type)),
            tag("Node", tag("True"), high, low),
            functionName="classification",
        )
