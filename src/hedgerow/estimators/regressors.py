"""The tree regressors."""

from typing import Any, cast

from hedgerow._runtime.jit import Ints
from hedgerow.estimators.any_tree import SelfSizingTree, TreeEstimator
from hedgerow.estimators.base import Kinds, Missing, Regressor
from hedgerow.explain import RegressionExplanation
from hedgerow.tree.linear.learner import LinearTreeLearner
from hedgerow.tree.linear.model import LinearTree
from hedgerow.tree.regressors import NumberTreeLearner


class TreeRegressor(SelfSizingTree[RegressionExplanation], Regressor[RegressionExplanation]):
    """A tree with a number in each leaf, which chooses its own size.

    It splits as ``TreeClassifier`` does. A leaf's mean is shrunk toward those of its ancestors.
    Under squared loss, the target's unit and offset change no split.

    Parameters
    ----------
    max_leaves : int, optional
        A budget for the number of leaves.
    max_depth : int, optional
        The most splits on any path.
    min_leaf : float, optional
        The least rows in a leaf, or a share of the rows if below 1. By default chosen for the
        table.
    monotone : dict, optional
        ``{column: 1 or -1}``. The prediction never falls (1), or never rises (-1), as that number,
        date or ordered category rises, whatever the other columns hold.
    loss : {"squared", "poisson", "gamma", "tweedie"} or float, default="squared"
        ``"poisson"`` suits counts, ``"gamma"`` skewed amounts above 0, and ``"tweedie"`` skewed
        amounts that are often 0. A number between 1 and 2 is a Tweedie power, and ``"tweedie"`` is
        1.5. With any loss but ``"squared"``, ``fit`` takes an ``exposure``.
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    tree_ : RegressionTree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    rules_ : sequence of Rule
        One for each leaf.
    feature_importances_ : ndarray
        For each column, its share of the error that the model removes.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.TreeRegressor(max_leaves=3).fit(hr.load_example("penguins"), "body_mass_g").n_leaves_
    3
    """

    _learner_type = NumberTreeLearner

    def __init__(
        self,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        *,
        min_leaf: float | None = None,
        monotone: dict[Any, int] | None = None,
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


class LinearTreeRegressor(TreeEstimator[RegressionExplanation], Regressor[RegressionExplanation]):
    """A small regression tree with a short linear formula in each leaf.

    What is printed is what is computed. Each input is first clipped to its range among the leaf's
    training rows, and so is the prediction.

    Parameters
    ----------
    max_leaves : int, optional
        A budget for the number of leaves.
    max_depth : int, optional
        The most splits on any path.
    min_leaf : float, optional
        The least rows in a leaf, or a share of the rows if below 1. By default chosen for the
        table.
    max_terms : int, optional
        The most columns in a formula. By default, as many as pay for themselves.
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    tree_ : RegressionTree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    n_terms_ : ndarray
        The number of columns in each leaf's formula.
    rules_ : sequence of Rule
        One for each leaf.
    feature_importances_ : ndarray
        For each column, its share of the error that the model removes.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.LinearTreeRegressor().fit({"x": range(50)}, [3 * x + 7 for x in range(50)])
    >>> model.rule_table()["prediction"].to_pylist()
    ['7 + 3 * x']
    """

    _learner_type = LinearTreeLearner

    def __init__(
        self,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        *,
        min_leaf: float | None = None,
        max_terms: int | None = None,
        weight_kind: str = "auto",
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    @property
    def n_terms_(self) -> Ints:
        """The number of columns in each leaf's formula."""
        return cast(LinearTree, self.to_fitted().model).n_terms
