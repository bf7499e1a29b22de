"""Formatting the training counts of a node or a rule as text."""

from collections.abc import Mapping

import numpy as np

from hedgerow.core.decisions import Outputs, overruling
from hedgerow.io.text import number_text
from hedgerow.schema import Label, Schema, Value, printable


def rows_text(weight: float, schema: Schema) -> str:
    """Format a training weight as a number of rows, or as a weight if that is what it sums."""
    if schema.has_exposure:
        return f"exposure {number_text(weight)}"
    if schema.is_weighted and schema.weight_kind != "counts":
        return f"weight {number_text(weight)}"
    return f"{weight:,.2f}".removesuffix(".00") + (" row" if weight == 1 else " rows")


def weight_text(weight: float) -> str:
    return f"{weight:.2f}".rstrip("0").rstrip(".")


def counts_text(counts: Mapping[Value, float], target: str, most: int = 10) -> str:
    """Format class counts as in "Yes: 9, No: 5", heaviest first, omitting any that round to 0."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    kept = [item for item in ranked if item[1] >= 0.005] or ranked[:1]
    shown = [(class_text(label, target), weight) for label, weight in kept]
    if len(shown) > most:
        rest = [weight for _, weight in shown[most - 1 :]]
        shown[most - 1 :] = [(f"{len(rest)} others", sum(rest))]
    return ", ".join(f"{name}: {weight_text(weight)}" for name, weight in shown)


def class_text(label: Label, target: str) -> str:
    """Name a class. A label that is no word, such as 1 or True, follows the target's name."""
    text = printable(label)
    if any(map(str.isalpha, text)) and text not in ("True", "False"):
        return text
    return f"{printable(target)} = {text}"


def rates_text(counts: Mapping[Value, float], schema: Schema, most: int = 6) -> str:
    """Format the number of rows, with the positive class's rate or else the main class shares."""
    total = sum(counts.values())
    labels = list(counts)
    rows = rows_text(total, schema)
    if schema.positive is not None:
        label = labels[schema.positive]
        return f"{rows}, {counts[label] / (total or 1):.1%} {class_text(label, schema.target_name)}"
    if len(labels) > most:
        least = max(sorted(counts.values())[-most], 0.005 * total)
        labels = [label for label in labels if counts[label] >= least][:most]
    shares = (
        f"{counts[label] / (total or 1):.0%} {class_text(label, schema.target_name)}"
        for label in labels
    )
    return ", ".join([rows, *shares])


def causes_text(outputs: Outputs, index: int, counts: Mapping[Value, float], schema: Schema) -> str:
    """Give the clauses that follow printed counts to say why the prediction departs from them.

    Smoothing moves nearly every probability a little, so it is named only if it changes the class.
    """
    weights = np.array(list(counts.values()))
    mover = outputs.mover(index, weights, schema.positive)
    cause = outputs.departure(index, weights)
    if schema.positive is None:  # one figure could not stand for the probabilities of all
        return f"; by {cause}" if cause else ""
    causes = []
    if mover and (mover != "smoothing" or cause == mover):
        causes.append(f"{mover}, to {outputs.probability(index, schema.positive):.1%}")
    if cause not in (None, mover, *causes):
        causes.append(str(cause))
    return "".join(f"; by {each}" for each in causes)


def adjustments(
    outputs: Outputs, index: int, counts: Mapping[Value, float], schema: Schema
) -> list[str]:
    """Give the lines of a picture or table that say how a prediction differs from its counts."""
    lines = []
    if mover := outputs.mover(index, np.array(list(counts.values())), schema.positive):
        lines.append(f"probability {outputs.probability(index, schema.positive):.1%} by {mover}")
    if cause := overruling(outputs.classes[index], outputs.values[index], outputs.cutoff):
        lines.append(f"answer by {cause}")
    return lines
