"""The tree estimators."""

from typing import Any, Self

import numpy as np

from hedgerow._jit import Floats, Ints
from hedgerow.codebook import Training, learn
from hedgerow.estimators.base import Classifier, Kinds, Missing
from hedgerow.estimators.parameters import (
    check_between,
    check_choice,
    check_whole,
    with_shared_docs,
)
from hedgerow.tree import Tree
from hedgerow.tree import learn as learners
from hedgerow.tree.holdout import prune_on_holdout
from hedgerow.tree.predict import predict


class TreeEstimator(Classifier):
    """What all trees offer.

    Attributes
    ----------
    tree_ : Tree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    feature_importances_ : array
        For each column, its share of the information that the tests gain.
    """

    _model_type = Tree

    max_depth: int | None

    def _learn(self, training: Training) -> Tree:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_whole("max_depth", self.max_depth, 0)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X
            A pandas, polars or pyarrow table, a NumPy array, or a list of dicts.
        y
            The labels, or the name of the column that holds them.
        sample_weight
            How many times each row counts, or the name of the column that says so.
        """
        self._check_parameters()
        return self._adopt(
            self._learn(learn(X, y, "classes", self._hints(), sample_weight, self.n_jobs))
        )

    def _adopt(self, model: Tree) -> Self:
        self.tree_, self.n_leaves_, self.depth_ = model, model.n_leaves, model.depth
        return super()._adopt(model)

    @property
    def feature_importances_(self) -> Floats:
        return self._by_column(self._fitted.importances)

    def _answer(self, values: Floats, with_probabilities: bool) -> tuple[Ints, Floats]:
        return predict(self._model.router, values, with_probabilities, self.n_jobs)

    def prune_reduced_error(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Prune this tree on rows that it was not trained on.

        From the leaves up, a node becomes a leaf wherever that adds no errors on these rows.
        The leaves keep their training counts.
        """
        values, labels, weights = self._labelled(X, y, sample_weight)
        return self._adopt(prune_on_holdout(self.tree_, values, labels, weights, self.n_jobs))


@with_shared_docs
class ID3Classifier(TreeEstimator):
    """Textbook ID3: a branch for each category, until a node is pure or nothing parts its rows.

    Numbers split halfway between two values. The tree is not pruned.

    Parameters
    ----------
    criterion
        ``"gain"`` or ``"gain_ratio"``.
    max_depth
        The most tests on any path.
    {shared}

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.ID3Classifier().fit(hr.load_example("tennis"), "PlayTennis")
    >>> model.tree_.root.column, model.n_leaves_
    ('Outlook', 5)
    """

    criterion: str

    def __init__(
        self,
        criterion: str = "gain",
        max_depth: int | None = None,
        *,
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("criterion", self.criterion, ("gain", "gain_ratio"))

    def _learn(self, training: Training) -> Tree:
        settings = learners.id3_settings(training, self.criterion, self.max_depth)
        return learners.learn_id3(training, settings, self.n_jobs)


@with_shared_docs
class C45Classifier(TreeEstimator):
    """Quinlan's C4.5, as Weka's J48 builds it: gain ratio, fractional gaps and pruning.

    Parameters
    ----------
    confidence
        Lower values prune harder. Above 0.5, pruning assumes no more errors than in training.
    min_cases
        The weight that at least two branches of every test must receive.
    prune
        Whether to prune, with subtree raising. Tests that save no training errors always go.
    max_depth
        The most tests on any path.
    {shared}

    Examples
    --------
    >>> import hedgerow as hr
    >>> model = hr.C45Classifier().fit(hr.load_example("tennis"), "PlayTennis")
    >>> model.predict({"Outlook": "Sunny", "Humidity": "High", "Wind": "Weak"})
    array(['No'], dtype=object)
    """

    confidence: float
    min_cases: float
    prune: bool

    def __init__(
        self,
        confidence: float = 0.25,
        min_cases: float = 2,
        prune: bool = True,
        max_depth: int | None = None,
        *,
        kinds: Kinds = None,
        missing: Missing = None,
        decimal: str | None = None,
        date_order: str | None = None,
        strict: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_between("confidence", self.confidence, 0, 1)
        check_between("min_cases", self.min_cases, 0.001, np.inf)
        check_choice(
            "prune",
            bool(self.prune) if isinstance(self.prune, np.bool_) else self.prune,
            (True, False),
        )

    def _learn(self, training: Training) -> Tree:
        settings = learners.c45_settings(training, self.min_cases, self.max_depth)
        return learners.learn_c45(
            training, settings, self.confidence if self.prune else None, self.n_jobs
        )
