"""The kinds of sample weight, and exposures, mean on a cluster what they do on one machine."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import hedgerow as hr


@pytest.fixture(params=[150, 100_000], ids=["spread out", "on one worker"], autouse=True)
def scheduler(request):
    with dask.config.set({"hedgerow.rows-per-task": request.param, "scheduler": "synchronous"}):
        yield


def spread(table):
    return dd.from_pandas(table, npartitions=3)


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(7, size=(30_000, 3)), columns=list("abc"))
    return table.assign(y=random.random(30_000) < np.where(table["a"] > 3, 0.7, 0.3))


def test_a_frequency_table_is_counts(people):
    counted = people.value_counts().reset_index()
    model = hr.TreeClassifier().fit(spread(counted), "y", "count")
    assert model.weight_kind_ == "counts"
    assert model.tree_.root.column == "a"
    assert model.n_leaves_ <= 3
    assert hr.evaluate(model, people, "y", cv=None).on_training_rows


@pytest.mark.parametrize("kind", [hr.TreeClassifier, hr.C45Classifier])
def test_under_importance_only_the_ratios_count(people, kind):
    table = people[:3_000].assign(w=np.random.default_rng(0).integers(2, 50, 3_000))
    model = kind(weight_kind="importance")
    light, heavy = (
        model.fit(spread(table.assign(w=table["w"] * factor)), "y", "w").predict_proba(table)
        for factor in (1, 1_024)
    )
    np.testing.assert_allclose(light, heavy)
    assert model.tree_.root.weight == pytest.approx(1_024 * table["w"].sum())
    assert model.tree_.row_weight == pytest.approx(
        kind(weight_kind="importance").fit(table, "y", 1_024 * table["w"]).tree_.row_weight
    )


def test_an_exposure_gives_the_rate(people):
    random = np.random.default_rng(0)
    table = people[["a"]][:6_000].assign(years=random.integers(5, size=6_000) / 2)
    table["claims"] = random.poisson(table["years"] * np.where(table["a"] > 3, 0.6, 0.2))
    model, parts = hr.TreeRegressor(loss="poisson"), spread(table)
    for X, exposure in (parts, "years"), (parts[["a", "claims"]], parts["years"]):
        model.fit(X, "claims", exposure=exposure)
        assert model.tree_.root.mean == pytest.approx(table["claims"].sum() / table["years"].sum())
        assert model.predict({"a": [0, 6]}) == pytest.approx([0.2, 0.6], rel=0.15)
    with pytest.raises(hr.DataError, match="exposure="):
        model.fit(parts, "claims", "years")
    with pytest.raises(hr.HedgerowError, match="not supported on a cluster"):
        model.fit(parts, "claims", groups="a")
