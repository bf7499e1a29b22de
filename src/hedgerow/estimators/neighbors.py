"""The nearest-neighbour estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast, overload

import numpy as np
import pyarrow as pa

from hedgerow._runtime.jit import Floats, Ints
from hedgerow.draw import charts
from hedgerow.draw.regions import regions_chart
from hedgerow.draw.tables import displayed
from hedgerow.estimators.base import Classifier, Estimator, Kinds, Missing, Regressor
from hedgerow.explain import NeighborsExplanation, explained_rows
from hedgerow.explain.neighbors import explain_columns
from hedgerow.explain.similar import similar_rows
from hedgerow.io.atomic import PathLike
from hedgerow.neighbors.adjustment.table import adjustment_table
from hedgerow.neighbors.checks import check_k
from hedgerow.neighbors.learners import AveragingNeighborsLearner, VotingNeighborsLearner
from hedgerow.neighbors.model import Neighbors


class NeighborsEstimator(Estimator[NeighborsExplanation]):
    """The base class of the nearest-neighbour classifier and regressor."""

    k_: int
    p_: float
    weights_: str
    scale_: str
    feature_weights_: Floats
    smoothing_: float
    k_scores_: dict[int, float]

    def _neighbors(self) -> Neighbors:
        return cast(Neighbors, self.to_fitted().model)

    def plot_scores(self, path: PathLike | None = None) -> Any:
        """Plot the leave-one-out score against k.

        Parameters
        ----------
        path : str or path, optional
            Also write the figure there, as ``.svg``, ``.png`` or ``.pdf``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return charts.finished(charts.k_chart(self._neighbors()), path)

    def plot_neighbors(
        self,
        X: Any,
        path: PathLike | None = None,
        *,
        row: int = 0,
        columns: Sequence[str] | None = None,
    ) -> Any:
        """Plot a row, its neighbours and the decision regions, in two columns.

        Parameters
        ----------
        X : dict or table
        path : str or path, optional
            Also write the figure there, as ``.svg``, ``.png`` or ``.pdf``.
        row : int, default=0
            Which row of ``X``, if it is a table.
        columns : pair of str, optional
            By default, the one that weighs most in the distance, and a heavy one unlike it.

        Returns
        -------
        matplotlib.figure.Figure
        """
        query = explained_rows(self.to_fitted(), X, row)[0]
        return charts.finished(regions_chart(self._neighbors(), query, columns, self.n_jobs), path)

    def export(self, path: PathLike, *arguments: Any, **options: Any) -> None:
        """Refuse to export: a neighbours model is its training rows.

        Raises
        ------
        HedgerowError
        """
        from hedgerow.export import export

        export(self.to_fitted(), path, *arguments, **options)

    @overload
    def kneighbors(
        self,
        X: Any = None,
        k: int | None = None,
        return_distance: Literal[True] = True,
        *,
        where: Any = None,
    ) -> tuple[Floats, Ints]: ...
    @overload
    def kneighbors(
        self,
        X: Any = None,
        k: int | None = None,
        *,
        return_distance: Literal[False],
        where: Any = None,
    ) -> Ints: ...
    def kneighbors(
        self,
        X: Any = None,
        k: int | None = None,
        return_distance: bool = True,
        *,
        where: Any = None,
    ) -> tuple[Floats, Ints] | Ints:
        """Find each row's nearest training rows.

        Parameters
        ----------
        X : table or dict, optional
            By default, each training row that has a target, without itself as a neighbour.
        k : int, optional
            By default, ``k_``, or all the rows that may answer if there are fewer.
        return_distance : bool, default=True
            If false, give only the indices.
        where : array-like of bool, optional
            For each row of the training table, whether it may be a neighbour.

        Returns
        -------
        distances, indices : ndarray of shape (n_rows, k)
            The nearest comes first, and equal distances go by row number, from 0.
        """
        model = self._neighbors()
        allowed = None if where is None else model.allowed_rows(where)
        n_allowed = model.n_rows if allowed is None else int(np.count_nonzero(allowed))
        k = max(1, min(self.k_, n_allowed - (X is None))) if k is None else k
        k = check_k(k, model.n_rows, X is None, allowed)
        if X is None:
            found = model.nearest_others(k, self.n_jobs, allowed)
        else:
            found = model.nearest_rows(self.to_fitted().encode(X), k, self.n_jobs, allowed)
        return found if return_distance else found[1]

    @overload
    def explain(
        self, X: Any, row: int, *, columns: Sequence[str] | None = None
    ) -> NeighborsExplanation: ...
    @overload
    def explain(
        self,
        X: Mapping[str, str | float | None],
        row: None = None,
        *,
        columns: Sequence[str] | None = None,
    ) -> NeighborsExplanation: ...
    @overload
    def explain(
        self, X: Any, row: None = None, *, columns: Sequence[str] | None = None
    ) -> NeighborsExplanation | list[NeighborsExplanation]: ...
    def explain(
        self, X: Any, row: int | None = None, *, columns: Sequence[str] | None = None
    ) -> Any:
        """List the training rows behind a prediction. Print the result, or call its ``to_dict``.

        Parameters
        ----------
        X : dict or table
        row : int, optional
            The row of the table, from 0.
        columns : list of str, optional
            The columns to print, even if they have no weight. By default, the eight that weigh
            most in the distance.

        Returns
        -------
        NeighborsExplanation or list of NeighborsExplanation
            A list only for a table of several rows without ``row``.
        """
        if columns is None:
            return super().explain(X, row)
        names = [columns] if isinstance(columns, str) else list(columns)
        found = explain_columns(self._neighbors(), self.to_fitted(), X, row, names)
        return found[0] if len(found) == 1 else found

    def similar(self, row: Any, k: int = 5, *, where: Any = None) -> pa.Table:
        """Find the training rows that are nearest by the columns given, whatever their others hold.

        Parameters
        ----------
        row : dict, or table of one row
            Any of the columns. One with a missing value is not compared.
        k : int, default=5
        where : array-like of bool, optional
            For each row of the training table, whether it may be listed. If it allows fewer than
            ``k`` rows, they are all listed.

        Returns
        -------
        pyarrow.Table
            The nearest first: ``row`` (from 1), ``distance``, any identifiers, the target, the
            given columns, and then the others by their weight. Rows that lack a given value come
            after all that have them, those that lack fewest first, and their distance is null.

        Examples
        --------
        >>> import hedgerow as hr
        >>> sales = {"area": [50, 80, 120], "floor": [1, 9, 2], "price": [100, 170, 260]}
        >>> hr.KNNRegressor().fit(sales, "price").similar({"area": 110}, k=2)["price"].to_pylist()
        [260.0, 170.0]
        """
        rows = similar_rows(self._neighbors(), self.to_fitted(), row, k, where)
        return displayed(rows, has_user_columns=True)


