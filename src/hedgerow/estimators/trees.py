"""The tree estimators."""

from typing import Any, Self, cast

import pyarrow as pa

from hedgerow.draw import charts
from hedgerow.draw.tree import Picture, tree_picture
from hedgerow.estimators.base import Classifier, Kinds, Missing
from hedgerow.estimators.readable import WithRules
from hedgerow.explain import TreeExplanation, explained_rows
from hedgerow.explain.working import Working, working
from hedgerow.io.atomic import PathLike
from hedgerow.tasks.fitted import Fitted
from hedgerow.tree import Tree
from hedgerow.tree.learners import C45Learner, ClassTreeLearner, ID3Learner
from hedgerow.tree.prune.reduced_error import prune_on_holdout


class TreeEstimator(WithRules[TreeExplanation]):
    """What all trees offer."""

    def _adopt(self, fitted: Fitted) -> Self:
        self.tree_ = cast(Tree, fitted.model)
        self.n_leaves_, self.depth_ = self.tree_.n_leaves, self.tree_.depth
        return super()._adopt(fitted)

    def draw(
        self, path: PathLike | None = None, X: Any = None, row: int = 0, max_leaves: int = 40
    ) -> Picture:
        """Draw the tree.

        Parameters
        ----------
        path : str or path, optional
            Also write the picture there, as ``.svg``, ``.png`` or ``.dot``.
        X : dict or table, optional
            A row whose path through the tree is highlighted.
        row : int, default=0
            Which row of ``X``, if it is a table.
        max_leaves : int, default=40
            Beyond this many, the lightest subtrees are folded.

        Returns
        -------
        Picture
        """
        fitted = self.to_fitted()
        codes = None if X is None else explained_rows(fitted, X, row)[0].codes
        picture = tree_picture(self.tree_, codes, max_leaves)
        if path is not None:
            picture.save(path)
        return picture


class ClassificationTree(TreeEstimator, Classifier[TreeExplanation]):
    """What all trees of classes offer."""

    def working(
        self, X: Any, y: Any = None, sample_weight: Any = None, max_depth: int | None = None
    ) -> Working:
        """Show each node's entropy and candidate splits, and why the winner won, for teaching.

        Parameters
        ----------
        X, y, sample_weight
            What ``fit`` was given, with the rows in any order. ``y`` may be left out if it was
            a column's name.
        max_depth : int, optional
            Stop the account at this depth.

        Returns
        -------
        Working
        """
        return working(self.to_fitted(), X, y, sample_weight, max_depth)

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
        values, labels, weights, _ = fitted.labelled(X, y, sample_weight)
        return self._adopt(
            Fitted(fitted.learner, prune_on_holdout(self.tree_, values, labels, weights))
        )


