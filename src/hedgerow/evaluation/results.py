"""What the results of every evaluation have, as figures, text and charts."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from hedgerow.core.score_summary import HeldOut, ScoreSummary
from hedgerow.draw.charts import Figure, finished
from hedgerow.draw.tables import displayed
from hedgerow.errors import HedgerowError, count
from hedgerow.evaluation.group_scores import GroupScores, score_groups
from hedgerow.evaluation.grouping import Grouping
from hedgerow.evaluation.outcomes import Measure, Outcomes
from hedgerow.io.atomic import PathLike
from hedgerow.schema import plain_data, printable


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Evaluation:
    """A model's scores on rows that it has not seen, as ``evaluate`` gives them. Print it to read.

    Attributes
    ----------
    method : str
        How the rows were held out, in words.
    n_rows : int
        How many rows were scored, with any counts written out.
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
    by_group : pyarrow.Table or None
        With ``by``, a row for each ``group``: its ``rows``, the ``actual`` and ``predicted`` rate
        or mean, the main measure (``auc``, ``accuracy``, ``rmse`` or ``deviance``), for classes
        the share ``flagged``, and whether it is so small as to be ``uncertain``.
    group_scores : GroupScores or None
        The same figures as objects, with the names of the column and of the measure.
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
    group_scores: GroupScores | None = None

    @property
    def by_group(self) -> pa.Table | None:
        """The scores of each group, if ``by`` was given."""
        if self.group_scores is None:
            return None
        return displayed(self.group_scores.table(), has_user_columns=True)

    @cached_property
    def out_of_fold(self) -> pa.Table:
        """The held-out predictions, in the table's row order."""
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
            Every attribute but ``verdict``, ``out_of_fold`` and ``group_scores``. With groups,
            ``by`` names their column and ``by_group`` is a list of rows.
        """
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        del record["_outcomes"], record["group_scores"]
        if self.group_scores:
            record["by"] = self.group_scores.column
            record["by_group"] = self.group_scores.table().to_pylist()
        return plain_data(record)

    def figures(self) -> list[tuple[str, str]]:
        """Give the headline figures, with their intervals and the baseline's.

        Returns
        -------
        list of (str, str)
            Each figure's name and text.
        """
        raise NotImplementedError

    def brief_figures(self) -> list[tuple[str, str]]:
        """Give the figures that every model of this task has, without intervals or baselines.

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

    def scorecard(self) -> ScoreSummary:
        """Give the words and figures that are printed, which a model file can keep.

        Returns
        -------
        ScoreSummary
            Its ``summary()`` leaves out the confusion matrix.
        """
        heading = f"Scored on {count(self.n_rows, 'row')}: {printable(self.method)}."
        if self.n_copies:
            copies = count(self.n_copies, "row is a copy", "rows are copies")
            heading += f" {copies} of others; a row and its copies count once as evidence."
        figures = (*self.figures(), *self._details())
        classes = tuple(map(tuple, self.class_rows()))
        return ScoreSummary(heading, figures, self.verdict, classes, self._held_out)

    @cached_property
    def _held_out(self) -> HeldOut | None:
        return None if self.on_training_rows else self._summarise()

    def _summarise(self) -> HeldOut:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(str(part) for part in (self.scorecard(), self.group_scores) if part)

    def _caveat(self) -> str:
        """The warning that the report opens with if the model falls short of the baseline."""
        # A cut-off that finds a rare class gives up accuracy on purpose.
        if self.beats_baseline and self.worse_by in (None, "accuracy"):
            return ""
        if self.worse_by:
            return f"By {self.worse_by} it is clearly worse than using no model."
        return "It is not clearly better than using no model."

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


def outcomes_of(result: Evaluation) -> Outcomes:
    """Give the held-out predictions from which a result was computed."""
    return result._outcomes


def with_groups(result: Evaluation, grouping: Grouping | None) -> Evaluation:
    """Copy a result, adding the scores of each group of its rows if there is a grouping."""
    if grouping is None:
        return result
    return replace(result, group_scores=score_groups(result._outcomes, grouping))
