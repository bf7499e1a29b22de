"""The scikit-learn estimators, and the functions that take or give one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from hedgerow import dispatch
from hedgerow.codebook.frames.streams import read_once
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.drift.measure import Drift, measure_drift
from hedgerow.errors import HedgerowError, quote
from hedgerow.estimators.base import Estimator
from hedgerow.estimators.neighbors import KNNClassifier, KNNRegressor
from hedgerow.estimators.regressors import LinearTreeRegressor, TreeRegressor
from hedgerow.estimators.rules import RuleClassifier
from hedgerow.estimators.scorecards import ScorecardClassifier, ScorecardRegressor
from hedgerow.estimators.transformer import NeighborsTransformer
from hedgerow.estimators.trees import C45Classifier, ID3Classifier, TreeClassifier
from hedgerow.evaluation import Evaluation, cross_validate, score_fitted
from hedgerow.evaluation.grouping import Period, read_grouping
from hedgerow.evaluation.overlap import check_for_validation, metadata_to_score, read_given
from hedgerow.evaluation.results import with_groups
from hedgerow.io.atomic import PathLike
from hedgerow.report import write_page
from hedgerow.validation.stability import Stability, check_refits, measure_stability

if TYPE_CHECKING:  # the module imports much of scikit-learn, which only compare needs
    from hedgerow.validation.comparison import Comparison

__all__ = [
    "C45Classifier",
    "ID3Classifier",
    "KNNClassifier",
    "KNNRegressor",
    "LinearTreeRegressor",
    "NeighborsTransformer",
    "RuleClassifier",
    "ScorecardClassifier",
    "ScorecardRegressor",
    "TreeClassifier",
    "TreeRegressor",
    "compare",
    "drift",
    "evaluate",
    "load",
    "stability",
    "write_report",
]

AnyEstimator = (
    TreeClassifier
    | C45Classifier
    | ID3Classifier
    | RuleClassifier
    | KNNClassifier
    | KNNRegressor
    | TreeRegressor
    | LinearTreeRegressor
    | ScorecardClassifier
    | ScorecardRegressor
)


def load(path: PathLike) -> AnyEstimator:
    """Open a model that ``save`` wrote. The file holds no code, and none is run.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, inconsistent, too large or from a newer release.
    """
    fitted = dispatch.load(path)
    classes = {cls.__name__: cls for cls in get_args(AnyEstimator)}
    return classes[fitted.learner.name].from_fitted(fitted)


def drift(model: Estimator[Any], X: Any, y: Any = None, *, sample_weight: Any = None) -> Drift:
    """Compare new rows with those that a model was trained on. Print the result to read it.

    A column has drifted if it changed by much, and by more than chance would for so many rows.

    Parameters
    ----------
    model : estimator
        A fitted estimator.
    X : table, str or path
        The new rows. A file, folder or pattern is read in chunks.
    y : array or str, optional
        Their targets, for ``outcome_drifted`` and each leaf's rate. By default, the column with
        the target's name, if there is one.
    sample_weight : array or str, optional
        Their weights or exposures, for those figures. By default, the model's weight column.

    Returns
    -------
    Drift

    Raises
    ------
    DataError
        If a column that the model uses is absent or cannot be read.

    Examples
    --------
    >>> import hedgerow as hr
    >>> penguins = hr.load_example("penguins")
    >>> model = hr.C45Classifier().fit(penguins, "species")
    >>> hr.drift(model, penguins).drifted
    []
    >>> "island" in hr.drift(model, penguins.slice(0, 100)).drifted
    True
    """
    if not isinstance(model, Estimator):
        raise HedgerowError(f"drift takes a hedgerow estimator, not {quote(model)}.")
    return measure_drift(model.to_fitted(), X, y, sample_weight)


def evaluate(
    model: Estimator[Any],
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    sample_weight: Any = None,
    exposure: Any = None,
    by: Any = None,
    period: Period | None = None,
) -> Evaluation:
    """Score a model on rows that it has not seen. Print the result to read it.

    Each fold fits a fresh copy, so all tuning and encoding happen inside the fold. Copies of a
    row are never in training while it is held out, and count once in the intervals.

    Parameters
    ----------
    model : estimator
        A hedgerow estimator. It is not changed.
    X, y
        As for ``fit``.
    cv : int, array or None, default=10
        The number of folds, or each row's fold. None scores a fitted model as it is, on those
        of the rows that it was not trained on.
    groups : str or array, optional
        A column's name, or a value for each row. Rows of one group are held out together, and
        the column is not given to the model.
    time : str or array, optional
        A column's name, or a date or number for each row. Each period is predicted from the
        rows before it.
    seed : int, default=0
        For shuffling the rows into folds.
    sample_weight, exposure : array or str, optional
        As for ``fit``. The folds train with them, and every figure is weighted. These two,
        ``groups`` and ``time`` default to the columns that a fitted model took them from.
    by : str or array, optional
        A column's name, or a value for each row. Each of its groups is also scored by itself, in
        the result's ``by_group``. It changes neither the folds nor the model's columns.
    period : {"month", "quarter", "year"}, optional
        For dates in ``by``. By default, the shortest of which they span at most 24.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.evaluate(hr.C45Classifier(), hr.load_example("penguins"), "species")
    >>> result.accuracy > 0.9 > result.baseline, result.beats_baseline
    (True, True)
    """
    if not isinstance(model, Estimator):
        raise HedgerowError(f"evaluate takes a hedgerow estimator, not {quote(model)}.")
    X = read_once(X)
    metadata = Metadata(sample_weight, exposure, groups, time)
    _check_one_way(metadata, cv)
    schema = model.to_fitted().schema if model.__sklearn_is_fitted__() else None
    grouping = read_grouping(X, by, period, model.to_learner().hints, schema)
    if cv is None:
        fitted = model.to_fitted()
        metadata = metadata_to_score(fitted, X, metadata)
        return with_groups(score_fitted(fitted, read_given(fitted, X, y, metadata)), grouping)
    learner, metadata = _to_validate(model, X, metadata, cv)
    return with_groups(cross_validate(learner, X, y, metadata, cv, seed), grouping)


def _check_one_way(metadata: Metadata, cv: Any) -> None:
    ways = [metadata.groups is not None, metadata.time is not None, cv is None or np.ndim(cv) > 0]
    if sum(ways) > 1:
        raise HedgerowError("Give only one of groups, time, and cv=None or a fold for each row.")


def _to_validate(
    model: Estimator[Any], X: Any, metadata: Metadata, cv: Any
) -> tuple[Learner, Metadata]:
    """Give a model's learner, and ``metadata`` completed with the columns that its fit used."""
    if not model.__sklearn_is_fitted__():
        return model.to_learner(), metadata
    fitted = model.to_fitted()
    metadata = metadata_to_score(fitted, X, metadata)
    learner = fitted.learner_to_validate()
    if not np.ndim(cv):
        check_for_validation(fitted, metadata)
    return learner, metadata


