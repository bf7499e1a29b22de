"""The tree estimators."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from hedgerow._runtime.jit import Floats, Ints
from hedgerow._runtime.threads import ThreadPool
from hedgerow.codebook import Encoder, Training, as_frame, learn
from hedgerow.codebook.frame import is_distributed
from hedgerow.codebook.learn import read_weights
from hedgerow.draw import charts
from hedgerow.draw.tree import Picture, tree_picture
from hedgerow.errors import DataError
from hedgerow.estimators.base import Kinds, Missing
from hedgerow.estimators.parameters import (
    check_between,
    check_choice,
    check_whole,
    with_shared_docs,
)
from hedgerow.estimators.readable import WithRules
from hedgerow.explain import Explanation, explain_tree
from hedgerow.explain.base import Row
from hedgerow.explain.working import Working, working
from hedgerow.io.atomic import PathLike
from hedgerow.rules import Rules, rules_of_tree
from hedgerow.schema import UNSEEN, Schema, fingerprint_of
from hedgerow.tasks.recognition import is_training_table, with_sketch
from hedgerow.tasks.weights import Weighting
from hedgerow.tree import Tree
from hedgerow.tree import fit as learners
from hedgerow.tree.evidence import Evidence, evidence_in
from hedgerow.tree.grow.settings import BY_C45, BY_GAIN
from hedgerow.tree.grow.workspace import Samples
from hedgerow.tree.predict import predict
from hedgerow.tree.prune.reduced_error import prune_on_holdout
from hedgerow.tree.sizing import local_grower, recommended_tree, with_row_weight

if TYPE_CHECKING:
    from hedgerow.distributed.table import DistributedTable
    from hedgerow.distributed.trees.growing import ClusterTrees

_RULES: WeakKeyDictionary[Tree, Rules] = WeakKeyDictionary()


def _was_trained_on(schema: Schema, values: Floats, labels: Floats) -> bool:
    if schema.row_filters:
        return is_training_table(schema.row_filters[0], values, labels)
    unseen = (values[schema.n_categories > 0] == UNSEEN).any()
    return fingerprint_of(labels) == schema.fingerprint and not unseen


class TreeEstimator(WithRules):
    """What all trees offer.

    Attributes
    ----------
    tree_ : Tree
        The nodes, from ``tree_.root``.
    n_leaves_, depth_ : int
    rules_ : sequence of Rule
        One for each leaf.
    feature_importances_ : array
        For each column, its share of the information that the tests gain.
    """

    _model_type = Tree

    max_depth: int | None

    def _recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> learners.Recipe:
        raise NotImplementedError

    def _learn(
        self,
        schema: Schema,
        samples: Samples,
        weighting: Weighting,
        pool: ThreadPool,
        total_weight: float,
        may_have_copies: bool = True,
    ) -> Tree:
        recipe = self._recipe(schema, total_weight, float(samples.weights.min()))
        return Tree(
            schema, learners.fit_nodes(recipe, schema, samples, weighting, pool), weighting.costs
        )

    def _learn_across(self, cluster: "ClusterTrees", table: "DistributedTable") -> Tree:
        recipe = self._recipe(table.schema, table.total_weight, table.survey.lightest)
        return cluster.by_recipe(recipe)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_whole("max_depth", self.max_depth, 0)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X
            A pandas, polars, pyarrow or Dask table, a NumPy array, or a list of dicts.
        y
            The labels, or the name of the column that holds them.
        sample_weight
            How many times each row counts, or the name of the column that says so.
        """
        self._check_parameters()
        if is_distributed(X):
            return self._adopt(self._fit_on_cluster(X, y, sample_weight))
        training = learn(X, y, "classes", self._hints(), sample_weight, self.n_jobs)
        tree = self._fit_encoded(training)
        return self._adopt(with_sketch(tree, training.values, training.labels))

    def _fit_encoded(self, training: Training, may_have_copies: bool = True) -> Tree:
        samples, weighting = (
            learners.samples_of(training),
            self._stakes(training.schema, training.totals),
        )
        with ThreadPool(self.n_jobs, training.values.size) as pool:
            return self._learn(
                training.schema, samples, weighting, pool, training.total_weight, may_have_copies
            )

    def _fit_on_cluster(self, X: Any, y: Any, sample_weight: Any) -> Tree:
        from hedgerow.distributed.sketch import with_distributed_sketch
        from hedgerow.distributed.table import read_distributed
        from hedgerow.distributed.trees.growing import ClusterTrees

        table = read_distributed(X, y, "classes", self._hints(), sample_weight)
        weighting = self._stakes(table.schema, table.survey.totals)
        cluster = ClusterTrees(table, weighting, self.n_jobs)
        if cluster.fits_a_worker:
            return cluster.on_one_worker(
                partial(clone(self)._learn, total_weight=table.total_weight)
            )
        return with_distributed_sketch(self._learn_across(cluster, table), table, table.parts())

    def _adopt(self, model: Tree) -> Self:
        self.tree_, self.n_leaves_, self.depth_ = model, model.n_leaves, model.depth
        return super()._adopt(model)

    @property
    def rules_(self) -> Rules:
        if self._fitted not in _RULES:
            _RULES[self._model] = rules_of_tree(self._model)
        return _RULES[self._model]

    def _rules_taken(self, values: Floats) -> tuple[Ints, Ints, Floats]:
        leaves = [node.index for node in self.tree_.depth_first() if node.is_leaf]
        numbers = np.full(len(self.tree_), -1)
        numbers[leaves] = np.arange(len(leaves))
        rows, nodes, parts = self.tree_.endings(values)
        at_leaf = numbers[nodes] >= 0
        return rows[at_leaf], numbers[nodes[at_leaf]], parts[at_leaf]

    def _explain(self, row: Row) -> Explanation:
        return explain_tree(self._model, row)

    def working(
        self, X: Any, y: Any = None, sample_weight: Any = None, max_depth: int | None = None
    ) -> Working:
        """For teaching: each node's entropy and candidate tests, and why the winner won.

        The arguments are those that ``fit`` had, with the rows in any order. ``max_depth`` stops
        the account early.
        """
        tree, schema, frame = self._fitted, self._fitted.schema, as_frame(X)
        encoder = Encoder(schema, None, type(self).__name__)
        values, labels, weights = self._labelled(
            frame, schema.target.name if y is None else y, sample_weight, encoder
        )
        if not _was_trained_on(schema, values, labels):
            raise DataError(
                "The working needs the very table that the tree was trained on, "
                "and this is another."
            )
        codes = labels.astype(np.int64)
        totals = np.bincount(codes, weights, len(schema.classes)).astype(float)
        evidence = weights * self._stakes(schema, totals).training_weights[codes] / tree.row_weight
        samples = learners.samples_for(schema, values, labels, evidence)
        total = float(read_weights(frame, sample_weight, self._hints()).sum())
        return working(
            tree, samples, self._recipe(schema, total, float(weights.min())).settings, max_depth
        )

    def draw(
        self, path: PathLike | None = None, *, X: Any = None, row: int = 0, max_leaves: int = 40
    ) -> Picture:
        """Draw the tree, and write it to ``path`` as SVG, PNG or DOT.

        ``X``, one dict or that ``row`` of a table, has its path highlighted. Beyond
        ``max_leaves``, the lightest subtrees are folded.
        """
        check_whole("max_leaves", max_leaves, 1)
        codes = None if X is None else self._rows(X, row)[0].codes
        picture = tree_picture(self._fitted, codes, max_leaves)
        if path is not None:
            picture.save(path)
        return picture

    def _size(self) -> tuple[int, str]:
        return self.n_leaves_, "leaves"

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
    {stakes}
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
        class_weight: Any = None,
        costs: Any = None,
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

    def _recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> learners.Recipe:
        return learners.id3(self.criterion, self.max_depth, lightest_row)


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
    {stakes}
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
        class_weight: Any = None,
        costs: Any = None,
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

    def _recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> learners.Recipe:
        confidence = self.confidence if self.prune else None
        return learners.c45(schema, total_weight, self.min_cases, self.max_depth, confidence)


