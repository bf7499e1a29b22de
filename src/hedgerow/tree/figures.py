"""What was counted at a node or by a rule, in words."""

from collections.abc import Mapping

from hedgerow.schema import Value, printable


def rows_text(weight: float) -> str:
    return f"{weight:,.2f}".removesuffix(".00") + " row" + "s" * (weight != 1)


def weight_text(weight: float) -> str:
    return f"{weight:.2f}".rstrip("0").rstrip(".")


def counts_text(counts: Mapping[Value, float], most: int = 10) -> str:
    """Such as "Yes: 9, No: 5": the heaviest first, and without those that round to nothing."""
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown: list[tuple[Value, float]] = [item for item in ranked if item[1] >= 0.005] or ranked[:1]
    if len(shown) > most:
        shown[most - 1 :] = [
            (f"{len(shown) - most + 1} others", sum(weight for _, weight in shown[most - 1 :]))
        ]
    return ", ".join(f"{printable(label)}: {weight_text(weight)}" for label, weight in shown)


def rates_text(
    counts: Mapping[Value, float], positive: int | None, most: int = 6, size: str | None = None
) -> str:
    """The rows, and the positive class's rate or else the largest shares in a fixed order."""
    total, labels = sum(counts.values()), list(counts)
    rows = size or rows_text(total)
    if positive is not None:
        return (
            f"{rows}, {counts[labels[positive]] / (total or 1):.1%} {printable(labels[positive])}"
        )
    if len(labels) > most:
        least = max(sorted(counts.values())[-most], 0.005 * total)
        labels = [label for label in labels if counts[label] >= least][:most]
    shares = (f"{counts[label] / (total or 1):.0%} {printable(label)}" for label in labels)
    return ", ".join([rows, *shares])
