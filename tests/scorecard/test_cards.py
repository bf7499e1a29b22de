"""What a scorecard prints is what it computes, and its numbers are those of a regression."""

import re

import numpy as np
import pandas as pd
import pytest
from printed_cards import applicants, by_hand, lines_met, loans, policies, with_strange_values
from sklearn.linear_model import LinearRegression, LogisticRegression, TweedieRegressor
from sklearn.metrics import roc_auc_score

import hedgerow as hr

POWERS = {"squared": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
SPECIAL = {"months": [-9]}


def fitted(loss, table, **settings):
    exposure = "years" if "years" in table else None
    return hr.ScorecardRegressor(loss=loss, **settings).fit(table, "y", exposure=exposure)


def log_odds(card, table):
    bad, good = card.predict_proba(table).T
    return np.log(bad / good)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"special": SPECIAL},
        {"special": {"months": [-9, -8, 59], "home": "boat"}, "points_to_double": 2},
        {"points_to_double": -20, "anchor": (600, 0.02), "special": SPECIAL},
        {"positive": "good", "max_lines": 7},
    ],
)
def test_adding_the_printed_points_gives_the_total_and_the_total_gives_the_probability(settings):
    table = loans()
    card = hr.ScorecardClassifier(**settings).fit(table, "status")
    rows = with_strange_values(table)
    points = card.points(rows)
    assert points.dtype == np.int64
    assert np.array_equal(by_hand(str(card), rows), points)
    toward = -1 if settings.get("positive") == "good" else 1
    at_zero = toward * log_odds(card, rows) - points * np.log(2) / card.points_to_double
    assert np.ptp(at_zero) < 1e-9
    totals, chances = (line.split()[1:] for line in str(card).split("\n\n")[1].split("\n")[:2])
    expected = 1 / (
        1 + np.exp(-at_zero[0]) * 2 ** (-np.array(totals, float) / card.points_to_double)
    )
    assert [float(chance[:-1]) for chance in chances] == pytest.approx(100 * expected, abs=0.051)
    total, side = re.search(r"from a total of (\S+) (up|down)", str(card)).groups()
    is_flagged = points >= int(total) if side == "up" else points <= int(total)
    assert np.array_equal(card.predict(rows) == settings.get("positive", "bad"), is_flagged)


@pytest.mark.parametrize("loss", POWERS)
def test_the_printed_amounts_or_factors_give_the_prediction(loss):
    table = policies(loss)
    card = fitted(loss, table, special=SPECIAL)
    rows = with_strange_values(table)
    assert card.n_lines_ > 8
    assert card.predict(rows) == pytest.approx(by_hand(str(card), rows), rel=1e-12)


def test_an_anchor_fixes_the_probability_of_its_total():
    card = hr.ScorecardClassifier(points_to_double=-20, anchor=(600, 0.02)).fit(loans(), "status")
    odds = (chances := card.card_.probability(np.array([600, 620]))) / (1 - chances)
    assert chances[0] == pytest.approx(0.02)
    assert odds[0] / odds[1] == pytest.approx(2)
    assert card.predict_proba(loans())[:, 0].mean() == pytest.approx(
        (loans()["status"] == "bad").mean(), abs=0.004
    )


def test_the_points_are_those_of_a_logistic_regression_on_the_lines():
    table = loans(20_000)
    card = hr.ScorecardClassifier(special=SPECIAL, points_to_double=200).fit(table, "status")
    met = lines_met(str(card), table)[1]
    regression = LogisticRegression(C=1e9, tol=1e-9, max_iter=5000).fit(
        met, table["status"] == "bad"
    )
    differences = log_odds(card, table) - regression.decision_function(met)
    assert regression.decision_function(met).std() > 1
    assert differences.std() < 0.02
    assert abs(differences.mean()) < 0.01


