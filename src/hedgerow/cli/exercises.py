"""Small jobs that between them call every kernel, with every signature that it is given.

``compile`` runs them all. ``train`` runs a tiny one first, to find the kernels that it will need.
A test fails if a kernel is added that none of them reaches.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow import edit, store
from hedgerow._runtime import jit
from hedgerow._runtime.ahead import compiling_ahead
from hedgerow._runtime.tallies import tally
from hedgerow.codebook import Hints, as_frame, learn
from hedgerow.codebook.sampling import Sampling
from hedgerow.core.fitted import Fitted
from hedgerow.core.folds import table_draws
from hedgerow.core.learner import Learner
from hedgerow.core.metadata import Metadata
from hedgerow.errors import quietly
from hedgerow.evaluation.ranking import Roc, Scored
from hedgerow.explain import explain_row, explained_rows
from hedgerow.explain.working import working
from hedgerow.fitting import fit_table
from hedgerow.neighbors import NeighborIndex
from hedgerow.neighbors.search.exact import announce_work
from hedgerow.reasons import reason_columns
from hedgerow.repeats.copies import find_copies
from hedgerow.repeats.counting import count_rows
from hedgerow.tree.tuning.one_path import MOST_SORTED_ROWS, rehearsed_rows

_TINY, _ROWS = 24, 600
"""The rows in the job that ``train`` runs first, and in those that must reach every kernel."""


def _table(n_rows: int, task: str, interacts: bool, n_classes: int) -> dict[str, Any]:
    """Make a table of numbers, a category and missing values, and a target ``y`` to match."""
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, n_rows))
    kinds = random.integers(3, size=n_rows)
    score = np.abs(x) + 3 * (x > 0) + (kinds == 1)
    if interacts:
        score += 5 * (x * z > 0)
    cuts = np.quantile(score, np.arange(1, n_classes) / n_classes)
    y = score if task == "numbers" else cuts.searchsorted(score)
    z[:: n_rows // 3] = np.nan
    return {"x": x, "z": z, "kind": np.array(["a", "b", "c"], object)[kinds], "y": y}


def _fit(
    name: str, n_rows: int, n_classes: int = 2, **settings: Any
) -> tuple[Fitted, dict[str, Any]]:
    learner = store.LEARNERS[name](n_jobs=1, **settings)
    interacts = "monotone" in settings  # so that leaves conflict
    table = _table(n_rows, learner.task, interacts, n_classes)
    fitted = fit_table(learner, table, "y", Metadata())
    fitted.predict(fitted.encode(table))
    return fitted, table


def _model(name: str, **settings: Any) -> tuple[Fitted, dict[str, Any]]:
    """Fit a model, and predict and explain with it, both before and after saving it to a file."""
    fitted, table = _fit(name, _ROWS, **settings)
    with tempfile.TemporaryDirectory() as folder:
        store.save(fitted, path := Path(folder, "model"))
        loaded = store.read(path)[0]
    for each in fitted, loaded:
        each.predict(each.encode(table))
        explain_row(each.model, explained_rows(each, table, 0)[0], 1)
    return fitted, table


def _reasons(fitted: Fitted, table: dict[str, Any]) -> None:
    reason_columns(fitted, fitted.encode(table), 2)


def _class_trees() -> None:
    _model("RuleClassifier")
    working(*_model("TreeClassifier"))
    working(*_model("ID3Classifier"))
    _reasons(*_model("C45Classifier"))


def _number_trees(loss: str) -> None:
    _model("TreeRegressor", loss=loss, monotone={"x": 1})
    fitted, table = _model("TreeRegressor", loss=loss, max_leaves=2)
    edit.split(fitted, 1, table, None, "x", None)


def _large_trees() -> None:
    for name in "TreeClassifier", "TreeRegressor":
        _fit(name, MOST_SORTED_ROWS + 1, max_leaves=3)
    _fit("TreeRegressor", MOST_SORTED_ROWS + 1, max_leaves=3, loss="poisson")
    table_draws(np.zeros((1, 9)), np.zeros(9), np.ones(9))


def _linear_trees() -> None:
    _reasons(*_model("LinearTreeRegressor"))
    _fit("LinearTreeRegressor", _ROWS, max_depth=0)  # a poor fit, so ridge regression is tried


def _scorecards() -> None:
    _model("ScorecardClassifier")
    _model("ScorecardRegressor", monotone={"x": 1})


def _neighbors() -> None:
    for name in "KNNClassifier", "KNNRegressor":
        _model(name)


def _index(dtype: type) -> None:
    """Query indexes of few columns, which use the kd-tree, and of many, which use the scan."""
    announce_work(1 << 60)
    for n_columns, p in (2, 2), (64, 2), (64, 1):
        rows: Any = np.random.default_rng(0).integers(99, size=(1_000, n_columns)).astype(dtype)
        rows[:600] = rows[0]
        index = NeighborIndex(rows, p, n_jobs=1)
        for queries in rows[-1:], rows, rows[-1:]:
            index.query(queries, 3)
        index.query_radius(rows[-9:], 1e9)
    NeighborIndex(rows, metric="cosine", n_jobs=1).query(rows, 3)
    NeighborIndex(rows, metric="dot", n_jobs=1).query(rows, 3)
    places = NeighborIndex(rows[:, :2] / 99, metric="haversine", n_jobs=1)
    with tempfile.TemporaryDirectory() as folder:
        places.save(Path(folder, "index"))


def _sparse_index() -> None:
    from scipy import sparse

    rows = sparse.eye_array(50, format="csr")
    NeighborIndex(rows, metric="cosine", n_jobs=1).query(rows, 3)
    NeighborIndex(rows, n_jobs=1).query_radius(rows, 9)


def _columns() -> None:
    words = ["a", "b"] * 50_000
    columns = {str(kind): pa.array(words, kind) for kind in (pa.string(), pa.large_string())}
    numbers = {"x": np.ones(len(words), np.float32), "b": np.ones(len(words), bool)}
    learn(columns | numbers, None, None, Hints())
    find_copies(np.arange(100.0)[None] // 9, np.zeros(1, np.int64), np.zeros(100), True, Sampling())
    count_rows(np.zeros((1, 9)), np.zeros(9))
    tally(np.zeros(1), 1)


def _scores_by_group() -> None:
    Roc(Scored(np.zeros(2), np.arange(2.0), np.ones(2))).auc_by_group(np.zeros(2, np.int64), 1)


def _cluster() -> None:
    if find_spec("distributed") and find_spec("pandas"):
        from hedgerow.distributed.trees.bins import Bins
        from hedgerow.distributed.trees.upper import add_rows

        Bins([np.arange(2.0**16)], {}).of(np.zeros((1, 1)))
        none = np.zeros(0, np.int64)
        numbers = np.zeros(0)
        for kind in np.uint16, np.uint32:
            bins = np.zeros((0, 0), kind)
            counts = np.zeros((0, 0, 0))
            jit.run(add_rows, bins, none, none, none, np.zeros(0, np.uint16), numbers, counts)


EXERCISES: dict[str, Callable[[], object]] = {
    "class trees": _class_trees,
    "large trees": _large_trees,
    "neighbours": _neighbors,
    "squared": partial(_number_trees, "squared"),
    "tweedie": partial(_number_trees, "tweedie"),
    "linear trees": _linear_trees,
    "scorecards": _scorecards,
    **{kind.__name__: partial(_index, kind) for kind in (np.float64, np.float32, np.uint8)},
    "sparse": _sparse_index,
    "columns": _columns,
    "scores by group": _scores_by_group,
    "cluster": _cluster,
}
"""The jobs by name, with the slowest first, so that parallel processes finish together."""


def exercise(name: str) -> dict[str, bool]:
    """Run one job. Returns, for each kernel that this process has used, whether it is cached."""
    from hedgerow._runtime.compiler import saved_kernels

    jit.expect(np.inf)
    with quietly():
        EXERCISES[name]()
    return saved_kernels()


def compiling_for(
    learners: Sequence[Learner], table: pa.Table, target: str
) -> AbstractContextManager[None]:
    """A context in which other processes help to compile the kernels that these fits need."""

    def tiny_job() -> None:
        rehearsed_rows.set(len(table))  # in the rehearsal's own thread
        labels = table[as_frame(table).find([target])[0]]
        n_classes = 2 if len(labels.drop_null().unique()) <= 2 else 3  # only two are guided
        with quietly():
            for learner in learners:
                loss = {"loss": learner.loss} if hasattr(learner, "loss") else {}
                _fit(learner.name, _TINY, n_classes, **loss)

    return compiling_ahead(tiny_job, learners[0].n_jobs)
