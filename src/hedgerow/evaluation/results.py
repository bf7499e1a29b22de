"""The results of an evaluation, as figures, text and charts."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa

from hedgerow._runtime.jit import Ints
from hedgerow.draw.charts import Figure, finished
from hedgerow.draw.curves import MOST_CLASSES, class_chart, number_chart
from hedgerow.draw.tables import displayed
from hedgerow.errors import DataError, HedgerowError, count, quote
from hedgerow.evaluation.held_out import summarise_classes, summarise_numbers
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.ranking import curves_of, gains_table
from hedgerow.io.atomic import PathLike
from hedgerow.io.text import number_text
from hedgerow.schema import Value, plain_data, printable
from hedgerow.tasks.scorecard import HeldOut, Scorecard

Measure = Literal["accuracy", "cost", "AUC", "log-loss", "RMSE", "deviance"]

_WIDEST_MATRIX = 30
_GOOD_AUC = 0.7
_RATE_GROUPS = 20


def _decimal(figure: float | None) -> str:
    return "-" if figure is None else f"{round(figure, 3) + 0.0:,.3f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation:
    """A model's scores on rows that it has not seen, as ``evaluate`` gives them. Print it to read.

    Attributes
    ----------
    method : str
        How the rows were held out, in words.
    n_rows : int
        How many rows were scored.
    verdict : str
        How the model compares with the baseline, which always gives one answer, and by what.
    beats_baseline : bool
        Whether the model is clearly better than the baseline by the measure in ``better_by``.
    better_by : {"accuracy", "cost", "AUC", "log-loss", "RMSE", "deviance"} or None
        The measure by which its lead is too large to be chance.
    worse_by : {"accuracy", "cost", "log-loss", "RMSE", "deviance"} or None
        A measure by which it is clearly worse than the baseline.
    out_of_fold : pyarrow.Table
        A row for each row of the table, in its order: ``prediction``, ``p_<class>`` for each
        class, and ``fold``, from 0. All are null where a row was not scored.
    size : tuple of (float, str)
        The mean size over the folds, such as ``(12.5, "leaves")``.
    seconds : float or None
        The median time to fit and score one fold, which leaves compiling out.
    n_copies : int
        How many of the scored rows are copies of others, and so add no evidence.
    n_training_rows : int
        With ``cv=None``, how many of the rows given were recognised as the model's training rows.
    on_training_rows : bool
        Whether those were scored, for want of others. The figures then flatter the model.

    See Also
    --------
    ClassEvaluation, NumberEvaluation : The figures for classes and for numbers.

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.evaluate(hr.C45Classifier(), hr.load_example("penguins"), "sex")
    >>> result.verdict
    'The model is clearly better than the baseline by accuracy.'
    >>> result.out_of_fold.column_names
    ['prediction', 'p_female', 'p_male', 'fold']
    """

    _outcomes: Outcomes
    method: str
    n_rows: int
    beats_baseline: bool
    better_by: Measure | None
    worse_by: Measure | None
    size: tuple[float, str] = (0, "")
    seconds: float | None = None
    n_copies: int = 0
    n_training_rows: int = 0
    on_training_rows: bool = False

    @cached_property
    def out_of_fold(self) -> pa.Table:
        """The held-out answers, in the table's row order."""
        return self._outcomes.table()

    @property
    def verdict(self) -> str:
        """How the model compares with the baseline, and by which measure."""
        if self.on_training_rows:
            return "These rows trained the model, so they cannot show if it beats the baseline."
        if self.better_by:
            caveat = f" It is clearly worse by {self.worse_by}." if self.worse_by else ""
            return f"The model is clearly better than the baseline by {self._lead()}.{caveat}"
        if self.worse_by:
            return self._shortfall()
        measures = self._tested()
        return f"The model is no better than the baseline by {measures}: these rows show no skill."

    def to_dict(self) -> dict[str, Any]:
        """Give the figures as plain values, ready for JSON.

        Returns
        -------
        dict
            Every attribute but ``verdict`` and ``out_of_fold``.
        """
        names = (field.name for field in fields(self) if field.name != "_outcomes")
        return {name: plain_data(getattr(self, name)) for name in names}

    def figures(self) -> list[tuple[str, str]]:
        """Give the headline figures, few enough to be the columns of a table.

        Returns
        -------
        list of (str, str)
            Each figure's name and text.
        """
        raise NotImplementedError

    def gains(self) -> pa.Table:
        """Rank the rows by their probability of the positive class, and give the gains by tenths.

        Rows with equal probabilities are never put in an arbitrary order. Where they straddle two
        tenths, each tenth gets its proportion of their positives.

        Returns
        -------
        pyarrow.Table
            For each ``tenth``, likeliest first: its ``rows`` and ``positives``, their
            ``min_probability`` and ``mean_probability``, the actual ``rate``, and the ``lift`` of
            that over the whole table's. Then, for it and those before it: the ``share`` of the
            rows, the ``gain``, which is the share of the positives, and the ``cumulative_lift``.

        Raises
        ------
        HedgerowError
            Unless the target has two classes, and the scored rows have both.
        """
        raise HedgerowError("Gains need a target of two classes, and this one holds numbers.")

    def plot(self, path: PathLike | None = None) -> Figure:
        """Draw the ROC, precision-recall, calibration and gains curves, or predicted and actual.

        With more than two classes, each of the seven commonest is drawn against the rest.

        Parameters
        ----------
        path : str or path, optional
            An .svg, .png or .pdf file to write.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return finished(self._chart(self.scorecard().heading), path)

    def class_rows(self) -> list[list[str]]:
        """Give the confusion matrix, with precision and recall, as text.

        Returns
        -------
        list of list of str
            A row of headings, then one for each class. It is empty for a numeric target.
        """
        return []

    def scorecard(self) -> Scorecard:
        """Give the words and figures that are printed, which a model file can keep.

        Returns
        -------
        Scorecard
            Its ``summary()`` leaves out the confusion matrix.
        """
        heading = f"Scored on {count(self.n_rows, 'row')}: {printable(self.method)}."
        if self.n_copies:
            copies = count(self.n_copies, "row is a copy", "rows are copies")
            heading += f" {copies} of others; a row and its copies count once as evidence."
        figures = (*self.figures(), *self._details())
        classes = tuple(map(tuple, self.class_rows()))
        return Scorecard(heading, figures, self.verdict, classes, self._held_out)

    @cached_property
    def _held_out(self) -> HeldOut | None:
        return None if self.on_training_rows else self._summarise()

    def _summarise(self) -> HeldOut:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.scorecard())

    def _details(self) -> list[tuple[str, str]]:
        return []

    def _lead(self) -> str:
        return str(self.better_by)

    def _shortfall(self) -> str:
        return f"The model is no better than the baseline, and clearly worse by {self.worse_by}."

    def _tested(self) -> str:
        raise NotImplementedError

    def _chart(self, title: str) -> Figure:
        raise NotImplementedError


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
    ranks_above_chance : bool
        Whether the AUC within the folds is clearly above a half.
    positive : label or None
        For two classes, the one that ``average_precision``, ``gains`` and ``plot`` refer to.
    average_precision : float or None
        For two classes, the area under the precision-recall curve, taken as steps.
    classes : tuple
        The classes, sorted, then ``"(other)"`` if a row has one that the model never saw.
    confusion : ndarray of shape (n_classes, n_classes)
        A row for each true class and a column for each predicted one.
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
    ranks_above_chance: bool
    positive: Value | None
    average_precision: float | None
    classes: tuple[Value, ...]
    confusion: Ints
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
        figures = [
            ("accuracy", f"{self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"),
            ("baseline", baseline),
            ("log-loss", _decimal(self.log_loss)),
            ("AUC", _decimal(self.auc)),
        ]
        if self.positive is not None:
            figures.append(("avg precision", _decimal(self.average_precision)))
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
        return displayed(gains_table(*self._outcomes.against_rest(classes.index(self.positive))))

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

    def _details(self) -> list[tuple[str, str]]:
        if self.positive is None:
            return []
        share = self.confusion[self.classes.index(self.positive)].sum() / self.n_rows
        return [
            ("Brier score", f"{self.brier:.4f}"),
            ("skill", f"{_decimal(self.skill)} (the share of the baseline's log-loss saved)"),
            ("positive", f"{printable(self.positive)} ({share:.1%} of the rows)"),
        ]

    def _summarise(self) -> HeldOut:
        return summarise_classes(
            self._outcomes, self.positive, self.accuracy, self.baseline, self.beats_baseline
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
        outcomes, classes = self._outcomes, self._outcomes.classes
        codes = [code for code in outcomes.present if self.positive in (None, classes[code])]
        if not codes:
            raise DataError("Curves need scored rows of at least two classes.")
        commonest = sorted(codes, key=lambda code: -(outcomes.targets == code).sum())[:MOST_CLASSES]
        curves = [
            curves_of(printable(classes[code]), *outcomes.against_rest(code))
            for code in codes
            if code in commonest
        ]
        return class_chart(curves, title)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class NumberEvaluation(Evaluation):
    """A regressor's scores, beside the attributes of ``Evaluation``.

    Attributes
    ----------
    mae, rmse : float
        The mean absolute error and the root mean squared error, in the target's unit.
    r2 : float or None
        The share of the target's variance that is explained, or None if it has none.
    baseline_mae, baseline_rmse : float
        The errors of always answering the mean of the scored rows.
    deviance, baseline_deviance : float or None
        Under Poisson loss, the mean deviance of the model and of the mean rate. The verdict then
        uses them. With sample weights, all these figures are weighted.

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.evaluate(hr.KNNRegressor(), hr.load_example("penguins"), "body_mass_g")
    >>> result.r2 > 0.8, result.better_by
    (True, 'RMSE')
    """

    mae: float
    rmse: float
    r2: float | None
    baseline_mae: float
    baseline_rmse: float
    deviance: float | None
    baseline_deviance: float | None

    def figures(self) -> list[tuple[str, str]]:
        if self.deviance is not None and self.baseline_deviance is not None:
            explained = (
                1 - self.deviance / self.baseline_deviance if self.baseline_deviance else None
            )
            rates = self._outcomes.values[:, 0], self._outcomes.targets
            predicted, actual = (number_text(float(self._outcomes.shares @ each)) for each in rates)
            return [
                ("deviance", number_text(self.deviance)),
                ("D²", f"{_decimal(explained)} (the share of the baseline's deviance saved)"),
                ("mean rate", f"{predicted} predicted, {actual} actual"),
                ("baseline", f"deviance {number_text(self.baseline_deviance)} (always the mean)"),
            ]
        mae, rmse = number_text(self.baseline_mae), number_text(self.baseline_rmse)
        return [
            ("MAE", number_text(self.mae)),
            ("RMSE", number_text(self.rmse)),
            ("R²", _decimal(self.r2)),
            ("baseline", f"MAE {mae}, RMSE {rmse} (always the mean)"),
        ]

    def _summarise(self) -> HeldOut:
        return summarise_numbers(self._outcomes, self.mae, self.baseline_mae, self.beats_baseline)

    def _tested(self) -> str:
        return "RMSE" if self.deviance is None else "deviance"

    def _chart(self, title: str) -> Figure:
        if self._outcomes.are_rates:  # a single row's rate is mostly chance
            predicted, actual = self._outcomes.by_prediction(_RATE_GROUPS)
            return number_chart(actual, predicted, f"{title} Each point is a group of rows.")
        return number_chart(self._outcomes.targets, self._outcomes.values[:, 0], title)