@pytest.mark.parametrize("loss", POWERS)
def test_the_amounts_and_factors_are_those_of_a_glm_on_the_lines(loss):
    table = policies(loss, 15_000)
    card = fitted(loss, table, special=SPECIAL)
    met = lines_met(str(card), table)[1]
    years = table.get("years", 1 + 0 * table["y"])
    link = np.positive if loss == "squared" else np.log
    glm = TweedieRegressor(power=POWERS[loss], alpha=1e-9, solver="newton-cholesky", tol=1e-8)
    glm = LinearRegression() if loss == "squared" else glm
    expected = link(glm.fit(met, table["y"] / years, sample_weight=years).predict(met))
    differences = link(card.predict(table)) - expected
    assert np.sqrt((differences**2).mean()) < 0.04 * expected.std()


def test_the_shrinkage_on_few_rows_is_the_stated_penalty():
    optimize = pytest.importorskip("scipy.optimize")
    table = loans(400)
    card = hr.ScorecardClassifier(max_columns=2, max_pairs=0, points_to_double=10_000)
    card = card.fit(table[["age", "ratio"]], table["status"])
    lines = card.card_.lines
    met = lines_met(str(card), table)[1]
    above = [
        met[
            :,
            [
                i
                for i, other in enumerate(lines)
                if other.group == line.group and other.bin >= line.bin
            ],
        ].any(axis=1)
        for line in lines
        if line.bin
    ]
    design = np.column_stack([np.ones(len(table)), *above])
    is_bad = (table["status"] == "bad").to_numpy()

    def loss(steps, variances=None):
        predictor = design @ steps
        value = (np.logaddexp(0, predictor) - is_bad * predictor).sum() + 0.05 * steps[1:] @ steps[
            1:
        ]
        return value if variances is None else value + 0.75 * np.log(steps**2 + variances)[1:].sum()

    plain = optimize.minimize(loss, np.zeros(design.shape[1])).x
    chances = 1 / (1 + np.exp(-design @ plain))
    information = design.T @ (design * (chances * (1 - chances))[:, None])
    variances = np.linalg.inv(information + 0.1 * np.diag(np.arange(len(plain)) > 0)).diagonal()
    shrunk = optimize.minimize(loss, plain, (variances,)).x
    assert np.abs(design @ (shrunk - plain)).max() > 0.05
    assert log_odds(card, table) == pytest.approx(design @ shrunk, abs=0.02)


def test_the_table_counts_each_line_s_rows_and_gives_their_weight_of_evidence():
    table = loans().assign(weight=lambda rows: 1 + rows["age"] / 50)
    card = hr.ScorecardClassifier(special=SPECIAL).fit(table, "status", "weight")
    points, met = lines_met(str(card), table)
    bad = (table["weight"] * (table["status"] == "bad")).to_numpy()
    good = table["weight"].to_numpy() - bad
    found = card.points_table().to_pandas()
    woe = np.log(bad @ met / bad.sum() / (good @ met / good.sum()))
    assert list(found) == ["column", "condition", "points", "rows", "weight", "rate", "woe", "iv"]
    assert found["points"].tolist() == points.tolist()
    assert found["rows"].tolist() == met.sum(axis=0).tolist()
    assert found["rate"].to_numpy() == pytest.approx(bad @ met / ((bad + good) @ met))
    assert found["woe"].to_numpy() == pytest.approx(woe)
    assert found["iv"].to_numpy() == pytest.approx(
        (bad / bad.sum() - good / good.sum()) @ met * woe
    )


def test_a_tariff_s_table_has_exposures_rates_and_the_base():
    table = policies("poisson")
    card = fitted("poisson", table)
    factors, met = lines_met(str(card), table)
    found = card.points_table().to_pandas()
    assert found["factor"].tolist() == factors.tolist()
    assert found["exposure"].to_numpy() == pytest.approx(table["years"] @ met)
    assert found["rate"].to_numpy() == pytest.approx((table["y"] @ met) / (table["years"] @ met))
    assert found["base"][0] * np.where(met, factors, 1).prod(axis=1) == pytest.approx(
        card.predict(table)
    )
    assert card.predict(table) @ table["years"] == pytest.approx(table["y"].sum(), rel=1e-3)


def test_it_finds_the_pair_leaves_out_the_noise_and_ranks_almost_as_well_as_the_truth():
    card = hr.ScorecardClassifier(special=SPECIAL).fit(loans(8000), "status")
    pairs = [set(line.columns) for line in card.card_.lines if len(line.columns) == 2]
    assert pairs == [{"ratio", "home"}]
    assert card.feature_importances_[-1] == 0
    new = loans(8000, seed=5)
    is_bad = new["status"] == "bad"
    best = roc_auc_score(is_bad, applicants(8000, seed=5)[1])
    assert roc_auc_score(is_bad, card.points(new)) > best - 0.012


