"""Formatting the training counts of a node or a rule as text."""

from collections.abc import Mapping

from hedgerow.schema import Value, printable


def rows_text(weight: float) -> str:
    return f"{weight:,.2f}".removesuffix(".00") + (" row" if weight == 1 else " rows")


def weight_text(weight: float) -> str:
    return f"{weight:.2f}".rstrip("0").rstrip(".")


def counts_text(counts: Mapping[Value, float], most: int = 10) -> str:
    """Format class counts as in "Yes: 9, No: 5", heaviest first, omitting any that round to 0."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown: list[tuple[Value, float]] = [item for item in ranked if item[1] >= 0.005] or ranked[:1]
    if len(shown) > most:
        rest = [weight for _, weight in shown[most - 1 :]]
        shown[most - 1 :] = [(f"{len(rest)} others", sum(rest))]
    return ", ".join(f"{printable(label)}: {weight_text(weight)}" for label, weight in shown)


def rates_text(
    counts: Mapping[Value, float], positive: int | None, most: int = 6, size: str | None = None
) -> str:
    """Format the number of rows, with the positive class's rate or else the main class shares."""
    total = sum(counts.values())
    labels = list(counts)
    rows = size or rows_text(total)
    if positive is not None:
        label = labels[positive]
        return f"{rows}, {counts[label] / (total or 1):.1%} {printable(label)}"
    if len(labels) > most:
        least = max(sorted(counts.values())[-most], 0.005 * total)
        labels = [label for label in labels if counts[label] >= least][:most]
    shares = (f"{counts[label] / (total or 1):.0%} {printable(label)}" for label in labels)
    return ", ".join([rows, *shares])
