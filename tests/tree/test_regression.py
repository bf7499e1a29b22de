"""TreeRegressor and LinearTreeRegressor, as users meet them."""

import re

import numpy as np
import pandas as pd
import pytest

import hedgerow as hr

REGRESSORS = [hr.TreeRegressor, hr.LinearTreeRegressor]


def houses(n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": random.uniform(40, 200, n_rows).round(),
            "age": random.integers(0, 80, n_rows).astype(float),
            "town": random.choice(["Ely", "Hay", "Rye", "Wem"], n_rows),
            "sold": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 900, n_rows), "D"),
        }
    )
    slope, days = (
        np.where(table.town == "Rye", 3_000, 1_200),
        (table.sold - table.sold.min()).dt.days,
    )
    noise = random.normal(0, 40 * table.area)
    price = (
        50_000 + slope * table.area - 400 * table.age + 30 * days + 9_000 * (table.town == "Ely")
    )
    table.loc[random.random(n_rows) < 0.15, "age"] = np.nan
    return table, (price + noise).to_numpy()


def deviance(y, w, loss):
    mean = np.average(y, weights=w)
    if loss == "squared":
        return w @ (y - mean) ** 2
    return 2 * w[y > 0] @ (y[y > 0] * np.log(y[y > 0] / mean))


@pytest.mark.parametrize(("loss", "offset"), [("squared", 0), ("squared", 1e9), ("poisson", 0)])
@pytest.mark.parametrize("seed", range(8))
def test_a_stump_is_the_best_of_all_splits(seed, loss, offset):
    random = np.random.default_rng(seed)
    X, w = random.normal(size=(80, 3)).round(1), random.uniform(0.5, 1, 80)
    X[random.random(X.shape) < 0.2] = np.nan
    y = random.poisson(np.exp(np.nan_to_num(X[:, 1], nan=random.normal()))) / w
    sides = [
        (x <= threshold) | (np.isnan(x) & missing_left)
        for x in X.T
        for threshold in np.unique(x[~np.isnan(x)])
        for missing_left in (False, True)
    ]

    def after(left):
        return sum(deviance(y[rows], w[rows], loss) for rows in (left, ~left))

    found = hr.TreeRegressor(max_depth=1, loss=loss).fit(X, y + offset, w).apply(X) == 1
    assert after(found) == pytest.approx(min(after(left) for left in sides if not left.all()))


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9), (-1, 0)])
def test_the_unit_and_offset_change_only_the_answers(unit, offset):
    X, y = houses()
    plain, moved = (hr.TreeRegressor().fit(X, target) for target in (y, unit * y + offset))
    assert plain.n_leaves_ > 5
    assert (plain.apply(X) == moved.apply(X)).all()
    np.testing.assert_allclose((moved.predict(X) - offset) / unit, plain.predict(X), rtol=1e-7)


def test_leaves_hold_what_their_rows_have():
    X, y = houses()
    model = hr.TreeRegressor(min_leaf=25).fit(X, y)
    groups, table = pd.Series(y).groupby(model.apply(X)), model.rule_table()
    assert table["rows"].to_pylist() == groups.size().tolist()
    assert groups.size().min() >= 25
    np.testing.assert_allclose(table["mean"], groups.mean())
    for name in "mean", "rmse":
        np.testing.assert_allclose(model.rule_table(X, y)[name], table[name])


def test_poisson_finds_rates_whatever_the_unit_of_exposure():
    random = np.random.default_rng(0)
    X, years = random.normal(size=(20_000, 3)), random.uniform(0.05, 1, 20_000)
    claims = random.poisson(years * np.where(X[:, 0] > 0.5, 0.3, 0.05))
    model = hr.TreeRegressor(loss="poisson").fit(X, claims / years, years)
    np.testing.assert_allclose(model.predict([[-1, 0, 0], [2, 0, 0]]), [0.05, 0.3], rtol=0.15)
    assert model.predict(X) @ years == pytest.approx(claims.sum(), rel=0.01)
    assert sum(model.rule_table()["rows"].to_pylist()) == pytest.approx(years.sum())
    by_day = hr.TreeRegressor(loss="poisson").fit(X, claims / years / 365, years * 365)
    np.testing.assert_allclose(365 * by_day.predict(X), model.predict(X))
    assert model.predict_interval(X).min() >= 0


