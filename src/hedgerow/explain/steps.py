"""A tree's working, the account of why each split was chosen, and its printed form."""

from dataclasses import dataclass
from typing import Any

from hedgerow.io.text import aligned
from hedgerow.schema import Value, plain_data


@dataclass(frozen=True)
class Candidate:
    column: str
    test: str
    gain: float
    split_information: float
    gain_ratio: float
    eligible: bool
    """False where C4.5 passes a split over for having less than the average gain."""


@dataclass(frozen=True)
class Step:
    path: str
    counts: dict[Value, float]
    entropy: float | None
    """The entropy of the node's classes, in bits. It is None for a numeric target."""
    figures: str
    candidates: tuple[Candidate, ...]
    winner: str
    reason: str
    in_bits: bool = True
    """Whether the gains are of information. If not, a split has no gain ratio."""


@dataclass(frozen=True, repr=False)
class Working:
    """Why each split of a tree won. Print it to read it.

    Attributes
    ----------
    steps : tuple of Step
        One for each split, in the order of the printed tree, with its ``path``, ``counts``,
        ``entropy``, ``candidates``, ``winner`` and ``reason``.
    priced : bool
        Whether gains are net of C4.5's penalty for describing a split.
    weighted : bool
        Whether class weights or costs bear on entropies and gains. They never do on the counts.
    of_formulas : bool
        Whether the tree is a linear one, whose gains are in units of the BIC.
    guided : bool
        Whether the gains are measured on a blend of the targets with a smooth fit.
    """

    steps: tuple[Step, ...]
    priced: bool
    weighted: bool = False
    of_formulas: bool = False
    guided: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Give all the steps as plain values.

        Returns
        -------
        dict
            It suits ``json.dumps``.
        """
        return plain_data(self)

    def __repr__(self) -> str:
        if not self.steps:
            return "There are no splits to show."
        key = "Figures are in bits. Split information counts missing values as one more branch."
        if self.of_formulas:
            key = "A gain is how far the BIC falls when a formula on each side replaces the node's "
            key += "one.\nIt has paid for the split and for the formulas' terms."
        elif not self.steps[0].in_bits:
            key = "A gain is the share of the node's error that a split removes, less a penalty."
        elif self.priced:
            key += "\nA split on a number or a set has already paid the bits that describe it, "
            key += "as in C4.5."
        if self.guided:
            key += "\nThe tree is guided: its errors are on a blend of the target and a smooth fit."
        if self.weighted:
            key += "\nEntropies and gains follow the class weights and costs."
        return "\n\n".join(
            [key, *(f"{step.path}  ({step.figures})\n{step_text(step)}" for step in self.steps)]
        )


def step_text(step: Step) -> str:
    """Format one node's candidate splits as a table, followed by why the winner won."""
    rows = [["candidate", "gain", "split information", "gain ratio", ""]]
    for item in sorted(step.candidates, key=lambda item: -item.gain):
        remark = "" if item.eligible else "below average gain"
        if item.column == step.winner:
            remark = "wins"
        figures = (item.gain, item.split_information, item.gain_ratio)
        rows.append([item.test, *(f"{figure:.3f}" for figure in figures), remark])
    if not step.in_bits:
        return f"{aligned([[*row[:2], row[4]] for row in rows], '<><', '  ')}\n  {step.reason}"
    return f"  entropy {step.entropy:.3f}\n{aligned(rows, '<>>><', '  ')}\n  {step.reason}"