def compare(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    sample_weight: Any = None,
    exposure: Any = None,
) -> "Comparison":
    """Score several models on the same folds, and say which differences are clear.

    Parameters
    ----------
    models : dict
        Two or more estimators by name: hedgerow's, or any that follow scikit-learn's conventions.
        Those others get the columns that the first of hedgerow's reads, as numbers. One that has
        a ``ColumnTransformer`` gets the table as it is. None of them is changed.
    X, y
        As for ``fit``.
    cv : int or array, default=10
        The number of folds, or each row's fold.
    groups, time, seed, sample_weight, exposure
        As for ``evaluate``.

    Returns
    -------
    Comparison

    Raises
    ------
    HedgerowError
        If a model fails, or is a classifier without probabilities. The message names it.

    Examples
    --------
    >>> import hedgerow as hr
    >>> from sklearn.dummy import DummyClassifier
    >>> models = {"tree": hr.C45Classifier(), "guess": DummyClassifier()}
    >>> hr.compare(models, hr.load_example("penguins"), "species").verdict
    'tree has the best accuracy. It is clearly better than guess.'
    """
    from hedgerow.validation.comparison import compare_models

    if not isinstance(models, Mapping) or len(models) < 2:
        raise HedgerowError(
            f"compare takes a dict of two or more models by name, not {quote(models)}."
        )
    if cv is None:
        raise HedgerowError("compare fits each model in every fold, so cv cannot be None.")
    X = read_once(X)
    metadata = Metadata(sample_weight, exposure, groups, time)
    _check_one_way(metadata, cv)
    to_compare = dict(models)
    for name, model in models.items():
        if isinstance(model, Estimator):
            to_compare[name], metadata = _to_validate(model, X, metadata, cv)
    return compare_models(to_compare, X, y, metadata, cv, seed)


