"""The explanation of a neighbours model's prediction: the training rows that voted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.codebook import Encoder
from hedgerow.codebook.frames.frame import column_positions
from hedgerow.core.fitted import Fitted
from hedgerow.core.model import Model
from hedgerow.errors import HedgerowError, count, quote_some
from hedgerow.explain.base import Explanation, Row, code_text, explain_row, explained_rows
from hedgerow.explain.layout import Grid, Line
from hedgerow.neighbors.model import Neighbors
from hedgerow.schema import Value, printable

_SHOWN_CASES = 15
SHOWN_COLUMNS = 8
"""The most neighbours and columns that are printed, so that the table fits on a screen."""


@dataclass(frozen=True)
class Case:
    """One of the training rows in a ``NeighborsExplanation``.

    Attributes
    ----------
    row : int
        Its position in the training table, from 1.
    identifiers : dict
        Its text in each column that identifies rows, or None where that is missing.
    target : label or float
        Its class, or its value of a numeric target.
    distance : float
        How far it is from the explained row, after scaling and weighting the columns.
    vote : float
        Its share of the vote. The votes of all the neighbours add up to 1.
    values, texts : dict
        Its values in the columns that are used or chosen, and the same as they are printed.
        Of a sparse matrix, column 7 is called ``x7``, and values and shares of 0 are left out.
    distance_shares : dict
        Each column's share of ``distance ** p``. All are 0 for an exact match.
    adjustments : dict
        What is added to its target for each column, for how it differs from the explained row.
        It is empty if the model does not adjust.
    adjusted : float or None
        Its target plus its adjustments, or None if the model does not adjust.
    """

    row: int
    identifiers: dict[str, str | None]
    target: Value
    distance: float
    vote: float
    values: dict[str, Any]
    texts: dict[str, str]
    distance_shares: dict[str, float]
    adjustments: dict[str, float] = field(default_factory=dict)
    adjusted: float | None = None


@dataclass(frozen=True, repr=False, kw_only=True)
class NeighborsExplanation(Explanation):
    """The training rows that voted on a prediction, beside the fields of every ``Explanation``.

    Attributes
    ----------
    k : int
        The number of neighbours that the model asks for.
    smoothing : float
        The part of each probability that comes from the class shares, and not from the votes.
    class_shares : dict
        Each class's share of the training rows, after class weights. It is empty without smoothing.
    values, texts : dict
        The row's own values by column, and the same as they are printed.
    neighbors : tuple of Case
        The nearest first, each with ``row``, ``identifiers``, ``target``, ``distance``, ``vote``,
        ``values``, ``distance_shares``, ``adjustments`` and ``adjusted``. There are more than k
        where rows tie with the k-th.
    distance_shares : dict
        Each column's share of the distance to a neighbour, averaged by vote. The largest first.
    columns : tuple of str
        The columns that are printed. By default, those that weigh most in the distance or, if the
        model adjusts, those with the largest adjustments.
    adjustments : dict
        The neighbours' adjustments for each column, averaged by vote.
    adjusted : float or None
        The neighbours' adjusted values, averaged by vote, or None if the model does not adjust.
        It is the prediction, unless it is below 0 and no training target was.
    """

    k: int
    smoothing: float
    class_shares: dict[Value, float]
    values: dict[str, Any]
    texts: dict[str, str]
    neighbors: tuple[Case, ...]
    distance_shares: dict[str, float]
    columns: tuple[str, ...]
    adjustments: dict[str, float] = field(default_factory=dict)
    adjusted: float | None = None

    def _reasons(self) -> list[Line]:
        columns = self.columns
        shown = self.neighbors[:_SHOWN_CASES]
        names = list(shown[0].identifiers)
        target_text = printable if self.probabilities else cell_text
        blank = [""] * (len(names) + 3)
        rows = [list(map(printable, ["row", *names, self.target, "distance", "vote", *columns]))]
        rows.append(["this row", *blank, *(self.texts.get(name, "0") for name in columns)])
        for case in shown:
            identifiers = [printable(text or "") for text in case.identifiers.values()]
            figures = [target_text(case.target), f"{case.distance:.4g}", f"{case.vote:.1%}"]
            texts = [case.texts.get(name, "0") for name in columns]
            rows.append([str(case.row), *identifiers, *figures, *texts])
        shares = [f"{self.distance_shares.get(name, 0):.0%}" for name in columns]
        rows.append(["share of distance", *blank, *shares])
        lines: list[Line] = [
            f"From its {count(self.k, 'nearest neighbour')} among the training rows:",
            Grid(rows, "<" * (len(names) + 2), "  ", is_headed=True),
        ]
        if len(self.neighbors) > self.k:
            lines.append("Rows tied with the last share the votes that are left.")
        if self.smoothing:
            lines.append(
                f"The probabilities are {1 - self.smoothing:.1%} these votes "
                f"and {self.smoothing:.1%} the class shares."
            )
        if self.adjusted is not None:
            lines += self._adjustment_lines(self.adjusted)
        hidden = {
            "more row": len(self.neighbors) - len(shown),
            "more column": len({*self.texts} - {*columns}),
        }
        if left_out := [count(number, noun) for noun, number in hidden.items() if number]:
            lines.append(f"Not shown: {' and '.join(left_out)}. The JSON form has them all.")
        return lines

    def _adjustment_lines(self, adjusted: float) -> list[Line]:
        """Lay out a valuer's grid. The rows and columns that are not shown are summed up in one."""
        cases = self.neighbors
        names = [name for name in self.columns if any(case.adjustments.get(name) for case in cases)]
        others = [name for name in self.adjustments if name not in names]
        parts = [[name] for name in names]
        if any(case.adjustments[name] for case in cases for name in others):
            parts.append(others)
            names.append("other columns")
        figures = np.array(
            [
                [case.target, *(sum(map(case.adjustments.__getitem__, part)) for part in parts)]
                for case in cases
            ]
        )
        votes = np.array([case.vote for case in cases])
        groups = {str(case.row): slice(at, at + 1) for at, case in enumerate(cases[:_SHOWN_CASES])}
        if votes[_SHOWN_CASES:].any():
            groups[f"{len(cases) - _SHOWN_CASES:,} more"] = slice(_SHOWN_CASES, None)
        groups["mean by vote"] = slice(None)
        style = _format_for(figures)
        rows = [list(map(printable, ["row", "vote", self.target, *names, "adjusted"]))]
        for label, group in groups.items():
            vote = votes[group].sum()
            means = np.average(figures[group], axis=0, weights=votes[group] if vote else None)
            rows.append([label, f"{vote:.1%}", *_sum_texts(means.tolist(), style)])
        lines: list[Line] = [
            "Each is adjusted by what its differences from this row are worth:",
            Grid(rows, "<", "  ", is_headed=True),
        ]
        if adjusted < 0 == self.prediction:
            lines.append("The prediction is raised to 0, since no training row's value is below 0.")
        return lines


