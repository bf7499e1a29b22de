"""Linear trees on long formulas and on correlated columns, against scikit-learn's ridge."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge, RidgeCV

import hedgerow as hr
from hedgerow.tree.linear.ridge import _ridge

N_NEW = 1_000


def fitted_and_r2(X, y, **limits):
    """Fit all but the last rows, and score those."""
    model = hr.LinearTreeRegressor(**limits).fit(X[:-N_NEW], y[:-N_NEW])
    return model, model.score(X[-N_NEW:], y[-N_NEW:])


def with_noise(signal, r2, random):
    return signal + random.normal(size=len(signal)) * signal.std() * np.sqrt(1 / r2 - 1)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(2_000, 40), (300, 40), (2_000, 150)])
def test_a_sum_of_many_columns_is_one_formula(n_rows, n_columns):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows + N_NEW, n_columns + 5))
    y = with_noise(X[:, :n_columns].sum(axis=1), 0.97, random)
    model, r2 = fitted_and_r2(X, y)
    assert model.n_terms_.tolist() == [n_columns]
    assert r2 > 0.955
    assert fitted_and_r2(X, y, max_terms=20)[0].n_terms_.max() == 20


@pytest.mark.parametrize("n_others", [0, 60])
@pytest.mark.parametrize("correlation", [0.999, 0.999_999])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_difference_of_two_correlated_columns(correlation, noise, n_others):
    random = np.random.default_rng(0)
    X = random.normal(size=(1_000 + N_NEW, 2 + n_others))
    X[:, 1] = correlation * X[:, 0] + np.sqrt(1 - correlation**2) * X[:, 1]
    y = X[:, 1] - X[:, 0]
    assert fitted_and_r2(X, y + noise * y.std() * random.normal(size=len(y)))[1] > 0.97


@pytest.mark.parametrize(("unit", "span", "longest"), [("D", 1_500, 14), ("s", 30_000_000, 2_000)])
@pytest.mark.parametrize("rates", [[80], [80, 130, 240]])
def test_a_price_from_two_dates(unit, span, longest, rates):
    random, n_rows = np.random.default_rng(0), 2_000 + N_NEW
    start, length = random.integers(span, size=n_rows), random.integers(1, longest, n_rows)
    room = random.integers(len(rates), size=n_rows)
    table = pd.DataFrame(
        {
            "arrived": pd.Timestamp("2020-01-01") + pd.to_timedelta(start, unit),
            "left": pd.Timestamp("2020-01-01") + pd.to_timedelta(start + length, unit),
            "room": np.array(["single", "double", "suite"])[room],
        }
    )
    model, r2 = fitted_and_r2(table, with_noise(length * np.array(rates)[room], 0.999, random))
    assert r2 > 0.98
    assert model.n_terms_.tolist() == [2] * len(rates)


@pytest.mark.parametrize("shared", [0, 0.4, 5])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "r2"),
    [(100, 200, 0.97), (150, 80, 0.8), (200, 30, 0.5), (300, 100, 0.5), (1_000, 60, 0.2)],
)
def test_on_average_it_is_not_far_below_ridge_regression(n_rows, n_columns, r2, shared):
    """One small table may mislead the choice between a short formula and a long one."""
    shortfalls = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        X = random.normal(size=(n_rows + N_NEW, n_columns))
        X += shared * random.normal(size=(len(X), 1))
        y = with_noise(X @ random.normal(seed % 2, 1, n_columns), r2, random)
        ridge = RidgeCV(np.logspace(-2, 5, 15)).fit(X[:n_rows], y[:n_rows])
        shortfalls.append(ridge.score(X[n_rows:], y[n_rows:]) - fitted_and_r2(X, y)[1])
    assert np.mean(shortfalls) < 0.1


@pytest.mark.parametrize(("n_rows", "n_columns"), [(60, 400), (100, 50), (200, 30)])
def test_a_small_wide_table_of_noise_mostly_gives_about_the_mean(n_rows, n_columns):
    tables = np.random.default_rng(0).normal(size=(10, n_rows + N_NEW, n_columns + 1))
    assert np.median([fitted_and_r2(table[:, 1:], table[:, 0])[1] for table in tables]) > -0.1


def test_many_small_effects_of_categories_add_up():
    random = np.random.default_rng(0)
    codes = random.integers(4, size=(400 + N_NEW, 30))
    y = with_noise(random.normal(size=(30, 4))[np.arange(30), codes].sum(axis=1), 0.7, random)
    assert fitted_and_r2(pd.DataFrame(np.array(list("abcd"))[codes]), y)[1] > 0.55


@pytest.mark.parametrize("penalty", [0.1, 30.0])
def test_a_ridge_fit_and_its_expected_error_match_the_textbook(penalty):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(50, 20)), random.normal(size=50)
    design = np.column_stack([np.ones(50), X, y])
    found, expected = _ridge(design.T @ design, penalty), Ridge(penalty).fit(X, y)
    np.testing.assert_allclose(found.swept[-1, :-1], [expected.intercept_, *expected.coef_])
    squares = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    n_spare = 50 - 1 - (squares / (squares + penalty)).sum()
    assert found.error == pytest.approx(((y - expected.predict(X)) ** 2).sum() * 50 / n_spare**2)
