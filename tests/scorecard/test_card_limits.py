"""A scorecard's limits and constraints, and the tables that are hard for it."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from printed_cards import applicants, loans

import hedgerow as hr

NUMBERS = ["age", "income", "ratio", "months", "noise"]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 1000),
    are_classes=st.booleans(),
    max_columns=st.none() | st.integers(1, 4),
    max_lines=st.none() | st.integers(2, 14),
    max_pairs=st.none() | st.integers(0, 1),
    min_leaf=st.sampled_from([None, 1, 150, 0.2]),
    monotone=st.dictionaries(st.sampled_from(NUMBERS), st.sampled_from([1, -1]), max_size=3),
    special=st.sampled_from([None, {"months": [-9]}]),
    points_to_double=st.sampled_from([20, -20, 2]),
)
def test_every_limit_holds(seed, are_classes, points_to_double, **limits):
    table, risk = applicants(1200, seed)
    noisy = risk + np.random.default_rng(seed).logistic(size=len(risk))
    if are_classes:
        card = hr.ScorecardClassifier(
            points_to_double=points_to_double, positive=seed % 2, **limits
        )
        card.fit(table, (noisy > 1).astype(int))
    else:
        card = hr.ScorecardRegressor(**limits).fit(table, noisy)
    lines = card.card_.lines
    assert len(card.points_table()) == len(lines) <= (limits["max_lines"] or np.inf)
    assert len({name for line in lines for name in line.columns}) <= (limits["max_columns"] or 9)
    if limits["max_pairs"] is not None:
        assert sum(len(line.columns) == 2 for line in lines) <= limits["max_pairs"]
    least = {None: 5, 0.2: 240}.get(limits["min_leaf"], limits["min_leaf"])
    assert all(line.rows >= least for line in lines)
    for column, direction in limits["monotone"].items():
        values = np.unique(table[column].quantile(np.linspace(0, 1, 60), interpolation="lower"))
        if limits["special"] and column == "months":
            values = values[values != -9]
        grid = table.head(25).drop(columns=column).merge(pd.DataFrame({column: values}), "cross")
        found = card.predict_proba(grid)[:, seed % 2] if are_classes else card.predict(grid)
        assert (direction * np.diff(found.reshape(25, -1)) >= 0).all()


def test_a_special_code_has_its_own_line_outside_the_constraint():
    card = hr.ScorecardClassifier(special={"months": -9}, monotone={"months": -1})
    lines = [line for line in card.fit(loans(), "status").card_.lines if line.column == "months"]
    assert lines[-1].condition == "-9"
    assert lines[-1].amount < lines[-2].amount < lines[0].amount


def test_a_monotone_column_joins_a_pair_through_a_quadrant_that_keeps_its_direction():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((5000, 2)), columns=["dose", "age"])
    target = 3 * ((table["dose"] > 0.7) & (table["age"] > 0.2)) + random.normal(size=5000)
    card = hr.ScorecardRegressor(monotone={"dose": 1}).fit(table, target)
    assert "dose > 0.7 and age > 0.2" in [line.text for line in card.card_.lines]


def test_a_trend_does_not_zigzag_but_a_clear_u_turns_once():
    def turns(card, column):
        amounts = [line.amount for line in card.card_.lines if line.column == column]
        return np.count_nonzero(np.diff(np.sign(np.diff(amounts))))

    cards = [hr.ScorecardClassifier().fit(loans(2000, seed), "status") for seed in range(8)]
    assert [turns(card, "age") for card in cards] == [1] * 8
    assert [turns(card, "ratio") for card in cards] == [0] * 8


def test_a_limit_gives_the_best_columns_and_not_the_first_that_were_found():
    random = np.random.default_rng(0)
    first, second, noise = random.normal(size=(3, 5000))
    table = pd.DataFrame({"blend": first + second + 0.8 * noise, "a": first, "b": second})
    target = first + second + random.normal(size=5000)
    assert hr.ScorecardRegressor(max_columns=1).fit(table, target).card_.used == [0]
    assert hr.ScorecardRegressor(max_columns=2).fit(table, target).card_.used == [1, 2]


@pytest.mark.parametrize("seed", range(4))
def test_a_card_of_few_lines_is_about_as_good_as_the_best_by_brute_force(seed):
    random = np.random.default_rng(seed)
    values = random.integers(6, size=(3000, 3))
    values[:, 2] = np.where(random.random(3000) < 0.6, values[:, 0], values[:, 2])
    shapes = np.cumsum(random.exponential(size=(3, 6)), axis=1)
    target = shapes[np.arange(3), values].sum(axis=1) + random.normal(size=3000)

    def error(cuts):
        design = np.column_stack([np.ones(3000), *(values[:, at] > cut for at, cut in cuts)])
        return ((target - design @ np.linalg.lstsq(design, target)[0]) ** 2).mean()

    every = [(column, cut) for column in range(3) for cut in range(5)]
    best = min(
        error(cuts)
        for n_cuts in (3, 4)
        for cuts in combinations(every, n_cuts)
        if n_cuts + len({column for column, _ in cuts}) <= 6
    )
    card = hr.ScorecardRegressor(max_lines=6, max_pairs=0).fit(values, target)
    assert ((target - card.predict(values)) ** 2).mean() < 1.01 * best


@pytest.mark.parametrize("loss", [None, "squared", "gamma", "tweedie"])
def test_noise_gives_an_empty_card_that_says_so(loss):
    cards = []
    for seed in range(25):
        table = applicants(600, seed)[0]
        amounts = np.random.default_rng(seed + 99).lognormal(0, 1.2, 600)
        card = hr.ScorecardRegressor(loss=loss) if loss else hr.ScorecardClassifier()
        targets = {None: amounts > 4, "tweedie": amounts * (amounts > 2)}.get(loss, amounts)
        cards.append(card.fit(table, targets))
    empty = [card for card in cards if not card.n_lines_]
    assert len(empty) >= 22
    assert "The card is empty: no column clearly bears on the target" in str(empty[0])
    assert len(empty[0].points_table()) == 0


def test_groups_that_share_their_target_do_not_make_noise_look_like_a_signal():
    n_lines = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        patients = np.repeat(np.arange(60), 30)
        values = random.normal(size=(60, 4))[patients] + random.normal(0, 0.1, (1800, 4))
        target = random.normal(size=60)[patients] + random.normal(0, 0.3, 1800)
        n_lines.append(hr.ScorecardRegressor().fit(values, target, groups=patients).n_lines_)
    assert n_lines.count(0) >= 5


def test_perfect_separation_gives_finite_points():
    values = np.arange(200.0)[:, None]
    card = hr.ScorecardClassifier().fit(values, values[:, 0] > 100)
    assert card.score(values, values[:, 0] > 100) == 1
    assert card.n_lines_ <= 4
    assert 0.98 < card.predict_proba([[150]])[0, 1] < 1 - 1e-6


def test_exclusive_or_is_found_as_a_pair():
    random = np.random.default_rng(0)
    values = random.integers(2, size=(600, 6))
    labels = (values[:, 1] != values[:, 4]) ^ (random.random(600) < 0.05)
    assert hr.ScorecardClassifier().fit(values, labels).score(values, labels) > 0.92


def test_one_row_of_the_rare_class_gives_an_empty_card():
    card = hr.ScorecardClassifier().fit(applicants(500)[0], np.arange(500) == 7)
    assert card.n_lines_ == 0
    assert card.predict_proba(applicants(5)[0])[:, 1] == pytest.approx(1 / 500, rel=1e-3)


def test_constant_and_identical_columns_change_little():
    table = loans()
    plain = hr.ScorecardClassifier().fit(table, "status")
    padded = table.assign(again=table["ratio"], one=1, nothing=np.nan, house=table["home"])
    card = hr.ScorecardClassifier().fit(padded, "status")
    used = {name for line in card.card_.lines for name in line.columns}
    assert not used & {"again", "one", "nothing", "house"}
    assert np.corrcoef(card.points(padded), plain.points(table))[0, 1] > 0.98


def test_five_thousand_columns_give_a_card_of_those_that_matter():
    random = np.random.default_rng(0)
    values = random.normal(size=(400, 5000)).round(1)
    labels = 1.5 * (values[:, 17] - values[:, 4321]) > random.logistic(size=400)
    used = hr.ScorecardClassifier().fit(values, labels).card_.used
    assert {17, 4321} <= set(used)
    assert len(used) <= 3
    assert hr.ScorecardClassifier().fit(values, random.random(400) < 0.5).n_lines_ == 0


def test_fifty_thousand_categories_give_a_short_card():
    random = np.random.default_rng(0)
    codes = np.append(np.arange(50_000), random.integers(5, size=20_000))
    labels = random.random(len(codes)) < np.where(codes == 3, 0.6, 0.1)
    table = {"shop": [f"shop {code}" for code in codes]}
    card = hr.ScorecardClassifier(kinds={"shop": "category"}).fit(table, labels)
    assert len(str(card)) < 2500
    assert card.card_.lines[-1].condition == "shop 3"


@pytest.mark.parametrize(
    "target", [[3.5] * 40, [0.0] * 40, [1e-30, 3e-30] * 20, [1e200, -1e200] * 20]
)
def test_constant_tiny_and_huge_targets_are_predicted(target):
    table = {"kind": ["a", "b"] * 20}
    card = hr.ScorecardRegressor().fit(table, target)
    assert card.predict(table) == pytest.approx(target, rel=1e-3, abs=0)
    assert len(str(card)) < 500


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (hr.ScorecardClassifier(max_lines=1), "max_lines must be a whole number of at least 2"),
        (hr.ScorecardClassifier(max_columns=0), "max_columns must be"),
        (hr.ScorecardClassifier(max_pairs=-1), "max_pairs must be"),
        (hr.ScorecardClassifier(max_columns=1, max_pairs=2), None),
        (hr.ScorecardClassifier(min_leaf=0.6), "min_leaf asks for 180 rows in each line"),
        (hr.ScorecardClassifier(min_leaf=5000), "min_leaf asks for 5,000 rows"),
        (hr.ScorecardClassifier(points_to_double=0), "points_to_double must be"),
        (hr.ScorecardClassifier(anchor=(600, 50)), "anchor must be"),
        (hr.ScorecardClassifier(anchor=600), "anchor must be"),
        (hr.ScorecardClassifier(special=[-9]), "special must be a dict"),
        (hr.ScorecardClassifier(special={"month": -9}), "month"),
        (hr.ScorecardClassifier(special={"months": "many"}), "many"),
        (hr.ScorecardClassifier(special={"months": -9}, missing=[-9]), "read as a missing value"),
        (hr.ScorecardClassifier(monotone={"home": 1}), "categories in no order"),
    ],
)
def test_bad_or_contradictory_settings(card, message):
    if message is None:
        assert len(card.fit(loans(300), "status").card_.used) == 1
    else:
        with pytest.raises(hr.HedgerowError, match=message):
            card.fit(loans(300), "status")


def test_targets_that_a_card_cannot_have_are_refused():
    table = applicants(100)[0]
    with pytest.raises(hr.DataError, match=r"has 4 classes\. Use TreeClassifier"):
        hr.ScorecardClassifier().fit(table, "home")
    with pytest.raises(hr.DataError, match="only one class"):
        hr.ScorecardClassifier().fit(table, ["good"] * 100)
    with pytest.raises(hr.DataError, match=r"Gamma loss needs amounts above 0, .* down to -9"):
        hr.ScorecardRegressor(loss="gamma").fit(table, "months")