def _format_for(figures: Floats) -> str:
    """Choose the format that gives a grid's largest figure five digits, or all its whole ones."""
    exponent = math.floor(math.log10(np.abs(figures).max() or 1))
    return f",.{max(0, 4 - exponent)}f" if -9 <= exponent < 15 else ".4e"


def _sum_texts(terms: list[float], style: str) -> list[str]:
    """Write a value, its signed adjustments, and their total."""
    value, *adjustments = terms
    signed = [format(each, f"+z{style}") if each else "0" for each in adjustments]
    return [format(value, f"z{style}"), *signed, format(sum(terms), f"z{style}")]


@explain_row.register
def _explain(
    model: Neighbors, row: Row, n_jobs: int | None, shown: Sequence[int] = ()
) -> NeighborsExplanation:
    model = model.around(row.codes)
    rows, distances, votes = voters(model, row.codes[:, None], n_jobs)
    features = sorted({*model.used, *shown})
    columns = [model.schema.features[feature] for feature in features]
    shares = np.zeros((len(rows), len(features)))
    compared = np.searchsorted(features, model.choices.space.features)
    shares[:, compared] = _distance_shares(model, row.codes, rows)
    cases = []
    for position, distance, vote, parts in zip(
        rows.tolist(), distances.tolist(), votes.tolist(), shares.tolist(), strict=True
    ):
        codes = list(zip(columns, model.values[features, position].tolist(), strict=True))
        values = {column.name: column.value(code) for column, code in codes}
        texts = {
            column.name: cell_text(values[column.name], code_text(column, code))
            for column, code in codes
        }
        by_name = dict(zip(values, parts, strict=True))
        cases.append(case_of(model, position, distance, vote, values, texts, by_name))
    overall = votes @ shares
    overall /= overall.sum() or 1
    largest_first = np.argsort(-overall, kind="stable")
    weights = model.choices.feature_weights[features]
    heaviest_first = largest_first[np.argsort(-weights[largest_first], kind="stable")]
    heaviest = [features[index] for index in heaviest_first[:SHOWN_COLUMNS]]
    explanation = NeighborsExplanation(
        **row.common_fields(),
        **vote_fields(model),
        values={column.name: row.value(column) for column in columns},
        texts={column.name: cell_text(row.value(column), row.text(column)) for column in columns},
        neighbors=tuple(cases),
        distance_shares={columns[index].name: float(overall[index]) for index in largest_first},
        columns=tuple(map(model.feature_name, shown or heaviest)),
    )
    if not model.choices.adjustment.schedules:
        return explanation
    adjusted = _with_adjustments(explanation, model, row, rows)
    return replace(adjusted, columns=explanation.columns) if shown else adjusted