@pytest.mark.parametrize("kind", REGRESSORS)
def test_odd_targets(kind):
    X = houses(50)[0]
    assert kind().fit(X, [7.5] * 50).predict_interval(X[:1]).tolist() == [[7.5, 7.5]]
    assert kind().fit(X[:1], [3.0]).predict(X).tolist() == [3.0] * 50
    with pytest.raises(hr.DataError, match="infinity"):
        kind().fit(X, [np.inf] + [1.0] * 49)


def test_poisson_refuses_a_negative_target():
    with pytest.raises(hr.DataError, match="goes down to -1"):
        hr.TreeRegressor(loss="poisson").fit([[0], [1]], [-1, 2])


def test_noise_gives_one_leaf():
    X = houses()[0]
    targets = np.random.default_rng(0).normal(size=(10, len(X)))
    assert sum(hr.TreeRegressor().fit(X, y).n_leaves_ == 1 for y in targets) >= 8


@pytest.mark.parametrize("kind", [*REGRESSORS, hr.KNNRegressor])
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_new_rows(kind, coverage):
    (X, y), (new, truth) = houses(2_000), houses(3_000, seed=1)
    low, high = kind().fit(X, y).predict_interval(new, coverage).T
    assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(coverage, abs=0.05)


def test_intervals_are_wider_where_errors_are_larger():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 2_000)
    model = hr.TreeRegressor().fit(
        x[:, None], 20 * (x > 0) + random.normal(0, np.where(x > 0, 5, 1))
    )
    narrow, wide = np.diff(model.predict_interval([[-0.5], [0.5]])).ravel()
    assert (narrow, wide) == pytest.approx((3.3, 16.4), rel=0.2)
    with pytest.raises(hr.HedgerowError, match="coverage"):
        model.predict_interval([[0]], 90)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_explanations_add_up_and_files_keep_everything(kind, tmp_path):
    (X, y), new = houses(), houses(40, seed=1)[0]
    new.loc[:5, "area"], new.loc[5:9, "town"], new.loc[9:12, "sold"] = 1e12, "Oz", pd.NaT
    model = kind().fit(X, y)
    for reason, predicted in zip(model.explain(new), model.predict(new), strict=True):
        assert reason.average == pytest.approx(y.mean())
        assert reason.average + sum(part.amount for part in reason.contributions) == pytest.approx(
            predicted
        )
        assert reason.to_dict()["prediction"] == predicted
        assert y.min() - 1_000 <= predicted <= y.max() + 1_000
    model.save(tmp_path / "m")
    loaded = hr.load(tmp_path / "m")
    assert (type(loaded), str(loaded)) == (kind, str(model))
    assert (loaded.predict_interval(new) == model.predict_interval(new)).all()
    assert loaded.feature_importances_.argmax() in (0, 2)


def test_a_printed_formula_is_what_is_computed():
    X, y = houses()
    X = X.dropna()
    model = hr.LinearTreeRegressor(max_terms=3).fit(X, y[X.index])
    assert model.n_terms_.max() == 3
    formulas = model.rule_table()["prediction"].to_pylist()
    n_inside = 0
    for row, leaf, predicted in zip(
        X.to_dict("records"), model.apply(X), model.predict(X), strict=True
    ):
        text = re.sub(r"(?<=\d),", "", formulas[leaf - 1])
        text = re.sub(r"\[(\w+) = (\w+)\]", r"* (\1 == '\2')", text)
        text = re.sub(r"\(days from ([\d-]+) to sold\)", r"(sold - day('\1')).days", text)
        by_hand = eval(text, {"day": pd.Timestamp}, row)
        if "keeping the answer" not in str(model.explain(row)):
            assert by_hand == pytest.approx(predicted, rel=1e-12)
            n_inside += 1
    assert n_inside > 0.9 * len(X)
    assert "taken as" in str(model.explain(X.iloc[0].to_dict() | {"area": 1e9}))


