"""Scores by group and by period, against pandas and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import metrics

import hedgerow as hr


def customers(n_rows=1_200, seed=0, n_days=500):
    random = np.random.default_rng(seed)
    x = random.normal(size=n_rows)
    return pd.DataFrame(
        {
            "x": x,
            "region": random.choice(np.array(["north", "south", "west", None]), n_rows),
            "opened": pd.Timestamp("1969-11-20")
            + pd.to_timedelta(random.random(n_rows) * n_days, "D"),
            "w": random.uniform(0.2, 2, n_rows),
            "y": np.where(random.random(n_rows) < special.expit(2 * x - 1), "bad", "good"),
        }
    )


@pytest.fixture(scope="module")
def tree():
    return hr.TreeClassifier(max_leaves=5).fit(customers(seed=1)[["x", "y"]], "y")


def paired(result, rows):
    """Yield each row of ``by_group`` with that region's rows and their predictions."""
    scored = rows.join(result.out_of_fold.to_pandas()).dropna(subset="fold")
    groups = scored.groupby("region", dropna=False)
    assert result.by_group["group"].to_pylist() == ["north", "south", "west", None]
    for found, (_, group) in zip(result.by_group.to_pylist(), groups, strict=True):
        assert found["rows"] == len(group)
        yield found, group


@pytest.mark.parametrize("folds", [{}, {"time": "opened"}, {"groups": np.arange(1_200) // 4}])
def test_two_classes(folds):
    rows = customers()
    rows.loc[::11, "y"] = None
    model = hr.TreeClassifier(cutoff=0.3)
    result = hr.evaluate(model, rows, "y", cv=3, by="region", sample_weight="w", **folds)
    for found, group in paired(result, rows):
        expected = [group.y == "bad", group.p_bad, group.prediction == "bad"]
        figures = [found[name] for name in ("actual", "predicted", "flagged")]
        assert figures == pytest.approx(np.average(expected, axis=1, weights=group.w))
        auc = metrics.roc_auc_score(group.y == "bad", group.p_bad, sample_weight=group.w)
        assert found["auc"] == pytest.approx(auc)
        assert not found["uncertain"]
    plain = hr.evaluate(model, rows, "y", cv=3, sample_weight="w", **folds)
    assert (plain.auc, plain.by_group) == (result.auc, None)


def test_more_classes():
    rows = customers()
    rows.loc[rows.x > 1.5, "y"] = "awful"
    result = hr.evaluate(hr.C45Classifier(), rows, "y", cv=3, by="region")
    for found, group in paired(result, rows):
        assert found["accuracy"] == pytest.approx(metrics.accuracy_score(group.y, group.prediction))
        assert found["actual"] == pytest.approx((group.y == "awful").mean())
    assert "with the rates of awful" in str(result)


def test_numbers():
    rows = customers().eval("y = 100 * x + 50 * w")
    result = hr.evaluate(hr.TreeRegressor(), rows, "y", cv=3, by=rows.region)
    for found, group in paired(result, rows):
        rmse = metrics.root_mean_squared_error(group.y, group.prediction)
        figures = [found[name] for name in ("actual", "predicted", "rmse")]
        assert figures == pytest.approx([group.y.mean(), group.prediction.mean(), rmse])
        assert "flagged" not in found


def test_rates():
    rows = customers()
    rows["y"] = np.random.default_rng(3).poisson(rows.w * np.exp(rows.x / 2))
    result = hr.evaluate(
        hr.TreeRegressor(loss="poisson"), rows, "y", cv=3, by="region", exposure="w"
    )
    for found, group in paired(result, rows):
        rates = group.y / group.w
        deviance = metrics.mean_poisson_deviance(rates, group.prediction, sample_weight=group.w)
        assert found["deviance"] == pytest.approx(deviance)
        assert found["actual"] == pytest.approx(group.y.sum() / group.w.sum())


@pytest.mark.parametrize(
    ("n_days", "period", "code"),
    [(500, None, "M"), (1_500, None, "Q"), (4_000, None, "Y"), (500, "quarter", "Q")],
)
def test_dates_go_by_period(tree, n_days, period, code):
    rows = customers(n_days=n_days)
    expected = rows.opened.dt.to_period(code).astype(str).str.replace("Q", "-Q").value_counts()
    for table in rows, rows.assign(opened=rows.opened.dt.strftime("%d/%m/%Y")):
        found = hr.evaluate(tree, table, "y", cv=None, by="opened", period=period).by_group
        pairs = list(zip(found["group"].to_pylist(), found["rows"].to_pylist(), strict=True))
        assert pairs == sorted(expected.items())


def test_whole_numbers_and_booleans_keep_their_type(tree):
    rows = customers()
    for by, expected in (np.arange(1_200) % 3 * 5, [0, 5, 10]), (rows.w > 1, [False, True]):
        groups = hr.evaluate(tree, rows, "y", cv=None, by=by).by_group["group"].to_pylist()
        assert list(map(repr, groups)) == list(map(repr, expected))


def test_counts_score_as_their_rows_do(tree):
    rows = customers(200).assign(n=np.arange(200) % 4 + 1)
    model = hr.TreeClassifier.from_fitted(tree.to_fitted().with_settings(weight_kind="counts"))
    counted = hr.evaluate(model, rows, "y", cv=None, by="region", sample_weight="n")
    listed = hr.evaluate(tree, rows.loc[rows.index.repeat(rows.n)], "y", cv=None, by="region")
    pd.testing.assert_frame_equal(counted.by_group.to_pandas(), listed.by_group.to_pandas())


def test_small_groups_are_uncertain_and_one_class_has_no_auc(tree):
    rows = customers().assign(region="large")
    rows.loc[:19, "region"] = "small"
    rows.loc[rows.index[rows.y == "good"][-100:], "region"] = "pure"
    with pytest.warns(hr.Notice, match="no AUC where 'region' is 'pure'"):
        result = hr.evaluate(tree, rows, "y", cv=None, by="region")
    assert result.by_group["uncertain"].to_pylist() == [False, True, True]
    assert result.by_group["auc"].is_null().to_pylist() == [False, True, False]
    assert str(result).count("uncertain") == 3


def test_bad_groupings_are_refused(tree):
    rows = customers().assign(name=[f"c{number}" for number in range(1_200)], empty=None)
    for arguments, message in [
        ({"by": "x"}, "1,200 groups; the limit is 500"),
        ({"by": "name"}, "1,200 groups; the limit is 500"),
        ({"by": "y"}, "only one class"),
        ({"by": "empty"}, "no values"),
        ({"by": "county"}, "no column 'county'"),
        ({"by": ["region", "x"]}, "the name of one column"),
        ({"by": "region", "period": "year"}, "needs dates"),
        ({"by": "opened", "period": "week"}, "period must be one of"),
        ({"period": "year"}, "needs a column of dates"),
    ]:
        with pytest.raises(hr.HedgerowError, match=message):
            hr.evaluate(tree, rows, "y", cv=None, **arguments)


def test_the_command(tree, cli):
    tree.save("model")
    rows = customers()
    rows.to_csv("new.csv", index=False)
    record = json.loads(cli("evaluate", "model", "new.csv", "--by", "region", "--json").out)
    expected = hr.evaluate(tree, rows, "y", cv=None, by="region").by_group.to_pylist()
    assert (record["by"], record["by_group"]) == ("region", expected)
    printed = cli(
        "evaluate", "model", "new.csv", "--by", "opened", "--period", "year", "--folds", 2
    )
    assert "By year of opened" in printed.out
