"""An evaluation in the words and figures that are shown, which a model file can keep."""

from dataclasses import dataclass, field, replace

from hedgerow.core.decisions import Cutoff
from hedgerow.io.text import aligned

SCATTER_BINS = 48

_EARLIER = "As scored before its cut-off was set: "
_FREE_OF_CUTOFF = {
    "log-loss", "AUC", "Gini", "KS", "avg precision", "Brier score", "skill", "positive",
}  # fmt: skip
"""The figures that depend on the probabilities alone."""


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

    def with_cutoff(self, probability: float) -> "Ranking":
        """Take as answered the rows down to the last listed cut-off that reaches this one."""
        n_steps = sum(cutoff >= probability for cutoff in self.cutoffs)
        return replace(self, answered=((0, *self.rows)[n_steps], (0, *self.hits)[n_steps]))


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
    caveat: str | None = None
    """A sentence of warning if the model fell short of the baseline. None in a format 2 file."""

    def with_cutoff(self, cutoff: Cutoff) -> "HeldOut":
        rankings = tuple(each.with_cutoff(cutoff.probability) for each in self.rankings)
        caveat = self.caveat and f"{_EARLIER}{self.caveat.removeprefix(_EARLIER)}"
        return replace(self, headline="", rankings=rankings, caveat=caveat)


@dataclass(frozen=True)
class ScoreSummary:
    heading: str
    figures: tuple[tuple[str, ...], ...]
    """Pairs of a name and a figure."""
    verdict: str
    classes: tuple[tuple[str, ...], ...] = ()
    """The confusion matrix with precision and recall, under a row of headings."""
    held_out: HeldOut | None = field(default=None, repr=False)

    def with_cutoff(self, cutoff: Cutoff) -> "ScoreSummary":
        """Keep what stays true when the model gets a new cut-off: how it ranks the rows."""
        return ScoreSummary(
            self.heading,
            tuple(figure for figure in self.figures if figure[0] in _FREE_OF_CUTOFF),
            "The cut-off was set after this score, so only figures that it cannot change are kept.",
            held_out=self.held_out and self.held_out.with_cutoff(cutoff),
        )

    def summary(self) -> str:
        return "\n".join([self.heading, aligned(self.figures, "<<", "  "), self.verdict])

    def __str__(self) -> str:
        matrix = f"\n\nConfusion matrix\n{aligned(self.classes, '<', '  ')}" if self.classes else ""
        return self.summary() + matrix