def stability(
    model: Estimator[Any],
    X: Any,
    y: Any,
    *,
    n_refits: int = 20,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
    sample_weight: Any = None,
    exposure: Any = None,
) -> Stability:
    """Fit a model again on random halves of its rows, and say how much of it recurs.

    Parameters
    ----------
    model : estimator
        A hedgerow estimator. It is not changed. If it is not fitted, a copy is fitted to all rows.
    X, y
        The training rows, as for ``fit``.
    n_refits : int, default=20
    groups, time, sample_weight, exposure : array or str, optional
        As for ``fit``. They default to the columns that a fitted model took them from. A group is
        never divided between the halves.
    seed : int, default=0
        For choosing the halves.

    Returns
    -------
    Stability

    Examples
    --------
    >>> import hedgerow as hr
    >>> result = hr.stability(hr.C45Classifier(), hr.load_example("penguins"), "species")
    >>> result.columns["bill_length_mm"], result.flipped < 0.1
    (1.0, True)
    """
    if not isinstance(model, Estimator):
        raise HedgerowError(f"stability takes a hedgerow estimator, not {quote(model)}.")
    X = read_once(X)
    metadata = Metadata(sample_weight, exposure, groups, time)
    check_refits(n_refits, seed)
    if model.__sklearn_is_fitted__():
        fitted = model.to_fitted()
    else:
        fitted = dispatch.fit(model.to_learner(), X, y, metadata)
    return measure_stability(fitted, X, y, metadata, n_refits, seed)


def write_report(
    model: Estimator[Any],
    path: PathLike,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    by: Any = None,
    period: Period | None = None,
    training: Any = None,
    title: str | None = None,
    notes: str | None = None,
    labels: Mapping[str, str] | None = None,
) -> None:
    """Write a page with the scores, the model, its rules, the importances and the columns.

    Parameters
    ----------
    model : estimator
        A fitted estimator.
    path : str or path
        The HTML file to write. It loads nothing from anywhere.
    X : table, optional
        New rows, to check for drift and, if they have labels, to score it on. If they are its
        training rows, it is cross-validated on them instead; if only some are, those are left out.
    y : array or str, optional
        Their targets. By default, the column with the target's name.
    sample_weight : array or str, optional
        Their weights or exposures. By default, the model's weight column.
    by, period : optional
        As for ``evaluate``: the groups of the labelled rows that are also scored one by one.
    training : table or (table, array), optional
        The training rows with every column that ``fit`` named, or a pair of the rows and their
        targets. They add a comparison with boosting, and stability, in about 40 fits. Without
        ``X``, they also take the place of ``X`` and ``y``.
    title : str, optional
        The page's heading. By default, "Predicting" and the target's name.
    notes : str, optional
        The owner's own text, shown as it is below the summary. A blank line starts a paragraph.
    labels : dict, optional
        The name to show for each of some columns, the target included.
    """
    fitted = model.to_fitted()
    write_page(
        fitted,
        path,
        X,
        y,
        sample_weight,
        by=by,
        period=period,
        training=read_once(training),
        title=title,
        notes=notes,
        labels=labels,
    )
