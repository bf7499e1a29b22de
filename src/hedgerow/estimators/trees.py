"""The tree classifiers."""

from typing import Any, Self

from hedgerow.core.fitted import Fitted
from hedgerow.estimators.any_tree import SelfSizingTree, TreeEstimator
from hedgerow.estimators.base import Classifier, Kinds, Missing
from hedgerow.explain import TreeExplanation
from hedgerow.tree.learners import C45Learner, ClassTreeLearner, ID3Learner
from hedgerow.tree.monotone import constrained
from hedgerow.tree.prune.reduced_error import prune_on_holdout


class ClassificationTree(TreeEstimator[TreeExplanation], Classifier[TreeExplanation]):
    """The base class of the tree classifiers."""

    def prune_reduced_error(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Prune this tree on rows that it was not trained on.

        From the leaves up, a node becomes a leaf wherever that adds no errors on these rows.
        The leaves keep their training counts.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.

        Returns
        -------
        self
        """
        fitted = self.to_fitted()
        rows = fitted.labelled_as_given(X, y, sample_weight)
        pruned = constrained(prune_on_holdout(self.tree_, rows.values, rows.labels, rows.weights))
        return self._set_fitted(Fitted(fitted.learner, pruned))


class ID3Classifier(ClassificationTree):
    """Textbook ID3: a branch for each category, until a node is pure or cannot be split.

    Numbers split halfway between two values. The tree is not pruned.

    Parameters
    ----------
    criterion : {"gain", "gain_ratio"}, default="gain"
        What chooses each split.
    max_depth : int, optional
        The most splits on any path.
    class_weight, costs, positive, cutoff
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    tree_ : Tree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    rules_ : sequence of Rule
        One for each leaf.
    feature_importances_ : ndarray
        For each column, its share of the information that the splits gain.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.ID3Classifier().fit(hr.load_example("tennis"), "PlayTennis")
    >>> model.tree_.root.column, model.n_leaves_
    ('Outlook', 5)
    """

    _learner_type = ID3Learner

    def __init__(
        self,
        criterion: str = "gain",
        max_depth: int | None = None,
        *,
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


class C45Classifier(ClassificationTree):
    """Quinlan's C4.5, as Weka's J48 builds it: gain ratio, fractional rows and pruning.

    Parameters
    ----------
    confidence : float, default=0.25
        Lower values prune harder. Above 0.5, pruning assumes no more errors than in training.
    min_cases : float, default=2
        The weight that at least two branches of every split must receive.
    prune : bool, default=True
        Whether to prune, with subtree raising. Splits that save no training errors always go.
    max_depth : int, optional
        The most splits on any path.
    class_weight, costs, positive, cutoff
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    tree_ : Tree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    rules_ : sequence of Rule
        One for each leaf.
    feature_importances_ : ndarray
        For each column, its share of the information that the splits gain.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.C45Classifier().fit(hr.load_example("tennis"), "PlayTennis")
    >>> model.predict({"Outlook": "Sunny", "Humidity": "High", "Wind": "Weak"})
    array(['No'], dtype=object)
    """

    _learner_type = C45Learner

    def __init__(
        self,
        confidence: float = 0.25,
        min_cases: float = 2,
        prune: bool = True,
        max_depth: int | None = None,
        *,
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


class TreeClassifier(ClassificationTree, SelfSizingTree[TreeExplanation]):
    """The recommended tree: small, with smoothed probabilities, and it tunes itself.

    Splits are two-way, on sets of categories or at round thresholds. A missing value takes the
    branch that suits the data, so each row has one leaf. Its size is chosen by cross-validation
    within the training rows. Copies of a row, and large sample weights, do not raise the
    effective sample size.

    Parameters
    ----------
    max_leaves : int, optional
        A budget: the best tree with at most this many leaves. ``size_table()`` helps choose it.
    max_depth : int, optional
        The most splits on any path. A stump, of depth 1 or 2 leaves, is never pruned to one leaf.
    min_leaf : float, optional
        The least rows in a leaf, or a share of the rows if below 1. By default chosen for the
        table.
    monotone : dict, optional
        ``{column: 1 or -1}``. The positive class's probability never falls (1), or never rises
        (-1), as that number, date or ordered category rises, whatever the other columns hold.
    class_weight, costs, positive, cutoff
    weight_kind, kinds, missing, decimal, date_order, strict, n_jobs

    Attributes
    ----------
    tree_ : Tree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    rules_ : sequence of Rule
        One for each leaf.
    feature_importances_ : ndarray
        For each column, its share of the information that the splits gain.
    classes_ : ndarray
        The classes, sorted.
    weight_kind_, codebook_, n_features_in_, feature_names_in_, scorecard_

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.TreeClassifier(max_leaves=3).fit(hr.load_example("penguins"), "species").n_leaves_
    3
    """

    _learner_type = ClassTreeLearner

    def __init__(
        self,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        *,
        min_leaf: float | None = None,
        monotone: dict[Any, int] | None = None,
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
