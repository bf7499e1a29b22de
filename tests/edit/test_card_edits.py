"""Rebinning, dropping and refitting a scorecard."""

import numpy as np
import pandas as pd
import pytest
from printed_cards import by_hand, lines_met, loans, policies, with_strange_values
from sklearn.linear_model import LogisticRegression

import hedgerow as hr


@pytest.fixture(scope="module")
def card():
    return hr.ScorecardClassifier(special={"months": -9}, cutoff=0.3).fit(loans(), "status")


def conditions(card, column):
    return [line.condition for line in card.card_.lines if line.column == column]


def test_an_edited_card_has_the_given_lines_and_records_how_it_got_them(card):
    table = loans()
    before = str(card)
    edited = (
        card.rebin("age", table, "status", at=[65, 25, 40])
        .rebin("home", table, "status", at=[["own", "FAMILY"], "boat"])
        .rebin("months", table, "status", at=12)
        .rebin("income", table, "status", at=["30,000.0"])
        .drop("ratio", table, "status")
    )
    assert str(card) == before
    assert conditions(edited, "age") == [
        "up to 25",
        "26 to 40",
        "41 to 65 (or missing)",
        "66 or more",
    ]
    assert conditions(edited, "home") == ["family, own (or new or missing)", "boat", "rent"]
    assert conditions(edited, "months") == ["up to 12 except -9", "13 or more (or missing)", "-9"]
    assert conditions(edited, "income") == ["up to 30,000", "over 30,000", "missing"]
    assert not any("ratio" in line.columns for line in edited.card_.lines)
    assert "Edit 1: rebinned age as up to 25; 26 to 40;" in str(edited)
    assert "Edit 5: dropped ratio." in str(edited)
    rows = with_strange_values(table)
    assert np.array_equal(edited.points(rows.drop(columns="ratio")), by_hand(str(edited), rows))
    assert np.array_equal(edited.predict(rows) == "bad", edited.predict_proba(rows)[:, 0] >= 0.3)
    with pytest.raises(hr.HedgerowError, match="edited by hand"):
        hr.evaluate(edited, table, "status", cv=5)


def test_a_refit_on_the_training_rows_changes_almost_nothing(card):
    refitted = card.refit(loans(), "status")
    for old, new in zip(card.card_.lines, refitted.card_.lines, strict=True):
        assert old.text == new.text
        assert abs(old.amount - new.amount) <= 2


def test_a_refit_on_other_rows_is_their_logistic_regression(card):
    later = loans(15_000, seed=3)
    later.loc[later["home"] == "rent", "status"] = later["status"].shift(fill_value="bad")
    refitted = card.refit(later)
    met = lines_met(str(refitted), later)[1]
    regression = LogisticRegression(C=1e9, tol=1e-9, max_iter=5000).fit(met, later["status"])
    assert np.abs(refitted.predict_proba(later) - regression.predict_proba(met)).mean() < 0.005
    assert refitted.points_table()["rows"].to_pylist() == met.sum(axis=0).tolist()


def test_an_edit_keeps_the_scale_and_the_constraints():
    table = loans()
    card = hr.ScorecardClassifier(monotone={"age": -1}, points_to_double=-20, anchor=(600, 0.02))
    edited = card.fit(table, "status").rebin("age", table, "status", at=[25, 35, 50, 65, 72])
    amounts = [line.amount for line in edited.card_.lines if line.column == "age"]
    assert amounts == sorted(amounts)
    assert amounts[0] < amounts[-1] == amounts[-2]
    assert edited.card_.probability(np.array([600]))[0] == pytest.approx(0.02)
    assert np.array_equal(edited.points(table), by_hand(str(edited), table))


def test_a_column_can_be_added_and_every_column_dropped(card):
    table = loans()
    edited = card.rebin("noise", table, "status", at=[0])
    assert len(conditions(edited, "noise")) == 2
    for column in table.columns[:-1]:
        edited = edited.drop(column, table, "status")
    assert edited.predict_proba(table)[:, 0] == pytest.approx((table["status"] == "bad").mean())
    assert str(edited).startswith("The card is empty. Every row")


def test_a_tariff_is_edited_with_its_exposure_and_its_intervals_follow():
    table = policies("poisson")
    tariff = hr.ScorecardRegressor(loss="poisson").fit(table, "y", exposure="years")
    edited = tariff.rebin("age", table, at=[30, 60])
    assert edited.predict(table) @ table["years"] == pytest.approx(table["y"].sum(), rel=1e-3)
    with pytest.raises(hr.DataError, match="exposures too"):
        tariff.refit(table.drop(columns="years"))
    table, new = policies("squared"), policies("squared", 5000, seed=4)
    poorer = hr.ScorecardRegressor().fit(table, "y").drop("ratio", table).drop("age", table)
    low, high = poorer.predict_interval(new, 0.9).T
    assert ((low <= new["y"]) & (new["y"] <= high)).mean() == pytest.approx(0.9, abs=0.025)


def test_a_monotone_ordered_column_is_rebinned_only_in_runs():
    grades = pd.Categorical(list("ABCD") * 50, list("ABCD"), ordered=True)
    table = pd.DataFrame({"grade": grades, "y": grades.codes + np.arange(200) % 7 / 7})
    card = hr.ScorecardRegressor(monotone={"grade": 1}).fit(table, "y")
    edited = card.rebin("grade", table, at=[["C", "D"]])
    assert [text.split(" (")[0] for text in conditions(edited, "grade")] == ["A, B", "C, D"]
    with pytest.raises(hr.HedgerowError, match="a run of its categories"):
        card.rebin("grade", table, at=[["A", "C"]])


@pytest.mark.parametrize(
    ("limits", "column", "at", "message"),
    [
        ({}, "age", [30, 200], "no row has age: over 200"),
        ({}, "age", [], "from 1 to 199 thresholds"),
        ({}, "age", [[20, 30]], "not a list of values"),
        ({}, "age", [None], "not a value of 'age'"),
        ({}, "home", [["castle"]], "'castle' is not a value of 'home', which has"),
        ({}, "home", [["own"], ["own", "rent"]], "listed for two lines"),
        ({}, "agee", [30], "agee"),
        ({"min_leaf": 100}, "age", [18], "below min_leaf"),
        ({"max_lines": 6}, "noise", [0], "its max_lines is 6"),
        ({"max_columns": 2}, "noise", [0], "its max_columns is 2"),
    ],
)
def test_a_bad_rebin_is_refused(limits, column, at, message):
    table = loans(1000)
    with pytest.raises(hr.HedgerowError, match=message):
        hr.ScorecardClassifier(**limits).fit(table, "status").rebin(column, table, "status", at)


def test_a_refit_needs_both_classes(card):
    table = loans()
    with pytest.raises(hr.DataError, match="only one class"):
        card.refit(table[table["status"] == "good"])


def test_the_command_line_makes_the_same_edits(card, cli):
    table = loans()
    table.to_csv("loans.csv", index=False)
    card.save("card.hedgerow")
    edits = "--drop", "ratio", "--rebin", "age=25, 40", "--rebin", "home=own+family,boat"
    printed = cli("edit", "card.hedgerow", "loans.csv", *edits, "-o", "new.hedgerow").out
    expected = card.drop("ratio", table).rebin("age", table, at=[25, 40])
    expected = expected.rebin("home", table, at=[["own", "family"], ["boat"]])
    assert str(hr.load("new.hedgerow")) == str(expected)
    assert str(expected) in printed
