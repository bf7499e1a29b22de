"""The scikit-learn estimators, and the functions that take or give one."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from hedgerow import dispatch
from hedgerow.codebook.frames.streams import read_once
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
from hedgerow.evaluation.overlap import check_for_validation, metadata_to_score, read_given
from hedgerow.io.atomic import PathLike
from hedgerow.report import write_page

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
    "drift",
    "evaluate",
    "load",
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
        Their targets, for each leaf's rate then and now. By default, the column with the target's
        name, if there is one.
    sample_weight : array or str, optional
        Their weights or exposures, for the leaves' figures. By default, the model's weight column.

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
    ways_to_hold_out = [groups is not None, time is not None, cv is None or np.ndim(cv) > 0]
    if sum(ways_to_hold_out) > 1:
        raise HedgerowError("Give only one of groups, time, and cv=None or a fold for each row.")
    X = read_once(X)
    metadata = Metadata(sample_weight, exposure, groups, time)
    if cv is not None and not model.__sklearn_is_fitted__():
        return cross_validate(model.to_learner(), X, y, metadata, cv, seed)
    fitted = model.to_fitted()
    metadata = metadata_to_score(fitted, X, metadata)
    if cv is None:
        return score_fitted(fitted, read_given(fitted, X, y, metadata))
    learner = fitted.learner_to_validate()
    if not np.ndim(cv):
        check_for_validation(fitted, metadata)
    return cross_validate(learner, X, y, metadata, cv, seed)


def write_report(
    model: Estimator[Any],
    path: PathLike,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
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
    title : str, optional
        The page's heading. By default, "Predicting" and the target's name.
    notes : str, optional
        The owner's own text, shown as it is below the summary. A blank line starts a paragraph.
    labels : dict, optional
        The name to show for each of some columns, the target included.
    """
    fitted = model.to_fitted()
    write_page(fitted, path, X, y, sample_weight, title=title, notes=notes, labels=labels)
