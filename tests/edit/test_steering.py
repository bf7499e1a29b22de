"""Monotone constraints, and edits by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression

import hedgerow as hr

GRADES = list("ABCDE")


def loans(seed=0, n_rows=1_500, wiggle=0.0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": random.integers(0, 40, n_rows).astype(float),
            "income": random.integers(10, 50, n_rows).astype(float),
            "grade": pd.Categorical(random.choice(GRADES, n_rows), GRADES, ordered=True),
            "job": random.choice(["cook", "nurse", "pilot"], n_rows),
            "opened": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 30, n_rows), "D"),
        }
    )
    risk = X.debt / 10 - X.income / 20 + X.grade.cat.codes / 3 + (X.job == "cook") - 2.5
    waves = (
        np.sin(X.debt / 3 + 2 * (X.job == "pilot"))
        + np.sin(X.income / 4)
        + 2 * (X.grade == "B")
        + np.sin(X.opened.dt.day / 3)
    )
    risk = (risk + wiggle * waves).to_numpy()
    X = X.mask(random.random(X.shape) < 0.08)
    return X, np.where(random.logistic(risk) > 0, "bad", "good"), random.normal(risk, 0.5)


def outputs(model, X):
    return model.predict_proba(X)[:, 0] if hasattr(model, "classes_") else model.predict(X)


def worst_step(model, rows, column, direction):
    """The largest move against the direction, as the column sweeps through all its values."""
    values = {"grade": GRADES, "opened": pd.date_range("2019-12-31", periods=33)}.get(
        column, range(-1, 52)
    )
    swept = pd.concat([rows.assign(**{column: value}) for value in values])
    return (direction * np.diff(outputs(model, swept).reshape(len(values), -1), axis=0)).min()


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("for_classes", [True, False])
def test_constraints_hold_for_any_other_values(seed, for_classes, tmp_path):
    X, labels, amounts = loans(seed, 3_000, wiggle=2.0)
    random = np.random.default_rng(seed)
    columns = random.permutation(["debt", "income", "grade", "opened"])[: 1 + seed % 4]
    monotone = {str(column): int(random.choice([1, -1])) for column in columns}
    model = (
        hr.TreeClassifier(positive="bad", class_weight=[None, "balanced"][seed % 2])
        if for_classes
        else hr.TreeRegressor()
    )
    y, rows = labels if for_classes else amounts, loans(seed + 50, 400)[0]
    rows.loc[:20, "job"] = "poet"
    assert min(worst_step(model.fit(X, y), rows, *pair) for pair in monotone.items()) < 0
    model.set_params(monotone=monotone).fit(X, y).save(tmp_path / "m")
    loaded = hr.load(tmp_path / "m")
    assert str(loaded.tree_) == str(model.tree_)
    for each in loaded, loaded.refit(X[::-1], y[::-1]):
        assert min(worst_step(each, rows, *pair) for pair in monotone.items()) >= 0
    assert model.rule_table()["rows"].to_pylist() == np.bincount(model.apply(X))[1:].tolist()


def test_a_leaf_that_barely_meets_another_is_split_to_free_it():
    random = np.random.default_rng(0)
    debt, age = random.random((2, 4_000))
    corner = age > 0.9
    y = np.where(debt > 0.5, 4.0, 8.0 * corner) + random.normal(0, 0.3, len(debt))
    X = pd.DataFrame({"debt": debt, "age": age})
    model = hr.TreeRegressor(monotone={"debt": 1}, min_leaf=20).fit(X, y)
    best = np.where(corner, y[corner].mean(), 4.0 * (debt > 0.5))
    np.testing.assert_allclose(np.median(model.predict(X)[(debt > 0.5) & ~corner]), 4, atol=0.05)
    assert np.mean(np.abs(model.predict(X) - best) > 0.3) < 0.01
    assert min(model.rule_table()["rows"].to_pylist()) >= 20
    assert "frees part of a leaf" in str(model.working(X, y))
    assert hr.TreeRegressor(monotone={"debt": 1}, max_leaves=3).fit(X, y).n_leaves_ <= 3


@pytest.mark.parametrize("monotone", [{0: -1}, {1: 1}])
def test_intervals_allow_for_the_error_that_constraints_add(monotone):
    random = np.random.default_rng(0)
    X = random.normal(size=(24_000, 3))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + random.normal(size=len(X))
    model = hr.TreeRegressor(monotone=monotone).fit(X[:4_000], y[:4_000])
    low, high = model.predict_interval(X[4_000:], 0.9).T
    assert 0.885 < np.mean((low <= y[4_000:]) & (y[4_000:] <= high)) < 0.925


def test_in_one_column_the_answers_are_an_isotonic_regression():
    x = np.random.default_rng(0).uniform(0, 12, (3_000, 1))
    y = x[:, 0] + 3 * np.sin(x[:, 0]) + np.random.default_rng(1).normal(size=3_000)
    free, held = (hr.TreeRegressor(monotone=each).fit(x, y) for each in (None, {0: 1}))
    expected = IsotonicRegression().fit_transform(x[:, 0], free.predict(x))
    np.testing.assert_allclose(held.predict(x), expected, atol=1e-3)
    assert held.n_leaves_ < free.n_leaves_
    assert "never falls as x0 rises" in str(held)


@pytest.mark.parametrize(
    ("monotone", "target", "message"),
    [
        ({"job": 1}, 1, "in no order"),
        ({"dept": 1}, 1, "dept"),
        ({"debt": 2}, 1, "1 or -1"),
        (["debt"], 1, "1 or -1"),
        ({"debt": 1}, 0, "two classes"),
    ],
)
def test_bad_constraints(monotone, target, message):
    X, labels, _ = loans(n_rows=90)
    with pytest.raises(hr.HedgerowError, match=message):
        hr.TreeClassifier(monotone=monotone).fit(X, labels if target else np.arange(90) % 3)


@pytest.fixture(params=[hr.TreeClassifier, hr.TreeRegressor])
def trained(request):
    X, labels, amounts = loans()
    y = labels if request.param is hr.TreeClassifier else amounts
    return request.param(max_leaves=5).fit(X, y), X, y


@pytest.mark.parametrize(
    ("column", "at", "text"),
    [
        ("income", 30, "income <= 30"),
        ("job", ["nurse"], "job = nurse"),
        ("grade", "C", "grade in {A, B, C}"),
        ("opened", "2020-01-15", "opened <= 2020-01-15"),
        ("income", None, "income <="),
        ("job", None, "job"),
    ],
)
def test_an_edited_tree_is_an_ordinary_model(trained, column, at, text, tmp_path):
    model, X, y = trained
    before, edited = (
        str(model),
        model.merge((1, model.n_leaves_)).split(1, X, y, "debt", 20).split(2, X, y, column, at),
    )
    assert (str(model), edited.n_leaves_) == (before, 3)
    assert text in str(edited)
    assert "Edit 3: split leaf 2" in str(edited)
    leaves = edited.apply(X)
    assert ((leaves == 1) == (X.debt <= 20))[X.debt.notna()].all()
    assert edited.rule_table()["rows"].to_pylist() == np.bincount(leaves)[1:].tolist()
    truth = pd.Series(y == "bad" if y.dtype.kind == "U" else y).groupby(leaves).transform("mean")
    np.testing.assert_allclose(outputs(edited, X), truth, atol=0.1)
    assert [reason.prediction for reason in edited.explain(X[:30])] == edited.predict(
        X[:30]
    ).tolist()
    edited.save(tmp_path / "m")
    assert str(hr.load(tmp_path / "m")) == str(edited)
    for name in "m.sql", "m.py":
        edited.export(tmp_path / name, verify=X[:200])


def test_moving_a_threshold_keeps_what_is_below_it(trained):
    model, X, y = trained
    moved = model.split(model.tree_.root, X, y, "debt", at=22)
    assert (model.tree_.root.column, moved.tree_.root.branches[0].condition.value) == ("debt", 22)
    assert [node.column for node in moved.tree_.depth_first()] == [
        node.column for node in model.tree_.depth_first()
    ]


def test_refit_counts_the_new_rows(trained):
    model, X, y = trained
    np.testing.assert_allclose(outputs(model.refit(X, y), X), outputs(model, X))
    new, labels, amounts = loans(1, 700)
    truth = labels if y.dtype.kind == "U" else amounts + 100
    again = model.refit(new, truth)
    assert (again.apply(new) == model.apply(new)).all()
    assert again.rule_table()["rows"].to_pylist() == np.bincount(model.apply(new))[1:].tolist()
    assert again.score(new, truth) > 0.4
    for rows in (X, y), (new, truth):
        assert hr.evaluate(again, *rows, cv=None).on_training_rows


def test_an_edited_tree_never_shows_the_old_score(trained):
    model, X, y = trained
    model.scorecard_ = hr.evaluate(model, X, y, cv=2).scorecard()
    edited = model.merge(1)
    assert edited.scorecard_ is None
    with pytest.raises(hr.HedgerowError, match="edited by hand"):
        hr.evaluate(edited, X, y)


def test_refused_edits(trained):
    model, X, y = trained
    root = model.merge((1, model.n_leaves_))
    rule = {"positive": "bad"} if y.dtype.kind == "U" else {}
    against = type(model)(max_leaves=1, monotone={"debt": -1}, min_leaf=200, **rule).fit(X, y)
    for edit, message in [
        (lambda: root.split(1, X.fillna({"debt": 3}), y, "debt", 99), "branch empty"),
        (lambda: root.split(1, X, y, "job", ["poet"]), "poet"),
        (lambda: root.split(1, X, y, "debt", [1, 2]), "one threshold"),
        (lambda: root.split(2, X, y, "debt"), "from 1 to 1"),
        (lambda: root.split(model.tree_.root, X, y, "debt"), "another tree"),
        (lambda: root.merge(1), "nothing to merge"),
        (lambda: model.merge((2, model.n_leaves_)), "No node has just"),
        (lambda: model.refit(X[X.debt < 3], y[X.debt < 3]), "branch empty"),
        (lambda: against.split(1, X, y, "debt", 20), "breaks a constraint"),
        (lambda: against.split(1, X, y, "income", 10), "below min_leaf"),
    ]:
        with pytest.raises(hr.HedgerowError, match=message):
            edit()


def test_edit_on_the_command_line(cli):
    X, labels, _ = loans()
    X.assign(status=labels).to_csv("loans.csv", index=False)
    cli(
        "train",
        "loans.csv",
        "-t",
        "status",
        "--monotone",
        "debt=up",
        "--positive",
        "bad",
        "--max-leaves",
        "2",
        "-o",
        "a",
    )
    shown = cli(
        "edit", "a", "loans.csv", "--split", "2", "job=nurse, pilot", "--share", "0.3", "-o", "b"
    ).out
    assert "job = cook" in shown
    assert "never falls as debt rises" in shown
    assert 0 < (hr.load("b").predict(X) == "bad").mean() <= 0.3
    assert "Scored on" not in cli("show", "b").out
    cli("edit", "b", "--merge", "2-3", "--cutoff", "0.2", "-o", "c")
    assert (hr.load("c").apply(X) == hr.load("a").apply(X)).all()
    assert hr.load("c").cutoff == 0.2
