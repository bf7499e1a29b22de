"""Trees under the gamma and Tweedie losses, from fitting to files."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_tweedie_deviance

import hedgerow as hr

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.Notice")
each_loss = pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie", 1.5), (1.2, 1.2)])


def costs(n_rows, power, seed=0):
    """A table of costs over an exposure, and each row's true rate. Below power 2, half are 0."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "kind": random.choice(["car", "van"], n_rows),
            "years": random.uniform(0.5, 2, n_rows),
        }
    )
    rates = 100 * np.where(table["age"] < 40, 4, 1) * np.where(table["kind"] == "van", 2, 1)
    occurs = 2 * random.integers(2, size=n_rows) if power < 2 else 1
    return table.assign(cost=rates * table["years"] * random.gamma(2, 0.5, n_rows) * occurs), rates


def fitted(table, **settings):
    return hr.TreeRegressor(**settings).fit(table, "cost", exposure="years")


@each_loss
def test_the_tree_finds_the_rates_and_is_scored_by_its_own_deviance(loss, power):
    model = fitted(costs(4_000, power)[0], loss=loss)
    new, rates = costs(4_000, power, seed=1)
    predicted = model.predict(new)
    assert np.abs(predicted / rates - 1).mean() < 0.08
    observed = new["cost"] / new["years"]
    expected = mean_tweedie_deviance(observed, predicted, sample_weight=new["years"], power=power)
    assert hr.evaluate(model, new, "cost", cv=None).deviance == pytest.approx(expected)
    low, high = model.predict_interval(new, 0.8).T
    assert ((low <= observed) & (observed <= high)).mean() > 0.75
    assert low.min() >= 0


@each_loss
def test_the_units_of_the_amount_and_the_exposure_change_no_split(loss, power):
    table = costs(1_000, power)[0]
    other = table.assign(cost=table["cost"] * 1e6, years=table["years"] * 365)
    expected = fitted(table, loss=loss).predict(table) * 1e6 / 365
    np.testing.assert_allclose(fitted(other, loss=loss).predict(table), expected)


@pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie", 1.5)])
@pytest.mark.parametrize("seed", range(6))
def test_one_huge_claim_does_not_erase_the_tree(loss, power, seed):
    table, rates = costs(1_500, power, seed)
    table.loc[rates.argmin(), "cost"] = table["cost"].sum()
    model = fitted(table, loss=loss)
    assert pd.Series(model.predict(table)).corr(pd.Series(rates), "spearman") > 0.5
    assert model.tree_.root.mean == pytest.approx(table["cost"].sum() / table["years"].sum())


@each_loss
def test_constraints_edits_working_files_and_exports(loss, power, tmp_path):
    table = costs(1_500, power)[0]
    model = fitted(table, loss=loss, monotone={"age": -1})
    by_age = model.predict(table.sort_values("age").assign(kind="van"))
    assert np.diff(by_age).max() <= 0 < np.ptp(by_age)
    assert "age" in str(model.working(table, max_depth=1))
    assert "age" in str(model.explain(table, 0))
    np.testing.assert_allclose(model.refit(table, "cost").predict(table), model.predict(table))
    edited = model.merge((1, model.n_leaves_)).split(1, table, "cost", "kind")
    sums = table.groupby("kind")[["cost", "years"]].sum()
    means = [leaf.mean for leaf in edited.tree_.root.branches]
    np.testing.assert_allclose(means, sums["cost"] / sums["years"])
    model.save(tmp_path / "model")
    loaded = hr.load(tmp_path / "model")
    assert (loaded.loss, loaded.tree_.loss.variance_power) == (loss, power)
    np.testing.assert_array_equal(loaded.predict_interval(table), model.predict_interval(table))
    loaded.export(tmp_path / "model.sql", table="policies")
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("policies", database)
        scored = pd.read_sql((tmp_path / "model.sql").read_text(), database)
    np.testing.assert_allclose(scored["prediction"], model.predict(table))


def test_gamma_loss_refuses_a_zero_and_names_the_loss_that_takes_it():
    with pytest.raises(hr.DataError, match="loss='tweedie'"):
        fitted(costs(50, 1.5)[0], loss="gamma")


def test_a_target_of_zeros_gives_one_leaf():
    table = costs(50, 1.5)[0].assign(cost=0.0)
    assert not fitted(table, loss="tweedie").predict(table).any()
