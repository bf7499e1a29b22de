"""The results of an evaluation, as figures and as text."""

from dataclasses import dataclass
from typing import Any

from hedgerow._runtime.jit import Ints
from hedgerow.errors import count
from hedgerow.schema import Value, plain_data, printable
from hedgerow.tasks.scorecard import Scorecard

_WIDEST_MATRIX = 30


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation:
    method: str
    n_rows: int
    beats_baseline: bool
    """Whether the lead over always giving one answer is too large to be chance."""
    size: tuple[float, str] = (0, "")
    """Such as ``(12.5, "leaves")``: the mean over the folds."""
    seconds: float | None = None
    """To fit and score one fold: the median, which leaves compiling out."""
    n_copies: int = 0
    """How many of the scored rows are copies of others, and so add no evidence."""
    n_training_rows: int = 0
    """With ``cv=None``, how many of the rows given were recognised as the model's training rows."""
    on_training_rows: bool = False
    """Whether those were scored, for want of others. The figures then flatter the model."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return plain_data(self)

    def figures(self) -> list[tuple[str, str]]:
        """The headline figures, each with its name."""
        raise NotImplementedError

    @property
    def verdict(self) -> str:
        if self.on_training_rows:
            return "These rows trained the model, so they cannot show if it beats the baseline."
        if self.beats_baseline:
            return "The model is clearly better than the baseline."
        return "The model is no better than the baseline: any lead could be chance."

    def class_rows(self) -> list[list[str]]:
        return []

    def scorecard(self) -> Scorecard:
        heading = f"Scored on {count(self.n_rows, 'row')}: {printable(self.method)}."
        if self.n_copies:
            copies = count(self.n_copies, "row is a copy", "rows are copies")
            heading += f" {copies} of others; a row and its copies count once as evidence."
        return Scorecard(
            heading, tuple(self.figures()), self.verdict, tuple(map(tuple, self.class_rows()))
        )

    def __repr__(self) -> str:
        return str(self.scorecard())


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClassEvaluation(Evaluation):
    accuracy: float
    interval: tuple[float, float]
    """Wilson's 95% interval for the accuracy."""
    baseline: float
    """The accuracy of always answering ``baseline_class``."""
    baseline_class: Value
    log_loss: float
    """In nats, with probabilities clipped at 1e-6."""
    auc: float | None
    """The mean over the classes of each against the rest."""
    classes: tuple[Value, ...]
    confusion: Ints
    """A row for each true class and a column for each predicted one."""
    precision: dict[Value, float | None]
    recall: dict[Value, float | None]
    cost: float | None
    """With class weights or costs, the mean loss per row. It then decides ``beats_baseline``."""
    baseline_cost: float | None

    def figures(self) -> list[tuple[str, str]]:
        low, high = self.interval
        majority = printable(self.baseline_class)
        figures = [
            ("accuracy", f"{self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"),
            ("baseline", f"{self.baseline:.1%} (always the majority class, {majority})"),
            ("log-loss", f"{self.log_loss:.3f}"),
            ("AUC", "-" if self.auc is None else f"{self.auc:.3f}"),
        ]
        if self.cost is not None:
            figures.append(
                (
                    "cost per row",
                    f"{self.cost:.4g} (the best single answer: {self.baseline_cost:.4g})",
                )
            )
        return figures

    def class_rows(self) -> list[list[str]]:
        names = list(map(printable, self.classes))
        shown = len(names) if len(names) <= _WIDEST_MATRIX else 0
        rows = [
            [
                "true \\ predicted" if shown else "class",
                *names[:shown],
                "rows",
                "precision",
                "recall",
            ]
        ]
        for name, label, cells in zip(names, self.classes, self.confusion.tolist(), strict=True):
            counts = [f"{number:,}" for number in (*cells[:shown], sum(cells))]
            rows.append(
                [name, *counts, percent(self.precision[label]), percent(self.recall[label])]
            )
        return rows


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NumberEvaluation(Evaluation):
    mae: float
    rmse: float
    r2: float | None
    baseline_mae: float
    baseline_rmse: float
    """Those of always answering the mean."""

    def figures(self) -> list[tuple[str, str]]:
        return [
            ("MAE", f"{self.mae:.4g}"),
            ("RMSE", f"{self.rmse:.4g}"),
            ("R²", "-" if self.r2 is None else f"{self.r2:.3f}"),
            (
                "baseline",
                f"MAE {self.baseline_mae:.4g}, RMSE {self.baseline_rmse:.4g} (always the mean)",
            ),
        ]