class KNNClassifier(NeighborsEstimator, Classifier[NeighborsExplanation]):
    """A classifier in which the nearest training rows vote. It tunes each ``"auto"`` setting.

    Rows tied with the k-th share the votes that are left, and a tied vote goes to the class with
    the nearest member, so the order of the training rows never matters. With ``tune=False`` a tied
    vote goes to the first class, as in scikit-learn.

    Parameters
    ----------
    k : int or "auto", default="auto"
        How many neighbours vote, from 1 to the number of rows.
    p : float or "auto", default="auto"
        The Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``.
    weights : {"auto", "uniform", "distance"}, default="auto"
        ``"distance"`` weighs each neighbour by 1 / distance.
    scale : {"auto", "standard", "range", "robust-standard", "robust-range", "none"}, default="auto"
        Divide each number's differences by its standard deviation (``"standard"``), by its range
        (``"range"``), by one of those taken without outliers (``"robust-standard"`` and
        ``"robust-range"``), or by nothing (``"none"``).
    feature_weights : "auto", "none", sequence or dict, default="auto"
        What each column's term of the distance is multiplied by. In a dict, an absent column has 1.
    metric : {"minkowski", "cosine"}, default="minkowski"
        ``"cosine"`` compares the directions of rows of numbers, unscaled unless ``scale`` is given.
    tune : bool, default=True
        If false, each ``"auto"`` setting takes the textbook's value, as in scikit-learn: k of 5,
        Euclidean distance, unscaled columns of equal weight, and equal votes.
    class_weight, costs, positive, cutoff
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    k_, p_, weights_, scale_, feature_weights_
        The settings in force, whether given or chosen.
    k_scores_ : dict
        For each k tried, the leave-one-out accuracy or root mean squared error.
    smoothing_ : float
        The part of each probability that comes from the class shares and not from the vote.
        It is 0 if ``k`` or ``weights`` is given.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.KNNClassifier(k=2).fit([[0], [3]], ["zebra", "ant"]).predict([[1]])
    array(['zebra'], dtype=object)
    """

    _learner_type = VotingNeighborsLearner

    def __init__(
        self,
        k: int | str = "auto",
        p: float | str = "auto",
        weights: str = "auto",
        scale: str = "auto",
        feature_weights: Any = "auto",
        *,
        metric: str = "minkowski",
        tune: bool = True,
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


class KNNRegressor(NeighborsEstimator, Regressor[NeighborsExplanation]):
    """A regressor that averages the nearest training rows. It tunes each ``"auto"`` setting.

    Parameters
    ----------
    k : int or "auto", default="auto"
        How many neighbours vote, from 1 to the number of rows.
    p : float or "auto", default="auto"
        The Minkowski distance, from 1 (Manhattan) through 2 (Euclidean) to ``inf``.
    weights : {"auto", "uniform", "distance"}, default="auto"
        ``"distance"`` weighs each neighbour by 1 / distance.
    scale : {"auto", "standard", "range", "robust-standard", "robust-range", "none"}, default="auto"
        Divide each number's differences by its standard deviation (``"standard"``), by its range
        (``"range"``), by one of those taken without outliers (``"robust-standard"`` and
        ``"robust-range"``), or by nothing (``"none"``).
    feature_weights : "auto", "none", sequence or dict, default="auto"
        What each column's term of the distance is multiplied by. In a dict, an absent column has 1.
    metric : {"minkowski", "cosine"}, default="minkowski"
        ``"cosine"`` compares the directions of rows of numbers, unscaled unless ``scale`` is given.
    tune : bool, default=True
        If false, each ``"auto"`` setting takes the textbook's value, as in scikit-learn: k of 5,
        Euclidean distance, unscaled columns of equal weight, and equal votes.
    adjust : bool or "auto", default="auto"
        Whether to move each neighbour's value by what its differences from the row are worth, by
        an additive fit. ``"auto"`` does so where held-out rows show a clear gain, but not for a
        sparse matrix, under the cosine, or if no other setting is left to tune.
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    k_, p_, weights_, scale_, feature_weights_
        The settings in force, whether given or chosen.
    adjust_ : float
        The share of the additive fit's effects that neighbours are adjusted by. With 0, none are.
    k_scores_ : dict
        For each k tried, the leave-one-out accuracy or root mean squared error.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.KNNRegressor(k=2, weights="uniform").fit([[0], [1], [9]], [10, 20, 90]).predict([[0]])
    array([15.])
    """

    adjust_: float

    _learner_type = AveragingNeighborsLearner

    def __init__(
        self,
        k: int | str = "auto",
        p: float | str = "auto",
        weights: str = "auto",
        scale: str = "auto",
        feature_weights: Any = "auto",
        *,
        metric: str = "minkowski",
        tune: bool = True,
        adjust: bool | str = "auto",
        weight_kind: str = "auto",
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def adjustment_table(self) -> pa.Table:
        """List what each column's values are worth, by which the neighbours are adjusted.

        A neighbour's adjustment for a column is the amount of the row's value, less that of its
        own. A number's amount is linear between two listed values, and constant beyond the ends.

        Returns
        -------
        pyarrow.Table
            ``column``, ``value`` as text, ``number`` (the value in full, with a date in seconds
            since 1970) and ``amount``. It has no rows if the neighbours are not adjusted.
        """
        model = self._neighbors()
        table = adjustment_table(model.choices.adjustment, model.schema)
        return displayed(table, has_user_columns=True)
