"""scikit-learn's conventions, the kinds of table that go in, and threads and processes."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
    parametrize_with_checks,
)
from tables import CLASSIFIERS, ESTIMATORS, mixed, n_classes_for

import hedgerow as hr


def expected_failures(estimator):
    """ID3 and C4.5 count weights as J48 does. The others do so only under counts."""
    is_textbook = isinstance(estimator, hr.ID3Classifier | hr.C45Classifier)
    if is_textbook:
        return {}
    reason = "Under importance, a row of weight 2 is one observation and not two."
    return {
        f"check_sample_weight_equivalence_on_{each}_data": reason for each in ("dense", "sparse")
    }


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "check",
    [check_sample_weight_equivalence_on_dense_data, check_sample_weight_equivalence_on_sparse_data],
)
def test_counts_pass_the_checks_of_weight_equivalence(kind, check):
    check(kind.__name__, kind(weight_kind="counts"))


@parametrize_with_checks([kind() for kind in ESTIMATORS], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_pipeline_and_grid_search(kind):
    limits = "k", "max_depth", "max_rules", "max_columns"
    name = next(name for name in limits if name in kind().get_params())
    search = GridSearchCV(
        make_pipeline(StandardScaler(), kind()), {f"{kind.__name__.lower()}__{name}": [1, 4]}, cv=3
    )
    X, y = load_iris(return_X_y=True)
    y = y.clip(max=n_classes_for(kind) - 1)
    order = np.random.default_rng(0).permutation(len(y))
    assert search.fit(X[order], y[order]).best_score_ > 0.88


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_every_kind_of_table_gives_one_model(kind):
    frame = mixed(300, n_classes=n_classes_for(kind))
    arrow = pa.Table.from_pandas(frame)
    tables = [
        arrow,
        pa.concat_tables([arrow[:7], arrow[7:7], arrow[7:]]),
        pl.from_arrow(arrow),
        pl.from_arrow(arrow).with_columns(pl.col("colour").cast(pl.Categorical)).lazy(),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype(object),
        frame.to_dict("records"),
        arrow.to_pylist(),
        arrow.to_pydict(),
    ]
    model = kind().fit(frame, "y")
    expected = model.predict_proba(frame)
    for table in tables:
        np.testing.assert_array_equal(kind().fit(table, "y").predict_proba(table), expected)
    X = frame.drop(columns="y").to_numpy()
    np.testing.assert_array_equal(kind().fit(X, frame["y"].tolist()).predict_proba(X), expected)
    for row in range(40):
        for one in (
            frame.iloc[row],
            frame[row : row + 1],
            arrow.to_pylist()[row],
            X[row : row + 1],
        ):
            np.testing.assert_array_equal(model.predict_proba(one), expected[row : row + 1])


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_one_row_at_a_time_and_any_layout(kind):
    X, y = load_iris(return_X_y=True)
    X[::7, 2] = np.nan
    model = kind().fit(X, y.clip(max=n_classes_for(kind) - 1))
    expected = model.predict(X).tolist()
    assert [model.predict(row[None])[0] for row in X] == expected
    assert (
        model.predict(np.asfortranarray(X)).tolist()
        == model.predict(np.repeat(X, 2, 1)[:, ::2]).tolist()
        == expected
    )


def test_long_text_columns_take_the_quick_way_to_the_same_codes():
    words = [
        "",
        "a",
        "b",
        "eight ch",
        "nine char",
        "x" * 16,
        "x" * 8 + "1" + "y" * 8,
        "x" * 8 + "2" + "y" * 8,
        "é" * 30,
        None,
    ]
    cells = [words[code] for code in np.random.default_rng(0).integers(len(words), size=30_000)]
    for column in (
        pa.array(["pad", *cells])[1:],
        pa.chunked_array([cells[:9], cells[9:]], pa.large_string()),
    ):
        book = hr.Codebook.from_table({"a": column})
        assert book.decode(book.encode({"a": column}))["a"].to_pylist() == [
            cell or None for cell in cells
        ]


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a"],
        [10, 9],
        [True, False],
        np.array([3, 1], np.uint8),
        np.array([2.0, 1.0]),
        [" >50K", " <=50K"],
        ["1", "0"],
    ],
)
def test_labels_keep_their_type(labels, tmp_path):
    hr.ID3Classifier().fit([[0], [1]], labels).save(tmp_path / "m")
    model = hr.load(tmp_path / "m")
    expected = np.asarray(labels, object if isinstance(labels[0], str) else None)
    assert model.predict([[0], [1]]).tolist() == expected.tolist()
    assert (model.classes_.tolist(), model.classes_.dtype) == (
        sorted(expected.tolist()),
        expected.dtype,
    )


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_pickle_and_clone(kind):
    table = mixed(n_classes=n_classes_for(kind))
    y = table.pop("y").str[-1].astype(int)
    model = kind(kinds={"count": "category"}).fit(table, y)
    expected = model.predict(table)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(table), expected)
    np.testing.assert_array_equal(clone(model).fit(table, y).predict(table), expected)


@pytest.mark.parametrize(
    "model",
    [
        hr.ID3Classifier("entropy"),
        hr.C45Classifier(confidence=0),
        hr.C45Classifier(min_cases=-1),
        hr.C45Classifier(prune="no"),
        hr.TreeClassifier(max_leaves=0),
        hr.TreeClassifier(max_depth=1.5),
        hr.TreeClassifier(n_jobs=0),
        hr.TreeClassifier(kinds={"size": "text"}),
        hr.TreeClassifier(kinds={"absent": "ignore"}),
        hr.TreeClassifier(class_weight={"absent": 2}),
        hr.TreeClassifier(costs=[[0, 1], [1, 0]]),
        hr.KNNClassifier(weights="near"),
        hr.KNNClassifier(feature_weights=[1, 2]),
        hr.KNNClassifier(feature_weights={"size": -1}),
    ],
    ids=repr,
)
def test_bad_parameters_are_refused(model):
    with pytest.raises(hr.HedgerowError):
        model.fit(mixed(50), "y")


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_threads_share_a_model(kind):
    table, new = mixed(3_000, n_classes=n_classes_for(kind)), mixed(20_000, 1)
    model = kind().fit(table, "y")
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(model.predict_proba, [new] * 4))
    expected = kind().fit(table, "y").predict_proba(new)
    assert all(np.array_equal(answer, expected) for answer in outputs)


def _leaves(_number=0):
    return hr.C45Classifier(n_jobs=2).fit(mixed(45_000), "y").n_leaves_


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here"
)
def test_after_fork():
    expected = _leaves()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(_leaves, range(2)).get(300) == [expected] * 2


def test_nested_in_a_parallel_grid_search():
    table = mixed(90_000)
    search = GridSearchCV(hr.C45Classifier(), {"max_depth": [1, 4]}, cv=2, n_jobs=2)
    assert search.fit(table.drop(columns="y"), table["y"]).best_params_ == {"max_depth": 4}


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a POSIX signal")
def test_ctrl_c_ends_a_search_that_would_take_an_hour():
    script = """if 1:
        import numpy as np, hedgerow as hr
        X = np.random.default_rng(0).random((300_000, 60))
        index = hr.NeighborIndex(X, 3)
        index.query(X[:9])
        print(flush=True)
        index.query(X + 1e6)"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(2)
        child.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in child.communicate(timeout=120)[1]