@with_shared_docs
class TreeClassifier(TreeEstimator):
    """The recommended tree: small, with smoothed probabilities, and it tunes itself.

    Tests are two-way, on sets of categories or at round thresholds. Its size is chosen by
    cross-validation within the training rows. Copies of a row, and large sample weights, do not
    count as more evidence.

    Parameters
    ----------
    max_leaves
        A budget: the best tree with at most this many leaves. ``size_table()`` helps choose it.
    max_depth
        The most tests on any path.
    {stakes}
    {shared}

    Examples
    --------
    >>> import hedgerow as hr
    >>> hr.TreeClassifier(max_leaves=3).fit(hr.load_example("penguins"), "species").n_leaves_
    3
    """

    max_leaves: int | None

    def __init__(
        self,
        max_leaves: int | None = None,
        max_depth: int | None = None,
        *,
        class_weight: Any = None,
        costs: Any = None,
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
        check_whole("max_leaves", self.max_leaves, 1)

    def _recipe(self, schema: Schema, total_weight: float, lightest_row: float) -> learners.Recipe:
        by_gain = self.__sklearn_is_fitted__() and self.tree_.by_gain
        return learners.two_way(schema, self.max_depth, BY_GAIN if by_gain else BY_C45)

    def _learn(
        self,
        schema: Schema,
        samples: Samples,
        weighting: Weighting,
        pool: ThreadPool,
        total_weight: float,
        may_have_copies: bool = True,
    ) -> Tree:
        evidence = evidence_in(samples) if may_have_copies else Evidence(samples)
        grower = local_grower(schema, evidence, weighting, pool)
        tree = recommended_tree(grower, schema, weighting, self.max_leaves, self.max_depth, pool)
        return with_row_weight(tree, evidence.row_weight)

    def _learn_across(self, cluster: "ClusterTrees", table: "DistributedTable") -> Tree:
        return cluster.recommended(self.max_leaves, self.max_depth)

    def size_table(self) -> pa.Table:
        """The held-out ``accuracy`` at each number of ``leaves``, and which size was ``chosen``."""
        sizes = self._fitted.sizes
        return pa.table(
            {
                "leaves": pa.array([leaves for leaves, _ in sizes], pa.int64()),
                "accuracy": pa.array([accuracy for _, accuracy in sizes], pa.float64()),
                "chosen": pa.array([leaves == self.n_leaves_ for leaves, _ in sizes], pa.bool_()),
            }
        )

    def plot_sizes(self, path: PathLike | None = None) -> Any:
        """A matplotlib figure of accuracy against size, also written to ``path`` if given."""
        return charts.finished(charts.size_chart(self._fitted), path)
