"""A large table gives the same self-sizing tree on a cluster as on one machine."""

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr
from hedgerow.tree.grow.settings import BY_GUIDE

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")

N_ROWS = 26_000


@pytest.fixture(autouse=True)
def small_tasks():
    with dask.config.set({"hedgerow.rows-per-task": 3_000, "scheduler": "synchronous"}):
        yield


def customers(seed):
    """Make a table with every kind of column and with missing values, and a score to match."""
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, N_ROWS))
    shop, grade = random.zipf(1.5, N_ROWS).clip(max=60), random.integers(4, size=N_ROWS)
    is_blank = random.random(N_ROWS) < 0.1
    table = {
        "amount": np.exp(2 * x),
        "z": np.where(is_blank, np.nan, z),
        "shop": np.where(random.random(N_ROWS) < 0.05, None, np.char.add("s", shop.astype(str))),
        "grade": pd.Categorical.from_codes(grade, list("dcba"), ordered=True),
    }
    return pd.DataFrame(table), x + (z > 0.5) * (grade - 1) + np.sin(shop) + is_blank + noise


def assert_same_tree(model, table, **given):
    """Fit a model to a table, and to its shuffled rows in five partitions, and return the tree."""
    local = model.fit(table, "y", **given).tree_
    shuffled = table.sample(frac=1, random_state=0, ignore_index=True)
    found = model.fit(dd.from_pandas(shuffled, npartitions=5), "y", **given).tree_
    assert local.n_leaves > 2
    assert str(found) == str(local)
    assert found.outputs.values == pytest.approx(local.outputs.values)
    return local


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(
    "settings", [{}, {"max_leaves": 9}, {"max_depth": 3, "min_leaf": 500}], ids=str
)
def test_every_kind_of_column(n_classes, settings):
    table, score = customers(n_classes)
    y = np.digitize(score, [0.5, 1.5, 2.5][: n_classes - 1]) if n_classes else score
    kind = hr.TreeClassifier if n_classes else hr.TreeRegressor
    assert_same_tree(kind(**settings), table.assign(y=y))


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.TreeRegressor])
def test_unequal_weights(kind):
    table, score = customers(1)
    weights = np.random.default_rng(0).uniform(0.2, 5, N_ROWS)
    table = table.assign(y=score if kind is hr.TreeRegressor else score > 1, w=weights)
    assert_same_tree(kind(), table, sample_weight="w")


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_rates(loss):
    table, score = customers(2)
    random = np.random.default_rng(0)
    years = random.uniform(0.1, 1, N_ROWS)
    claims = random.poisson(years * np.exp(score / 2 - 1))
    y = claims if loss == "poisson" else claims * random.lognormal(size=N_ROWS)
    assert_same_tree(hr.TreeRegressor(loss=loss), table.assign(y=y, years=years), exposure="years")


def test_a_guided_tree_of_a_rare_class():
    random = np.random.default_rng(0)
    X = random.normal(size=(N_ROWS, 6))
    y = X @ np.linspace(0.7, 0.2, 6) + random.logistic(size=N_ROWS) > 4
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    assert assert_same_tree(hr.TreeClassifier(), table).selection == BY_GUIDE


@pytest.mark.parametrize("first", ["number", "category"])
def test_an_interaction(first):
    a, b, c, flips = np.random.default_rng(0).random((4, N_ROWS))
    y = (a > 0.5) ^ (b > 0.5) ^ (flips < 0.1)
    a = a if first == "number" else np.where(a > 0.5, "p", "q")
    tree = assert_same_tree(hr.TreeClassifier(), pd.DataFrame({"a": a, "b": b, "c": c, "y": y}))
    assert str(tree).startswith("a ")


def test_a_column_without_values_is_left_out():
    table, score = customers(0)
    assert_same_tree(hr.TreeRegressor(max_leaves=4), table.assign(blank=np.nan, y=score))


def test_amounts_too_small_to_sum_stay_positive_under_gamma_loss():
    table, score = customers(0)
    y = np.exp(score / 4) * np.where(table["amount"] > 1, 1, 1e-15)
    model = hr.TreeRegressor(loss="gamma").fit(
        dd.from_pandas(table.assign(y=y), npartitions=3), "y"
    )
    predicted = model.predict(table)
    assert 0 < predicted[y < 1e-9].max() < predicted[y > 1e-9].min()
