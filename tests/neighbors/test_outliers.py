"""A few wild cells do not take a column out of the distance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hedgerow as hr
from hedgerow.cli import run
from hedgerow.neighbors.outliers import find_outliers


def trend(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, 3 * X[:, 0] + X[:, 1] + random.normal(size=n_rows)


@pytest.mark.parametrize("k", ["auto", 10])
@pytest.mark.parametrize("wild", [[99_999], [-99_999], [1e300], [300, -5e6], [99_999] * 20])
def test_wild_cells_hardly_move_a_regression(wild, k):
    (X, y), new = trend(500, 0), trend(1_000, 1)
    clean = hr.KNNRegressor(k).fit(X, y).score(*new)
    X[: len(wild), 0] = wild
    assert hr.KNNRegressor(k).fit(X, y).score(*new) > clean - 0.02 > 0.8


@pytest.mark.parametrize("is_flag", [False, True])
def test_a_wild_cell_hardly_moves_a_classifier(is_flag):
    X, _ = trend(1_300, 0)
    if is_flag:
        X[:, 0] = X[:, 0] > 0.5
    y = X[:, 0] > 0.5
    X[0, 0] = 99_999
    assert hr.KNNClassifier().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.95


@pytest.mark.parametrize("seed", range(20))
def test_outliers_follow_the_documented_rule(seed):
    random = np.random.default_rng(seed)
    values = random.standard_cauchy(random.integers(5, 200)).round(seed % 3)
    values[0] = np.nan
    offsets = np.abs(values - np.nanmedian(values))
    # The small excess rounds a rank that ends in a half upward.
    typical = np.quantile(offsets[offsets > 0], 0.9 + 1e-9, method="nearest")
    np.testing.assert_array_equal(find_outliers(values), offsets > 5 * typical)


@pytest.mark.parametrize(
    ("scale", "unit"),
    [
        ("standard", np.std([*range(20), 99_999])),
        ("range", 99_999),
        ("robust-standard", np.std(range(20))),
        ("robust-range", 19),
    ],
)
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_only_the_robust_scales_leave_outliers_out(scale, unit, store, tmp_path):
    X = np.array([*range(20), 99_999.0])[:, None]
    if store is sparse.csr_array and scale == "robust-standard":
        unit = np.std([*range(20), 0])
    hr.KNNRegressor(1, scale=scale).fit(store(X), np.arange(21.0)).save(tmp_path / "model")
    distances, _ = hr.load(tmp_path / "model").kneighbors(store([[21.0]]))
    assert distances[0, 0] == pytest.approx(2 / unit)


def test_a_wild_cell_hardly_moves_a_sparse_model():
    (X, y), (new, truth) = trend(500, 0), trend(1_000, 1)
    units = [1, 1, 1_000, 1_000]
    X[0, 0] = 99_999
    model = hr.KNNRegressor().fit(sparse.csr_array(X * units), y)
    assert model.score(sparse.csr_array(new * units), truth) > 0.8


def test_the_command_line_takes_a_robust_scale(tmp_path, capsys):
    data = str(tmp_path / "data.csv")
    X, y = trend(40, 0)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(data, index=False)
    options = ["-m", "knn", "--scale", "robust-range", "--no-score", "-o", str(tmp_path / "model")]
    assert run(["train", data, "-t", "y", *options]) == 0
    assert "scale = robust-range" in capsys.readouterr().out


@pytest.mark.parametrize("scale", ["auto", "robust-standard", "robust-range", "standard"])
def test_a_dask_fit_equals_the_local_one(scale):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    X, y = trend(300, 0)
    X[[5, 250], 0] = 99_999, -1e308
    X[:120, 1] = np.nan
    X[:, 2] = np.exp(3 * X[:, 2])
    flag = np.where(X[:, 3] > 1, 1.0, 0.0)
    flag[7] = 99_999
    table = pd.DataFrame(X).add_prefix("x").assign(flag=flag, y=y)
    local = hr.KNNRegressor(scale=scale).fit(table, "y")
    with dask.config.set(scheduler="synchronous"):
        model = hr.KNNRegressor(scale=scale).fit(frames.from_pandas(table, 3), "y")
        assert str(model) == str(local)
        np.testing.assert_array_equal(model.kneighbors(table), local.kneighbors(table))
        np.testing.assert_allclose(model.predict(table), local.predict(table))