class ID3Classifier(ClassificationTree):
    """Textbook ID3: a branch for each category, until a node is pure or cannot be split.

    Numbers split halfway between two values. The tree is not pruned.

    Parameters
    ----------
    criterion : {"gain", "gain_ratio"}, default="gain"
        What chooses each split.
    max_depth : int, optional
        The most splits on any path.
    class_weight : "balanced" or dict, optional
        How much a row of each class counts. It moves the probabilities, and so the decisions.
    costs : dict or array, optional
        What errors cost: ``{(true, predicted): cost}``, where others cost 1, or a matrix in the
        order of ``classes_`` with a row for each true class. The model answers the class of least
        expected cost, and its probabilities stay true to the data.
    positive : label, optional
        Of two classes, the one that rates, curves and cut-offs refer to. By default the rarer.
    cutoff : float, optional
        Answer the positive class from this probability up. ``with_cutoff`` sets it without a fit.
    kinds : dict, optional
        Overrides what is made of a column, by name or position: ``"number"``, ``"date"``,
        ``"time"``, ``"duration"``, ``"category"``, ``"exact"`` (categories taken letter for letter)
        or ``"ignore"``, as in ``{"zip": "category", "notes": "ignore"}``.
    missing : list, optional
        More values that mean a missing value, such as ``["unknown", -999]``.
    decimal : {".", ","}, optional
        The decimal mark, where text such as ``1,250`` reads both ways.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of dates, where ``01/02/2024`` reads two ways.
    strict : bool, default=False
        Refuse a category that training never saw, instead of giving a notice.
    n_jobs : int, optional
        The number of threads; by default, all usable cores. It never changes a result.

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
    codebook_ : Codebook
        What was made of each column.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the table's columns have names.
    scorecard_ : Scorecard or None
        A score that the model file keeps. ``hedgerow train`` sets it.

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
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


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
    class_weight : "balanced" or dict, optional
        How much a row of each class counts. It moves the probabilities, and so the decisions.
    costs : dict or array, optional
        What errors cost: ``{(true, predicted): cost}``, where others cost 1, or a matrix in the
        order of ``classes_`` with a row for each true class. The model answers the class of least
        expected cost, and its probabilities stay true to the data.
    positive : label, optional
        Of two classes, the one that rates, curves and cut-offs refer to. By default the rarer.
    cutoff : float, optional
        Answer the positive class from this probability up. ``with_cutoff`` sets it without a fit.
    kinds : dict, optional
        Overrides what is made of a column, by name or position: ``"number"``, ``"date"``,
        ``"time"``, ``"duration"``, ``"category"``, ``"exact"`` (categories taken letter for letter)
        or ``"ignore"``, as in ``{"zip": "category", "notes": "ignore"}``.
    missing : list, optional
        More values that mean a missing value, such as ``["unknown", -999]``.
    decimal : {".", ","}, optional
        The decimal mark, where text such as ``1,250`` reads both ways.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of dates, where ``01/02/2024`` reads two ways.
    strict : bool, default=False
        Refuse a category that training never saw, instead of giving a notice.
    n_jobs : int, optional
        The number of threads; by default, all usable cores. It never changes a result.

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
    codebook_ : Codebook
        What was made of each column.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the table's columns have names.
    scorecard_ : Scorecard or None
        A score that the model file keeps. ``hedgerow train`` sets it.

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
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


class TreeClassifier(ClassificationTree):
    """The recommended tree: small, with smoothed probabilities, and it tunes itself.

    Splits are two-way, on sets of categories or at round thresholds. A missing value takes the
    branch that suits the data, so each row has one leaf. Its size is chosen by cross-validation
    within the training rows. Copies of a row, and large sample weights, do not count as more
    evidence.

    Parameters
    ----------
    max_leaves : int, optional
        A budget: the best tree with at most this many leaves. ``size_table()`` helps choose it.
    max_depth : int, optional
        The most splits on any path. A stump, of depth 1 or 2 leaves, is never pruned to one leaf.
    min_leaf : float, optional
        The least rows in a leaf, or a share of the rows if below 1. By default chosen for the
        table.
    class_weight : "balanced" or dict, optional
        How much a row of each class counts. It moves the probabilities, and so the decisions.
    costs : dict or array, optional
        What errors cost: ``{(true, predicted): cost}``, where others cost 1, or a matrix in the
        order of ``classes_`` with a row for each true class. The model answers the class of least
        expected cost, and its probabilities stay true to the data.
    positive : label, optional
        Of two classes, the one that rates, curves and cut-offs refer to. By default the rarer.
    cutoff : float, optional
        Answer the positive class from this probability up. ``with_cutoff`` sets it without a fit.
    kinds : dict, optional
        Overrides what is made of a column, by name or position: ``"number"``, ``"date"``,
        ``"time"``, ``"duration"``, ``"category"``, ``"exact"`` (categories taken letter for letter)
        or ``"ignore"``, as in ``{"zip": "category", "notes": "ignore"}``.
    missing : list, optional
        More values that mean a missing value, such as ``["unknown", -999]``.
    decimal : {".", ","}, optional
        The decimal mark, where text such as ``1,250`` reads both ways.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of dates, where ``01/02/2024`` reads two ways.
    strict : bool, default=False
        Refuse a category that training never saw, instead of giving a notice.
    n_jobs : int, optional
        The number of threads; by default, all usable cores. It never changes a result.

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
    codebook_ : Codebook
        What was made of each column.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the table's columns have names.
    scorecard_ : Scorecard or None
        A score that the model file keeps. ``hedgerow train`` sets it.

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
        class_weight: Any = None,
        costs: Any = None,
        positive: Any = None,
        cutoff: float | None = None,
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def size_table(self) -> pa.Table:
        """List the sizes that were tried.

        Returns
        -------
        pyarrow.Table
            The held-out ``accuracy`` at each number of ``leaves``, and which size was ``chosen``.
        """
        return charts.size_table(self.to_fitted().model)

    def plot_sizes(self, path: PathLike | None = None) -> Any:
        """Plot ``size_table()``.

        Parameters
        ----------
        path : str or path, optional
            Also write the figure there, as ``.svg``, ``.png`` or ``.pdf``.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return charts.finished(charts.size_chart(self.to_fitted().model), path)