def _with_adjustments(
    plain: NeighborsExplanation, model: Neighbors, row: Row, rows: Ints
) -> NeighborsExplanation:
    """Add each neighbour's adjustments, and show first the columns in which they are largest."""
    schedules = model.choices.adjustment.schedules
    names = [model.feature_name(schedule.feature) for schedule in schedules]
    near = model.values.take(rows, axis=1)
    adjustments = np.column_stack(
        [each.amounts_of(row.codes[:, None]) - each.amounts_of(near) for each in schedules]
    )
    adjusted = model.targets[rows] + adjustments.sum(axis=1)
    cases = tuple(
        replace(case, adjustments=dict(zip(names, own, strict=True)), adjusted=total)
        for case, own, total in zip(
            plain.neighbors, adjustments.tolist(), adjusted.tolist(), strict=True
        )
    )
    votes = np.array([case.vote for case in cases])
    sizes = votes @ np.abs(adjustments)
    largest = [names[index] for index in np.argsort(-sizes, kind="stable") if sizes[index]]
    return replace(
        plain,
        neighbors=cases,
        columns=tuple(dict.fromkeys([*largest, *plain.columns]))[:SHOWN_COLUMNS],
        adjustments=dict(zip(names, (votes @ adjustments).tolist(), strict=True)),
        adjusted=float(votes @ adjusted),
    )


def case_of(model: Neighbors, position: int, distance: float, vote: float, *by_column: Any) -> Case:
    """Describe one training row as a ``Case``. ``by_column`` is its values, texts and shares."""
    target = float(model.targets[position])
    classes = model.schema.classes
    return Case(
        int(model.rows[position]) + 1,
        {name: cells[position] for name, cells in model.identifiers.items()},
        classes[int(target)] if classes else target,
        float(distance),
        float(vote),
        *by_column,
    )


def vote_fields(model: Neighbors) -> dict[str, Any]:
    """Give the fields of ``NeighborsExplanation`` that say how the votes are counted."""
    smoothing = model.choices.smoothing
    shares = zip(model.schema.classes, smoothing.prior.tolist(), strict=True) if smoothing else ()
    share = smoothing.share if smoothing else 0.0
    return {"k": model.choices.k, "smoothing": share, "class_shares": dict(shares)}


def cell_text(value: Any, text: str | None = None) -> str:
    """Format a value for a table of neighbours. A fraction of over ten digits is cut to six."""
    if not isinstance(value, float):
        return printable(value) if text is None else text
    if float(f"{value:.10g}") != value and not value.is_integer():
        rounded = round(value, 0) if abs(value) >= 1e6 else float(f"{value:.6g}")
        return repr(rounded).removesuffix(".0")
    return repr(value).removesuffix(".0") if text is None else text


@singledispatch
def explain_columns(
    model: Model, fitted: Fitted, X: Any, row: int | None, columns: Sequence[str | int]
) -> list[NeighborsExplanation]:
    """Explain every row of a table, or one, with the chosen columns shown for the neighbours."""
    raise HedgerowError(
        f"{fitted.learner.name} has no columns to choose in its explanation. Only neighbours do."
    )


@explain_columns.register
def _explain_columns(
    model: Neighbors, fitted: Fitted, X: Any, row: int | None, columns: Sequence[str | int]
) -> list[NeighborsExplanation]:
    schema = model.schema
    names = [column.name for column in schema.columns]
    names = [names[position] for position in column_positions(names, dict.fromkeys(columns))]
    if left_out := [name for name in names if name not in schema.feature_index]:
        raise HedgerowError(f"Training left out {quote_some(left_out)}, so it cannot be chosen.")
    shown = [schema.feature_index[name] for name in names]
    encoder = Encoder(schema, sorted({*model.used, *shown}), fitted.learner.name)
    rows = explained_rows(fitted, X, row, encoder)
    return [_explain(model, each, fitted.learner.n_jobs, shown) for each in rows]


def voters(model: Neighbors, values: Floats, n_jobs: int | None) -> tuple[Ints, Floats, Floats]:
    """Find the training rows that vote on one encoded row, with their distances and votes."""
    k = model.choices.k
    voting = model.voting(n_jobs)
    rows, distances = voting.nearest_rows_with_ties(values, k, n_jobs)
    tied = distances == distances[-1]
    repeats, votes = voting.weights.take(rows)
    votes *= np.where(tied, (k - repeats[~tied].sum()) / repeats[tied].sum(), 1.0)
    if model.choices.weights == "distance":
        closest = distances[0]
        votes *= np.divide(closest, distances, out=np.ones(len(rows)), where=distances > closest)
    if len(model.class_weights):
        votes *= model.class_weights[model.targets[rows].astype(np.int64)]
    return rows, distances, votes / votes.sum()


def _distance_shares(model: Neighbors, codes: Floats, rows: Ints) -> Floats:
    space = model.choices.space
    metric = space.metric
    with np.errstate(over="ignore"):
        differences = np.abs(space.points(model.values[:, rows]) - space.points(codes[:, None]))
        differences[:, metric.n_numeric :] = differences[:, metric.n_numeric :] > 0
        differences *= metric.factors
    # The cosine's points have one more column, which is no feature.
    return shares_of_distance(differences, metric.p)[:, : len(space.features)]


def shares_of_distance(differences: Floats, p: float) -> Floats:
    """Give each column's share of each row's distance to the power p, from scaled differences."""
    differences = np.nan_to_num(differences)
    largest = differences.max(axis=1, keepdims=True, initial=0)
    terms = (differences / np.where(largest > 0, largest, 1)) ** p
    return terms / terms.sum(axis=1, keepdims=True).clip(1)
