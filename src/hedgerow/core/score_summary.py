"""An evaluation in the words and figures that are shown, which a model file can keep."""

from dataclasses import dataclass, field

from hedgerow.io.text import aligned

SCATTER_BINS = 48


@dataclass(frozen=True)
class Ranking:
    """How the held-out rows of one class rank against the rest, at some round cut-offs."""

    name: str
    cutoffs: tuple[float, ...]
    """The cut-off probabilities, falling to one that every row reaches."""
    rows: tuple[float, ...]
    """How many rows reach each cut-off. Weights are scaled to add up to the number of rows."""
    hits: tuple[float, ...]
    """How many of the rows that reach each cut-off have the class."""
    answered: tuple[float, ...]
    """How many rows the model gave this class, and how many of those have it."""
    predicted: tuple[float, ...]
    """The mean probability in each tenth of the ranking."""
    actual: tuple[float, ...]
    """The rate of the class in each tenth."""


@dataclass(frozen=True)
class Scatter:
    """Held-out predictions against actual numbers, as a histogram with ``SCATTER_BINS`` a side."""

    low: float
    high: float
    """The lower and upper ends of both axes."""
    cells: tuple[int, ...]
    """The occupied cells, each as ``actual bin * SCATTER_BINS + predicted bin``."""
    counts: tuple[int, ...]
    n_outside: int
    predicted: tuple[float, ...]
    """The mean prediction in each tenth of the rows, ranked by prediction."""
    actual: tuple[float, ...]
    """The mean target in each tenth."""


@dataclass(frozen=True)
class HeldOut:
    """A summary of the held-out predictions for the report's charts. It holds no rows."""

    headline: str
    """How well the model did, in one sentence."""
    rankings: tuple[Ranking, ...] = ()
    """The ranking of the positive class of two, or else of each of the commonest classes."""
    gains: tuple[tuple[str, ...], ...] = ()
    """For two classes, the gains table under a row of headings."""
    scatter: Scatter | None = None


@dataclass(frozen=True)
class ScoreSummary:
    heading: str
    figures: tuple[tuple[str, ...], ...]
    """Pairs of a name and a figure."""
    verdict: str
    classes: tuple[tuple[str, ...], ...] = ()
    """The confusion matrix with precision and recall, under a row of headings."""
    held_out: HeldOut | None = field(default=None, repr=False)

    def summary(self) -> str:
        return "\n".join([self.heading, aligned(self.figures, "<<", "  "), self.verdict])

    def __str__(self) -> str:
        matrix = f"\n\nConfusion matrix\n{aligned(self.classes, '<', '  ')}" if self.classes else ""
        return self.summary() + matrix
