"""The scorecard estimators."""

from typing import Any, Self, cast

import pyarrow as pa

from hedgerow import edit
from hedgerow._runtime.jit import Ints
from hedgerow.codebook.frames.frame import is_distributed
from hedgerow.core.metadata import Metadata
from hedgerow.draw.charts import Figure, finished
from hedgerow.draw.step_chart import step_chart
from hedgerow.draw.tables import displayed
from hedgerow.drift.watch import announce_unusual_rows
from hedgerow.estimators.abilities import WithExport, WithImportances, WithReasons
from hedgerow.estimators.base import Classifier, Kinds, Missing, Reason, Regressor
from hedgerow.explain import CardExplanation, PointsExplanation, explained_rows
from hedgerow.io.atomic import PathLike
from hedgerow.scorecard.card.model import Card, PointsCard
from hedgerow.scorecard.card.table import points_table
from hedgerow.scorecard.learners import NumberCardLearner, PointsCardLearner


class Scorecard(WithReasons[Reason], WithImportances[Reason], WithExport[Reason]):
    """What the two scorecards share."""

    @property
    def card_(self) -> Card:
        """The fitted card, with its ``lines`` and its ``base``."""
        return cast(Card, self.to_fitted().model)

    @property
    def n_lines_(self) -> int:
        """The number of printed lines."""
        return self.card_.size[0]

    def points_table(self) -> pa.Table:
        """List each printed line, with the figures of its training rows.

        Returns
        -------
        pyarrow.Table
            ``column``, ``condition``, then ``points``, ``amount`` or ``factor``, ``rows``, any
            ``weight`` or ``exposure``, and ``rate`` or ``mean``. For classes, ``woe`` is the weight
            of evidence for the positive class, and a column's ``iv`` add up to its information
            value. For numbers, ``base`` is the value that every row starts from.
        """
        return displayed(points_table(self.card_))

    def draw(self, path: PathLike | None = None, X: Any = None, row: int = 0) -> Figure:
        """Draw each column's lines as a panel of bars, all on one scale.

        Parameters
        ----------
        path : str or path, optional
            Also write the picture there, as ``.svg``, ``.png`` or ``.pdf``.
        X : dict or table, optional
            A row whose lines are highlighted.
        row : int, default=0
            Which row of ``X``, if it is a table.

        Returns
        -------
        matplotlib.figure.Figure
        """
        codes = None if X is None else explained_rows(self.to_fitted(), X, row)[0].codes
        return finished(step_chart(self.card_, codes), path)

    def rebin(
        self,
        column: str | int,
        X: Any,
        y: Any = None,
        at: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
    ) -> Self:
        """Make a copy in which a column has the lines that you give, and fit all numbers again.

        Parameters
        ----------
        column : str or int
            If the card does not use it yet, it is added.
        X, y, sample_weight, exposure
            The rows to fit on, as for ``fit``.
        at : list
            Thresholds, each of which belongs to the line below it, or a list of categories for
            each line. The categories that are not listed share one more line.

        Returns
        -------
        estimator

        Raises
        ------
        HedgerowError
            If a line would be empty, or the card would break one of its limits.
        """
        given = Metadata(sample_weight, exposure)
        return self.from_fitted(edit.rebin(self.to_fitted(), column, X, y, at, given))

    def drop(
        self,
        column: str | int,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
    ) -> Self:
        """Make a copy without a column or the pairs that use it, and fit all numbers again.

        Parameters
        ----------
        column : str or int
        X, y, sample_weight, exposure
            The rows to fit on, as for ``fit``.

        Returns
        -------
        estimator
        """
        given = Metadata(sample_weight, exposure)
        return self.from_fitted(edit.drop(self.to_fitted(), column, X, y, given))

    def refit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, exposure: Any = None
    ) -> Self:
        """Make a copy with the same lines, and with their numbers fitted to these rows.

        Parameters
        ----------
        X, y, sample_weight, exposure
            As for ``fit``.

        Returns
        -------
        estimator
        """
        return self.from_fitted(edit.refit(self.to_fitted(), X, y, sample_weight, exposure))