def test_true_steps_at_round_numbers_are_found_as_they_are():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": random.integers(18, 80, 20_000), "pay": random.lognormal(10.5, 0.6, 20_000).round()}
    )
    amounts = 50 * (table["age"] > 65) - 30 * (table["pay"] > 50_000) + random.normal(0, 10, 20_000)
    lines = hr.ScorecardRegressor().fit(table, amounts).card_.lines
    assert [(line.text, round(line.amount)) for line in lines] == [
        ("age: up to 65 (or missing)", 0),
        ("age: 66 or more", 50),
        ("pay: up to 50,000 (or missing)", 0),
        ("pay: over 50,000", -30),
    ]


def test_thresholds_are_in_the_user_s_units():
    random = np.random.default_rng(0)
    pay, share, day = random.random((3, 4000))
    table = {
        "pay": [f"${9000 * each:,.2f}" for each in pay],
        "share": [f"{each:.1%}" for each in share],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta((300 * day).round(), "D"),
    }
    amounts = 1.0 * (pay > 4 / 9) + (share > 0.3) + (day > 0.5) + random.normal(0, 0.3, 4000)
    text = str(hr.ScorecardRegressor().fit(table, amounts))
    assert "over $4,000" in text
    assert "up to 30%" in text
    assert re.search(r"after 2024-0[56]-\d\d ", text)


def test_the_card_depends_on_neither_the_order_of_the_rows_nor_the_threads():
    table = loans(70_000)
    card = hr.ScorecardClassifier(n_jobs=1).fit(table, "status")
    shuffled = table.sample(frac=1, random_state=0)
    assert str(hr.ScorecardClassifier(n_jobs=3).fit(shuffled, "status")) == str(card)


@pytest.mark.parametrize("loss", ["squared", "gamma"])
def test_the_target_s_unit_changes_no_line(loss):
    table = policies(loss)
    card, in_cents = fitted(loss, table), fitted(loss, table.assign(y=table["y"] * 100))
    assert in_cents.predict(table) == pytest.approx(100 * card.predict(table))


def test_counts_give_the_card_of_the_rows_written_out_and_copies_add_no_lines():
    table = loans(800)
    counts = 1 + np.arange(800) % 3
    counted = hr.ScorecardClassifier(weight_kind="counts").fit(table, "status", counts)
    written = hr.ScorecardClassifier().fit(table.loc[table.index.repeat(counts)], "status")
    assert counted.card_.lines == written.card_.lines
    once = hr.ScorecardClassifier().fit(table, "status")
    copied = hr.ScorecardClassifier().fit(pd.concat([table] * 10), "status")
    assert abs(copied.n_lines_ - once.n_lines_) <= 2


def test_class_weights_move_the_odds_and_costs_only_the_decision():
    table = loans()
    plain = hr.ScorecardClassifier().fit(table, "status")
    weighted = hr.ScorecardClassifier(class_weight={"bad": 3, "good": 1}).fit(table, "status")
    costly = hr.ScorecardClassifier(costs={("bad", "good"): 4}).fit(table, "status")
    assert log_odds(weighted, table) == pytest.approx(log_odds(plain, table) + np.log(3))
    assert np.array_equal(costly.predict_proba(table), plain.predict_proba(table))
    assert np.array_equal(costly.predict(table) == "bad", plain.predict_proba(table)[:, 0] > 0.2)


@pytest.mark.parametrize("loss", ["squared", "gamma"])
def test_intervals_cover_new_rows_at_every_level_of_the_prediction(loss):
    card = fitted(loss, policies(loss, 1500))
    new = policies(loss, 10_000, seed=7)
    low, high = card.predict_interval(new, 0.9).T
    is_covered = (low <= new["y"]) & (new["y"] <= high)
    by_third = is_covered.groupby(pd.qcut(card.predict(new), 3, labels=False)).mean()
    assert by_third.between(0.86, 0.94).all()
