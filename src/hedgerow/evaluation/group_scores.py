"""A model's scores in each group of the scored rows, such as each region or each quarter."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Flags, Floats, Ints
from hedgerow.errors import DataError, notify, quote, quote_some
from hedgerow.evaluation.grouping import Grouping, Period
from hedgerow.evaluation.outcomes import Measure, Outcomes
from hedgerow.io.text import aligned, decimal_text, number_text, percent
from hedgerow.schema import Label, Value, printable

_LEAST_ROWS = 30
_LEAST_EVENTS = 10
"""A rate that rests on fewer events may well be wrong by half, and an AUC by 0.2."""


@dataclass(frozen=True)
class GroupScore:
    """The figures of one group. All but ``rows`` are weighted.

    Attributes
    ----------
    group : str, number or None
        The group's value, or its period as in "2024-Q3". None is the group of missing values.
    rows : int
    actual, predicted : float
        The rate of the positive class and its mean probability, or the mean target and prediction.
    score : float or None
        The main measure. A group of one class has no AUC.
    flagged : float or None
        For classes, the share that the model predicts to be positive.
    uncertain : bool
        Whether the group has too few independent rows, or too few events, to be judged.
    """

    group: Value | None
    rows: int
    actual: float
    predicted: float
    score: float | None
    flagged: float | None
    uncertain: bool


@dataclass(frozen=True, repr=False)
class GroupScores:
    """The scores of each group, in the groups' own order. Print it to read it.

    Attributes
    ----------
    column : str
    period : {"month", "quarter", "year"} or None
    measure : {"AUC", "accuracy", "RMSE", "deviance"}
    positive : label or None
        The class that the rates refer to: the positive one of two, or the rarest of more.
    groups : tuple of GroupScore
    """

    column: str
    period: Period | None
    measure: Measure
    positive: Label | None
    groups: tuple[GroupScore, ...]

    @property
    def heading(self) -> str:
        period = f"{self.period} of " if self.period else ""
        rates = "" if self.positive is None else f", with the rates of {printable(self.positive)}"
        return f"By {period}{printable(self.column)}{rates}"

    def table(self) -> pa.Table:
        """Give the figures as a table, with the main measure under its own name."""
        columns = {
            "group": [each.group for each in self.groups],
            "rows": [each.rows for each in self.groups],
            "actual": [each.actual for each in self.groups],
            "predicted": [each.predicted for each in self.groups],
            self.measure.lower(): pa.array([each.score for each in self.groups], pa.float64()),
        }
        if self.positive is not None:
            columns["flagged"] = [each.flagged for each in self.groups]
        return pa.table(columns | {"uncertain": [each.uncertain for each in self.groups]})

    def text_rows(self) -> list[list[str]]:
        """Give the figures as text, under a row of headings. The last column has none."""
        has_classes = self.positive is not None
        flagged = ["flagged"] if has_classes else []
        rows = [["group", "rows", "actual", "predicted", self.measure, *flagged, ""]]
        for each in self.groups:
            means = map(percent if has_classes else number_text, (each.actual, each.predicted))
            cells = [_group_text(each.group), f"{each.rows:,}", *means]
            cells.append(measure_text(self.measure, each.score))
            if has_classes:
                cells.append(percent(each.flagged))
            rows.append([*cells, "uncertain" if each.uncertain else ""])
        return rows

    def __repr__(self) -> str:
        lines = [self.heading, aligned(self.text_rows(), "<", "  ")]
        if any(each.uncertain for each in self.groups):
            lines.append("An uncertain group has too few rows or events for its figures to count.")
        return "\n".join(lines)


def measure_text(measure: Measure, figure: float | None) -> str:
    """Format a figure in the way that suits its measure."""
    if measure == "accuracy":
        return percent(figure)
    return decimal_text(figure) if measure == "AUC" or figure is None else number_text(figure)


def _group_text(group: Value | None) -> str:
    return "(missing)" if group is None else printable(group)


def score_groups(outcomes: Outcomes, grouping: Grouping) -> GroupScores:
    """Score the held-out predictions in each group that has any."""
    groups = tuple(_group_figures(outcomes, grouping.labels, grouping.codes[outcomes.rows]))
    unranked = [_group_text(each.group) for each in groups if each.score is None]
    if len(unranked) == len(groups):
        raise DataError(
            f"Every group of {quote(grouping.column)} has rows of only one class, so none has an "
            "AUC. Choose a column that does not give the target away."
        )
    if unranked:
        notify(
            f"There is no AUC where {quote(grouping.column)} is {quote_some(unranked)}, "
            "since a group needs rows of both classes for that."
        )
    positive = None if outcomes.positive is None else outcomes.classes[outcomes.positive]
    return GroupScores(grouping.column, grouping.period, outcomes.main_measure, positive, groups)


def _group_figures(
    outcomes: Outcomes, labels: Sequence[Value | None], codes: Ints
) -> Iterator[GroupScore]:
    """Yield the figures of each group that has rows. ``codes`` gives each scored row's group."""
    shares = outcomes.shares
    totals = np.bincount(codes, shares, len(labels))

    def means(figures: Floats | Flags) -> Floats:
        return np.bincount(codes, shares * figures, len(labels)) / np.where(totals, totals, 1)

    def has_fewer(least: int, amounts: Floats) -> Flags:
        return _effective_sizes(amounts, codes, len(labels), outcomes) < least

    actual = outcomes.targets
    if outcomes.classes:
        actual = (actual == outcomes.positive).astype(float)
    predicted = outcomes.values[:, outcomes.positive or 0]
    is_uncertain = has_fewer(_LEAST_ROWS, shares)
    if outcomes.main_measure == "AUC":
        is_uncertain |= has_fewer(_LEAST_EVENTS, shares * actual)
        is_uncertain |= has_fewer(_LEAST_EVENTS, shares * (1 - actual))
        roc = outcomes.roc
        scores = roc.auc_by_group(codes, len(labels)) if roc else np.full(len(labels), np.nan)
    elif outcomes.classes:
        scores = means(outcomes.predicted == outcomes.targets)
    else:
        scores = np.array(list(map(outcomes.loss_figure, means(outcomes.deviances(predicted)))))
        if outcomes.main_measure == "deviance":
            is_uncertain |= has_fewer(_LEAST_EVENTS, shares * actual / outcomes.unit)
    flagged = means(outcomes.predicted == outcomes.positive) if outcomes.classes else None
    sizes = np.bincount(codes, outcomes.repeats, len(labels))
    actual_means = means(actual)
    predicted_means = means(predicted)
    for code in np.flatnonzero(sizes).tolist():
        yield GroupScore(
            group=labels[code],
            rows=round(float(sizes[code])),
            actual=float(actual_means[code]),
            predicted=float(predicted_means[code]),
            score=None if np.isnan(scores[code]) else float(scores[code]),
            flagged=None if flagged is None else float(flagged[code]),
            uncertain=bool(is_uncertain[code]),
        )


def _effective_sizes(amounts: Floats, codes: Ints, n_groups: int, outcomes: Outcomes) -> Floats:
    """For each group, the number of equal, independent amounts whose sum would be as precise.

    It is Kish's effective sample size, with the rows of one draw added together first.
    """
    if outcomes.draws is not None:
        pairs, positions = np.unique(outcomes.draws * n_groups + codes, return_inverse=True)
        codes = pairs % n_groups
        amounts = np.bincount(positions, amounts).astype(float)
    squares = amounts**2
    if outcomes.draws is None and outcomes.counts is not None:
        squares /= outcomes.counts
    sums, sums_of_squares = (np.bincount(codes, each, n_groups) for each in (amounts, squares))
    return (sums**2 / np.where(sums_of_squares, sums_of_squares, 1)).round(6)
