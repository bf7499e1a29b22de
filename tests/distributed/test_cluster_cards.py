"""A scorecard that is summed over partitions is the one that a single machine fits."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.base import clone
from tables import risks

import hedgerow as hr
from hedgerow.distributed import reading


@pytest.fixture(autouse=True)
def small_tasks():
    with dask.config.set({"hedgerow.rows-per-task": 250, "scheduler": "synchronous"}):
        yield


@pytest.fixture(scope="module")
def table():
    rows = risks()
    random = np.random.default_rng(0)
    rows.loc[::9, "age"] = -9
    years = random.uniform(0.2, 3, len(rows)).round(2)
    rates = np.exp((rows["y"] == "bad") + (rows["age"] < 30) - 1)
    return rows.assign(
        years=years, claims=random.poisson(years * rates), w=random.integers(1, 4, len(rows))
    )


def parted(table):
    """Cut a table into uneven partitions, of which one is empty."""
    parts = [table[:1], table[1:700], table[:0], table[700:]]
    return dd.from_delayed(list(map(dask.delayed, parts)), table[:0], verify_meta=False)


@pytest.mark.parametrize(
    ("model", "y", "given"),
    [
        (hr.ScorecardClassifier(special={"age": -9}, monotone={"income": -1}, cutoff=0.2), "y", {}),
        (hr.ScorecardClassifier(class_weight="balanced"), "y", {"sample_weight": "years"}),
        (hr.ScorecardClassifier(weight_kind="counts"), "y", {"sample_weight": "w"}),
        (hr.ScorecardRegressor(), "claims", {}),
        (hr.ScorecardRegressor(weight_kind="counts"), "claims", {"sample_weight": "w"}),
        (hr.ScorecardRegressor(loss="poisson"), "claims", {"exposure": "years"}),
        (
            hr.ScorecardRegressor(loss="tweedie"),
            "claims",
            {"exposure": "years", "sample_weight": "w"},
        ),
    ],
)
def test_the_card_equals_the_local_one(table, model, y, given):
    local = clone(model).fit(table, y, **given)
    found = clone(model).fit(parted(table), y, **given)
    assert local.n_lines_ > 3
    assert str(found) == str(local)
    assert found.codebook_.schema == local.codebook_.schema
    output = "predict_proba" if y == "y" else "predict_interval"
    tolerance = 1e-6
    np.testing.assert_allclose(
        getattr(found, output)(table), getattr(local, output)(table), tolerance, tolerance
    )


def test_a_table_larger_than_the_sample_gives_the_same_card(table, monkeypatch):
    monkeypatch.setattr("hedgerow.scorecard.quantiles.SAMPLE_ROWS", 400)
    monkeypatch.setattr("hedgerow.scorecard.quantiles.MOST_CATEGORIES", 30)
    local = hr.ScorecardRegressor().fit(table, "claims")
    found = hr.ScorecardRegressor().fit(parted(table), "claims")
    assert str(found) == str(local)
    np.testing.assert_allclose(found.predict_interval(table), local.predict_interval(table))


def test_each_partition_is_encoded_twice(table, monkeypatch):
    """That is once to survey the columns, and once for all the passes of the fit."""
    locations = []
    encode_part = reading.encode_part

    def counting(table, shared, location, identify):
        locations.append(location)
        return encode_part(table, shared, location, identify)

    monkeypatch.setattr(reading, "encode_part", counting)
    hr.ScorecardRegressor().fit(parted(table), "claims", "years")
    assert pd.Series(locations).value_counts().tolist() == [2] * 4


def test_bad_targets_are_refused_as_on_one_machine(table):
    with pytest.raises(hr.DataError, match="TreeClassifier"):
        hr.ScorecardClassifier().fit(parted(table), "w")
    with pytest.raises(hr.HedgerowError, match="min_leaf"):
        hr.ScorecardClassifier(min_leaf=1_000).fit(parted(table), "y")
    with pytest.raises(hr.DataError, match="Gamma"):
        hr.ScorecardRegressor(loss="gamma").fit(parted(table), "claims")


def test_training_and_points_on_worker_processes(table):
    local = hr.ScorecardClassifier().fit(table, "y")
    workers = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **workers):
        found = hr.ScorecardClassifier().fit(parted(table), "y")
        points = found.points(parted(table)).compute()
    assert str(found) == str(local)
    pd.testing.assert_series_equal(points, pd.Series(local.points(table), name="points"))


def test_copies_are_sought_in_a_table_larger_than_their_sample(table, monkeypatch):
    monkeypatch.setattr("hedgerow.distributed.copies._SAMPLE_CELLS", 0)
    local = hr.ScorecardClassifier().fit(table, "y")
    assert str(hr.ScorecardClassifier().fit(parted(table), "y")) == str(local)