@pytest.mark.parametrize("kind", [hr.TreeRegressor, hr.LinearTreeRegressor])
def test_working_names_the_split_that_was_made(kind):
    X, y = houses()
    model = kind(max_leaves=4).fit(X, y)
    steps = model.working(X[::-1], y[::-1]).steps
    assert steps
    assert all(max(step.candidates, key=lambda c: c.gain).column == step.winner for step in steps)
    assert [step.winner for step in steps] == [
        node.column for node in model.tree_.depth_first() if not node.is_leaf
    ]
    assert all("wins with the highest gain" in step.reason for step in steps)


def test_the_command_line_follows_the_target(cli):
    X, y = houses()
    X.assign(price=[f"${amount:,.0f}" for amount in y], stars=y.astype(int) % 5).to_csv(
        "h.csv", index=False
    )
    for model, name in (
        ("tree", "TreeRegressor"),
        ("linear-tree", "LinearTreeRegressor"),
        ("knn", "KNNRegressor"),
    ):
        done = cli("train", "h.csv", "-t", "price", "-m", model, "-o", "m")
        assert type(hr.load("m")).__name__ == name
        assert ("regression" in done.err) == (model != "linear-tree")
        assert "e+0" not in done.out
    cli("train", "h.csv", "-t", "stars", "--no-score", "-o", "m")
    assert isinstance(hr.load("m"), hr.TreeClassifier)
    cli("train", "h.csv", "-t", "stars", "--kind", "stars=number", "--no-score", "-o", "m")
    assert isinstance(hr.load("m"), hr.TreeRegressor)
    assert "linear-tree" in cli("compare", "h.csv", "-t", "price", "--folds", "2").out


def test_tied_targets_give_one_tree_in_any_unit():
    X, y = houses()
    visits = np.random.default_rng(0).poisson(3 * y / y.mean())
    first, *others = (
        hr.TreeRegressor().fit(X, factor * visits + offset)
        for factor, offset in ((1.0, 0.0), (12.0, 0.0), (0.1, 100.0))
    )
    for other in others:
        np.testing.assert_allclose(other.tree_.sizes, first.tree_.sizes, atol=1e-6)
        np.testing.assert_array_equal(other.apply(X), first.apply(X))


@pytest.mark.parametrize("kind", [hr.TreeRegressor, hr.LinearTreeRegressor, hr.KNNRegressor])
def test_ranges_go_below_zero_only_if_a_target_did(kind):
    X, _ = houses()
    rain = np.random.default_rng(0).normal(size=len(X)).clip(0) * (1 + X["area"].fillna(0) / 50)
    assert kind().fit(X, rain).predict_interval(X, 0.99).min() >= 0
    assert kind().fit(X, rain - 0.1).predict_interval(X, 0.99).min() < 0


def test_the_ranges_of_a_linear_tree_with_many_numbers_cover_new_rows():
    coverages = [_coverage_of_populations(np.random.default_rng(seed)) for seed in range(4)]
    assert 0.87 < np.mean(coverages) < 0.94


def _coverage_of_populations(random):
    sizes, growth = random.lognormal(0, 1.5, 150), random.uniform(0, 0.04, 150)
    country, year = random.integers(150, size=4_200), random.integers(50, size=4_200)
    X = pd.DataFrame({"country": [f"c{code}" for code in country], "year": year})
    y = sizes[country] * np.exp(growth[country] * year)
    low, high = hr.LinearTreeRegressor().fit(X[:1_200], y[:1_200]).predict_interval(X[1_200:]).T
    return np.mean((low <= y[1_200:]) & (y[1_200:] <= high))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_huge_targets_are_fitted_or_refused_without_overflow(kind):
    X = np.zeros((2, 1))
    assert kind().fit(X, [0, 3e154]).predict(X) == pytest.approx(1.5e154)
    with pytest.raises(hr.DataError, match="too far apart"):
        kind().fit(X, [1e308, -1e308])
