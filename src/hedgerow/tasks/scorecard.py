"""An evaluation in the words and figures that are shown, which a model file can keep."""

from dataclasses import dataclass

from hedgerow.io.text import aligned


@dataclass(frozen=True)
class Scorecard:
    heading: str
    figures: tuple[tuple[str, ...], ...]
    """Pairs of a name and a figure."""
    verdict: str
    classes: tuple[tuple[str, ...], ...] = ()
    """The confusion matrix with precision and recall, under a row of headings."""

    def summary(self) -> str:
        return "\n".join([self.heading, aligned(self.figures, "<<", "  "), self.verdict])

    def __str__(self) -> str:
        matrix = f"\n\nConfusion matrix\n{aligned(self.classes, '<', '  ')}" if self.classes else ""
        return self.summary() + matrix
