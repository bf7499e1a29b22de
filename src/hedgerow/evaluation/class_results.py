"""The results of evaluating a classifier."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from hedgerow.core.score_summary import HeldOut
from hedgerow.draw.charts import Figure
from hedgerow.draw.curves import MOST_CLASSES, class_chart
from hedgerow.draw.tables import displayed
from hedgerow.errors import DataError, HedgerowError, quote
from hedgerow.evaluation.held_out import summarise_classes
from hedgerow.evaluation.ranking import curves_of, gains_table
from hedgerow.evaluation.results import Evaluation
from hedgerow.io.text import decimal_text, number_text, percent
from hedgerow.schema import Value, printable

_WIDEST_MATRIX = 30
_GOOD_AUC = 0.7


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClassEvaluation(Evaluation):
    """A classifier's scores, beside the attributes of ``Evaluation``.

    Attributes
    ----------
    accuracy : float
        The share of the rows whose class was predicted.
    interval : tuple of (float, float)
        Wilson's 95% interval for the accuracy.
    baseline : float
        The accuracy of always answering ``baseline_class``.
    baseline_class : label
        The commonest class of the scored rows.
    log_loss : float
        In nats, with probabilities clipped at 1e-6.
    skill : float or None
        One less the ratio of ``log_loss`` to that of always giving the class shares. It is 1 for
        a perfect model, and None if the rows have only one class.
    brier : float
        The mean squared error of the probabilities: of the positive class's for two classes, and
        otherwise summed over the classes.
    auc : float or None
        The mean over the classes of each against the rest, pooled over the folds.
    auc_interval : tuple of (float, float) or None
        For two classes, a 95% interval for the AUC, from DeLong's variance.
    gini, ks : float or None
        For two classes, twice the AUC less 1, and the Kolmogorov-Smirnov statistic: the widest
        gap, at any cut-off, between the shares of the two classes that it flags.
    specificity : float or None
        For two classes, the share of the negative rows that are not flagged.
    ranks_above_chance : bool
        Whether the AUC within the folds is clearly above a half.
    positive : label or None
        For two classes, the one that ``average_precision``, ``gains`` and ``plot`` refer to.
    average_precision : float or None
        For two classes, the area under the precision-recall curve, taken as steps.
    classes : tuple
        The classes, sorted, then ``"(other)"`` if a row has one that the model never saw.
    confusion : ndarray of shape (n_classes, n_classes)
        A row for each true class and a column for each predicted one. With importance weights,
        it holds their sums, scaled to add up to the number of rows.
    precision, recall : dict
        Each class's figure, or None where it has no rows to rest on.
    cost, baseline_cost : float or None
        With class weights or costs, the mean loss per row, and that of the best single answer.
        The verdict then uses them in place of accuracy.

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.evaluate(hr.C45Classifier(), hr.load_example("penguins"), "sex")
    >>> result.positive, result.gains()["lift"][0].as_py() > 1.5
    ('female', True)
    """

    accuracy: float
    interval: tuple[float, float]
    baseline: float
    baseline_class: Value
    log_loss: float
    skill: float | None
    brier: float
    auc: float | None
    auc_interval: tuple[float, float] | None
    gini: float | None
    ks: float | None
    specificity: float | None
    ranks_above_chance: bool
    positive: Value | None
    average_precision: float | None
    classes: tuple[Value, ...]
    confusion: NDArray[Any]
    precision: dict[Value, float | None]
    recall: dict[Value, float | None]
    cost: float | None
    baseline_cost: float | None

    def figures(self) -> list[tuple[str, str]]:
        low, high = self.interval
        baseline = (
            f"{self.baseline:.1%} (always the majority class, {printable(self.baseline_class)})"
        )
        if self.baseline_cost is not None:
            baseline += f", cost {number_text(self.baseline_cost)} (the best single answer)"
        figures = dict(self.brief_figures())
        accuracy = f"{figures.pop('accuracy')} (95% interval {low:.1%} to {high:.1%})"
        if self.auc_interval:
            figures["AUC"] += f" (95% interval {' to '.join(map(decimal_text, self.auc_interval))})"
        return [("accuracy", accuracy), ("baseline", baseline), *figures.items()]

    def brief_figures(self) -> list[tuple[str, str]]:
        figures = [
            ("accuracy", percent(self.accuracy)),
            ("log-loss", decimal_text(self.log_loss)),
            ("AUC", decimal_text(self.auc)),
        ]
        if self.positive is not None:
            figures.append(("avg precision", decimal_text(self.average_precision)))
        if self.cost is not None:
            figures.append(("cost per row", number_text(self.cost)))
        return figures

    def gains(self) -> pa.Table:
        classes = self._outcomes.classes
        if self.positive is None:
            raise HedgerowError(
                f"Gains need a target of two classes, and this one has {len(classes):,}. "
                "Make a target of one class against the rest."
            )
        if self.average_precision is None:
            raise DataError(f"Gains need some rows that are {quote(self.positive)}, and some not.")
        return displayed(gains_table(self._outcomes.against_rest(classes.index(self.positive))))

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
            counts = [f"{number:,.0f}" for number in (*cells[:shown], sum(cells))]
            rows.append(
                [name, *counts, percent(self.precision[label]), percent(self.recall[label])]
            )
        return rows

    def _details(self) -> list[tuple[str, str]]:
        if self.positive is None:
            return []
        share = self.confusion[self.classes.index(self.positive)].sum() / self.n_rows
        return [
            ("Gini", decimal_text(self.gini)),
            ("KS", decimal_text(self.ks)),
            ("recall", percent(self.recall[self.positive])),
            ("specificity", percent(self.specificity)),
            ("Brier score", f"{self.brier:.4f}"),
            ("skill", f"{decimal_text(self.skill)} (the share of the baseline's log-loss saved)"),
            ("positive", f"{printable(self.positive)} ({share:.1%} of the rows)"),
        ]

    def _summarise(self) -> HeldOut:
        return summarise_classes(
            self._outcomes, self.positive, self.accuracy, self.baseline, self._caveat()
        )

    def _lead(self) -> str:
        if self.better_by != "AUC":
            return super()._lead()
        ranks = f"AUC: it ranks {'well' if (self.auc or 0) >= _GOOD_AUC else 'above chance'}"
        if self.worse_by in ("accuracy", "cost"):
            return ranks
        n_changed = self.n_rows - self.confusion.sum(axis=0).max()
        if n_changed < self.n_rows * (1 - self.baseline) / 2:
            return f"{ranks}, but rarely changes the label"
        return f"{ranks}, but its labels are not clearly better"

    def _shortfall(self) -> str:
        if not self.ranks_above_chance:
            return super()._shortfall()
        return (
            f"The model is clearly worse than the baseline by {self.worse_by}, "
            "though it ranks above chance."
        )

    def _tested(self) -> str:
        return f"{'accuracy' if self.cost is None else 'cost'} or AUC"

    def _chart(self, title: str) -> Figure:
        outcomes = self._outcomes
        classes = self._outcomes.classes
        codes = [code for code in outcomes.present if self.positive in (None, classes[code])]
        if not codes:
            raise DataError("Curves need scored rows of at least two classes.")
        curves = [
            curves_of(printable(classes[code]), outcomes.against_rest(code))
            for code in outcomes.commonest(codes, MOST_CLASSES)
        ]
        return class_chart(curves, title)