class ScorecardClassifier(Scorecard[PointsExplanation], Classifier[PointsExplanation]):
    """A short card of whole points for two classes. Their total gives the probability.

    The card chooses its own columns, thresholds and length, and a few lines that join two columns.
    What is printed is what is computed. More than two classes are refused.

    Parameters
    ----------
    max_columns, max_lines, max_pairs, min_leaf, monotone, special
    points_to_double : float, default=20
        The points that double the odds of the positive class. If negative, they halve them.
    anchor : (points, probability), optional
        A total, and the probability that it is to stand for, such as ``(600, 0.02)``. By default
        the lowest line of each column has 0 points.
    class_weight, costs, positive, cutoff
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    card_ : PointsCard
        The ``lines``, and the ``probability`` at any total.
    n_lines_ : int
    feature_importances_ : ndarray
        Each column's share of how much the points vary among the training rows.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> card = hr.ScorecardClassifier(max_columns=2).fit(hr.load_example("penguins"), "sex")
    >>> card.feature_importances_.astype(bool).sum().item()
    2
    """

    _learner_type = PointsCardLearner

    def __init__(
        self,
        max_columns: int | None = None,
        max_lines: int | None = None,
        *,
        max_pairs: int | None = None,
        min_leaf: float | None = None,
        monotone: dict[Any, int] | None = None,
        special: dict[Any, Any] | None = None,
        points_to_double: float = 20,
        anchor: tuple[float, float] | None = None,
        class_weight: Any = None,
        costs: Any = None,
        positive: Any = None,
        cutoff: float | None = None,
        weight_kind: str = "auto",
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def points(self, X: Any) -> Ints:
        """Add up each row's points, as a person would from the printed card.

        Parameters
        ----------
        X : table or dict
            Columns are matched by name. A dict is one row.

        Returns
        -------
        ndarray of shape (n_rows,)
            For a Dask DataFrame, a lazy Series.
        """
        fitted = self.to_fitted()
        if is_distributed(X):
            from hedgerow.distributed.predict import predict_lazily

            return predict_lazily(fitted, X, "points")
        values = fitted.encode(X)
        announce_unusual_rows(fitted.model, values, [])
        return cast(PointsCard, fitted.model).points(values, fitted.learner.n_jobs)


class ScorecardRegressor(Scorecard[CardExplanation], Regressor[CardExplanation]):
    """A short card of amounts that add up, or a tariff of factors that multiply a base rate.

    The card chooses its own columns, thresholds and length, and a few lines that join two columns.
    What is printed is what is computed.

    Parameters
    ----------
    max_columns, max_lines, max_pairs, min_leaf, monotone, special
    loss : {"squared", "poisson", "gamma", "tweedie"} or float, default="squared"
        ``"squared"`` gives amounts. The others give factors, and ``fit`` then takes an
        ``exposure``: ``"poisson"`` for counts, ``"gamma"`` for amounts above 0, and ``"tweedie"``
        for amounts that are often 0. A number between 1 and 2 is a Tweedie power other than 1.5.
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    card_ : NumberCard
        The ``lines``, and the ``base`` that every row starts from.
    n_lines_ : int
    feature_importances_ : ndarray
        Each column's share of how much the lines vary among the training rows.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> card = hr.ScorecardRegressor().fit({"size": ["S", "L"] * 20}, [5.0, 8.0] * 20)
    >>> card.predict({"size": "L"})
    array([8.])
    """

    _learner_type = NumberCardLearner

    def __init__(
        self,
        max_columns: int | None = None,
        max_lines: int | None = None,
        *,
        max_pairs: int | None = None,
        min_leaf: float | None = None,
        monotone: dict[Any, int] | None = None,
        special: dict[Any, Any] | None = None,
        loss: str | float = "squared",
        weight_kind: str = "auto",
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())
